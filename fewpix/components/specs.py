"""Components as text: `label=name(key=value)`, grids of those, their labels, and their JSON in a run.

`label_of` is part of a contestant's key, so its spelling never changes. A user's own label is only shown.
"""

import ast
import inspect
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from itertools import product

import numpy as np

from ..errors import FewpixError
from .registry import registered

LABEL = r"\w[\w ./+-]*"
MOST_IN_GRID = 1000


def split_list(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", text, flags=re.DOTALL):
        if token in ("(", "["):
            depth += 1
        elif token in (")", "]"):
            depth -= 1
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]


def parse_value(text: str) -> object:
    """A Python literal, true, false, none, a fraction, or else the text itself."""
    if fraction := re.fullmatch(r"(\d+)/([1-9]\d*)", text):
        return int(fraction[1]) / int(fraction[2])
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def parse_setting(text: str) -> tuple[str, object]:
    """The key and the value of `key=value`."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key or not value:
        raise FewpixError(f"'{text}' is not of the form name=value.")
    parsed = parse_value(value)
    is_name = key.rpartition(":")[2] == "name" and not isinstance(parsed, str)  # a name such as 1e3 stays as typed
    return key.replace("-", "_"), value if is_name else parsed


def split_spec(spec: str) -> tuple[str, list[str]]:
    """The name of `name(key=value, ...)`, and each `key=value` as it was typed."""
    match = re.fullmatch(r"\s*([^()]+?)\s*(?:\((.*)\))?\s*", spec)
    if not match:
        raise FewpixError(f"Cannot read '{spec}'. Write name or name(key=value, ...).")
    return match[1], split_list(match[2] or "")


def parse_spec(spec: str) -> tuple[str, dict[str, object]]:
    """The name and the hyper-parameters of `name(key=value, ...)`."""
    name, settings = split_spec(spec)
    return name, dict(map(parse_setting, settings))


@dataclass(frozen=True)
class Labelled:
    """A Python object with a user's own label."""

    label: str
    given: object


def split_label(item: object) -> tuple[str | None, object]:
    """A user's own label, if there is one, and the component without it."""
    if isinstance(item, Labelled):
        return item.label, item.given
    found = re.fullmatch(rf"\s*({LABEL})=(.+)", item) if isinstance(item, str) else None
    return (found[1].strip(), found[2].strip()) if found else (None, item)


def toolkit_of(source: object) -> str | None:
    """The package that a class, function or object comes from, if it needs and has an adapter."""
    if hasattr(source, "start"):
        return None
    kind = source if inspect.isclass(source) else type(source)
    origins = [source] if inspect.isfunction(source) else inspect.getmro(kind)
    packages = (str(origin.__module__).partition(".")[0] for origin in origins)
    return next((package for package in packages if package in registered("adapters")), None)


def label_of(source: object) -> str:
    """The label of a name, a class, a function or an object."""
    source = split_label(source)[1]
    if isinstance(source, str):
        name, settings = parse_spec(source)
        inside = ",".join(f"{key}={value}" for key, value in settings.items())
        return (name if ":" in name else name.lower()) + (f"({inside})" if inside else "")
    if is_dataclass(source) and not isinstance(source, type) and " at 0x" not in repr(source):
        return repr(source).rpartition("<locals>.")[2]
    if toolkit_of(source) and not hasattr(source, "__name__") and " at 0x" not in repr(source):
        return repr(source)
    return getattr(source, "__name__", type(source).__name__)


def distinct(labels: Iterable[str]) -> list[str]:
    """The labels, with `#2`, `#3`... added to the second and later of equal ones."""
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append(label if seen[label] == 1 else f"{label}#{seen[label]}")
    return numbered


def spread_out(items: Iterable[object]) -> list[object]:
    """Expand grids, so that `ga(step=grid(0.1,0.2))` becomes two names. A dict gives its values their labels."""
    spread = [one for item in items for labelled in _labelled(item) for one in _grid(labelled)]
    labels = [label for item in spread if (label := split_label(item)[0])]
    for label in labels:
        if labels.count(label) > 1:
            raise FewpixError(f"Two contestants have the label '{label}'.")
    return spread


def _labelled(item: object) -> Iterator[object]:
    if not isinstance(item, Mapping) or (item.keys() == {"object"} and isinstance(item["object"], str)):
        yield item  # the second is how a stored run remembers a Python object
        return
    for label, given in item.items():
        if not isinstance(label, str) or not re.fullmatch(LABEL, label):
            raise FewpixError(f"A label is made of letters, digits, spaces and _./+-, not {label!r}.")
        yield f"{label}={given}" if isinstance(given, str) else Labelled(label, given)


def _grid(item: object) -> list[object]:
    label, spec = split_label(item)
    if not isinstance(spec, str) or "grid" not in spec:
        return [item]
    name, settings = split_spec(spec)
    axes = {}
    for index, setting in enumerate(settings):
        if found := re.fullmatch(r"([^=]+=)\s*grid\s*\((.*)\)", setting):
            axes[index] = [found[1] + value for value in split_list(found[2])]
    if not axes:
        return [item]
    if not 1 <= (size := math.prod(map(len, axes.values()))) <= MOST_IN_GRID:
        raise FewpixError(f"A grid must make 1 to {MOST_IN_GRID:,} contestants, but that of {name} makes {size:,}.")
    made: list[object] = []
    for point in product(*(axes.get(index, [setting]) for index, setting in enumerate(settings))):
        values = [" ".join(re.findall(r"[\w./+-]+", point[index].partition("=")[2])) for index in axes]
        prefix = f"{' '.join([label, *values])}=" if label else ""
        made.append(f"{prefix}{name}({','.join(point)})")
    return made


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
