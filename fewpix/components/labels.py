"""What components are called in tables. A label is part of a unit's seed, so its spelling never changes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import is_dataclass

from .specs import parse_spec


def label_of(source: object) -> str:
    """The label of a name, a class, a function or an object."""
    if isinstance(source, str):
        name, settings = parse_spec(source)
        inside = ",".join(f"{key}={value}" for key, value in settings.items())
        return (name if ":" in name else name.lower()) + (f"({inside})" if inside else "")
    if is_dataclass(source) and not isinstance(source, type) and " at 0x" not in repr(source):
        return repr(source).rpartition("<locals>.")[2]
    return getattr(source, "__name__", type(source).__name__)


def distinct(labels: Iterable[str]) -> list[str]:
    """The labels, with `#2`, `#3`... added to the second and later of equal ones."""
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append(label if seen[label] == 1 else f"{label}#{seen[label]}")
    return numbered
