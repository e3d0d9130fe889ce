# Needs only Python 3.11+ and make. Pass pytest's options as ARGS="-m full".
PYTHON ?= python3
BIN := .venv/bin
LOWEST := .cache/lowest
CORE_TESTS := tests/core tests/tables tests/logs tests/released

.PHONY: bench test test-lowest lint install constraints

bench: install
	$(BIN)/pytest benchmarks/ $(ARGS)

test: install
	$(BIN)/pytest tests/ -n 2 $(ARGS)

# The oldest NumPy and pandas that heldout allows have wheels for Python 3.11 and 3.12 only.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest $(CORE_TESTS) -n 2 $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

constraints: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --no-annotate --no-header --python-version 3.11 \
		--extra all --group dev --output-file constraints.txt
	$(BIN)/uv pip compile pyproject.toml --quiet --no-annotate --no-header --python-version 3.11 \
		$(addprefix --extra ,bm25 cluster excel images implicit surprise tuning) \
		--group core-tests --resolution lowest-direct --upgrade --output-file constraints-lowest.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --constraint constraints.txt \
		--editable ".[all]" --group dev
	$(BIN)/python -m compileall -q src
	touch $@

$(LOWEST)/installed: pyproject.toml constraints-lowest.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --compile-bytecode \
		--requirement constraints-lowest.txt --editable .
	touch $@
