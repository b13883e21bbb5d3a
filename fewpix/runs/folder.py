"""A run on disk: `run.json`, one file per finished unit under `units/`, and what is derived from those.

`units/P-eE-cleanA.npz` is attempt A at episode E, where P hashes the policy and the shared settings. The first attempt
that repeats no earlier episode counts. `units/P-C-eE-gameA.npz` is the contestant with hash C on that game. Each is
written atomically. Its member `facts` is JSON, and the others are named `table.column`.
"""

import functools
import io
import json
import re
import shlex
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock, Timeout
from numpy.lib.npyio import NpzFile
from pydantic import TypeAdapter

from ..arrays import Ints
from ..errors import FewpixError
from ..files import PathLike, write_atomically
from ..games.starts import Fingerprints, choose_games
from .manifest import TRAINED_ON, Manifest, UnitIndex

Table = dict[str, np.ndarray]
Facts = TypeVar("Facts")

DAMAGE = (ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)  # what reading raises
_ROUNDING = {"probabilities": 1e-30, "value": 1e-4}  # the absolute tolerances of the float columns that are compared
_reader = functools.cache(TypeAdapter)


@dataclass(frozen=True)
class Record:
    """A unit's stored result: `facts` as JSON, and tables whose columns have one entry per row.

    Any kind of experiment that stops a game early, for a reason outside the unit, sets the fact `abandoned`.
    """

    facts: dict[str, object] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)

    def facts_as(self, kind: type[Facts]) -> Facts:
        """The facts as a dataclass, checked against its types."""
        return _reader(kind).validate_python(self.facts)  # type: ignore[arg-type]

    def agrees_with(self, other: "Record") -> bool:
        """Whether two records of one unit hold the same counts and actions, and nearly the same answers and score.

        An `abandoned` game need only be the beginning of the other.
        """
        if self.facts.get("abandoned") or other.facts.get("abandoned"):
            steps = [record.tables.get("steps", {"action": np.empty(0)}) for record in (self, other)]
            length = min(len(table["action"]) for table in steps)
            mine, theirs = (Record({}, {"steps": {key: table[key][:length] for key in table}}) for table in steps)
            return length > 0 and mine.agrees_with(theirs)
        for name in self.tables.keys() & other.tables.keys():
            first, second = self.tables[name], other.tables[name]
            for key in first.keys() & second.keys() - {"checksum"}:
                exact = first[key].dtype.kind in "biu" and second[key].dtype.kind in "biu"
                if not exact and key not in _ROUNDING:
                    continue
                tolerances = (0, 0) if exact else (1e-2, _ROUNDING[key])
                if first[key].shape != second[key].shape or not np.allclose(first[key], second[key], *tolerances):
                    return False
        return self.facts.get("score") == other.facts.get("score")

    def to_bytes(self) -> bytes:
        """The content of a unit's file."""
        arrays: Any = {f"{name}.{key}": column for name, table in self.tables.items() for key, column in table.items()}
        buffer = io.BytesIO()
        np.savez_compressed(buffer, facts=np.frombuffer(json.dumps(self.facts).encode(), np.uint8), **arrays)
        return buffer.getvalue()

    @classmethod
    def read(cls, source: Path | bytes, only: Sequence[str] | None = None) -> "Record":
        """The record in a file or in bytes, with all its tables or `only` some."""
        content = source if isinstance(source, bytes) else source.read_bytes()
        with NpzFile(io.BytesIO(content), allow_pickle=False) as stored:
            tables: dict[str, Table] = {}
            for member in stored.files:
                name, _, key = member.partition(".")
                if key and (only is None or name in only):
                    tables.setdefault(name, {})[key] = stored[member]
            return cls(json.loads(stored["facts"].tobytes()), tables)


@dataclass(frozen=True)
class FailedUnit:
    """An entry of `failures.json`."""

    unit: str
    cause: str
    traceback: str


def check_unused(path: PathLike | None) -> None:
    """Refuse a path for a new run unless it is absent or an empty folder."""
    folder = Path(path or "").expanduser()
    if path is not None and folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        resume = shlex.join(["fewpix", "resume", str(folder)])
        advice = (
            f"finish it with `{resume}`, add to it with `fewpix extend`, or " if (folder / "run.json").exists() else ""
        )
        raise FewpixError(f"{folder} exists and is never overwritten: {advice}choose a new or empty --out.")


