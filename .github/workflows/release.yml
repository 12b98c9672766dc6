# Builds and tests the wheels and the sdist, and keeps them as artifacts. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu, policy: "2014" }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, policy: "2014" }
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl, policy: musllinux_1_2 }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl, policy: musllinux_1_2 }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc }
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: ${{ matrix.policy || 'auto' }}
          args: --release --locked --out dist
      - name: Test
        if: ${{ !endsWith(matrix.target, 'musl') }}
        run: |
          python -m pip install "$(echo dist/*.whl)[test]"
          python -m pytest
      - name: Test on Alpine
        if: ${{ endsWith(matrix.target, 'musl') }}
        # These files need only packages that have musl wheels.
        run: |
          docker run --rm --volume "$PWD:/src" --workdir /src python:3.12-alpine sh -ec '
            python -m pip install --only-binary :all: dist/*.whl hypothesis pandas pytest scipy
            python -m pytest tests/test_enumeration.py tests/test_families.py \
              tests/test_forecast.py tests/test_saving.py tests/test_vector_levels.py'
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.target }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - run: make wheel
      - run: scripts/check-install.sh
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
