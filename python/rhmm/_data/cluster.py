"""Sequences that live in a Dask bag. They are read once, and stay on the workers."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from .._extras import require
from .arguments import Reader, Wanted, prepare
from .sequences import Sequences, Shape, concatenate

T = TypeVar("T")


def is_bag(obs: Any) -> bool:
    return "dask.bag" in sys.modules and isinstance(obs, sys.modules["dask.bag"].Bag)


def _read_items(items: list[Any], first: int, wanted: Wanted, history: Any) -> Sequences:
    are_pairs = isinstance(items[0], tuple)
    obs, controls = map(list, zip(*items, strict=True)) if are_pairs else (items, None)
    obs = [item if hasattr(item, "shape") else np.asarray(item) for item in obs]
    try:
        sequences = prepare(wanted, obs, controls, history=history)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{error} (counting from sequence {first} of the bag)") from None
    sequences.layout.first_sequence = first
    return sequences


def _describe(sequences: Sequences) -> tuple[int, Shape, Any]:
    return sequences.num_rows, sequences.shape, sequences.layout.obs_names


def _refuse_others(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(
                f"{name} must be None with a bag, whose items are sequences or (obs, "
                "controls) pairs"
            )


class Cluster:
    """Has the methods of `Sequences` that fitting needs."""

    def __init__(
        self, reader: Reader, bag: Any, controls: Any, seq_ends: Any, groups: Any, history: Any
    ) -> None:
        _refuse_others(controls=controls, seq_ends=seq_ends, groups=groups)
        self._dask = dask = require("dask", "dask")
        loaded = dask.persist(*(dask.delayed(list)(partition) for partition in bag.to_delayed()))
        counts = dask.compute(*(dask.delayed(len)(items) for items in loaded))
        self.num_sequences = sum(counts)
        if not self.num_sequences:
            raise ValueError("obs is an empty bag; it needs at least one sequence")

        def read(wanted: Wanted) -> Any:
            firsts = accumulate(counts, initial=0)
            pieces = zip(loaded, firsts, counts, strict=False)
            return dask.persist(
                *(
                    dask.delayed(_read_items)(
                        items,
                        first,
                        wanted,
                        history[first : first + count] if np.ndim(history) == 3 else history,
                    )
                    for items, first, count in pieces
                    if count
                )
            )

        self._partitions = read(Wanted(reader.num_lags, reader.obs_columns, reader.control_columns))
        sizes, shapes, names = zip(*self.map(_describe), strict=True)
        self.num_rows, self.shape, self.obs_names = sum(sizes), shapes[0], names[0]
        if len(set(zip(shapes, names, strict=True))) > 1:
            # Frames may list the same columns in different orders.
            self._partitions = read(Wanted(reader.num_lags, names[0], shapes[0].control_names))
            if len(widths := {shape[:2] for _, shape, _ in self.map(_describe)}) > 1:
                raise ValueError(
                    "the sequences of obs must agree in their numbers of outputs and controls, "
                    f"got {widths}"
                )

    def map(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        """The result for each partition, in order."""
        shared = [self._dask.delayed(argument, traverse=False) for argument in arguments]
        tasks = [self._dask.delayed(function)(partition, *shared) for partition in self._partitions]
        return list(self._dask.compute(*tasks))

    def require_lags(self, num_lags: int) -> None:
        self._partitions = self._dask.persist(
            *(self._dask.delayed(Sequences.require_lags)(p, num_lags) for p in self._partitions)
        )

    def subsample(self, share: float, num_lags: int) -> Sequences:
        return concatenate(self.map(Sequences.subsample, share, num_lags))


def read_source(
    reader: Reader, obs: Any, controls: Any, seq_ends: Any, groups: Any, history: Any
) -> Sequences | Cluster:
    """The data arguments of a call that also takes a bag."""
    return (Cluster if is_bag(obs) else prepare)(reader, obs, controls, seq_ends, groups, history)


def _map_items(
    items: list[Any], counts: list[int], function: Callable[..., Any], model: Any, history: Any
) -> list[Any]:
    wanted, results = Wanted(model.num_lags, model.obs_columns, model.control_columns), []
    for position, item in enumerate(items, sum(counts)):
        own_history = history[position] if np.ndim(history) == 3 else history
        sequences = _read_items([item], position, wanted, own_history)
        sequences.layout.unwraps = True
        results.append(function(model, sequences))
    return results


def map_bag(
    function: Callable[..., Any],
    model: Any,
    bag: Any,
    controls: Any,
    seq_ends: Any,
    groups: Any,
    history: Any,
) -> Any:
    """A lazy bag of `function(model, sequences)`, with one result for each item."""
    _refuse_others(controls=controls, seq_ends=seq_ends, groups=groups)
    dask = require("dask", "dask")
    loaded = [dask.delayed(list)(partition) for partition in bag.to_delayed()]
    counts = [dask.delayed(len)(items) for items in loaded]
    shared = dask.delayed(model, traverse=False)
    results = [
        dask.delayed(_map_items)(items, counts[:index], function, shared, history)
        for index, items in enumerate(loaded)
    ]
    return require("dask.bag", "dask").from_delayed(results)
