"""`run.json`: what a run is, and the identities that name its units. Runs mix only where those agree."""

import hashlib
import json
import platform
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from ..components.digest import is_same_code
from ..errors import FewpixError
from ..policy import PolicyInfo

Identity = dict[str, object]
FORMAT = 4
MOST_UNITS = 1_000_000
TRAINED_ON = "trainedon"  # names a table, and begins the name of each attachment that holds it
_FIRST_TRAINING_EPISODE = 1_000_000  # beyond any test episode, so that neither sort depends on how many the other has

Key = dict[str, str | int | float | None]  # what tells a contestant from the others

_PACKAGES = (
    "fewpix",
    "numpy",
    "numba",
    "torch",
    "gymnasium",
    "ale-py",
    "deap",
    "pymoo",
    "nevergrad",
    "scipy",
    "scikit-learn",
)


def hashed(*parts: object) -> str:
    """A hash of JSON values, as sixteen hexadecimal digits."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Difference:
    """One value that two identities disagree on. `path` holds the keys that lead to it."""

    path: tuple[str, ...]
    old: object
    new: object

    @property
    def is_correction(self) -> bool:
        """Whether the value is a revision, which a method raises when it is corrected."""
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


def differences(old: Mapping[str, object], new: Mapping[str, object], path: tuple[str, ...] = ()) -> list[Difference]:
    """Where two identities disagree, on the keys that both have: a later release may add a parameter."""
    found = []
    for key, before in old.items():
        after = new.get(key, before)
        if isinstance(before, dict) and isinstance(after, dict) and before.get("name") == after.get("name"):
            found += differences(before, after, (*path, f"{key} {before['name']}" if "name" in before else key))
        elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after) and has_code(before):
            found += differences(_numbered(before), _numbered(after), (*path, key))
        elif key == "code" and "parameters" not in path and is_same_code(before, after):
            continue
        elif before != after and repr(before) != repr(after):  # NaN equals NaN here
            found.append(Difference((*path, key), _name(before), _name(after)))
    return found


def _numbered(items: list[object]) -> Identity:
    return {str(number): item for number, item in enumerate(items, 1)}


def _name(value: object) -> object:
    return value.get("name", value) if isinstance(value, dict) else value


class UnitIndex(NamedTuple):
    """A unit, by its episode and the indices of its policy and its contestant in `run.json`."""

    policy: int
    episode: int
    contestant: int


@dataclass(frozen=True, kw_only=True)
class PolicyEntry(PolicyInfo):
    """A policy as a run stores it.

    Attributes:
        label: its name in the run's tables.
        oracles: for each number of pixels, which oracle answered.
        probe: its log-probabilities on a few fixed frames of its game; empty if those cannot be repeated.
        code: a digest of whatever no file's SHA-256 covers: a user's code, objects and weights.
        frames_from: the index of the policy whose clean games its contestants get, if not its own.
        id: what its units' names begin with: a hash of its identity and the run's shared settings.
    """

    label: str
    action_names: tuple[str, ...]
    oracles: dict[int, str]
    probe: list[float]
    code: str | None = None
    frames_from: int | None = None
    coloured_pixels: bool = False
    id: str = ""

    @property
    def sees_colour(self) -> bool:
        """Whether the run attacked it with coloured pixels."""
        return self.coloured_pixels

    @property
    def identity(self) -> Identity:
        """All that decides the policy's answers. It omits files' paths, and whether a value was given or assumed."""
        known: Identity = {"name": self.name, "sha256": self.sha256, "code": self.code, "game": self.game}
        known |= {"revision": 2 if self.coloured_pixels else 1}
        shape = {"input_shape": list(self.input_shape), "actions": self.actions, "outputs": self.outputs}
        covered = ("weights", "preprocessing")  # by the SHA-256, and by the fields that a preset fills in
        options = {key: value for key, value in self.options.items() if key not in covered}
        return self.assumed | options | json.loads(json.dumps(asdict(self.preprocessing))) | known | shape

    def differences(self, other: "PolicyEntry") -> list[Difference]:
        """What differs from another stored policy; empty if the two are the same."""
        found = differences(self.identity, other.identity)
        if not found and self.probe and other.probe and not same_answers(self.probe, other.probe):
            found.append(Difference(("code",), self.probe, other.probe))
        return found


@dataclass(frozen=True)
class ContestantIdentity:
    """What a contestant is made of: for each field of its key that names a component, that component's identity."""

    id: str
    parts: dict[str, Identity]

    @classmethod
    def of(cls, key: Key, parts: dict[str, Identity]) -> "ContestantIdentity":
        """A contestant's identity. Its id covers the key too, in the order of its fields, which seeds the units."""
        return cls(hashed(list(key.items()), parts), parts)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The content of `run.json`.

    Attributes:
        settings: every field of the experiment's settings class, as JSON.
        versions: the versions of the packages that can change a result.
        shared: the resolved settings that every unit depends on.
        identities: what each contestant is made of.
        plug_ins: the package behind each plug-in that is not fewpix's own, such as "optimizer anneal". Its
            version is in `versions`.
        clean_games: whether its units are computed from clean games of its own.
        distinct_games: whether an episode is left out if all its attempts repeat an earlier or a training game.
        left_out: without clean games, the policies and episodes that the analysed run left out.
        attachments: the names of the units that belong to the whole run, and to no policy or contestant.
        notes: what has happened to the run that a reader should know.
        legacy: what `formats.py` remembers about earlier runs whose units this one holds. Only it reads that.
    """

    format: int = FORMAT
    command: str
    settings: dict[str, object]
    policies: list[PolicyEntry]
    contestants: list[Key]
    versions: dict[str, str]
    machine: str
    shared: Identity = field(default_factory=dict)
    identities: list[ContestantIdentity] = field(default_factory=list)
    plug_ins: dict[str, str] = field(default_factory=dict)
    clean_games: bool = True
    distinct_games: bool = False
    left_out: list[tuple[int, int]] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    legacy: list[dict[str, int]] = field(default_factory=list)

    @classmethod
    def now(
        cls,
        command: str,
        settings: dict[str, object],
        shared: Identity,
        policies: list[PolicyEntry],
        contestants: list[tuple[Key, dict[str, Identity]]],
    ) -> "Manifest":
        """The manifest of a new run on this machine, exactly as it will be read back."""
        manifest = cls(
            command=command,
            settings=settings,
            shared=shared,
            policies=[replace(policy, id=hashed(command, shared, policy.identity)) for policy in policies],
            contestants=[key for key, _ in contestants],
            identities=[ContestantIdentity.of(key, parts) for key, parts in contestants],
            versions=versions(),
            machine=platform.machine(),
        )
        return cls.from_dict(json.loads(manifest.to_json()))

    @staticmethod
    def from_dict(stored: Mapping[str, object]) -> "Manifest":
        """The manifest in parsed JSON. Raises ValueError if anything is missing, mistyped or out of bounds."""
        manifest = _READER.validate_python(stored)
        if not isinstance(manifest.settings.get("episodes"), int) or "policies" not in manifest.settings:
            raise ValueError("its settings are incomplete")
        ids = [policy.id for policy in manifest.policies] + [identity.id for identity in manifest.identities]
        ids += manifest.attachments
        if len(manifest.identities) != len(manifest.contestants) or not all(map(str.isalnum, ids)):
            raise ValueError("its units have no proper names")
        games = manifest.episodes + len(manifest.training)
        units = max(len(manifest.policies), 1) * games * max(len(manifest.contestants), 1)
        if units > MOST_UNITS:
            raise FewpixError(
                f"A run may have {MOST_UNITS:,} units (policies x episodes x contestants), not {units:,}."
            )
        return manifest

    def to_json(self) -> bytes:
        """The content of `run.json`."""
        return json.dumps(asdict(self), indent=1, default=lambda number: number.item()).encode()

    @property
    def episodes(self) -> int:
        """The number of test episodes for each policy."""
        return int(str(self.settings["episodes"]))

    @property
    def training(self) -> range:
        """The numbers of the episodes that contestants learn from before they are tested."""
        return training_episodes(int(str((self.shared | self.settings).get("train_episodes", 0))))

    @property
    def trained_on(self) -> list[str]:
        """The attachments that hold the games on which a defence was trained."""
        return [name for name in self.attachments if name.startswith(TRAINED_ON)]

    def parts_of(self, key: Key) -> dict[str, Identity]:
        """The identities of a contestant's components; none if the run has no such contestant."""
        return self.identities[self.contestants.index(key)].parts if key in self.contestants else {}

    def components(self) -> Iterator[tuple[Key, str, Identity]]:
        """Each contestant's key, with each field of it that names a component, and that component's identity."""
        for key, identity in zip(self.contestants, self.identities, strict=True):
            for role, part in identity.parts.items():
                yield key, role, part

    def games_of(self, policy: int) -> int:
        """The index of the policy whose clean games this one's contestants get."""
        other = self.policies[policy].frames_from
        return policy if other is None else other


def has_code(identity: object) -> bool:
    """Whether an identity, or one inside it, has a digest of a user's code."""
    if isinstance(identity, dict):
        return bool(identity.get("code")) or has_code(list(identity.values()))
    return isinstance(identity, list) and any(map(has_code, identity))


def same_answers(first: list[float], second: list[float]) -> bool:
    """Whether two lists of log-probabilities differ by rounding alone."""
    return len(first) == len(second) and np.allclose(first, second, rtol=1e-4, atol=1e-3)


def training_episodes(count: int) -> range:
    """The episode numbers of `count` training games."""
    return range(_FIRST_TRAINING_EPISODE, _FIRST_TRAINING_EPISODE + count)


def versions() -> dict[str, str]:
    """The versions of Python and of the packages that can change a result."""
    installed = [*_PACKAGES, *filter(find_spec, ("optuna", "cmaes"))]
    return {"python": platform.python_version()} | {name: version(name) for name in installed}


_READER = TypeAdapter(Manifest)
