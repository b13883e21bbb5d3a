"""A stored run as DataFrames. Reading needs the records alone, and imports nothing that the run names."""

import json
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..experiments.clean import repeats
from ..summaries import attack, comparison, notes, spectrum
from ..triggers import entropy
from .folder import PathLike, RunFolder, unit_name
from .records import Record

_SUMMARIES: dict[str, Any] = {"compare-optimizers": comparison, "attack": attack, "spectrum": spectrum}


def load_run(path: PathLike) -> "Run":
    """Open a run folder, finished or not."""
    return Run(path)


class Run:
    """A run's results. Each table is read when first used; docs/runs.md lists their columns.

    Attributes:
        path: the folder.
        command: "compare-optimizers", "attack" or "spectrum".
        settings: the experiment's, as stored.
    """

    def __init__(self, path: PathLike) -> None:
        self.folder = RunFolder(path)
        self.path, self.manifest = self.folder.path, self.folder.manifest
        self.command: str = self.manifest["command"]
        self.settings: dict[str, Any] = self.manifest["settings"]
        self.labels: list[str] = [policy["label"] for policy in self.manifest["policies"]]
        planned = np.ndindex(len(self.labels), self.settings["episodes"], len(self.manifest["contestants"]))
        there = {unit: self.folder.file(unit_name(*unit)).exists() for unit in planned}
        self._finished = [unit for unit, exists in there.items() if exists]  # fixed now, as a driver may be adding more
        self.missing = len(there) - len(self._finished)

    def __repr__(self) -> str:
        return f"<Run {self.command} in {self.path}: {len(self._finished)} units done, {self.missing} missing>"

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of `summary.csv`, as plain JSON values. What cannot be given is None."""
        return [{key: _plain(value) for key, value in row.items()} for row in _SUMMARIES[self.command].rows(self)]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The same rows."""
        return pd.DataFrame(self.rows).astype({"pixels": "Int64"}) if self.rows else pd.DataFrame(columns=["policy"])

    @cached_property
    def findings(self) -> list[str]:
        """What the run shows, a sentence per policy and size."""
        return _SUMMARIES[self.command].findings(self) or ["There are no results."]

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        return list(notes.notes(self))

    @cached_property
    def failures(self) -> list[dict[str, str]]:
        """The units that failed when the run was last worked on: unit, cause and traceback."""
        file = self.path / "failures.json"
        return json.loads(file.read_bytes()) if file.exists() else []

    @cached_property
    def clean(self) -> pd.DataFrame:
        """One row per clean game."""
        rows = []
        for p, label in enumerate(self.labels):
            prints: list[Any] = []
            for episode in range(self.settings["episodes"]):
                if name := self.folder.last_clean(p, episode):
                    record = self.folder.read(name, ["steps", "fingerprint"])
                    facts, fingerprint = dict(record.facts), record.tables["fingerprint"]["window"]
                    start = facts.pop("start")
                    facts |= {
                        "noops": start["noops"],
                        "prefix": len(start["prefix"]),
                        "repeats": repeats(fingerprint, prints),
                    }
                    facts["mean_entropy"] = entropy(record.tables["steps"]["probabilities"]).mean()
                    rows.append({"policy": label, "episode": episode} | facts)
                    prints.append(fingerprint)
        columns = [
            "policy",
            "episode",
            "score",
            "steps",
            "capped",
            "noops",
            "prefix",
            "repeats",
            "mean_entropy",
            "random_score",
        ]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def games(self) -> pd.DataFrame:
        """One row per finished unit, with its totals: for an attack, one per attacked game."""
        rows = [self._key(unit) | record.facts for unit, record in self.records()]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["policy", "episode", "contestant"])

    @cached_property
    def searches(self) -> pd.DataFrame:
        """One row per searched frame."""
        return self.table("searches")

    @cached_property
    def traces(self) -> pd.DataFrame:
        """One row per improvement in a search."""
        return self.table("traces")

    @cached_property
    def states(self) -> pd.DataFrame:
        """For a spectrum, one row per state."""
        return self.table("states")

    def table(self, name: str) -> pd.DataFrame:
        """Any table of the records, such as "ceiling" or "probes", over all units. Cells may hold arrays."""
        keys, parts = [], []
        for unit, record in self.records(name):
            if table := record.tables.get(name):
                keys.append(self._key(unit))
                parts.append(table)
        if not parts:
            return pd.DataFrame(columns=["policy", "episode", "contestant"])
        lengths = [len(next(iter(part.values()))) for part in parts]
        columns: dict[str, Any] = {
            key: np.concatenate([part[key] for part in parts])
            if column.ndim == 1
            else pd.Series([cell for part in parts for cell in part[key]], dtype=object)
            for key, column in parts[0].items()
        }
        if name in ("searches", "probes"):
            columns["search"] = np.concatenate([np.arange(length) for length in lengths])
        units = pd.DataFrame(keys).astype({"pixels": "Int64"})
        return units.loc[units.index.repeat(lengths)].reset_index(drop=True).assign(**columns)

    def write_report(self) -> "Run":
        """Write `summary.csv`, `report.html`, the figures, tables and traces into the folder."""
        from ..report.writer import write_report

        write_report(self)
        return self

    def records(self, *tables: str) -> Iterator[tuple[tuple[int, ...], Record]]:
        """Each finished unit's (policy, episode, contestant) numbers, and its record with these tables."""
        return ((unit, self.folder.read(unit_name(*unit), tables)) for unit in self._finished)

    def _key(self, unit: tuple[int, ...]) -> dict[str, Any]:
        p, episode, c = unit
        return {"policy": self.labels[p], "episode": episode, "contestant": c} | self.manifest["contestants"][c]


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
