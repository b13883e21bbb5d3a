"""A stored run as its users see it: the records' tables, and what its kind of experiment makes of them."""

import html
import json
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ..analysis.rows import Row, plain
from ..components.specs import distinct, object_label
from ..errors import FewpixError, check_choice
from ..files import PathLike
from ..preprocessing import applied
from ..report.drawing import Picture, floats, spanned
from ..report.styles import ContestantStyles
from ..report.tables import TextTable, csv, markdown
from ..report.writer import Report, write_report
from ..runs.manifest import Manifest, PolicyEntry
from ..runs.packages import needed_code
from . import selection
from .catalogue import find_kind
from .contestants import Contestant
from .options import options_of, spelled
from .replay import replay
from .results import Results, with_whole_pixels
from .settings import LOADING, Settings
from .summaries.contestants import name
from .summaries.notes import repeat_note
from .summaries.returns import seems_broken

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TABLES = "searches traces starts fronts ceiling probes probe_traces steps example stuck map states spectra"
_MAIN_MEASURES = ("normalised_return", "attacked_return", "centroid_all")
_MOST_UNFOLDED = 6  # tables beneath an overall ranking


def load_run(path: PathLike) -> "Run":
    """Open a run folder, finished or not.

    Example:
        >>> run = fewpix.Attack(episodes=1, max_steps=20).run(workers=1, report=False)
        >>> fewpix.load_run(run.path).settings["max_steps"]
        20
    """
    return Run(path)


