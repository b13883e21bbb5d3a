"""Looking for files, and writing them so that a crash never leaves half of one."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def names_file(path: PathLike) -> bool:
    """Whether a user's text is the path of a file. Unlike `Path.is_file`, it raises for no text."""
    return os.path.isfile(os.path.expanduser(path))  # noqa: PTH111, PTH113


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that, after a crash or a full disk, it is either complete or absent."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
