"""Column names, levels and symbols as JSON. Those that JSON lacks are written as text."""

from __future__ import annotations

import datetime
from importlib import import_module
from typing import Any

import numpy as np

ISO_CLASSES: dict[str, Any] = {
    kind.__name__: kind for kind in (datetime.date, datetime.datetime, datetime.time)
}
# The classes whose constructors take their fields in this order, with their modules.
FIELDS = {
    "Timestamp": ("pandas", lambda label: [label.isoformat()]),
    "Timedelta": ("pandas", lambda label: [str(label)]),
    "Period": ("pandas", lambda label: [label.start_time.isoformat(), label.freqstr]),
    "Interval": ("pandas", lambda label: [label.left, label.right, label.closed]),
    "timedelta": ("datetime", lambda label: [label.days, label.seconds, label.microseconds]),
    "datetime64": ("numpy", lambda label: [str(label)]),
    "Decimal": ("decimal", lambda label: [str(label)]),
    "bytes": ("builtins", lambda label: [tuple(label)]),
}


def label_node(label: Any) -> Any:
    if isinstance(label, np.generic) and label.dtype.kind in "biufSU":
        label = label.item()
    if label is None or isinstance(label, (str, int, float)):
        return label
    if isinstance(label, tuple):
        return [label_node(item) for item in label]
    kind = type(label).__name__
    if kind in ISO_CLASSES:
        return {"label": kind, "fields": [label.isoformat()]}
    if kind not in FIELDS:
        raise TypeError(
            f"a file cannot hold the name or label {label!r}, a {kind}; make it text, or use pickle"
        )
    return {"label": kind, "fields": label_node(tuple(FIELDS[kind][1](label)))}  # type: ignore[no-untyped-call]


def label_from_node(node: Any) -> Any:
    if isinstance(node, list):
        return tuple(map(label_from_node, node))
    if not isinstance(node, dict):
        return node
    kind, fields = node["label"], label_from_node(node["fields"])
    if kind in ISO_CLASSES:
        return ISO_CLASSES[kind].fromisoformat(*fields)
    if kind == "bytes":
        return bytes(iter(fields[0]))  # a bare number would be a size to allocate
    return getattr(import_module(FIELDS[kind][0]), kind)(*fields)