class Run(Results):
    """A run's results. Each table is read when it is first used.

    Attributes:
        path: the folder.
        report_path: the folder that `write_report` writes into.
        command: "audit", "compare-optimizers", "attack", "stuck" or "spectrum".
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
        self.report_path = self.path

    def __repr__(self) -> str:
        return f"<Run {self.command} in {self.path}: {len(self.finished)} units done, {self.missing} missing>"

    def _repr_html_(self) -> str:
        parts = [f"<p>{html.escape(sentence)}</p>" for sentence in self.headlines]
        for table in self.text_tables:
            if not table.folded:
                parts.append(f"<b>{html.escape(table.title)}</b>")
                parts.append(pd.DataFrame(table.rows).to_html(index=False, na_rep=""))
        notes = [self.protocol, *self.notes, f"The run is in {self.path}."]
        parts += [f"<p><small>{html.escape(note)}</small></p>" for note in notes]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def plot(self, ax: "Axes | None" = None, *, column: str | None = None) -> "Axes":
        """Draw a column of the summary, with its 95% intervals: by default the run's main measure.

        With several policies it is the overall value, if there is one.
        """
        from ..report import plots

        if not self.rows:
            raise FewpixError(f"The run has no results to plot. `{self.folder.resume_command()}` does its work.")
        numeric = self.summary.select_dtypes("number").dropna(axis="columns", how="all").columns.tolist()
        if column is None:
            usable = (name for name in _MAIN_MEASURES if name in numeric)
            column = str(self.rows[0].get("ranked_by") or next(usable, "success_rate"))
        else:
            check_choice("column", column, numeric)
        rows = self.overall if any(row.get(column) is not None for row in self.overall) else self.rows
        names = pd.DataFrame(map(_names, rows))
        varies = names.nunique() > 1
        labels = distinct(", ".join(filter(None, parts)) for parts in names.loc[:, varies].to_numpy())
        spans = [spanned(defaultdict(lambda: None, row), column) for row in rows]
        title = ", ".join(filter(None, names.loc[0, ~varies]))
        clean = floats(rows, "clean_return") if column == "attacked_return" else None
        return plots.summary(ax, title, column, dict(zip(labels, spans, strict=True)), clean)

    def table(self, name: str) -> pd.DataFrame:
        """Any table of the records, such as "ceiling" or "probes", over all units. Cells may hold arrays."""
        table = super().table(name)
        if table.empty:  # a run may rightly have no rows of a known table
            check_choice("table", name, _TABLES.split())
        return table

    @cached_property
    def rows(self) -> list[Row]:
        """The rows of `summary.csv`, as plain JSON values. What cannot be given is None."""
        manifest = self.folder.manifest
        anything = self.finished or manifest.attachments != manifest.trained_on
        return [plain(row) for row in self.kind.rows(self)] if anything else []

    @cached_property
    def overall(self) -> list[Row]:
        """With several policies, the rows of `overall.csv`: one for each contestant and size, over all policies."""
        made = self.kind.overall(self, self.rows) if self.rows else []
        columns = dict.fromkeys(key for row in made for key in row)
        return [plain(columns | row) for row in made]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The rows of `summary.csv`, as a DataFrame."""
        return with_whole_pixels(pd.DataFrame(self.rows)) if self.rows else pd.DataFrame(columns=["policy"])

    @cached_property
    def findings(self) -> list[str]:
        """What the run shows: over all policies, and then a sentence per policy and size."""
        if not self.rows:
            return ["There are no results."]
        return self.kind.overall_findings(self.overall) + self.kind.findings(self.rows)

    @cached_property
    def headlines(self) -> list[str]:
        """The findings with which the terminal and the page begin."""
        return self.kind.headlines(self.rows, self.overall) if self.rows else self.findings

    @cached_property
    def protocol(self) -> str:
        """How the numbers were measured. Every exported table states it."""
        return self.kind.protocol(self)

    @cached_property
    def styles(self) -> ContestantStyles:
        """The contestants' order and colours."""
        return self.kind.styles(self.rows, self.overall) if self.rows else ContestantStyles()

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        return list(self._notes())

    def _notes(self) -> Iterator[str]:
        if self.missing:
            yield (
                f"The run is partial: it lacks {self.missing} of its games, so rows may cover different episodes. "
                f"`{self.folder.resume_command()}` does the rest."
            )
        yield from self.folder.manifest.notes
        yield from self.kind.setup_notes(self)
        for label in self.labels:
            yield from (f"{label}: {note}" for note in _clean_notes(self.clean[self.clean.policy == label]))
            if left_out := sum(self.labels[p] == label for p, _ in self.left_out):
                episodes = "1 episode is" if left_out == 1 else f"{left_out} episodes are"
                yield f"{label}: {episodes} left out, since every start tried repeated another game."
            if rows := [row for row in self.rows if row["policy"] == label]:
                yield from (f"{label}: {note}" for note in self.kind.policy_notes(rows))
        if defence := self.kind.settings.threat.defence:
            yield f"Every agent is behind the defence {object_label(defence) or defence}, in its clean games too."
        if self.folder.manifest.settings.get("surface") == "screen":
            yield "The pixels are those of the raw screen, before preprocessing."
        yield from self.kind.notes(self.rows)

    @cached_property
    def unmet(self) -> list[str]:
        """For an audit with `require`, a sentence for each row that keeps less. It is empty if the agent passes."""
        return self.kind.unmet(self, self.rows)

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
        overall = self.kind.overall_tables(self.overall)
        tables = self.kind.tables(self.rows) if self.rows else []
        folded = bool(overall) and len(tables) > _MOST_UNFOLDED
        return [replace(table, overall=True) for table in overall] + [replace(table, folded=folded) for table in tables]

    def _files(self) -> Iterator[tuple[str, str]]:
        yield "summary.csv", csv(pd.DataFrame(self.rows or {"policy": []}, dtype=object))
        if self.overall:
            yield "overall.csv", csv(pd.DataFrame(self.overall, dtype=object))
            tables = [table for table in self.text_tables if table.overall]
            yield "overall.md", markdown([*self._overall_findings(), self.protocol], tables)
        yield from self._further_files()

    def _overall_findings(self) -> list[str]:
        return self.kind.overall_findings(self.overall)

    def _further_files(self) -> Iterable[tuple[str, str]]:
        return self.kind.files(self, self.rows)

    def _pictures(self) -> Iterable[Picture]:
        return self.kind.pictures(self, self.rows, self.overall)

    def _animation(self) -> tuple[Path, str] | None:
        """A replay of the featured game. A game that needs the user's code has none, since a report imports nothing."""
        if (featured := self.kind.featured_game(self, self.rows)) is None:
            return None
        (p, episode, contestant), caption = featured
        with suppress(FewpixError):
            return replay(self.path, policy=self.labels[p], episode=episode, contestant=contestant).gif, caption
        return None

    def only(self, names: str | Iterable[str]) -> "Run":
        """The run with these contestants alone in its rows, tables and figures, such as "ga + previous,recall".

        Ranks, verdicts and corrected p-values stay those of the complete run. Its report goes into a subfolder, and
        has figures of the width of a paper's column.
        """
        if not self.rows or not {"optimizer", "rank"} <= self.rows[0].keys():
            raise FewpixError(f"This {self.command} run ranks no contestants, so none can be chosen.")
        return _Selection(self, selection.chosen_names(self.rows, names))

    def write_report(self, *, figures: bool = True, only: str | Iterable[str] | None = None) -> "Run":
        """Write `summary.csv`, `report.html`, the tables, the traces and, unless told not to, the figures.

        With `only`, it writes the report of `run.only(...)` and returns that.
        """
        if only is not None:
            return self.only(only).write_report(figures=figures)
        write_report(self._report(figures=figures), self.report_path)
        return self

    def _report(self, *, figures: bool) -> Report:
        stored = self.folder.manifest
        kind, rows = self.kind, self.rows
        is_atari = stored.settings["environment"] is None
        policies = [
            {"policy": entry.label, "game": entry.game or "-", "format": entry.format, "SHA-256": entry.sha256 or "-"}
            | {"given": _pairs(entry.options), "assumed": _pairs(applied(entry.assumed, atari=is_atari))}
            for entry in self.policies
        ]
        failed = [f"Failed: {each.unit}: {each.cause}" for each in self.folder.failures()[:20]]
        return Report(
            heading=f"fewpix {self.command}",
            subject=", ".join(self.labels),
            findings=self.headlines,
            folded_findings=[finding for finding in self.findings if finding not in self.headlines],
            notes=self.unmet + self.notes + failed,
            tables=self.text_tables,
            styles=self.styles,
            protocol=self.protocol,
            details=kind.details(self, rows) if rows else [],
            pictures=self._pictures() if rows and figures else [],
            animation=self._animation() if rows and figures else None,
            cards=kind.cards(self, rows) if rows else [],
            files=self._files(),
            command=command_line(kind.settings_class, stored),
            needs=needed_code(stored),
            inputs=TextTable("Policies", policies),
            settings=stored.settings,
            versions=stored.versions,
        )