class RunFolder:
    """A run on disk. `formats.open_folder` opens one, and `create` makes one."""

    def __init__(self, path: Path, manifest: Manifest, content: bytes) -> None:
        self.path, self.manifest = path, manifest
        self._content = content  # of run.json, to notice a change by another process

    @classmethod
    def create(cls, path: PathLike | None, manifest: Manifest) -> "RunFolder":
        """A new run, by default in a uniquely named folder under `runs/`."""
        content = manifest.to_json()
        check_unused(path)
        if path is None:
            Path("runs").mkdir(exist_ok=True)
            made = tempfile.mkdtemp(prefix=time.strftime(f"{manifest.command}-%Y%m%d-%H%M%S-"), dir="runs")
            path = Path("runs", Path(made).name)
            path.chmod(path.parent.stat().st_mode)  # mkdtemp would hide it from colleagues
        folder = Path(path).expanduser()
        try:
            (folder / "units").mkdir(parents=True)  # of two processes that race for the folder, one fails here
        except FileExistsError:
            raise FewpixError(f"Another process has just begun a run in {folder}.") from None
        try:
            write_atomically(folder / "run.json", content)
        except OSError:
            (folder / "units").rmdir()
            raise
        return cls(folder, manifest, content)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder's write lock. The operating system releases it if the process dies."""
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise FewpixError(f"Another process is working in {self.path}. Wait for it, or stop it.") from None
        with lock:
            if (self.path / "run.json").read_bytes() != self._content:
                raise FewpixError(f"Another process has just changed {self.path}. Try again.")
            yield

    def choose_games(self, fingerprint: Fingerprints, avoided: list[Ints], first: int = 0) -> dict[int, int]:
        """The attempt that is the game of each episode from `first` on. None repeats one of the `avoided` games."""
        manifest = self.manifest
        return choose_games(fingerprint, manifest.episodes, avoided, strict=manifest.distinct_games, first=first)

    def clean_name(self, policy: int, episode: int, attempt: int) -> str:
        """The name of a clean game's unit. No user's text reaches a file name."""
        return f"{self.manifest.policies[policy].id}-e{episode}-clean{attempt}"

    def training_names(self, policy: int) -> list[str]:
        """The names of the units that hold a policy's clean training games."""
        return [self.clean_name(policy, episode, 0) for episode in self.manifest.training]

    def unit_name(self, index: UnitIndex, attempt: int) -> str:
        """The name of a contestant's unit on this attempt at its episode."""
        policy, contestant = self.manifest.policies[index.policy], self.manifest.identities[index.contestant]
        return f"{policy.id}-{contestant.id}-e{index.episode}-game{attempt}"

    def has(self, name: str) -> bool:
        """Whether a unit is finished."""
        return self.file(name).exists()

    def file(self, name: str) -> Path:
        """Where a unit's record is, once it is finished."""
        return self.path / "units" / f"{name}.npz"

    def content(self, name: str) -> bytes:
        """A finished unit's record, as `Record.read` takes it."""
        return self.file(name).read_bytes()

    def store(self, name: str, content: bytes) -> None:
        """Keep a finished unit."""
        self.file(name).parent.mkdir(exist_ok=True)
        write_atomically(self.file(name), content)

    def read(self, name: str, only: Sequence[str] | None = None) -> Record:
        """A unit's record, with all its tables or `only` some."""
        try:
            return Record.read(self.file(name), only)
        except DAMAGE:
            raise FewpixError(
                f"{self.file(name)} is damaged. Delete it, and `{self.resume_command()}` makes it again."
            ) from None

    def failures(self) -> list[FailedUnit]:
        """The units that failed when the run was last worked on."""
        with suppress(FileNotFoundError, ValueError, TypeError):  # without the list, the units still count as missing
            return [FailedUnit(**entry) for entry in json.loads((self.path / "failures.json").read_bytes())]
        return []

    def keep_failures(self, failures: Sequence[FailedUnit]) -> None:
        """Replace the list of failed units."""
        (self.path / "failures.json").unlink(missing_ok=True)
        if failures:
            write_atomically(self.path / "failures.json", json.dumps(list(map(asdict, failures)), indent=1).encode())

    def resume_command(self) -> str:
        """The command that does the missing units. It has `--trust-code` only if the run names code to import."""
        settings, policies = self.manifest.settings, self.manifest.policies
        about_policies = ("policies", "weights", "assume", "surrogates")
        components = [value for name, value in settings.items() if name not in about_policies]
        names_code = (
            re.search(r"\w:[A-Za-z_]", json.dumps(components))
            or '"py:' in json.dumps([settings.get("surrogates"), [policy.ref for policy in policies]])
            or any(policy.preprocessing.code for policy in policies)
        )
        return shlex.join(["fewpix", "resume", str(self.path), *(["--trust-code"] if names_code else [])])


