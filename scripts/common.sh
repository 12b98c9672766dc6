# shellcheck shell=bash
# Sourced by the release checks. Moves to an empty folder outside the checkout, removed on exit.
set -euo pipefail

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
wheels=("$repo"/dist/rhmm-*.whl)
wheel=${wheels[0]}
if [[ ${#wheels[@]} -ne 1 || ! -f $wheel ]]; then
  echo "Expected one wheel in dist/. Run 'make wheel' first." >&2
  exit 1
fi

python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH VIRTUAL_ENV
export PIP_DISABLE_PIP_VERSION_CHECK=1

# Replaces ./env with an empty environment.
fresh_env() {
  "$python" -m venv --clear env
}
