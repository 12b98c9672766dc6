"""Models in files: a zip archive of one JSON description and plain `.npy` arrays."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ._checks import Array
from ._data.label_nodes import label_from_node, label_node
from ._data.schema import Columns, Schema
from ._models.abstract import AbstractHMM
from ._models.hmm import HMM
from ._parts.frozen import SAVED_CLASSES, Frozen
from ._parts.probabilities import is_sparse

FORMAT, VERSION = "rhmm", 2
DESCRIPTION = "model.json"
SPARSE_CLASSES = {
    f"{layout}_{kind}"
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
}


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"{len(arrays)}.npy"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return value.item()
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, dict) and not is_sparse(value):
        return {"masks": {name: _encode(mask, arrays) for name, mask in value.items()}}
    if is_sparse(value):
        entries = value.tocoo()
        fields = {
            "rows": entries.row.astype(np.int64),
            "columns": entries.col.astype(np.int64),
            "values": entries.data,
        }
        return {
            "sparse": type(value).__name__,
            "size": value.shape[0],
            **_encode(fields, arrays)["masks"],
        }
    if not isinstance(value, Frozen) or SAVED_CLASSES.get(type(value).__name__) is not type(value):
        raise TypeError(
            f"a file holds no code, so it cannot hold this model's {type(value).__name__}; "
            "use pickle for a model with Python parts"
        )
    return {
        "class": type(value).__name__,
        "arguments": _encode(value._arguments(), arrays)["masks"],
    }


def _decode(node: Any, read: Any) -> Any:
    if isinstance(node, list):
        return tuple(_decode(item, read) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return read(node["array"])
    if "masks" in node:
        return {name: _decode(mask, read) for name, mask in node["masks"].items()}
    if node.get("sparse") in SPARSE_CLASSES:
        from scipy import sparse

        rows, columns, values = (
            _decode(node[name], read) for name in ("rows", "columns", "values")
        )
        if not len(values) >= node["size"]:
            raise ValueError("a sparse matrix has fewer entries than rows")
        return getattr(sparse, node["sparse"])(
            sparse.coo_matrix((values, (rows, columns)), (node["size"],) * 2)
        )
    kind, arguments = SAVED_CLASSES[node["class"]], _decode({"masks": node["arguments"]}, read)
    if not issubclass(kind, HMM):
        return kind(**arguments)
    # The subclasses of HMM differ only in how they are called.
    model = object.__new__(kind)
    HMM.__init__(model, **arguments)
    return model


def _encode_schema(schema: Schema) -> dict[str, Any]:
    nodes = {}
    for prefix, columns in (("obs", schema.obs), ("control", schema.controls)):
        labels = [own if own is None else tuple(own) for own in columns.labels]
        nodes[f"{prefix}_columns"] = label_node(columns.names)
        nodes[f"{prefix}_labels"] = label_node(tuple(labels) or None)
    coding = schema.controls.coding
    return nodes | {"control_coding": coding if schema.controls.labels else None}


def _decode_schema(description: dict[str, Any]) -> Schema:
    obs_names, control_names, symbols, levels = (
        label_from_node(description.get(key))
        for key in ("obs_columns", "control_columns", "obs_labels", "control_labels")
    )
    return Schema(
        Columns.checked(obs_names, symbols or (), "symbols"),
        Columns.checked(
            control_names, levels or (), description["control_coding"] if levels else "symbols"
        ),
    )


def _require_fit(schema: Schema, model: HMM) -> Schema:
    """Each categorical output must have as many symbols as probabilities."""
    parts = model._emissions._by_columns()
    sizes = [part._family._size("class") for own, part in parts for _ in own]
    if schema.obs.labels and [len(own or ()) for own in schema.obs.labels] != sizes:
        raise ValueError("obs_labels do not suit the emissions")
    return schema


def save(model: AbstractHMM, path: str | os.PathLike[str]) -> None:
    """Write a built-in model, with its constraints, priors, column names and labels.

    The file appears whole or not at all, and an earlier one survives a failure. A file that
    is replaced keeps its permissions.
    """
    import json
    import shutil
    import zipfile
    from pathlib import Path

    if not isinstance(model, AbstractHMM):
        raise TypeError(
            f"model must be an HMM, got {type(model).__name__}; for a FitResult, save its .model"
        )
    arrays: dict[str, Array] = {}
    description = {"format": FORMAT, "version": VERSION, "model": _encode(model, arrays)}
    description |= _encode_schema(model._schema)
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: its folder does not exist")
    draft = target.with_name(f".rhmm-{os.urandom(8).hex()}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(zipfile.ZipInfo(DESCRIPTION), json.dumps(description, indent=1))
                for name, array in arrays.items():
                    with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code in the file is ever run."""
    import io
    import json
    import zipfile
    import zlib

    def read(name: str) -> Array:
        member = io.BytesIO(archive.read(name))
        try:
            return np.asarray(np.lib.format.read_array(member, allow_pickle=False))
        except MemoryError:
            raise ValueError(f"{name} claims more numbers than it holds") from None

    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            description = json.loads(archive.read(DESCRIPTION))
            if description["format"] != FORMAT:
                raise ValueError(f"its format is {description['format']!r}")
            if (version := description["version"]) in range(1, VERSION + 1):
                model = _decode(description["model"], read)
                return model._with_schema(_require_fit(_decode_schema(description), model))
        except (
            zipfile.BadZipFile,
            zlib.error,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            EOFError,
            OSError,
            RuntimeError,
            OverflowError,
        ) as error:
            raise ValueError(
                f"{path} is not an rhmm model file, or is truncated or damaged: {error!r}"
            ) from error
    raise ValueError(
        f"{path} has format version {version!r}, but this rhmm reads only versions 1 to {VERSION}; "
        "a newer rhmm may read it"
    )
