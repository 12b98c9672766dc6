"""What all regressions on `[1, lags, controls]` share: their coefficients and constraints."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .. import _checks, _core
from .._checks import Array
from .._data.sequences import Shape
from .constraints import (
    Checked,
    Constraint,
    equalized,
    mask_of,
    read_constraint,
    reference_ids,
    tie,
)
from .frozen import Component

if TYPE_CHECKING:
    from typing_extensions import Self


def column_list(columns: Any) -> tuple[Hashable, ...]:
    columns = (
        [columns] if isinstance(columns, str) or not isinstance(columns, Iterable) else columns
    )
    return tuple(column.item() if isinstance(column, np.generic) else column for column in columns)


def column_positions(columns: Iterable[Hashable], shape: Shape, argument: str) -> list[int]:
    """Integers are positions, and anything else is a name."""
    count, names, positions = shape.num_controls or 0, shape.control_names or (), []
    for column in columns:
        if isinstance(column, numbers.Integral) and -count <= int(column) < count:
            positions.append(int(column) % count)
        elif column in names:
            if len(names) != count:
                raise ValueError(
                    f"controls must have the {len(names)} columns {list(names)}, got {count}"
                )
            positions.append(names.index(column))
        else:
            has = f"the columns {list(names)}" if names else f"{count} columns without names"
            raise ValueError(f"{argument} asks for the column {column!r}, but controls has {has}")
    return positions


class Regression(Component):
    # The parameters beyond the coefficients, in the core's order.
    _extras: ClassVar[tuple[str, ...]] = ()
    # Whether the rows of the predictor are the classes of a softmax.
    _is_softmax: ClassVar[bool] = False
    # What this class calls its lag weights.
    _lag_name: ClassVar[str] = "lag_weights"

    biases: Array
    control_weights: Array | None
    lag_weights: Array | None
    columns: tuple[Hashable, ...] | None
    fixed: Checked
    shared: Checked
    prior: Any

    def _set_coefficients(
        self,
        biases: Array,
        control_weights: Any,
        lag_weights: Any,
        columns: Any,
        other_weight_shapes: tuple[tuple[int | str, ...], ...] = (),
    ) -> None:
        if control_weights is not None:
            control_weights = _checks.floats(control_weights, "control_weights")
            lone = [biases.shape] if biases.ndim == 1 else []
            _checks.require_shape(
                control_weights,
                "control_weights",
                (*biases.shape, "M"),
                *lone,
                *other_weight_shapes,
            )
        if lag_weights is not None:
            lag_weights = _checks.floats(lag_weights, self._lag_name)
            lone = [biases.shape] if biases.ndim == 1 else []
            _checks.require_shape(
                lag_weights, self._lag_name, (*biases.shape, "D*L"), *lone, (*biases.shape, 0)
            )
        columns = None if columns is None else column_list(columns)
        self._set(
            biases=biases,
            control_weights=control_weights,
            columns=columns,
            **{self._lag_name: lag_weights},
        )
        if columns is not None and len(columns) != self._num_controls:
            raise ValueError(
                f"columns must name one column for each of the {self._num_controls} "
                f"control_weights, got {len(columns)}"
            )

    def _set_constraints(self, fixed: Constraint, shared: Constraint, prior: Any) -> None:
        arrays = self._present(self._arrays())
        shapes = {name: array.shape for name, array in arrays.items()}
        self._set(
            fixed=read_constraint(fixed, "fixed", shapes),
            shared=read_constraint(shared, "shared", shapes),
        )
        self._set(
            **{
                name: equalized(arrays[name], mask_of(self.shared, name, shapes[name]), name)
                for name in self.shared
            }
        )
        self._set(prior=self._read_prior(prior))

    def _read_prior(self, prior: Any) -> Any:
        return None if prior is None else _checks.nonnegative(prior, "prior (a ridge strength)")

    @property
    def num_states(self) -> int:
        return len(self.biases)

    @property
    def _num_rows(self) -> int:
        return self.biases.size // len(self.biases)

    @property
    def _num_controls(self) -> int:
        weights = self.control_weights
        return 0 if weights is None else 1 if weights.ndim == 1 else weights.shape[-1]

    @property
    def _num_lagged(self) -> int:
        return 0 if self.lag_weights is None else self.lag_weights.size // self.biases.size

    def _arrays(self) -> dict[str, Array]:
        names = ("biases", self._lag_name, "control_weights", *self._extras)
        return {name: vars(self)[name] for name in names if vars(self)[name] is not None}

    def _arguments(self) -> dict[str, Any]:
        return {
            **self._arrays(),
            "columns": self.columns,
            "fixed": self.fixed,
            "shared": self.shared,
            "prior": self.prior,
        }

    def _pack(self, arrays: dict[str, Array]) -> list[Array]:
        blocks = [
            arrays[name] for name in ("biases", self._lag_name, "control_weights") if name in arrays
        ]
        blocks = [
            block.reshape(self.num_states, self._num_rows, block.size // self.biases.size)
            for block in blocks
        ]
        return [np.concatenate(blocks, axis=2), *(arrays[name] for name in self._extras)]

    def _masks(self, name: str, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Which entries of a parameter are fixed, and which are shared."""
        fixed = mask_of(self.fixed, name, shape)
        if (
            name in ("biases", self._lag_name, "control_weights")
            and shape[: self.biases.ndim] == self.biases.shape
        ):
            # An infinite bias is a certainty that no weight can move.
            extra_axes = (1,) * (len(shape) - self.biases.ndim)
            fixed = fixed | np.isinf(self.biases).reshape(self.biases.shape + extra_axes)
        return fixed, mask_of(self.shared, name, shape)

    def _tied_ids(self, num_anchored: int | None) -> dict[str, Array]:
        """A softmax holds one class still in that many leading terms, or in all."""
        ids = {
            name: tie(places, *self._masks(name, places.shape))
            for name, places in self._sources()[0].items()
        }
        if not self._is_softmax:
            return ids
        references = reference_ids(self._pack(ids)[0][..., :num_anchored], np.isfinite(self.biases))
        return {name: np.where(np.isin(own, references), -1, own) for name, own in ids.items()}

    def _ids(self) -> dict[str, Array]:
        return self._cached("ids", lambda: self._tied_ids(None))

    def _control_positions(self, shape: Shape | None) -> list[int]:
        if self.control_weights is None or shape is None:
            return list(range(self._num_controls))
        if shape.num_controls is None:
            raise ValueError(
                f"controls are missing, but {type(self).__name__} "
                f"reads {self._num_controls} of them"
            )
        if self.columns is not None:
            return column_positions(self.columns, shape, "columns")
        if shape.num_controls != self._num_controls:
            raise ValueError(
                f"controls must have {self._num_controls} columns, "
                f"one for each of the control_weights; got {shape.num_controls}"
            )
        return list(range(self._num_controls))

    def _compile_regression(
        self, shape: Shape | None, outputs: tuple[int, int]
    ) -> tuple[_core.Coefficients, list[tuple[Array, Array]]]:
        """The coefficients, and the values and ids of each extra parameter."""
        values = self._pack(self._arrays())
        num_lags = self._num_lagged and self._num_lagged // (outputs[1] - outputs[0])
        ridge = self.prior if isinstance(self.prior, float) else 0.0
        # A ridge identifies a softmax's weights by itself, and must treat all classes alike.
        tied = self._tied_ids(1) if ridge and self._is_softmax else self._ids()
        ids = [ids.astype(np.int64) for ids in self._pack(tied)]
        coefficients = _core.Coefficients(
            values[0], ids[0], outputs, num_lags, self._control_positions(shape), ridge
        )
        return coefficients, list(zip(values[1:], ids[1:], strict=True))

    def _reorder(self, name: str, array: Array, order: Array) -> Array:
        return array[order]

    def _permuted(self, order: Array) -> Self:
        def reordered(arrays: Any) -> Any:
            if not isinstance(arrays, dict):
                return arrays
            return {name: self._reorder(name, array, order) for name, array in arrays.items()}

        return self._replace(
            **reordered(self._arrays()), fixed=reordered(self.fixed), shared=reordered(self.shared)
        )


def softmax_biases(biases: Any, *shapes: tuple[int | str, ...]) -> Array:
    array = _checks.floats(biases, "biases", finite=False)
    _checks.require_shape(array, "biases", *shapes)
    _checks.require_all(array < np.inf, array, "biases", "finite, or -inf for a structural zero")
    _checks.require_all(np.isfinite(array).any(1), array, "biases", "finite for at least one class")
    return array
