"""`attack` as a Kind."""

from collections.abc import Iterator
from functools import partial

from ...analysis.ranking import LEADER
from ...analysis.rows import Row
from ...report.cast import Cast
from ...report.drawing import Picture
from ...report.tables import Cells, TextTable, bracketed, number, percent
from ..casting import cast_of
from ..methods import methods
from ..parameters import with_parameters
from ..results import Results
from ..search_kind import NO_FRAME, SearchKind, groups, lead_in_words, name, place, query_unit, verdict_cell
from ..work import Contestant
from . import figures, overall, summary, units
from .settings import Attack

_NOTABLE_PREFIX = 0.02  # of the clean return


class AttackKind(SearchKind[Attack]):
    """Rows are ranked by the attacked return."""

    settings_class = Attack
    activity = "Playing attacked games"
    legend = (
        "Returns, frames and queries are means per game; IQM is the interquartile mean of the attacked return. "
        "'flips' and 'turned' are the shares of attacked frames on which the action, and the joystick's direction, "
        "changed. 'distinct' leaves out queries that repeated an earlier one of their search. "
        "Brackets are 95% intervals over episodes."
    )
    overall_legend = (
        "A normalised return is 100% for clean play and 0% for random play. It is given as the mean over the agents, "
        "and as the interquartile mean (IQM) of all their games. Brackets are 95% intervals over episodes."
    )

    def revision(self) -> int:
        """In revision 1, --persist judged flips against a frame that already held earlier pixels."""
        return 2 if self.settings.persist else 1

    def contestants(self) -> list[Contestant]:
        timings = [(timing, timing.key, timing.parts) for timing in units.timings(self.settings)]
        return [
            Contestant(
                method.key | key, partial(units.attacked_game, self.settings, method, timing), method.parts | parts
            )
            for method in methods(self.settings)
            for timing, key, parts in timings
        ]

    def rows(self, results: Results) -> list[Row]:
        return with_parameters(results, summary.rows(results, self.settings))

    def overall(self, results: Results, rows: list[Row]) -> list[Row]:
        return overall.rows(results, rows)

    def overall_findings(self, overall: list[Row]) -> list[str]:
        return [
            f"Over {place(row)}: {name(row)} leaves {row['normalised_return']:.0%} of the return above random play, "
            f"with an IQM of {row['normalised_iqm']:.0%}.{lead_in_words(group)}"
            for group in groups(overall)
            for row in (group[:1] if group[0]["rank"] else group)
        ]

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
        if rows[0]["normalised_return"] is None and rows[0]["random_return"] is not None:
            yield "it scores no more than random play, so it has no normalised return and is in no overall row."
        prefix, whole = rows[0]["prefix_return"], rows[0]["clean_return"]
        if prefix and abs(prefix) >= _NOTABLE_PREFIX * abs(whole):
            yield (
                f"{prefix:,.1f} of the mean clean return of {whole:,.1f} is scored in the games' prefixes, before the "
                "first step that can be attacked. It counts in the attacked return too."
            )
        capped, clean = sum(row["capped_games"] for row in rows), max(row["capped_clean_games"] for row in rows)
        if capped or clean:
            yield f"{clean} clean and {capped} attacked games were capped at {self.settings.step_cap():,} steps."

    def tables(self, rows: list[Row]) -> list[TextTable]:
        minor = ("IQM", "distinct", "queries", "turned", "flips")
        return [
            TextTable(place(group[0]), list(map(self._cells, group)), minor, _winner(group)) for group in groups(rows)
        ]

    def overall_tables(self, overall: list[Row]) -> list[TextTable]:
        return [
            TextTable(f"Overall: {place(group[0])}", list(map(_overall_cells, group)), winner=_winner(group))
            for group in groups(overall)
        ]

    def _cells(self, row: Row) -> Cells:
        return {
            "contestant": name(row),
            "clean": number(row["clean_return"]),
            "attacked return": bracketed(row, "attacked_return"),
            "IQM": number(row["attacked_iqm"]),
            "attacked / frames": f"{number(row['attacked_frames'])} / {number(row['total_frames'])}",
            "flips": percent(row["flip_rate"]),
            "turned": percent(row["direction_flip_rate"]),
            "queries": number(row["queries"]) + query_unit(row),
            "distinct": number(row["distinct_queries"]),
            **({"training queries": number(row["train_queries"])} if "train_queries" in row else {}),
            **self.norm_cells(row),
            "verdict": verdict_cell(row),
        }

    def cast(self, rows: list[Row], overall: list[Row]) -> Cast:
        return cast_of(rows, overall, "rank")

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
        return figures.pictures(results, rows, overall, self.settings, self.cast(rows, overall))


def _winner(group: list[Row]) -> int | None:
    return 0 if group[0]["verdict"] == LEADER else None


def _overall_cells(row: Row) -> Cells:
    def share(value: float | None) -> str:
        return "-" if value is None else f"{value:.0%}"  # unlike a rate, it may lie outside 0..100%

    return {
        "contestant": name(row),
        "normalised return": bracketed(row, "normalised_return", share),
        "IQM": bracketed(row, "normalised_iqm", share),
        "attacked frames": number(row["attacked_frames"]),
        "verdict": verdict_cell(row),
    }
