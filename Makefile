PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests need no GPU: a CPU build of this version will do, where pip can find one.
TORCH ?= torch==2.13.0
# The oracle for Open Images. Its evaluator needs none of what its models depend on.
EFFDET ?= effdet==0.4.1
FLOORS := $(VENV)/floors
# A quick path through the main verbs, and the code that numpy 1's promotion rules or an
# older parser could change.
FLOOR_TESTS ?= tests/core/test_arrays.py tests/geometry/test_keypoints.py \
	tests/geometry/test_mask.py::test_files_tables_and_studies_agree \
	tests/protocols/test_panoptic.py::test_transparent_and_large_files \
	tests/analysis/test_hotspots.py tests/readers/tabular/test_sheets.py \
	tests/readers/tabular/test_like_records.py tests/readers/tabular/test_json_routes.py \
	tests/readers/tabular/test_tensors.py tests/readers/label_maps/test_png.py \
	tests/cli/test_help.py tests/writers/test_spreadsheets.py

.PHONY: demo test test-floors test-frameworks lint bench bench-quick schemas docs

demo: $(VENV)/.extra-report
	$(BIN)/vernier-arrow demo

test: $(VENV)/.extra-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

# The oldest versions that pyproject.toml allows, in an environment of their own.
test-floors: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip install --quiet --python $(FLOORS) --resolution lowest-direct \
		--only-binary :all: --no-binary vernier-arrow --editable ".[numpy1,report,compat]"
	$(BIN)/uv pip install --quiet --python $(FLOORS) pytest pytest-timeout
	$(FLOORS)/bin/pytest -q $(FLOOR_TESTS)

test-frameworks: $(VENV)/.extra-frameworks
	$(BIN)/pytest -q tests/frameworks

lint: $(VENV)/.extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.extra-bench
	$(BIN)/python -m benches $(ARGS)

bench-quick: $(VENV)/.extra-bench
	$(BIN)/python -m benches --quick $(ARGS)

schemas: $(VENV)/.extra-dev
	$(BIN)/python schemas/generate.py

docs: $(VENV)/.extra-docs
	$(BIN)/mkdocs build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.extra-frameworks: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	$(BIN)/python -m pip install --quiet --editable ".[frameworks]"
	$(BIN)/python -m pip install --quiet --no-deps "$(EFFDET)"
	touch $@

$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
