name: tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1,4"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  environments:
    runs-on: ubuntu-latest
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
      - name: List the default matrix, or on a schedule the newest Triton release, snapshot and torch
        id: list
        run: |
          if [[ $GITHUB_EVENT_NAME == schedule ]]; then
            names=$'latest\nnext-latest\ntorch-latest'
          else
            # With tox-uv at hand, tox need not provision itself, and -q keeps its own log out of the list.
            python3 -m venv .venv && .venv/bin/pip install -q tox-uv
            names=$(echo quick; .venv/bin/tox list -q -d --no-desc | grep -vx support)
          fi
          echo "names=$(jq -Rnc '[inputs]' <<< "$names")" >> "$GITHUB_OUTPUT"

  tox:
    needs: environments
    name: ${{ matrix.environment }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        environment: ${{ fromJSON(needs.environments.outputs.names) }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        if: startsWith(matrix.environment, 'torch2') || matrix.environment == 'ranks'
      - run: pipx run --python python tox run -e "$ENVIRONMENT"
        env:
          ENVIRONMENT: ${{ matrix.environment }}
      - uses: actions/upload-artifact@v4
        with:
          name: report-${{ matrix.environment }}
          path: .tox/reports/
          include-hidden-files: true
          if-no-files-found: ignore

  support:
    needs: tox
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          pattern: report-*
          merge-multiple: true
          path: .tox/reports
      - run: pipx run --python python tox run -e support
