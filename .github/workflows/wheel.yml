name: Wheel

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: pip wheel --no-deps --wheel-dir dist .
      - name: Record the bits that every system must give
        run: |
          pip install dist/*.whl
          python tests/digests.py > dist/digests.json
      - uses: actions/upload-artifact@v5
        with:
          name: wheel
          path: dist

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    env:
      WEALD_EXPECTED_DIGESTS: ${{ github.workspace }}/dist/digests.json
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - uses: actions/download-artifact@v6
        with:
          name: wheel
          path: dist
      - name: Install the wheel, without Numba
        run: pip install "$(ls dist/*.whl)[all]" pandas pyarrow pytest xlsxwriter
      - run: python -m pytest -q tests/kernels tests/forest tests/model tests/cli tests/test_atomic.py
