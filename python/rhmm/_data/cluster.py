"""Sequences that live in a Dask bag. They are read once, and stay on the workers."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from .._extras import require
from .arguments import Reader, Wanted, prepare
from .boundaries import split_off_groups
from .frames import values_of
from .schema import Schema
from .sequences import Sequences, Shape
from .survey import Roles, Survey, learn_schema, survey

T = TypeVar("T")


def is_bag(obs: Any) -> bool:
    return "dask.bag" in sys.modules and isinstance(obs, sys.modules["dask.bag"].Bag)


def _unzip(items: list[Any]) -> tuple[list[Any], list[Any] | None]:
    are_pairs = isinstance(items[0], tuple)
    obs, controls = map(list, zip(*items, strict=True)) if are_pairs else (items, None)
    return [item if hasattr(item, "shape") else values_of(item) for item in obs], controls


def _survey_items(items: list[Any], schema: Schema, roles: Roles) -> tuple[Survey, Survey]:
    return survey(schema, roles, *_unzip(items))


def _read_items(items: list[Any], first: int, wanted: Wanted, history: Any) -> Sequences:
    obs, controls = _unzip(items)
    try:
        sequences = prepare(wanted, obs, controls, history=history)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{error} (counting from sequence {first} of the bag)") from None
    sequences.layout.first_sequence = first
    return sequences


def _describe(sequences: Sequences) -> tuple[int, Shape, Schema]:
    return sequences.num_rows, sequences.shape, sequences.schema


def _refuse_others(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(
                f"{name} must be None with a bag, whose items are sequences or (obs, "
                "controls) pairs"
            )


class Cluster:
    """Has the methods of `Sequences` that fitting needs."""

    def __init__(self, reader: Reader, bag: Any, history: Any, roles: Roles | None) -> None:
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
                        dask.delayed(wanted, traverse=False),
                        history[first : first + count] if np.ndim(history) == 3 else history,
                    )
                    for items, first, count in pieces
                    if count
                )
            )

        schema = reader._schema
        if roles is not None:
            filled = [items for items, count in zip(loaded, counts, strict=True) if count]
            # The first partition settles the order of the columns.
            first = dask.delayed(partial(_survey_items, schema=schema, roles=roles))(
                filled[0]
            ).compute()
            schema = schema.named(first[0].names, first[1].names)
            others = map(
                dask.delayed(partial(_survey_items, schema=schema, roles=roles)), filled[1:]
            )
            schema = learn_schema([first, *dask.compute(*others)], roles)
        self._partitions = read(Wanted(reader.num_lags, schema))
        sizes, shapes, schemas = zip(*self.map(_describe), strict=True)
        self.num_rows, self.shape, self.schema = sum(sizes), shapes[0], schemas[0]
        self.obs_names = self.schema.obs.names
        if len(set(zip(shapes, schemas, strict=True))) > 1:
            # Frames may list the same columns in different orders.
            self._partitions = read(Wanted(reader.num_lags, self.schema))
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

    def require_lags(self, num_lags: int, skips_gaps: bool) -> None:
        self._partitions = self._dask.persist(
            *(
                self._dask.delayed(Sequences.require_lags)(p, num_lags, skips_gaps)
                for p in self._partitions
            )
        )


def read_source(
    reader: Reader,
    obs: Any,
    controls: Any,
    seq_ends: Any,
    groups: Any,
    history: Any,
    roles: Roles | None = None,
) -> Sequences | Cluster:
    """The data arguments of a call that also takes a bag. With `roles`, it learns their labels."""
    if is_bag(obs):
        _refuse_others(controls=controls, seq_ends=seq_ends, groups=groups)
        return Cluster(reader, obs, history, roles)
    if roles is not None:
        obs, controls, groups = split_off_groups(obs, controls, groups)
        schema = learn_schema([survey(reader._schema, roles, obs, controls)], roles)
        reader = Wanted(reader.num_lags, schema)
    return prepare(reader, obs, controls, seq_ends, groups, history)


def _map_items(items: Any, first: int, job: Callable[[Any, int], Any]) -> list[Any]:
    return [job(item, position) for position, item in enumerate(items, first)]


def _map_item(
    function: Callable[..., Any], model: Any, history: Any, item: Any, position: int
) -> Any:
    own_history = history[position] if np.ndim(history) == 3 else history
    sequences = _read_items([item], position, Wanted(model.num_lags, model._schema), own_history)
    sequences.layout.unwraps = True
    return function(model, sequences)


def _first_positions(loaded: Any) -> Any:
    """A bag whose partitions are running counts, so that none waits for a later partition."""
    from dask.highlevelgraph import HighLevelGraph

    name = f"first-{loaded.name}"
    tasks: dict[Any, Any] = {(name, 0): 0}
    for at in range(loaded.npartitions - 1):
        tasks[name, at + 1] = (operator.add, (name, at), (len, (loaded.name, at)))
    return type(loaded)(HighLevelGraph.from_collections(name, tasks, [loaded]), name, len(tasks))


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
    loaded = bag.map_partitions(list)
    job = require("dask", "dask").delayed(
        partial(_map_item, function, model, history), traverse=False
    )
    return loaded.map_partitions(_map_items, _first_positions(loaded), job)
