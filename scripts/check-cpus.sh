#!/usr/bin/env bash
# Runs the wheel's tests on emulated x86-64 processors: one without AVX, and one that stops at AVX2.
# Needs qemu-user 7.2 or later. Processes that the tests start run on the real processor.
#
#   make wheel && [CPUS=Nehalem] scripts/check-cpus.sh [PYTEST ARGUMENTS]
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

command -v qemu-x86_64 >/dev/null || { echo "Install qemu-user first." >&2; exit 1; }
# A forced BLAS kernel may use instructions that the emulated processor lacks.
unset OPENBLAS_CORETYPE
fresh_env
# polars' default build needs AVX2; its compatible runtime does not.
env/bin/python -m pip install --quiet "${wheel}[test]" "polars[rtcompat]"

cd "$repo"
for cpu in ${CPUS:-Nehalem Haswell}; do
  emulated=(qemu-x86_64 -cpu "$cpu,check=off" "$scratch/env/bin/python")
  "${emulated[@]}" -c "from rhmm import _core; print('$cpu:', _core.vector_levels())"
  "${emulated[@]}" -m pytest -q -p no:cacheprovider "$@"
done
