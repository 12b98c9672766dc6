# Needs Python, make and Rust. Each target sets up .venv and a release build by itself.

PYTHON ?= python3
# For example: make bench BENCHES="sweep fits", or make bench BENCHES=race ARGS="ar- --rhmm-only"
BENCHES ?= race cliffs

export VIRTUAL_ENV := $(CURDIR)/.venv
unexport CONDA_PREFIX
BIN := .venv/bin
# Builds the extension, and installs the package in place with the extras that follow.
DEVELOP := $(BIN)/maturin develop --release --quiet --extras

.PHONY: test demo lint bench docs wheel

test: $(BIN)/maturin
	$(DEVELOP) test
	cargo test --release
	$(BIN)/python -m pytest

demo: $(BIN)/maturin
	$(DEVELOP) demo
	$(BIN)/python examples/demo.py

lint: $(BIN)/maturin
	$(DEVELOP) test,dev
	cargo fmt --check
	PYO3_PYTHON="$(VIRTUAL_ENV)/bin/python" cargo clippy --all-targets --all-features -- -D warnings
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest rhmm._core --mypy-config-file pyproject.toml

bench: $(BIN)/maturin
	$(DEVELOP) test,bench
	for name in $(BENCHES); do $(BIN)/python -m benches.$$name $(ARGS) || exit; done

docs: $(BIN)/maturin
	$(DEVELOP) docs
	$(BIN)/mkdocs build --strict

# On Linux, Zig links against glibc 2.17, so that the wheel runs on systems older than this one.
ifeq ($(shell uname -s),Linux)
PORTABLE := --zig --compatibility manylinux2014
endif

wheel: $(BIN)/maturin
	$(if $(PORTABLE),$(BIN)/python -m pip install --quiet "maturin[zig]")
	rm -f dist/rhmm-*
	PATH="$(VIRTUAL_ENV)/bin:$$PATH" maturin build --release --locked --out dist $(PORTABLE)
	$(BIN)/maturin sdist --out dist

$(BIN)/maturin:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "maturin>=1.9,<2"
