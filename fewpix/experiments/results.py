"""A stored run's records as DataFrames. Reading needs the records alone, and imports nothing that the run names."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ..analysis.rows import Row
from ..arrays import Ints
from ..files import PathLike
from ..games.starts import mostly_repeats
from ..runs.folder import Inventory, Record, random_name
from ..runs.formats import open_folder
from ..runs.manifest import PolicyEntry, UnitIndex
from ..triggers import entropy
from .clean_games import WITHOUT_FRAMES, CleanGame

_UNIT = ["policy", "episode", "contestant"]
_CLEAN = ["score", "steps", "capped", "noops", "prefix", "repeats", "mean_entropy", "random_score"]
_CLEAN += ["prefix_score", "repeatable", "stalled"]


class Results:
    """The records of a stored run, as DataFrames. Each table is read when it is first used.

    Attributes:
        path: the folder.
        labels: the policies' names in the tables.
        missing: how many units are still to do.
    """

    def __init__(self, path: PathLike) -> None:
        self.folder = open_folder(path)
        self.path = self.folder.path
        manifest = self.folder.manifest
        self.policies, self.contestants = manifest.policies, manifest.contestants
        self.labels = [policy.label for policy in self.policies]
        self._stored = Inventory(self.folder)
        self.finished, self.missing = list(self._stored.units), self._stored.missing
        self.left_out = self._stored.left_out

    @cached_property
    def clean(self) -> pd.DataFrame:
        """One row per clean game."""
        rows = []
        for p, label in enumerate(self.labels):
            earlier: list[Ints] = []
            for episode in range(self.folder.manifest.episodes):
                if game := self.clean_game(p, episode):
                    rows.append(
                        vars(game.facts)
                        | {"policy": label, "episode": episode}
                        | {"noops": game.facts.start.noops, "prefix": len(game.facts.start.prefix)}
                        | {"repeats": mostly_repeats(game.fingerprint, earlier)}
                        | {"mean_entropy": entropy(game.probabilities).mean()}
                    )
                    if self.folder.has(random := random_name(self._stored.clean[p, episode])):
                        rows[-1]["random_score"] = self.folder.read(random).facts["score"]
                    earlier.append(game.fingerprint)
        table = pd.DataFrame(rows, columns=["policy", "episode", *_CLEAN])
        return table.astype({"random_score": float, "prefix_score": float})

    @cached_property
    def games(self) -> pd.DataFrame:
        """One row per finished unit, with its totals: for an attack, one per attacked game."""
        rows = [self._key(index) | record.facts for index, record in self.records()]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=_UNIT)

    @cached_property
    def searches(self) -> pd.DataFrame:
        """One row per searched frame."""
        return self.table("searches")

    @cached_property
    def traces(self) -> pd.DataFrame:
        """One row per improvement in a search."""
        return self.table("traces")

    def table(self, name: str) -> pd.DataFrame:
        """Any table of the records, such as "ceiling" or "probes", over all units. Cells may hold arrays."""
        found = [(index, record.tables[name]) for index, record in self.records(name) if record.tables.get(name)]
        if not found:
            return pd.DataFrame(columns=_UNIT)
        parts = [table for _, table in found]
        lengths = [len(next(iter(part.values()))) for part in parts]
        keys = with_whole_pixels(pd.DataFrame([self._key(index) for index, _ in found]))
        table = keys.loc[keys.index.repeat(lengths)].reset_index(drop=True)
        for key in dict.fromkeys(key for part in parts for key in part):
            # A baseline may lack a column that the searches have.
            pieces = [part.get(key, np.full(length, np.nan)) for part, length in zip(parts, lengths, strict=True)]
            if all(piece.ndim == 1 for piece in pieces):
                table[key] = np.concatenate(pieces)
            else:
                table[key] = pd.Series([cell for piece in pieces for cell in piece], dtype=object)
        if "first_success" in table:  # a table of searches, whose traces refer to them by number
            table["search"] = np.concatenate([np.arange(length) for length in lengths])
        return table

    def records(self, *tables: str) -> Iterator[tuple[UnitIndex, Record]]:
        """Each finished unit's (policy, episode, contestant) numbers, and its record with these tables."""
        return ((index, self.record(index, *tables)) for index in self.finished)

    def file(self, index: UnitIndex) -> Path:
        """The path of a finished unit's record."""
        return self.folder.file(self._stored.units[index])

    def record(self, index: UnitIndex, *tables: str) -> Record:
        """One finished unit's record, with these tables."""
        return self.folder.read(self._stored.units[index], tables)

    def clean_game(self, policy: int, episode: int, *, frames: bool = False) -> CleanGame | None:
        """An episode's clean game, if it has been played. The frames that it keeps are read only if asked for."""
        name = self._stored.clean.get((policy, episode))
        tables = (*WITHOUT_FRAMES, "frames") if frames else WITHOUT_FRAMES
        return CleanGame.of(self.folder.read(name, tables)) if name else None

    def policy(self, label: str) -> PolicyEntry:
        """What is stored about the policy of this label."""
        return self.policies[self.labels.index(label)]

    def by_contestant(self, table: pd.DataFrame) -> Iterator[tuple[Row, pd.DataFrame]]:
        """For each policy and contestant with a finished unit: the start of its row, and its part of a table."""
        parts = table.groupby(["policy", "contestant"]).indices
        for p, c in sorted({(index.policy, index.contestant) for index in self.finished}):
            key = self.contestants[c]
            row: Row = {"policy": self.labels[p]} | {name: key[name] for name in ["optimizer"] if name in key}
            yield row | key | {"contestant": c}, table.iloc[parts.get((self.labels[p], c), [])]

    def _key(self, index: UnitIndex) -> Row:
        row: Row = {"policy": self.labels[index.policy], "episode": index.episode, "contestant": index.contestant}
        return row | self.contestants[index.contestant]


def with_whole_pixels(table: pd.DataFrame) -> pd.DataFrame:
    """The table with `pixels` as nullable integers, since the baselines' None would turn them into floats."""
    return table.astype({"pixels": "Int64"}) if "pixels" in table else table
