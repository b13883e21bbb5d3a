"""What components are called. `label_of` is part of a unit's seed, so its spelling never changes.

A user's own label, as in `large=ga(population=40)`, is only shown.
"""

import inspect
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, is_dataclass

from .registry import registered
from .specs import parse_spec

LABEL = r"\w[\w .+-]*"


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
    origins = (
        [source] if inspect.isfunction(source) else inspect.getmro(source if inspect.isclass(source) else type(source))
    )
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
