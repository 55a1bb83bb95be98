PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench schemas api

demo: $(VENV)/.extra-report
	$(BIN)/vernier-arrow demo

test: $(VENV)/.extra-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(VENV)/.extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.extra-bench
	$(BIN)/python -m benches $(ARGS)

schemas: $(VENV)/.extra-dev
	$(BIN)/python schemas/generate.py

api: $(VENV)/.extra-dev
	$(BIN)/python docs/generate_api.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
