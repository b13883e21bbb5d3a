"""A stored run as its users see it: the records' tables, and what its kind of experiment makes of them."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property

import pandas as pd

from ..analysis.rows import Row, plain
from ..files import PathLike
from ..report.cast import Cast
from ..report.markdown import markdown
from ..report.tables import TextTable, csv
from ..report.writer import Report, write_report
from .command import command_line
from .kind import find_kind
from .notes import notes
from .results import Results, with_whole_pixels

_MOST_UNFOLDED = 6  # tables beneath an overall ranking


def load_run(path: PathLike) -> "Run":
    """Open a run folder, finished or not."""
    return Run(path)


class Run(Results):
    """A run's results. Each table is read when it is first used.

    Attributes:
        path: the folder.
        command: "compare-optimizers", "attack", "stuck" or "spectrum".
        settings: the experiment's, as stored.
        manifest: the whole of `run.json`.
        missing: how many units are still to do.
    """

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        stored = self.folder.manifest
        self.command, self.manifest = stored.command, json.loads(stored.to_json())
        self.settings = self.manifest["settings"]
        kind = find_kind(self.command)
        self.kind = kind(kind.settings_class.restored(stored.settings))

    def __repr__(self) -> str:
        return f"<Run {self.command} in {self.path}: {len(self.finished)} units done, {self.missing} missing>"

    @cached_property
    def rows(self) -> list[Row]:
        """The rows of `summary.csv`, as plain JSON values. What cannot be given is None."""
        anything = self.finished or self.folder.manifest.attachments
        return [plain(row) for row in self.kind.rows(self)] if anything else []

    @cached_property
    def overall(self) -> list[Row]:
        """With several policies, the rows of `overall.csv`: one for each contestant and size, over all policies."""
        made = self.kind.overall(self, self.rows) if self.rows else []
        columns = dict.fromkeys(key for row in made for key in row)
        return [plain(columns | row) for row in made]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The same rows."""
        return with_whole_pixels(pd.DataFrame(self.rows)) if self.rows else pd.DataFrame(columns=["policy"])

    @cached_property
    def findings(self) -> list[str]:
        """What the run shows: over all policies, and then a sentence per policy and size."""
        if not self.rows:
            return ["There are no results."]
        return self.kind.overall_findings(self.overall) + self.kind.findings(self.rows)

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        return list(notes(self, self.kind, self.rows))

    @cached_property
    def failures(self) -> list[dict[str, str]]:
        """The units that failed when the run was last worked on: unit, cause and traceback."""
        return [asdict(failure) for failure in self.folder.failures()]

    @cached_property
    def states(self) -> pd.DataFrame:
        """For a spectrum, one row per state."""
        return self.table("states")

    @cached_property
    def text_tables(self) -> list[TextTable]:
        """The tables that people read, the overall ones first."""
        overall, tables = self.kind.overall_tables(self.overall), self.kind.tables(self.rows) if self.rows else []
        folded = bool(overall) and len(tables) > _MOST_UNFOLDED
        return [replace(table, overall=True) for table in overall] + [replace(table, folded=folded) for table in tables]

    def _files(self) -> Iterator[tuple[str, str]]:
        if self.overall:
            yield "overall.csv", csv(pd.DataFrame(self.overall, dtype=object))
            findings, tables = self.kind.overall_findings(self.overall), self.kind.overall_tables(self.overall)
            yield "overall.md", markdown(findings, tables)
        yield from self.kind.files(self, self.rows)

    def write_report(self, *, figures: bool = True) -> "Run":
        """Write `summary.csv`, `report.html`, the tables, the traces and, unless told not to, the figures."""
        stored, kind, rows = self.folder.manifest, self.kind, self.rows
        policies = [
            {"policy": own.label, "game": own.game or "-", "format": own.format, "SHA-256": own.sha256 or "-"}
            for own in self.policies
        ]
        leading = kind.overall_findings(self.overall) if self.overall else self.findings
        report = Report(
            heading=f"fewpix {self.command}",
            subject=", ".join(self.labels),
            findings=leading,
            folded_findings=self.findings[len(leading) :],
            notes=self.notes + [f"Failed: {failed.unit}: {failed.cause}" for failed in self.folder.failures()[:20]],
            rows=rows,
            tables=self.text_tables,
            cast=kind.cast(rows, self.overall) if rows else Cast(),
            legend=kind.legend,
            overall_legend=kind.overall_legend,
            details=kind.details(rows) if rows else [],
            pictures=kind.pictures(self, rows, self.overall) if rows and figures else [],
            files=self._files(),
            command=command_line(kind.settings_class, stored),
            inputs=TextTable("Policies", policies),
            settings=stored.settings,
            versions=stored.versions,
        )
        write_report(report, self.path)
        return self
