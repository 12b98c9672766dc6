"""Models in files: a zip archive of one JSON description and plain `.npy` arrays."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ._checks import Array
from ._models.abstract import AbstractHMM
from ._models.autoregressive import AutoregressiveHMM, GaussianARHMM
from ._models.hmm import HMM, ControlledEmissionHMM
from ._parts.combined import IndependentEmissions, PrecomputedEmissions
from ._parts.controlled import LinearGaussian
from ._parts.frozen import Frozen, is_built_in
from ._parts.gaussian import GaussianEmissions
from ._parts.glm import GLMEmissions
from ._parts.logit import LogitTransitions
from ._parts.prior import MatrixNormalInverseWishart
from ._parts.probabilities import is_sparse

FORMAT, VERSION = "rhmm", 1
DESCRIPTION = "model.json"
SPARSE_CLASSES = {
    f"{layout}_{kind}"
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
}

# The only classes that a file can name.
CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        HMM, ControlledEmissionHMM, AutoregressiveHMM, GaussianARHMM, LogitTransitions,
        MatrixNormalInverseWishart, LinearGaussian, IndependentEmissions, PrecomputedEmissions,
        GaussianEmissions, *GaussianEmissions.__subclasses__(), *GLMEmissions.__subclasses__(),
    )
    if is_built_in(kind)
}  # fmt: skip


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
    if isinstance(value, dict):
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
    if not isinstance(value, Frozen) or CLASSES.get(type(value).__name__) is not type(value):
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
    kind, arguments = CLASSES[node["class"]], _decode({"masks": node["arguments"]}, read)
    if not issubclass(kind, HMM):
        return kind(**arguments)
    # The subclasses of HMM differ only in how they are called.
    model = object.__new__(kind)
    HMM.__init__(model, **arguments)
    return model


def save(model: AbstractHMM, path: str | os.PathLike[str]) -> None:
    """Write a built-in model, with its constraints, priors and column names.

    The file appears whole or not at all, and an earlier one survives a failure.
    """
    import json
    import zipfile
    from pathlib import Path

    if not isinstance(model, AbstractHMM):
        raise TypeError(
            f"model must be an HMM, got {type(model).__name__}; for a FitResult, save its .model"
        )
    arrays: dict[str, Array] = {}
    description = {"format": FORMAT, "version": VERSION}
    fields = {
        "model": model,
        "obs_columns": model.obs_columns,
        "control_columns": model.control_columns,
    }
    description |= _encode(fields, arrays)["masks"]
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: its folder does not exist")
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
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
        array: Array = np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
        return array

    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            description = json.loads(archive.read(DESCRIPTION))
            if description["format"] != FORMAT:
                raise ValueError(f"its format is {description['format']!r}")
            if (version := description["version"]) == VERSION:
                keys = ("model", "obs_columns", "control_columns")
                model, *names = (_decode(description.get(key), read) for key in keys)
                return model._named(*names)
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
        ) as error:
            raise ValueError(
                f"{path} is not an rhmm model file, or is truncated or damaged: {error!r}"
            ) from error
    raise ValueError(
        f"{path} has format version {version!r}, but this rhmm reads only version {VERSION}; "
        "a newer rhmm may read it"
    )
