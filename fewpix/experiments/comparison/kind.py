"""`compare-optimizers` as a Kind."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...analysis.rows import Row
from ...components.component import Component
from ...components.labels import label_of
from ...errors import FewpixError
from ...report.drawing import Picture
from ...report.tables import Cells, TextTable, bracketed, csv, number, percent
from ...runs.identity import Identity
from ...runs.manifest import Key
from ...triggers import Trigger
from ..clean import FrameChooser
from ..methods import Baseline, pixel_searches
from ..results import Results
from ..search_kind import NO_FRAME, SearchKind, groups, lead_in_words, name, place, query_unit, verdict_cell
from ..work import Contestant
from . import figures, iohprofiler, summary, units
from .settings import Comparison

_SUCCESS_IS_HIGHEST = ("discrepancy", "margin", "target", "least-likely", "l1", "l2", "linf")


class ComparisonKind(SearchKind[Comparison]):
    """Rows are ranked by ERT; with several objectives by hypervolume, and with `faint` by amplitude."""

    settings_class = Comparison
    legend = (
        "ERT is queries spent per success; 'any' counts only the frames that some contestant flipped. "
        "'turned' is the share of frames on which the joystick's direction changed, not only the button, and "
        "'distinct' the share of queries that repeated no earlier one of their search. "
        "Brackets are 95% intervals over episodes."
    )

    def shared(self) -> Identity:
        trigger, threshold = Component[Trigger].of("trigger", self.settings.trigger), self.settings.threshold
        if threshold is not None and not trigger.takes("threshold"):
            raise FewpixError(f"The trigger {trigger.label} takes no --threshold.")
        shared = super().shared()
        del shared["threshold"]  # it is one of the trigger's parameters
        return shared | {"trigger": trigger.identity() if threshold is None else trigger.identity(threshold=threshold)}

    def contestants(self) -> list[Contestant]:
        settings, white_box, scan = self.settings, Baseline("cw"), Baseline("scan")
        made = [
            Contestant(own.key, partial(units.search_frames, settings, own), own.parts)
            for own in pixel_searches(settings)
        ]
        if "cw" in settings.baselines:
            made.append(Contestant(white_box.key, partial(units.white_box_frames, settings), white_box.parts))
        if settings.ceiling:
            key: Key = {"access": "ceiling", "optimizer": scan.name, "init": None, "pixels": 1}
            parts = scan.parts
            if label_of(settings.objective).partition("(")[0].lower() not in _SUCCESS_IS_HIGHEST:
                parts["optimizer"]["revision"] = 2  # in 1, a failure with a higher value outranked a success
            made.append(Contestant(key, partial(units.scan_frames, settings), parts))
        return made

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> FrameChooser:
        return partial(units.choose_frames, self.settings, rng)

    def rows(self, results: Results) -> list[Row]:
        return summary.rows(results, self.settings)

    def findings(self, rows: list[Row]) -> list[str]:
        return [f"On {place(group[0])}: {_finding(group)}" for group in groups(rows)]

    def notes(self, rows: list[Row]) -> Iterator[str]:
        if any(row.get("ceiling") == "lower bound" for row in rows):
            yield "The ceiling is a lower bound: frames that the one-pixel scan does not flip may still be flippable."
        if rows and summary.ranked_by(rows[0]) == "amplitude":
            yield (
                f"Contestants are ranked by their mean amplitude in grey levels, in which a failure counts as "
                f"{summary.NO_FLIP}. The median is of the successes alone."
            )
        if rows and summary.ranked_by(rows[0]) == "hypervolume":
            yield "Contestants are ranked by the mean hypervolume of their Pareto fronts. Higher is better."
        yield from super().notes(rows)

    def policy_notes(self, rows: list[Row]) -> Iterator[str]:
        row = rows[0]
        taken, wanted = row["searches"] + row["already_met"], row["episodes"] * self.settings.frames
        if not taken:
            yield NO_FRAME
        elif taken < wanted:
            yield (
                f"the games held only {taken} of the {wanted} frames asked for. If they were capped, raise --max-steps."
            )
        if row["already_met"]:
            yield f"{row['already_met']} frames met the objective unperturbed, and are counted apart."

    def tables(self, rows: list[Row]) -> list[TextTable]:
        gaps = any(row.get("optimum_gap") is not None for row in rows)
        return [
            TextTable(
                place(group[0]),
                [self._cells(row, gaps) for row in group],
                ("seconds", "ERT, any", "distinct", "turned"),
            )
            for group in groups(rows)
        ]

    def _cells(self, row: Row, gaps: bool) -> Cells:
        cells, by = {"contestant": name(row)}, summary.ranked_by(row)
        if by != "ert":
            cells[by] = bracketed(row, by)
        if by == "amplitude":
            cells["median"] = number(row["linf"] and 255 * row["linf"])
        cells |= {
            "success": bracketed(row, "success_rate", percent),
            "turned": percent(row["direction_flip_rate"]),
            "ERT": bracketed(row, "ert") + query_unit(row),
            "ERT, any": number(row["ert_any"]),
            "distinct": percent(row["distinct_queries"] / row["queries"] if row["distinct_queries"] else None),
        }
        if "ceiling" in row:
            cells["of flippable"] = f"{percent(row['success_on_flippable'])} of {row['flippable']}"
        if gaps:
            cells["gap"] = number(row["optimum_gap"])
        return cells | self.norm_cells(row) | {"seconds": f"{row['seconds']:.2f}", "verdict": verdict_cell(row)}

    def pictures(self, results: Results, rows: list[Row]) -> Iterator[Picture]:
        return figures.pictures(results, rows, self.settings)

    def files(self, results: Results, rows: list[Row]) -> Iterator[tuple[str, str]]:
        yield "win_rates.csv", csv(summary.win_rates(results, rows, self.settings))
        yield from ((f"iohprofiler/{path}", text) for path, text in iohprofiler.files(results))


def _finding(group: list[Row]) -> str:
    first = group[0]
    if not first["searches"]:
        return "no frame was searched."
    if (by := summary.ranked_by(first)) != "ert" and first["rank"]:
        best = "a mean" if len(group) == 1 else "the largest mean" if by == "hypervolume" else "the lowest mean"
        return (
            f"{name(first)} has {best} {by}, {number(first[by])}, and succeeds on {first['success_rate']:.0%} of "
            f"{first['searches']} frames.{lead_in_words(group)}"
        )
    if first["ert"] is None:
        return "no search succeeded."
    if first["access"] == "white-box":
        return (
            f"white-box C&W succeeds on {first['success_rate']:.0%} of frames, with a median L2 of {first['l2']:.3g}."
        )
    return (
        f"{name(first)} has {'the lowest ERT,' if len(group) > 1 else 'an ERT of'} {first['ert']:.1f} queries per "
        f"success, and succeeds on {first['success_rate']:.0%} of {first['searches']} frames.{lead_in_words(group)}"
    )
