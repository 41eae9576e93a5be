PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --prefer-binary -c constraints.txt
METADATA := pyproject.toml constraints.txt shared/corater/release.py

.PHONY: demo test lint format constraints

demo: .venv/.installed
	$(BIN)/corater demo

# Three processes keep two cores busy while tests wait for servers, and the slowest files go first.
# Many tests start processes, which would each compile the source where Python keeps no bytecode.
test: .venv/.installed-dev
	@sh tests/install-servers.sh
	@$(BIN)/python -m compileall -q shared services models
	$(BIN)/python -m pytest -rsfE -n 3 --dist loadfile --no-loadscope-reorder $(PYTEST)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports

format: .venv/.installed-dev
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

# Pins the newest versions that the ranges in pyproject.toml allow.
constraints:
	$(PYTHON) -m venv --clear build/newest
	build/newest/bin/python -m pip install --quiet -e ".[dev]"
	build/newest/bin/python -m pip freeze --exclude-editable --exclude setuptools \
	  | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || \
	  { echo "corater needs Python 3.15 or later. Name one, as in: make PYTHON=python3.15"; exit 1; }
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.installed: $(METADATA) | $(BIN)/python
	@echo "Installing corater into .venv, which takes a minute or two."
	@$(INSTALL) -e .
	@touch $@

.venv/.installed-dev: $(METADATA) | $(BIN)/python
	@echo "Installing corater and its test tools into .venv, which takes a minute or two."
	@$(INSTALL) -e ".[dev]"
	@touch $@ .venv/.installed
