# Holds each pull request to its base branch and each push to the commit before it, and can publish
# the default branch's reports.
#
# To publish: in the repository's settings, set Pages > Source to "GitHub Actions", and add the
# Actions variable HELDOUT_PAGES with the value true. A Pages site is usually public, even for a
# private repository. It holds names and numbers only: no queries, documents or histories.
name: Benchmarks

on:
  pull_request:
  push:
    branches: [main, master]

permissions:
  contents: read

env:
  # Where to install heldout from: a git+https address, or the address or path of a wheel.
  # With extras: "heldout[bm25,text] @ ADDRESS", or "PATH[bm25,text]".
  HELDOUT_SOURCE: ""

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the gate runs an earlier commit's code too
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Keep downloads and embeddings between runs
        uses: actions/cache@v4
        with:
          path: |
            ~/.cache/heldout
            ~/.cache/huggingface
          key: heldout-${{ github.sha }}
          restore-keys: heldout-
      # Change this to install what your benchmarks need, such as sentence-transformers.
      - name: Install
        run: |
          if [ -f requirements.txt ]; then pip install --requirement requirements.txt; fi
          pip install "${HELDOUT_SOURCE:?Set HELDOUT_SOURCE in this workflow}"
      # Both sides run on today's data, so fetch it in a step before this one. To hold results to
      # the committed baselines instead, leave --heldout-against out.
      - name: Run the gate
        run: |
          if [ -n "${GITHUB_BASE_REF:-}" ]; then
            against="origin/$GITHUB_BASE_REF"
          else
            against=$(git rev-parse --quiet --verify HEAD~ || echo HEAD)
          fi
          pytest benchmarks/ --heldout-against="$against" \
            --heldout-report=reports --heldout-require-data
      # These steps also run after a failed gate, which is when the report is most needed.
      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('reports/results.json') != '' }}
        run: |
          heldout report reports --format markdown >> "$GITHUB_STEP_SUMMARY"
          heldout report reports --without-examples --out "$RUNNER_TEMP/report"
      - name: Keep the report
        if: ${{ !cancelled() && hashFiles('reports/results.json') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: ${{ runner.temp }}/report

  publish:
    needs: gate
    if: ${{ !cancelled() && github.event_name == 'push' && vars.HELDOUT_PAGES == 'true' }}
    runs-on: ubuntu-latest
    concurrency: heldout-pages
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install heldout
        run: |
          pip install "${HELDOUT_SOURCE:?Set HELDOUT_SOURCE in this workflow}"
      - uses: actions/download-artifact@v5
        with:
          name: report
          path: ${{ runner.temp }}/report
      - name: Add the run to the site, whose history is the branch heldout-site
        run: |
          site="$RUNNER_TEMP/site"
          if git fetch --depth=1 origin heldout-site; then
            git worktree add -B heldout-site "$site" FETCH_HEAD
          else
            git worktree add --detach "$site"
            git -C "$site" switch --orphan heldout-site
          fi
          heldout publish "$RUNNER_TEMP/report" --site "$site"
          cd "$site"
          git add --all
          git -c user.name="github-actions[bot]" \
            -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit --allow-empty --message "Publish the benchmarks of $GITHUB_SHA"
          git push origin heldout-site
      - uses: actions/upload-pages-artifact@v4
        with:
          path: ${{ runner.temp }}/site
      - id: deploy
        uses: actions/deploy-pages@v4
