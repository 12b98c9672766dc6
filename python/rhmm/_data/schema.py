"""The columns that a model reads: their names, and the labels that stand for numbers in them."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .._checks import Array, one_of
from .cells import factorize, is_missing, not_numbers, with_nan

if TYPE_CHECKING:
    from typing_extensions import Self

Names: TypeAlias = "tuple[Hashable, ...] | None"
# A range stands for symbols that are their own codes, and None for a column of numbers.
Labels: TypeAlias = "tuple[Hashable, ...] | range | None"

UNKNOWN_SYMBOL_ADVICE = "to allow for more symbols, declare them all to fit with pd.Categorical"
MISSING, UNKNOWN = -1, -2
# An error lists at most this many labels.
MAX_SHOWN = 10


def label_array(labels: Sequence[Any]) -> Array:
    """With NumPy's own dtype if all are numbers or all are text."""
    if set(map(type, labels)) in ({int}, {float}, {int, float}, {bool}, {str}):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def _are_codes(labels: Sequence[Any]) -> bool:
    return all(type(label) is int and label == code for code, label in enumerate(labels))


def _look_up(cells: Array, labels: Sequence[Any]) -> Array:
    """Each cell's position among the labels, or `MISSING` or `UNKNOWN`."""
    if cells.dtype.kind in "biuf" and (known := label_array(labels)).dtype.kind in "biuf":
        order = np.argsort(known)
        nearest = order[np.searchsorted(known[order][:-1], cells)]
        return np.where(
            known[nearest] == cells, nearest, np.where(cells != cells, MISSING, UNKNOWN)
        )
    positions = {label: position for position, label in enumerate(labels)}
    codes, distinct = factorize(cells)
    found = [MISSING if is_missing(cell) else positions.get(cell, UNKNOWN) for cell in distinct]
    return np.asarray(np.array(found, np.intp)[codes])


