# Each target sets up the virtual environment if it has to.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALLED = $(VENV)/.installed
DEV_INSTALLED = $(VENV)/.dev-installed
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo test lint format

demo: $(INSTALLED)
	@PATH="$$(cd $(BIN) && pwd):$$PATH" tracekit demo -o demo
	@echo "Run \`. $(BIN)/activate\` first, to put tracekit on your PATH."

# The replay compiles the engine once, where each of pytest's workers would do so for itself.
test: $(DEV_INSTALLED)
	$(BIN)/python -m tracekit replay traces/h100/vecadd_small --gpu gtx580 > /dev/null
	$(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(DEV_INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(DEV_INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ $(INSTALLED)
