"""What one unit of work yields, and its bytes: a compressed .npz with no pickles."""

import functools
import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.lib.npyio import NpzFile
from pydantic import TypeAdapter

Table = dict[str, np.ndarray]
Facts = TypeVar("Facts")

DAMAGE = (ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error)  # what reading raises
_reader = functools.cache(TypeAdapter)


@dataclass(frozen=True)
class Record:
    """`facts` hold for the whole unit and are JSON. In a table, every column has one entry per row."""

    facts: dict[str, object] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)

    def facts_as(self, kind: type[Facts]) -> Facts:
        """The facts as a dataclass, checked against its types."""
        return _reader(kind).validate_python(self.facts)  # type: ignore[arg-type]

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
