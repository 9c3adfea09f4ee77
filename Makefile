# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest

.PHONY: demo test test-wheel test-lowest

demo: .venv/installed
	$(BIN)/sipts demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Installs the wheel with the oldest dependencies that it accepts, and runs each of its programs.
test-wheel: .venv/installed-dev
	$(BIN)/pytest -m installs tests/package

# Runs the whole suite with every dependency at its lower bound.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

$(LOWEST)/installed: .venv/installed-dev
	$(PYTHON) -m venv --clear $(LOWEST)
	$(BIN)/uv pip compile pyproject.toml --quiet --python $(LOWEST)/bin/python --extra attacks --extra sklearn \
		--no-deps --only-binary :all: --resolution lowest-direct --output-file $(LOWEST)/bounds.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/bounds.txt --editable ".[dev]"
	touch $@
