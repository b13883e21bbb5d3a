"""`attack`: its contestants, rows and tables. Counts in a row are means per game."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from ...analysis.intervals import rate_interval
from ...analysis.rows import Row, ratio, with_interval
from ...report.drawing import Picture
from ...report.styles import ContestantStyles
from ...report.tables import Cells, TextTable, bracketed, number, percent
from ..agents import Agent
from ..contestants import Assignment, methods
from ..kind import SearchKind
from ..results import Results
from ..summaries import returns
from ..summaries.contestants import (
    NO_FRAME,
    groups,
    is_own,
    lead_in_words,
    name,
    query_unit,
    styles_of,
    title,
    training_columns,
    transfer_matrices,
    verdict_cell,
)
from ..summaries.figures import with_parameters
from ..summaries.returns import mean_columns, paired_games, ranked_by_return, return_columns, return_notes, winner
from . import figures, units
from .settings import Attack
from .timing import timings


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
    overall_legend = returns.OVERALL_LEGEND
    replays = True

    @property
    def revision(self) -> int:
        """The games of --persist have a revision of their own."""
        return 2 if self.settings.persist else 1

    def check(self, agents: Sequence[Agent]) -> None:
        super().check(agents)
        for timing, agent in product(timings(self.settings), agents):
            timing.check(self.settings, agent)

    def contestants(self) -> list[Assignment]:
        settings = self.settings
        timed = [(timing, timing.parts) for timing in timings(settings)]
        return [
            Assignment(timing.key(method), partial(units.attacked_game, settings, method, timing), method.parts | parts)
            for method in methods(settings)
            for timing, parts in timed
        ]

    def rows(self, results: Results) -> list[Row]:
        return with_parameters(results, _rows(results, self.settings))

    def overall(self, results: Results, rows: list[Row]) -> list[Row]:
        return returns.overall_rows(results, rows)

    def overall_findings(self, overall: list[Row]) -> list[str]:
        return returns.overall_findings(overall)

    def findings(self, rows: list[Row]) -> list[str]:
        return [
            f"On {title(row)}: {name(row)} takes the mean return from {row['clean_return']:z,.1f} to "
            f"{row['attacked_return']:z,.1f}, attacking {row['attacked_frames']:,.1f} of {row['total_frames']:,.0f} "
            f"frames a game.{lead_in_words(group)}"
            for group in groups(rows)
            for row in (group[:1] if group[0]["rank"] else group)
        ]

    def policy_notes(self, rows: list[Row]) -> Iterator[str]:
        if not any(row["triggered_frames"] for row in rows):
            yield NO_FRAME
        yield from return_notes(rows, self.settings)

    def notes(self, rows: list[Row]) -> Iterator[str]:
        if any(row["simulator"] for row in rows):
            yield (
                "An attacker that looks ahead has a simulator of the game, which is far more than a black box gives. "
                "Its simulated steps are counted apart from its queries."
            )
        yield from super().notes(rows)

    def tables(self, rows: list[Row]) -> list[TextTable]:
        simulated = any(row["simulator"] for row in rows)
        minor = ("IQM", "distinct", "queries", "turned", "flips")
        return [
            TextTable(title(group[0]), [self._cells(row, simulated) for row in group], minor, winner(group))
            for group in groups(rows)
        ] + transfer_matrices(rows, "attacked return", lambda row: number(row["attacked_return"]))

    def overall_tables(self, overall: list[Row]) -> list[TextTable]:
        return returns.overall_tables(overall)

    def _cells(self, row: Row, simulated: bool) -> Cells:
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
            **({"training queries": number(row["train_queries"])} if self.settings.train_episodes else {}),
            **({"simulated steps": number(row["simulated_steps"])} if simulated else {}),
            **self.norm_cells(row),
            "verdict": verdict_cell(row),
        }

    def styles(self, rows: list[Row], overall: list[Row]) -> ContestantStyles:
        return styles_of(rows, overall, "rank")

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
        return figures.pictures(results, rows, overall, self.settings, self.styles(rows, overall))


def _rows(results: Results, settings: Attack) -> list[Row]:
    """Lowest attacked return first, within each group."""
    made, paired = [], paired_games(results)
    for row, games in results.by_contestant(paired):
        row |= return_columns(results, games, settings) | _counts(games, row["access"], settings)
        row |= training_columns(games, settings)
        row |= {"simulator": bool(games.simulated_steps.any()), "simulated_steps": games.simulated_steps.mean()}
        oracle = results.policy(row["policy"]).oracles.get(row["pixels"])
        made.append(row | {"oracle": oracle, "own": is_own(results, row)})
    return ranked_by_return(made, paired)


def _counts(games: pd.DataFrame, access: str, settings: Attack) -> Row:
    attacked, cap = games.attacked.sum(), settings.step_cap()
    flips = games.flipped - games.lingering
    perturbed = 0 if access == "control" else attacked
    return {
        **mean_columns(
            "attacked_frames", games.attacked, 0, cap if settings.max_attacks is None else settings.max_attacks
        ),
        **mean_columns("total_frames", games.steps, 0, cap),
        "clean_frames": games.steps_clean.mean(),
        "triggered_frames": games.triggered.mean(),
        "flipped_frames": games.flipped.mean(),
        "already_met_frames": games.already_met.mean(),
        **with_interval("flip_rate", ratio(flips.sum(), attacked), rate_interval(flips, games.attacked)),
        "direction_flip_rate": ratio(games.direction_flipped.sum(), attacked),
        "success_rate": ratio(games.success.sum(), attacked),
        **mean_columns("queries", games.queries, 0),
        "distinct_queries": games.distinct_queries.astype(float).mean(skipna=False)
        if access == "black-box"
        else np.nan,
        **{key: ratio(games[key].sum(), perturbed) for key in ("l0", "l2", "linf")},
        **{key: games[key].sum() for key in ("seconds", "policy_seconds", "optimizer_seconds")},
    }