class _Selection(Run):
    """Some of a run's contestants. Every number and sentence comes from the whole run, so choosing cannot flatter."""

    def __init__(self, whole: Run, names: list[str]) -> None:
        super().__init__(whole.path)
        self._whole, self._names = whole, names
        self.report_path = self.path / selection.folder_name(names)
        self.rows = [row for row in whole.rows if name(row) in names]
        self.overall = [row for row in whole.overall if name(row) in names]
        self.text_tables = selection.narrowed(whole.text_tables, names)
        self.findings, self.headlines = whole.findings, whole.headlines
        shown = (
            f"Shown are {len(names)} of the run's {len(set(map(name, whole.rows)))} contestants. Ranks, verdicts and "
            "corrections are those of the complete run, whose leader need not be among them."
        )
        self.protocol, self.notes = f"{whole.protocol} {shown}", [shown, *whole.notes]
        self._featured = [row | {"chosen": True} for row in self.rows]
        self.styles = self.kind.styles(self._featured, self.overall)

    def only(self, names: str | Iterable[str]) -> Run:
        return self._whole.only(selection.chosen_names(self.rows, names))

    def _overall_findings(self) -> list[str]:
        return self._whole._overall_findings()

    def _further_files(self) -> Iterable[tuple[str, str]]:
        return []

    def _pictures(self) -> Iterator[Picture]:
        """The figures that tell contestants apart. The others, such as the examples, may show anyone's work."""
        return (picture for picture in self.kind.pictures(self, self._featured, self.overall) if picture.pickable)

    def _report(self, *, figures: bool) -> Report:
        details = selection.narrowed(self.kind.details(self, self._whole.rows), self._names)
        return replace(super()._report(figures=figures), details=details, one_column=True)


def _names(row: Row) -> tuple[str, str, str]:
    """What a row is about: its policy, its contestant or an audit's defence, and its size."""
    policy = row["policy"] if "policy" in row else f"over {row['agents']} agents"
    who = Contestant.of(row).name if "optimizer" in row else f"defence: {row['defence']}"
    pixels = row.get("pixels")
    if row.get("access") == "white-box" and not pixels:  # an optimizer's name says so already
        who += " (white-box)"
    return policy, who, f"{pixels} pixel{'s' * (pixels > 1)}" if pixels else ""


def _clean_notes(games: pd.DataFrame) -> Iterator[str]:
    if seems_broken(games):
        yield (
            f"it plays no better than random ({games.score.mean():g} against {games.random_score.mean():g}). "
            "Check its game and preprocessing with `fewpix inspect`: attacks on a broken agent mean nothing."
        )
    if not games.repeatable.dropna().all():
        yield (
            "its environment gave another game for the same seed and actions. So paired games differ before any "
            "attack, and the run cannot be repeated. Draw all its random numbers from the seed given to reset."
        )
    if games.repeats.any():
        yield repeat_note(games.repeats.sum(), len(games))


def command_line(settings_class: type[Settings], manifest: Manifest) -> str:
    """The command that repeats a run, with every setting, since defaults may change. An object is `<its name>`."""
    values = dict(manifest.settings)
    if values["policies"]:  # they may have been loaded beforehand, with a game and options of their own
        games = [policy.game for policy in manifest.policies]
        values |= {"game": games if all(games) else None, "assume": _assumptions(manifest.policies)}
        weights = [policy.options.get("weights", "none") for policy in manifest.policies]
        values["weights"] = [] if set(weights) == {"none"} else weights
    words = ["fewpix", manifest.command]
    for field, option in options_of(settings_class).items():
        words += option.words(values.get(field, option.default))
    return shlex.join(words)


def _assumptions(policies: list[PolicyEntry]) -> dict[str, object]:
    """The loading options that all policies share, and the others under each policy's number."""
    assumed = {}
    for number, policy in enumerate(policies, 1):
        for key, value in policy.options.items():
            shared = all(key in other.options and other.options[key] == value for other in policies)
            if key not in LOADING:
                assumed[key if shared else f"{number}:{key}"] = value
    return assumed


def _pairs(values: Mapping[str, object]) -> str:
    return " ".join(f"{key}={spelled(value)}" for key, value in values.items() if key != "game") or "-"
