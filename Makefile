# Needs only Python 3.11+ and make. Pass pytest's options as ARGS="-m full".
PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench test lint install

bench: install
	$(BIN)/pytest benchmarks/ $(ARGS)

test: install
	$(BIN)/pytest tests/ -n 2 $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --constraint constraints.txt \
		--editable . --requirement pyproject.toml --all-extras --group dev
	$(BIN)/python -m compileall -q src
	touch $@
