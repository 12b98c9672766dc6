"""Every input layout, made from C-ordered rows that hold equal sequences end to end."""

import tempfile

import numpy as np
import pandas as pd
import polars as pl


def memory_map(rows):
    with tempfile.TemporaryFile() as file:
        mapped = np.memmap(file, rows.dtype, "w+", shape=rows.shape)
    mapped[:] = rows
    return mapped


CONTAINERS = {
    "array": np.asarray,
    "float32": lambda rows: rows.astype(np.float32),
    "fortran": np.asfortranarray,
    "pandas": pd.DataFrame,
    "polars": lambda rows: pl.DataFrame(rows, orient="row"),
    "memory-map": memory_map,
}
LAYOUTS = (*CONTAINERS, "batch", "list", "groups", "interleaved-groups")


def arrange(layout, rows, sequences):
    """`rows` in that layout, and the keywords that go with it."""
    batch = rows.reshape(sequences, -1, rows.shape[-1])
    length = batch.shape[1]
    match layout:
        case "batch":
            return batch, {}
        case "list":
            return [sequence.copy() for sequence in batch], {}
        case "groups":
            return rows, {"groups": np.repeat(np.arange(sequences), length)}
        case "interleaved-groups":
            mixed = batch.swapaxes(0, 1).reshape(rows.shape)
            return mixed, {"groups": np.tile(np.arange(sequences), length)}
    return CONTAINERS[layout](rows), {"seq_ends": length * np.arange(1, sequences + 1)}
