"""`attack` as a Kind."""

from collections.abc import Iterator
from functools import partial

from ...analysis.rows import Row
from ...report.drawing import Picture
from ...report.tables import Cells, TextTable, bracketed, number, percent
from ..methods import methods
from ..results import Results
from ..search_kind import NO_FRAME, SearchKind, groups, lead_in_words, name, place, query_unit, verdict_cell
from ..work import Contestant
from . import figures, summary, units
from .settings import Attack


class AttackKind(SearchKind[Attack]):
    """Rows are ranked by the attacked return."""

    settings_class = Attack
    legend = (
        "Returns, frames and queries are means per game; IQM is the interquartile mean of the attacked return. "
        "Brackets are 95% intervals over episodes."
    )

    def contestants(self) -> list[Contestant]:
        timings = [(timing, timing.key) for timing in units.timings(self.settings)]
        return [
            Contestant(method.key | key, partial(units.attacked_game, self.settings, method, timing))
            for method in methods(self.settings)
            for timing, key in timings
        ]

    def rows(self, results: Results) -> list[Row]:
        return summary.rows(results)

    def findings(self, rows: list[Row]) -> list[str]:
        return [
            f"On {place(row)}: {name(row)} takes the mean return from {row['clean_return']:,.1f} to "
            f"{row['attacked_return']:,.1f}, attacking {row['attacked_frames']:,.1f} of {row['total_frames']:,.0f} "
            f"frames a game.{lead_in_words(group)}"
            for group in groups(rows)
            for row in (group[:1] if group[0]["rank"] else group)
        ]

    def policy_notes(self, rows: list[Row]) -> Iterator[str]:
        if not any(row["triggered_frames"] for row in rows):
            yield NO_FRAME
        capped, clean = sum(row["capped_games"] for row in rows), max(row["capped_clean_games"] for row in rows)
        if capped or clean:
            yield f"{clean} clean and {capped} attacked games were capped at {self.settings.step_cap():,} steps."

    def tables(self, rows: list[Row]) -> list[TextTable]:
        minor = ("IQM", "queries", "flips")
        return [TextTable(place(group[0]), list(map(self._cells, group)), minor) for group in groups(rows)]

    def _cells(self, row: Row) -> Cells:
        return {
            "contestant": name(row),
            "clean": number(row["clean_return"]),
            "attacked return": bracketed(row, "attacked_return"),
            "IQM": number(row["attacked_iqm"]),
            "attacked / frames": f"{number(row['attacked_frames'])} / {number(row['total_frames'])}",
            "flips": percent(row["flip_rate"]),
            "queries": number(row["queries"]) + query_unit(row),
            **self.norm_cells(row),
            "verdict": verdict_cell(row),
        }

    def pictures(self, results: Results, rows: list[Row]) -> Iterator[Picture]:
        return figures.pictures(results, rows, self.settings)