def random_name(clean_name: str) -> str:
    """The name of the unit that holds the score of random play from a clean game's start."""
    return f"{clean_name}-random"


def chosen_attempts(folder: RunFolder, policy: int) -> dict[int, int]:
    """For each episode that is not left out, the attempt that is its game, as far as the stored games can tell."""
    manifest = folder.manifest
    if not manifest.clean_games:
        return {episode: 0 for episode in range(manifest.episodes) if (policy, episode) not in manifest.left_out}

    def fingerprint(episode: int, attempt: int) -> Ints | None:
        name = folder.clean_name(policy, episode, attempt)
        return folder.read(name, ["fingerprint"]).tables["fingerprint"]["window"] if folder.has(name) else None

    training = [fingerprint(episode, 0) for episode in manifest.training if manifest.distinct_games]
    avoided = [hashes for hashes in training if hashes is not None]
    for name in filter(folder.has, manifest.trained_on):
        games, hashes = folder.read(name, [TRAINED_ON]).tables[TRAINED_ON]["rows"].T
        avoided += np.split(hashes, np.flatnonzero(np.diff(games)) + 1)
    return folder.choose_games(fingerprint, avoided)


class Inventory:
    """A snapshot of a run's finished units. A unit counts only beside the very game that it was made on.

    Attributes:
        clean: the names of the clean games that are stored, by policy and episode.
        without_random: those of them whose random play is still to do. Their units do not count until then.
        units: the names of the finished units.
        left_out: the policies and episodes for which no new game was found.
        missing: how many units, clean games included, are still to do.
    """

    def __init__(self, folder: RunFolder) -> None:
        manifest = folder.manifest
        attempts = [chosen_attempts(folder, p) for p in range(len(manifest.policies))]
        self.left_out = [
            (p, episode) for p, episode in np.ndindex(len(attempts), manifest.episodes) if episode not in attempts[p]
        ]
        games = [(p, *game) for p, chosen in enumerate(attempts) for game in chosen.items() if manifest.clean_games]
        names = {(p, episode): folder.clean_name(p, episode, attempt) for p, episode, attempt in games}
        self.clean = {game: name for game, name in names.items() if folder.has(name)}
        self.without_random = {
            game: name
            for game, name in self.clean.items()
            if not folder.has(random_name(name)) and folder.read(name, []).facts.get("random_games")
        }
        complete = self.clean.keys() - self.without_random.keys()
        self.missing = len(self.without_random) + sum(not folder.has(name) for name in manifest.attachments)
        if manifest.contestants:  # a ranking of a suite's stored results needs no games
            self.missing += len(games) - len(self.clean)
            self.missing += sum(not folder.has(name) for p in range(len(attempts)) for name in folder.training_names(p))
        self.units: dict[UnitIndex, str] = {}
        for index in map(UnitIndex._make, np.ndindex(len(attempts), manifest.episodes, len(manifest.contestants))):
            player = manifest.games_of(index.policy)
            if index.episode not in attempts[player]:
                continue
            name = folder.unit_name(index, attempts[player][index.episode])
            if folder.has(name) and (not manifest.clean_games or (player, index.episode) in complete):
                self.units[index] = name
            else:
                self.missing += 1
