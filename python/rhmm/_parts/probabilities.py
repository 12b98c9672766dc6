"""An initial law or a constant transition matrix, kept as its non-zero entries."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _checks, _core
from .._checks import Array
from .frozen import Component


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


def even_start(size: int) -> tuple[Array, tuple[Array, Array]]:
    """A uniform law of step 0 that is held fixed, for work in which it plays no role."""
    return np.full(size, 1 / size), (np.ones(size, dtype=bool), np.empty(0))


def _read_sparse(matrix: Any, name: str) -> tuple[Array, Array]:
    """The flat positions and the values of the non-zeros."""
    _checks.require_shape(matrix, name, (matrix.shape[0],) * 2)
    entries = matrix.tocsr(copy=True)
    entries.sum_duplicates()
    entries = entries.tocoo()
    values, rows = _checks.floats(entries.data, name, finite=False), entries.row.astype(np.int64)
    if len(bad := np.flatnonzero(~(values >= 0))):
        raise ValueError(
            f"{name}[{rows[bad[0]]}, {entries.col[bad[0]]}] must be a probability, "
            f"got {values[bad[0]]}"
        )
    sums = np.bincount(rows, values, matrix.shape[0])
    values /= _checks.divisors(sums, np.bincount(rows, minlength=1).max(), name)[rows]
    return (rows * matrix.shape[0] + entries.col)[values > 0], values[values > 0]


def _refuse_transposed(matrix: Array) -> None:
    if matrix.ndim == 2 and np.allclose(matrix.sum(0), 1, atol=1e-3):
        sums = matrix.sum(1)
        expected = "1 (its columns sum to 1, but row i is the law after state i: pass trans.T)"
        _checks.require_all(np.abs(sums - 1) < 0.01, sums.round(6), "the sum of trans", expected)


class Probabilities(Component):
    name: str
    shape: tuple[int, ...]
    # Flat positions in the dense array. The other arrays have an entry for each.
    places: Array
    values: Array
    fixed: Array
    # Empty if there is no prior.
    concentrations: Array
    # The SciPy class that the user passed, if any.
    sparse_class: Any

    def __init__(self, name: str, value: Any, fixed: Any = False, prior: Any = None) -> None:
        if is_sparse(value):
            places, values = _read_sparse(value, name)
        else:
            value = _checks.floats(value, name)
            shape = ("K",) if name == "init" else (*value.shape[:1],) * 2 or ("K", "K")
            _refuse_transposed(value)
            value = _checks.probabilities(value, name, shape)
            places = np.arange(value.size) if name == "init" else np.flatnonzero(value)
            values = value.ravel()[places]
        self._set(
            name=name,
            shape=value.shape,
            places=places,
            values=values,
            sparse_class=type(value) if is_sparse(value) else None,
        )
        concentrations = (
            np.empty(0) if prior is None else np.where(values > 0, self._read_prior(prior), 0.0)
        )
        self._set(
            fixed=self._entries(np.asarray(fixed)) | (values == 0), concentrations=concentrations
        )

    def _entries(self, dense: Array) -> Array:
        if dense.ndim == 0:
            return np.full(len(self.places), dense)
        return np.broadcast_to(dense, self.shape)[np.unravel_index(self.places, self.shape)]

    def _read_prior(self, prior: Any) -> Array:
        name = f"{self.name}_prior"
        prior = _checks.floats(prior, name)
        _checks.require_shape(prior, name, *dict.fromkeys([self.shape, self.shape[-1:], ()]))
        if (self._entries(prior)[self.values > 0] < 1).any():
            _checks.require_all(
                prior >= 1, prior, name, "at least 1, since a lower concentration has no mode"
            )
        return self._entries(prior)

    @property
    def rows(self) -> Array:
        return self.places // self.shape[-1]

    def like(self, values: Array) -> Any:
        """Values for the entries, in the form that the user passed."""
        if self.sparse_class is not None:
            from scipy import sparse

            return self.sparse_class(
                sparse.coo_matrix((values, np.divmod(self.places, self.shape[-1])), self.shape)
            )
        return self.dense(values)

    def dense(self, values: Array) -> Array:
        dense = np.zeros(self.shape)
        dense.ravel()[self.places] = values
        return dense

    def public(self) -> Any:
        if self.sparse_class is not None:
            return self.like(self.values.copy())  # a fresh copy, since SciPy has no read-only form
        matrix = self._cached("public", lambda: self.dense(self.values))
        matrix.flags.writeable = False
        return matrix

    def transitions(self) -> _core.Transitions:
        size = self.shape[-1]
        bounds = np.searchsorted(self.places, np.arange(size + 1) * size).astype(np.int64)
        return _core.Transitions.constant(
            bounds,
            (self.places % size).astype(np.int64),
            self.values,
            self.fixed,
            self.concentrations,
        )

    def _arrays(self) -> dict[str, Array]:
        return {"values": self.values}

    def _absorb(self, flats: Any) -> Probabilities:
        return self._replace(values=next(flats))

    def _ids(self) -> dict[str, Array]:
        return {"values": np.where(self.fixed, -1, np.arange(len(self.values)))}

    def _present(self, arrays: dict[str, Array]) -> dict[str, Any]:
        return {self.name: self.like(arrays["values"])}

    def _permuted(self, order: Array) -> Probabilities:
        renamed = np.argsort(order)
        places = np.ravel_multi_index(
            [renamed[axis] for axis in np.unravel_index(self.places, self.shape)], self.shape
        )
        rank = np.argsort(places)
        arrays = {name: vars(self)[name] for name in ("values", "fixed", "concentrations")}
        return self._replace(
            places=places[rank],
            **{name: array[rank] for name, array in arrays.items() if array.size},
        )

    def _num_parameters(self) -> int:
        return int(np.maximum(np.bincount(self.rows[~self.fixed]) - 1, 0).sum())
