# Copy to .github/workflows/vulnscan.yml, and put this repository's address and a commit in the last line.
name: vulnscan

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  actions: read
  security-events: write

jobs:
  scan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2 # a pull request's merge commit and its parents
          persist-credentials: false
      - uses: OWNER/vulnscan@COMMIT
