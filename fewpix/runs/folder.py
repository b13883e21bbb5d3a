"""A run on disk: `run.json`, one file per finished unit under `units/`, and what is derived from those."""

import json
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import FewpixError, one_line
from ..files import PathLike, write_atomically
from .manifest import FORMAT, Manifest
from .records import Record


def clean_name(policy: int, episode: int, attempt: int) -> str:
    """A clean unit's name. The numbers are places in `run.json`, so no user's text reaches a file name."""
    return f"p{policy}-e{episode}-clean{attempt}"


def unit_name(policy: int, episode: int, contestant: int) -> str:
    """A contestant unit's name."""
    return f"p{policy}-e{episode}-c{contestant}"


def check_unused(path: PathLike | None) -> None:
    """Refuse a place that holds anything."""
    folder = Path(path or "").expanduser()
    if path is not None and folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        mend = f"finish it with `fewpix resume {folder}`, or " if (folder / "run.json").exists() else ""
        raise FewpixError(f"{folder} exists and is never overwritten: {mend}choose a new or empty --out.")


@dataclass(frozen=True)
class FailedUnit:
    """An entry of `failures.json`."""

    unit: str
    cause: str
    traceback: str


class RunFolder:
    """An existing run. Opening it reads `run.json` and imports nothing that it names."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        if not (self.path / "run.json").is_file():
            raise FewpixError(f"{self.path} is not a run folder: it has no run.json.")
        content = (self.path / "run.json").read_bytes()
        try:
            version = int(json.loads(content)["format"])
            if version <= FORMAT:
                self.manifest = Manifest.from_json(content)
        except (ValueError, KeyError, TypeError) as error:
            raise FewpixError(f"{self.path / 'run.json'} is damaged ({one_line(error)}).") from None
        if version > FORMAT:
            raise FewpixError(
                f"{self.path} is in run format {version}, newer than this fewpix's {FORMAT}. Upgrade fewpix."
            )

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
        return cls(folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The right to write. The operating system takes the lock back when its process dies."""
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise FewpixError(f"Another process is working in {self.path}. Wait for it, or stop it.") from None
        with lock:
            yield

    def file(self, name: str) -> Path:
        """Where a unit's record is, once it is finished."""
        return self.path / "units" / f"{name}.npz"

    def store(self, name: str, content: bytes) -> None:
        """Keep a finished unit."""
        self.file(name).parent.mkdir(exist_ok=True)
        write_atomically(self.file(name), content)

    def read(self, name: str, only: Sequence[str] | None = None) -> Record:
        """A unit's record, with all its tables or `only` some."""
        try:
            return Record.read(self.file(name), only)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise FewpixError(
                f"{self.file(name)} is damaged ({one_line(error)}). Delete it, and `fewpix resume` makes it again."
            ) from None

    def failures(self) -> list[FailedUnit]:
        """The units that failed when the run was last worked on."""
        file = self.path / "failures.json"
        return [FailedUnit(**entry) for entry in json.loads(file.read_bytes())] if file.exists() else []

    def keep_failures(self, failures: Sequence[FailedUnit]) -> None:
        """Replace the list of failed units."""
        (self.path / "failures.json").unlink(missing_ok=True)
        if failures:
            write_atomically(self.path / "failures.json", json.dumps(list(map(asdict, failures)), indent=1).encode())

    def last_clean(self, policy: int, episode: int) -> str | None:
        """The name of the episode's clean unit: its last attempt, the earlier ones having repeated other games."""
        attempt = 0
        while self.file(clean_name(policy, episode, attempt)).exists():
            attempt += 1
        return clean_name(policy, episode, attempt - 1) if attempt else None