class Columns(NamedTuple):
    """The outputs or the controls.

    Attributes:
        names: The columns to pick from a frame, or None for all.
        labels: An entry for each column, or empty if all hold numbers.
        coding: What a label becomes: its position (`"symbols"`), or a dummy for each level but the
            first (`"contrasts"`), or for every level (`"indicators"`).
    """

    names: Names = None
    labels: tuple[Labels, ...] = ()
    coding: Literal["symbols", "contrasts", "indicators"] = "symbols"

    @classmethod
    def checked(cls, names: Names, labels: tuple[Labels, ...], coding: Any) -> Columns:
        """From labels that were read or learned. Symbols that are their own codes cost nothing."""
        one_of(coding, "coding", ["symbols", "contrasts", "indicators"])
        if names and labels and len(names) != len(labels):
            raise ValueError(f"{len(names)} columns cannot have {len(labels)} lists of labels")
        if any(own is not None and not 0 < len(own) == len(set(own)) for own in labels):
            raise ValueError("the labels of a column must be distinct, and at least one")
        if coding == "symbols":
            labels = tuple(range(len(own)) if own and _are_codes(own) else own for own in labels)
        return cls(names, labels, coding)

    @property
    def is_coded(self) -> bool:
        """Whether the core sees other values than the user does."""
        return bool(self.labels) and tuple in map(type, self.labels)

    def name(self, column: int) -> Hashable:
        return self.names[column] if self.names else column

    def dummies(self, column: int) -> range | None:
        """The levels of a factor that get a column. A lone level keeps its own."""
        if self.coding == "symbols" or (levels := self.labels[column]) is None:
            return None
        return range(int(self.coding == "contrasts" and len(levels) > 1), len(levels))

    def terms(self, column: int) -> list[Hashable]:
        """The names of what a column becomes, such as `land[wood]`."""
        name = self.names[column] if self.names else f"control {column}"
        if (dummies := self.dummies(column)) is None:
            return [name]
        levels: Any = self.labels[column]
        return [f"{name}[{levels[level]}]" for level in dummies]

    @property
    def coded_names(self) -> Names:
        """The names of the columns that the core sees."""
        if self.coding == "symbols":
            return self.names
        return tuple(term for column in range(len(self.labels)) for term in self.terms(column))

    def named(self, names: Names) -> Columns:
        """With these names, if it has none. Factors keep their terms' names."""
        keeps_own = self.names or not names or self.coding != "symbols"
        return self if keeps_own else self._replace(names=names)

    def part(self, start: int, stop: int) -> Columns:
        return Columns(self.names and self.names[start:stop], self.labels[start:stop], self.coding)

    def encode(self, columns: list[Array], argument: str) -> Array:
        """The user's columns as numbers, side by side on a new last axis."""
        if len(columns) != len(self.labels):
            names = f" {list(self.names)}" if self.names else ""
            raise ValueError(
                f"{argument} must have the {len(self.labels)} columns{names} that the model was "
                f"fitted on, with their labels; got {len(columns)}"
            )
        coded = [self._encode(column, cells, argument) for column, cells in enumerate(columns)]
        return coded[0] if len(coded) == 1 else np.concatenate(coded, axis=-1)

    def _encode(self, column: int, cells: Array, argument: str) -> Array:
        if (labels := self.labels[column]) is None:
            if (cells := with_nan(cells)).dtype.kind not in "biuf":
                raise not_numbers(cells.reshape(-1), argument, [self.name(column)])
            return cells[..., None]
        codes = _look_up(cells, labels)
        if (codes == UNKNOWN).any():
            row = int(np.argmax(codes == UNKNOWN))
            known = ", ".join(map(repr, labels[:MAX_SHOWN])) + ", ..." * (len(labels) > MAX_SHOWN)
            advice = f"; {UNKNOWN_SYMBOL_ADVICE}" if self.coding == "symbols" else ""
            raise ValueError(
                f"{argument} has {cells.ravel()[row : row + 1].tolist()[0]!r} at row {row}, column "
                f"{self.name(column)!r}, which the model never saw; it knows {known}{advice}"
            )
        dummies = self.dummies(column)
        coded = codes[..., None] if dummies is None else codes[..., None] == np.array(dummies)
        return np.where((codes == MISSING)[..., None], np.nan, coded)

    def decode(self, outputs: Array) -> Array:
        """`(..., D)` outputs, or those of one column in any shape, with labels for their codes."""
        if not self.is_coded:
            return outputs
        columns = [outputs] if len(self.labels) == 1 else np.moveaxis(outputs, -1, 0)
        decoded = [
            cells if labels is None else label_array(labels)[cells.astype(np.intp), ...]
            for labels, cells in zip(self.labels, columns, strict=True)
        ]
        if len(decoded) == 1:
            return decoded[0]
        are_numbers = all(cells.dtype.kind in "iuf" for cells in decoded)
        return np.stack(decoded, axis=-1, dtype=None if are_numbers else object)


NUMBERS = Columns()


class Schema(NamedTuple):
    """All that a model remembers of the table that it was fitted on."""

    obs: Columns = NUMBERS
    controls: Columns = NUMBERS

    @property
    def is_coded(self) -> bool:
        return self.obs.is_coded or self.controls.is_coded

    def named(self, obs_names: Names, control_names: Names) -> Schema:
        if not (obs_names or control_names):
            return self
        return Schema(self.obs.named(obs_names), self.controls.named(control_names))


NO_SCHEMA = Schema()


class HasSchema:
    """A model or its emissions. A user's class may set the two public attributes itself."""

    obs_columns: Names = None
    control_columns: Names = None
    _fitted_schema = NO_SCHEMA

    @property
    def _schema(self) -> Schema:
        schema, outputs, controls = self._fitted_schema, self.obs_columns, self.control_columns
        if outputs is schema.obs.names and controls is schema.controls.names:
            return schema
        return Schema(
            schema.obs._replace(names=outputs and tuple(outputs)),
            schema.controls._replace(names=controls and tuple(controls)),
        )

    def _with_schema(self, schema: Schema) -> Self:
        new = copy.copy(self)
        vars(new).update(
            _fitted_schema=schema,
            obs_columns=schema.obs.names,
            control_columns=schema.controls.names,
        )
        return new

    def _named(self, obs_names: Names, control_names: Names) -> Self:
        """A model that picks these columns from frames, unless it has names already."""
        schema = self._schema.named(obs_names, control_names)
        return self if schema == self._schema else self._with_schema(schema)
