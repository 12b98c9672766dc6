"""Benchmarks. Run one from the repository's root with `python -m benches.NAME [FILTER ...]`."""

import os

# These overrides slow the peers' BLAS, which reads them when NumPy is first imported.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
