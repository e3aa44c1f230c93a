PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock
EXECUTABLE ?= dist/hookstead
BINARY := HOOKSTEAD_BINARY=$(abspath $(EXECUTABLE))
SOURCES := $(shell find appliance packaging systemd -type f -not -name '*.pyc')

.PHONY: run install test test-real test-faults lint format binary release smoke bench lock clean

run: install
	$(BIN)/hookstead serve

install: $(VENV)/.installed

test: $(VENV)/.installed-test
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

test-real: binary
	$(BINARY) $(BIN)/pytest --quiet --timeout 600 tests/real

test-faults: binary
	$(BINARY) $(BIN)/pytest --quiet --timeout 1800 tests/faults

lint: $(VENV)/.installed-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(VENV)/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

binary: dist/hookstead

dist/hookstead: $(VENV)/.installed-dev $(SOURCES)
	$(BIN)/pyinstaller --noconfirm --log-level WARN packaging/hookstead.spec

release:
	packaging/release

smoke: binary
	$(BINARY) $(BIN)/pytest --quiet tests/cli/test_first_run.py

# To measure the release instead: make release bench EXECUTABLE=dist/release/hookstead
bench: binary
	$(BINARY) $(BIN)/python -m tests.bench $(ONLY)

lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

clean:
	rm -rf $(VENV) build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) --editable .
	touch $@

$(VENV)/.installed-test: $(VENV)/.installed
	$(PIP) --editable '.[test]'
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed-test
	$(PIP) --editable '.[test,dev]'
	touch $@
