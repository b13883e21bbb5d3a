"""Writing files so that a crash never leaves half of one."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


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
