name: vulnscan
description: Points out C and C++ functions and edits that deserve a security review.
branding:
  icon: search
  color: orange

inputs:
  path:
    description: The file or directory to scan.
    default: .
  fail-on:
    description: Which findings fail the job (never, flaw, edit or any). Empty leaves it to the config file.
    default: ""
  shard:
    description: Scan the I-th of N parts, as I/N.
    default: 1/1
  upload:
    description: Whether to upload SARIF to code scanning. Annotations are shown either way.
    default: "true"

outputs:
  sarif:
    description: The path of the SARIF report.
    value: ${{ steps.scan.outputs.sarif }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.15"
        update-environment: false

    # Working outside the checkout keeps a scanned venv.py or pip.py from being imported.
    - name: Install vulnscan
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv vulnscan-venv
        vulnscan-venv/bin/pip install --quiet torch --index-url https://download.pytorch.org/whl/cpu
        vulnscan-venv/bin/pip install --quiet "$GITHUB_ACTION_PATH"

    # actions/cache saves only after a successful job, and the gate fails the job.
    - id: model-cache
      name: Restore the model
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/vulnscan-model
        key: vulnscan-model-12fd25f77366fa6b3b4b768ec3050bf629380bac

    - id: scores-cache
      name: Restore the scores
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/vulnscan-scores
        key: vulnscan-scores-${{ inputs.path }}-${{ inputs.shard }}-${{ github.sha }}
        restore-keys: vulnscan-scores-${{ inputs.path }}-${{ inputs.shard }}-

    - id: scan
      name: Scan
      shell: bash
      env:
        HF_HOME: ${{ runner.temp }}/vulnscan-model
        VULNSCAN_CACHE_DIR: ${{ runner.temp }}/vulnscan-scores
        TARGET: ${{ inputs.path }}
        FAIL_ON: ${{ inputs.fail-on }}
        SHARD: ${{ inputs.shard }}
        BASE: ${{ github.event.pull_request.base.sha }}
      run: |
        sarif="$RUNNER_TEMP/vulnscan.sarif"
        options=(--format github --output "$sarif" --shard "$SHARD")
        if [ -n "$FAIL_ON" ]; then options+=(--fail-on "$FAIL_ON"); fi
        if [ -n "$BASE" ]; then
          # A pull request is checked out as a merge into the base's tip, which may have moved on.
          if [[ "$GITHUB_REF" == refs/pull/*/merge && "$(git rev-parse HEAD)" == "$GITHUB_SHA" ]]; then BASE=HEAD^1; fi
          options+=(--diff "$BASE...HEAD")
        fi
        status=0
        "$RUNNER_TEMP/vulnscan-venv/bin/vulnscan" scan "${options[@]}" -- "$TARGET" || status=$?
        # Uploading a failed scan would close the alerts that it missed.
        if [ "$status" -gt 1 ]; then exit "$status"; fi
        echo "sarif=$sarif" >>"$GITHUB_OUTPUT"
        echo "status=$status" >>"$GITHUB_OUTPUT"

    - name: Save the model
      if: steps.model-cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/vulnscan-model
        key: ${{ steps.model-cache.outputs.cache-primary-key }}

    - name: Save the scores
      if: steps.scores-cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/vulnscan-scores
        key: ${{ steps.scores-cache.outputs.cache-primary-key }}

    - name: Upload to code scanning
      if: inputs.upload == 'true'
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.scan.outputs.sarif }}
        category: vulnscan-${{ inputs.path }}-${{ inputs.shard }}

    - name: Apply the gate
      if: steps.scan.outputs.status == '1'
      shell: bash
      run: exit 1
