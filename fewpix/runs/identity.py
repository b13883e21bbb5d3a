"""What decides a result, as JSON. Units are named by its hash, and two runs mix only where theirs agree."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

Identity = dict[str, object]


def hashed(*parts: object) -> str:
    """Sixteen hexadecimal digits."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Difference:
    """One value that two identities disagree on. `path` holds the keys that lead to it."""

    path: tuple[str, ...]
    old: object
    new: object

    @property
    def is_correction(self) -> bool:
        """A method gets a new revision when it is corrected."""
        return self.path[-1] == "revision"

    def owner(self, subject: str) -> str:
        """Whose value it is, such as "the run's objective margin"."""
        owners = [key for key in self.path[:-1] if key != "parameters"]
        return f"{subject}'s {' '.join(owners)}" if owners else subject

    def about(self, subject: str, changed: str) -> str:
        """A sentence without its stop. `changed` is the verb for what a hash stands for."""
        if self.path[-1] in ("code", "sha256"):
            return f"{self.owner(subject)} {changed} in its code, weights or content"
        return f"{self.owner(subject)} has {self.path[-1]}={self.old}, not {self.new}"


def differences(
    old: Mapping[str, object], new: Mapping[str, object], path: tuple[str, ...] = ()
) -> Iterator[Difference]:
    """On the keys that both have: a later release may add a parameter, whose default then changes nothing."""
    for key in (key for key in old if key in new):
        own, other = old[key], new[key]
        if isinstance(own, dict) and isinstance(other, dict) and own.get("name") == other.get("name"):
            yield from differences(own, other, (*path, f"{key} {own['name']}" if "name" in own else key))
        elif own != other and repr(own) != repr(other):  # NaN is the same setting as NaN
            yield Difference((*path, key), _name(own), _name(other))


def _name(value: object) -> object:
    return value.get("name", value) if isinstance(value, dict) else value
