#!/usr/bin/env bash
# Installs rhmm as a user would, with only its required dependencies, and runs the README's first
# Python block with the newest NumPy and with the oldest that pyproject.toml allows.
#
#   make wheel && [PYTHON=python3.10] scripts/check-install.sh [wheel] [sdist] [git]
#
# "git" installs the last commit, not the working tree.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

awk '/^```python/ { inside = 1; next } inside && /^```/ { exit } inside' "$repo/README.md" >example.py
[[ -s example.py ]] || { echo "README.md has no Python block." >&2; exit 1; }
oldest=$(sed -n 's/^dependencies.*"numpy>=\([0-9.]*\)".*/\1/p' "$repo/pyproject.toml")

# Runs a command with nothing but the environment on the path, and so with no Rust.
isolated() {
  PATH="$scratch/env/bin" "$@"
}

run_example() {
  isolated python example.py >/dev/null
  isolated python -c 'import numpy, platform, sys
print(f"ok: {sys.argv[1]}, Python {platform.python_version()}, NumPy {numpy.__version__}")' "$1"
}

[[ $# -gt 0 ]] || set -- wheel sdist git
for source in "$@"; do
  fresh_env
  case $source in
    wheel) isolated python -m pip install --quiet "$wheel" ;;
    sdist) env/bin/python -m pip install --quiet --no-cache-dir "$repo"/dist/rhmm-*.tar.gz ;;
    git) env/bin/python -m pip install --quiet --no-cache-dir "git+file://$repo" ;;
    *) echo "Expected wheel, sdist or git, got '$source'." >&2; exit 2 ;;
  esac
  run_example "$source"

  for extra in plot sklearn; do
    message=$(isolated python -c "import rhmm.$extra" 2>&1 || true)
    [[ $message == *".[$extra]"* ]] || { echo "No hint for rhmm.$extra: $message" >&2; exit 1; }
  done

  # The oldest NumPy has no build for newer Pythons.
  if env/bin/python -c 'import sys; sys.exit(sys.version_info >= (3, 12))'; then
    isolated python -m pip install --quiet --only-binary numpy "numpy==$oldest"
    run_example "$source"
  else
    echo "skipped: NumPy $oldest needs Python 3.11 or older"
  fi
done
