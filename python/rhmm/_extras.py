"""Imports of optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'this needs {module}, from the extra "{extra}": '
            f'run pip install ".[{extra}]" in a clone of rhmm'
        ) from error
