# Needs Python, make and Rust. Each target sets up .venv and a release build by itself.

PYTHON ?= python3
# For example: make bench BENCHES="sweep fits", or make bench BENCHES=race ARGS="ar- --rhmm-only"
BENCHES ?= race cliffs

export VIRTUAL_ENV := $(CURDIR)/.venv
unexport CONDA_PREFIX
BIN := .venv/bin
EXTENSION := python/rhmm/_core.abi3.so
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find rust/src -name '*.rs')

.PHONY: test demo lint bench docs wheel

test: .venv/extra-test
	cargo test --release --lib
	$(BIN)/python -m pytest

demo: .venv/extra-demo
	$(BIN)/python examples/demo.py

lint: .venv/extra-test .venv/extra-dev
	cargo fmt --check
	PYO3_PYTHON="$(VIRTUAL_ENV)/bin/python" cargo clippy --all-targets --all-features -- -D warnings
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest rhmm._core --mypy-config-file pyproject.toml

bench: .venv/extra-test .venv/extra-bench
	for name in $(BENCHES); do $(BIN)/python -m benches.$$name $(ARGS) || exit; done

docs: .venv/extra-docs
	$(BIN)/zensical build --strict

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

# Builds the extension, and installs the package in place.
$(EXTENSION): $(SOURCES) $(BIN)/maturin
	$(BIN)/maturin develop --release --quiet
	touch $@

# The package is installed by now, so pip fetches only what the extra lists.
.venv/extra-%: pyproject.toml | $(EXTENSION)
	$(BIN)/python -m pip install --quiet "rhmm[$*]"
	touch $@
