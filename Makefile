# Prefers 3.14, which has a Ray build. The second attempt runs in /, because a pyenv shim fails in this
# directory when the version in .python-version is not installed.
PYTHON ?= $(shell for name in python3.14 python3.15 python3; do for directory in . /; do \
	(cd $$directory && $$name -c 'import sys; print(sys.executable)') 2>/dev/null && exit; done; done)
VENV ?= .venv
SRC ?= examples
BIN := $(VENV)/bin

.PHONY: scan test lint benchmark probe

scan: $(VENV)/installed
	$(BIN)/vulnscan scan "$(SRC)"

test: lint
	$(BIN)/vulnscan download
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/installed
	$(BIN)/python benchmarks/speed.py "$(SRC)" $(OPTIONS)

# Rebuilds models/default. DATA holds primevul/ and pairs/; see models/README.md.
probe: $(VENV)/installed
	PATH="$(abspath $(BIN)):$$PATH" models/rebuild.sh "$(DATA)"

$(VENV)/installed: pyproject.toml
	"$(PYTHON)" -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@
