"""A stored run as its users see it: the records' tables, and what its kind of experiment makes of them."""

import html
import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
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
from ..report.drawing import floats, spanned
from ..report.styles import ContestantStyles
from ..report.tables import TextTable, csv, markdown
from ..report.writer import Report, write_report
from ..runs.manifest import Manifest, PolicyEntry
from .catalogue import find_kind
from .contestants import Contestant
from .options import options_of, spelled
from .replay import replay
from .results import Results, with_whole_pixels
from .settings import LOADING, Settings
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
        sentences = self.kind.headlines(self.rows, self.overall) if self.rows else self.findings
        parts = [f"<p>{html.escape(sentence)}</p>" for sentence in sentences]
        for table in self.text_tables:
            if not table.folded:
                parts.append(f"<b>{html.escape(table.title)}</b>")
                parts.append(pd.DataFrame(table.rows).to_html(index=False, na_rep=""))
        notes = [self.kind.protocol(self), *self.notes, f"The run is in {self.path}."]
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
            findings, tables = self.kind.overall_findings(self.overall), self.kind.overall_tables(self.overall)
            yield "overall.md", markdown([*findings, self.kind.protocol(self)], tables)
        yield from self.kind.files(self, self.rows)

    def _animation(self) -> tuple[Path, str] | None:
        """A replay of the featured game. A game that needs the user's code has none, since a report imports nothing."""
        if (featured := self.kind.featured_game(self, self.rows)) is None:
            return None
        (p, episode, contestant), caption = featured
        with suppress(FewpixError):
            return replay(self.path, policy=self.labels[p], episode=episode, contestant=contestant).gif, caption
        return None

    def write_report(self, *, figures: bool = True) -> "Run":
        """Write `summary.csv`, `report.html`, the tables, the traces and, unless told not to, the figures."""
        stored = self.folder.manifest
        kind, rows = self.kind, self.rows
        is_atari = stored.settings["environment"] is None
        policies = [
            {"policy": entry.label, "game": entry.game or "-", "format": entry.format, "SHA-256": entry.sha256 or "-"}
            | {"given": _pairs(entry.options), "assumed": _pairs(applied(entry.assumed, atari=is_atari))}
            for entry in self.policies
        ]
        leading = kind.headlines(rows, self.overall) if rows else self.findings
        failed = [f"Failed: {each.unit}: {each.cause}" for each in self.folder.failures()[:20]]
        report = Report(
            heading=f"fewpix {self.command}",
            subject=", ".join(self.labels),
            findings=leading,
            folded_findings=[finding for finding in self.findings if finding not in leading],
            notes=self.unmet + self.notes + failed,
            tables=self.text_tables,
            styles=kind.styles(rows, self.overall) if rows else ContestantStyles(),
            protocol=kind.protocol(self),
            details=kind.details(self, rows) if rows else [],
            pictures=kind.pictures(self, rows, self.overall) if rows and figures else [],
            animation=self._animation() if rows and figures else None,
            cards=kind.cards(self, rows) if rows else [],
            files=self._files(),
            command=command_line(kind.settings_class, stored),
            inputs=TextTable("Policies", policies),
            settings=stored.settings,
            versions=stored.versions,
        )
        write_report(report, self.report_path)
        return self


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
    for name, option in options_of(settings_class).items():
        words += option.words(values.get(name, option.default))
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
