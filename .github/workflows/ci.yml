# This repository's own checks. The workflow for users is src/heldout/starter/workflow.yml.
name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make lint test
      - run: make bench
      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('reports/results.json') != '' }}
        run: .venv/bin/heldout report --format markdown >> "$GITHUB_STEP_SUMMARY"

  lowest:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make test-lowest

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint constraints.txt uv
      - run: >-
          uv pip install --system --constraint constraints.txt --group core-tests
          ".[bm25,cluster,excel,images,implicit,surprise,tuning]"
      - name: Run the starter as a user does, in the system's own encoding
        working-directory: ${{ runner.temp }}
        run: mkdir project && cd project && heldout init && pytest benchmarks/
      - run: pytest -n 2 tests/core tests/tables tests/logs tests/released tests/plugin/test_portability.py
        env:
          PYTHONUTF8: "1" # for the files that the tests themselves write
