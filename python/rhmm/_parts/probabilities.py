"""An initial distribution or a constant transition matrix, as plain probabilities."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _checks, _core
from .._checks import Array
from .constraints import as_masks
from .part import Initial, Part, Transitions, declarations, reordered

# A dense matrix of more states is too large to hand out where a sparse one came in.
MOST_DENSE_STATES = 2048


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


def _entries(matrix: Any) -> tuple[tuple[int, ...], Array, Array]:
    """A sparse matrix's shape, values and flat places."""
    entries = matrix.tocsr(copy=True)
    entries.sum_duplicates()
    entries = entries.tocoo()
    places = entries.row.astype(np.int64) * matrix.shape[1] + entries.col
    values = _checks.floats(entries.data, "trans", finite=False)
    return matrix.shape, values, places.astype(np.uint64)


class Probabilities(Part):
    """Users see only the array, which stands at the part's own path."""

    # A dense array, or a sparse matrix of the class that the user passed.
    probs: Any

    def __init__(self, probs: Any, fixed: Array | None = None, prior: Any = None) -> None:
        """`prior` holds Dirichlet concentrations."""
        name = self._declared.name
        probs = probs if is_sparse(probs) else _checks.floats(probs, name, finite=False)
        if prior is not None:
            prior = _checks.floats(prior, f"{name}_prior")
            shapes = dict.fromkeys([probs.shape, probs.shape[-1:], ()])
            _checks.require_shape(prior, f"{name}_prior", *shapes)
        self._set(probs=probs, fixed=() if fixed is None else {name: fixed}, prior=prior)
        self._set(**self._attributes(self._part))

    @property
    def _declared(self) -> _core.Declaration:
        return declarations(self._kind)[0]

    def _read(self, prior: Any) -> _core.Part:
        given = {self._declared.name: _entries(self.probs) if is_sparse(self.probs) else self.probs}
        return _core.Part(self._kind, given, fixed=as_masks(self.fixed), concentrations=prior)

    def _sparse(self, values: Array, places: Array) -> Any:
        from scipy import sparse

        shape = self.probs.shape
        return type(self.probs)(sparse.coo_matrix((values, np.divmod(places, shape[1])), shape))

    def _shown(self, part: _core.Part, *, add: bool = False) -> dict[str, Any]:
        if not is_sparse(self.probs):
            return {"probs": part.arrays().popitem()[1]}
        (own,) = part.parameters
        return {"probs": self._sparse(own.values, own.places)}

    def _path_of(self, path: str, declared: str) -> str:
        return path

    def _by_path(self, part: _core.Part, path: str, *, add: bool = False) -> dict[str, Any]:
        return {path: self._shown(part)["probs"]}

    def _public(self) -> Any:
        """SciPy has no read-only form, so a sparse matrix is copied."""
        return self.probs.copy() if is_sparse(self.probs) else self.probs

    def _permuted_prior(self, order: Array) -> Any:
        return None if self.prior is None else reordered(self.prior, self._declared.axes, order)


class InitialProbabilities(Probabilities, Initial):
    _kind = "initial"


class TransitionMatrix(Probabilities, Transitions):
    _kind = "matrix"

    def _matrix(self) -> Any:
        return self._public()

    def _counts(self, core: _core.Model, statistics: _core.Statistics) -> Any:
        if not is_sparse(self.probs) or self.num_states <= MOST_DENSE_STATES:
            return core.transition_counts(statistics)
        counts = core.transition_counts(statistics, dense=False)
        return self._sparse(counts, self._part.parameters[0].places)


class StationaryStart(Initial):
    _kind = "stationary"

    def _public(self) -> str:
        return "stationary"


class NoTransitions(Transitions):
    """Every state stays, for work in which the chain plays no role."""

    _kind = "matrix"

    def __init__(self, size: int) -> None:
        self._set(size=size)

    size: int

    def _read(self, prior: Any) -> _core.Part:
        places = np.arange(self.size, dtype=np.uint64) * np.uint64(self.size + 1)
        return _core.Part(self._kind, {"trans": ((self.size,) * 2, np.ones(self.size), places)})


def even_start(size: int) -> InitialProbabilities:
    return InitialProbabilities(np.full(size, 1 / size))
