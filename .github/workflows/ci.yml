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
