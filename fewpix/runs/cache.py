"""Records that are worth keeping between runs. Deleting the cache, or any file in it, at any time loses only time."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path

from ..errors import FewpixError
from ..files import write_atomically
from .folder import Record

DEFAULT_MEGABYTES = 1000


class Cache:
    """A folder, `FEWPIX_CACHE`, of at most `FEWPIX_CACHE_MB` megabytes. What was used least recently goes first."""

    def __init__(self) -> None:
        self.path = Path(os.environ.get("FEWPIX_CACHE") or user_cache_path("fewpix")).expanduser() / "games"
        megabytes = os.environ.get("FEWPIX_CACHE_MB") or DEFAULT_MEGABYTES
        try:
            self.limit = float(megabytes) * 1e6
        except ValueError:
            raise FewpixError(f"FEWPIX_CACHE_MB must be a number of megabytes, not '{megabytes}'.") from None

    def get(self, name: str) -> Record | None:
        """The cached record, or None if it is absent or damaged, or if the size limit is 0."""
        if self.limit > 0:
            with suppress(OSError):
                os.utime(self._file(name))
                content = self._file(name).read_bytes()
                return Record.read(content[32:]) if content[:32] == sha256(content[32:]).digest() else None
        return None

    def put(self, name: str, record: Record) -> None:
        """Cache a record. A folder that cannot be written to is no error."""
        content = record.to_bytes()
        content = sha256(content).digest() + content
        if len(content) > self.limit:
            return
        with suppress(OSError):
            self.path.mkdir(parents=True, exist_ok=True)
            self._make_room(len(content))
            write_atomically(self._file(name), content)

    def _file(self, name: str) -> Path:
        return self.path / f"{name}.game"

    def _make_room(self, size: int) -> None:
        files = []
        for file in self.path.glob("*.game*"):  # with what a killed process left half written
            with suppress(FileNotFoundError):  # another process was quicker
                files.append((file.stat(), file))
        for status, file in sorted(files, key=lambda pair: -pair[0].st_mtime):
            size += status.st_size
            if size > self.limit:
                file.unlink(missing_ok=True)
