"""Settings as the JSON that a run stores."""

import os
from collections.abc import Mapping

import numpy as np

from .labels import Labelled, label_of


def described(value: object) -> object:
    """A value as JSON. A Python object becomes `{"object": its label}`."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, tuple | list):
        return [described(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): described(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return {"object": f"{value.label}={label_of(value)}" if isinstance(value, Labelled) else label_of(value)}


def object_label(value: object) -> str | None:
    """The label in a described Python object; None for anything else."""
    return str(value["object"]) if isinstance(value, dict) and value.keys() == {"object"} else None


def holds_object(value: object) -> bool:
    """Whether a described value is, or contains, a Python object."""
    if isinstance(value, dict):
        return object_label(value) is not None or holds_object(list(value.values()))
    return isinstance(value, list) and any(map(holds_object, value))
