"""What one unit of work yields, and its bytes: a compressed .npz with no pickles. docs/runs.md has the columns."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..search import SearchResult

Table = dict[str, NDArray[Any]]

_SCALARS = {
    **dict.fromkeys(("step", "queries", "first_success", "clean_action", "action", "l0"), np.int64),
    **dict.fromkeys(("success", "flipped", "already_met", "start_succeeded"), np.bool_),
    **dict.fromkeys(("value", "l2", "linf", "seconds", "policy_seconds", "optimizer_seconds"), np.float64),
}


@dataclass(frozen=True)
class Record:
    """`facts` hold for the whole unit and are JSON. In a table, every column has one entry per row."""

    facts: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        arrays: Any = {f"{name}.{key}": column for name, table in self.tables.items() for key, column in table.items()}
        buffer = io.BytesIO()
        np.savez_compressed(buffer, facts=np.frombuffer(json.dumps(self.facts).encode(), np.uint8), **arrays)
        return buffer.getvalue()

    @classmethod
    def read(cls, source: Path | bytes, only: Sequence[str] | None = None) -> "Record":
        """The record in a file or in bytes, with all its tables or `only` some."""
        content = source if isinstance(source, bytes) else source.read_bytes()
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            tables: dict[str, Table] = {}
            for member in stored.files:
                name, _, key = member.partition(".")
                if key and (only is None or name in only):
                    tables.setdefault(name, {})[key] = stored[member]
            return cls(json.loads(stored["facts"].tobytes()), tables)


def scalar_table(results: Sequence[SearchResult]) -> Table:
    """One row per search, with its single numbers."""
    return {key: np.array([getattr(result, key) for result in results], kind) for key, kind in _SCALARS.items()}


def search_table(results: Sequence[SearchResult], action_names: Sequence[str]) -> Table:
    """The same with its arrays too. Where no pixels were searched for, the candidate is all -1."""
    table = scalar_table(results)
    directions = np.array([name.replace("FIRE", "").replace("NOOP", "") for name in action_names])
    table["direction_flipped"] = directions[table["action"]] != directions[table["clean_action"]]
    table["probabilities"] = np.array([r.probabilities for r in results], np.float32).reshape(-1, len(action_names))
    for key, filler in (("candidate", -1), ("changes", 0)):
        arrays = [getattr(result, key) for result in results]
        shape = next((array.shape for array in arrays if array is not None), (0, 3))
        filled = [np.full(shape, filler) if array is None else array for array in arrays]
        table[key] = np.array(filled, np.int32).reshape(len(results), *shape)
    return table


def trace_table(results: Sequence[SearchResult]) -> Table:
    """One row per improvement. `search` is the row of its search in the search table."""
    return {
        "search": np.repeat(np.arange(len(results)), [len(result.improved_at) for result in results]),
        "query": np.concatenate([np.empty(0, np.int64), *(result.improved_at for result in results)]),
        "value": np.concatenate([np.empty(0), *(result.improved_to for result in results)]),
    }
