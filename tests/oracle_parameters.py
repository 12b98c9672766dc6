"""A built-in model as plain arrays that the oracle reads, and that tests may change."""

from types import SimpleNamespace

import numpy as np
from scipy import sparse

FIELDS = (
    *("init", "trans", "emissions", "parts"),
    *("biases", "control_weights", "lag_weights", "covariances", "dofs", "dispersions", "shapes"),
    *("concentrations", "precisions", "part", "zero_probs"),
)
FIELDS_OF_KIND = {
    "AutoregressiveEmissions": ("weights", "biases", "covariances"),
    "MixtureEmissions": ("components", "weights"),
    "SemiMarkovTransitions": ("jumps", "durations"),
    "PoissonDurations": ("means",),
    "NegativeBinomialDurations": ("means", "dispersions"),
    "TabulatedDurations": ("probs",),
    "LinearGaussian": ("weights", "bias", "covariance"),
}


def describe(thing):
    """Copy a built-in model into namespaces of writable arrays. Python parts stay as they are."""
    if isinstance(thing, list | tuple):
        return [describe(item) for item in thing]
    if sparse.issparse(thing):
        return thing.toarray()
    if isinstance(thing, np.ndarray | float):
        return np.array(thing, dtype=float)
    if not type(thing).__module__.startswith("rhmm"):
        return thing
    kind = type(thing).__name__
    values = {name: getattr(thing, name, None) for name in FIELDS_OF_KIND.get(kind, FIELDS)}
    fields = {name: describe(value) for name, value in values.items() if value is not None}
    return SimpleNamespace(kind=kind, columns=getattr(thing, "columns", None), **fields)


def parameters(model):
    """Map each attribute path to its array. The arrays of a description can be edited in place."""

    def walk(node, path):
        if isinstance(node, np.ndarray):
            yield ".".join(path), node
        elif isinstance(node, list):
            for position, child in enumerate(node):
                yield from walk(child, (*path, str(position)))
        else:
            for name, child in getattr(node, "__dict__", {}).items():
                if name == "parts":
                    yield from walk(child, path)
                elif name != "columns":
                    yield from walk(child, (*path, name))

    return dict(walk(describe(model), ()))
