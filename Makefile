PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint

demo: $(VENV)/installed
	$(VENV)/bin/wp-hw demo

# PYTEST_ARGS='-m "not toolchain"' leaves out the tests that need a compiler, an emulator or a browser.
test: $(VENV)/installed-for-tests
	$(VENV)/bin/python -m pytest -n auto --maxprocesses 4 $(PYTEST_ARGS)

lint: $(VENV)/installed-for-tests
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-for-tests: pyproject.toml | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --editable ".[all]"
	touch $@ $(VENV)/installed
