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
from ...report.tables import Column, TextTable, format_for, percent, tenths, whole
from ..agents import Agent
from ..contestants import Assignment, methods
from ..kind import GameKind, SearchKind
from ..results import Results
from ..summaries.contestants import (
    NO_FRAME,
    provenance_columns,
    styles_of,
    training_columns,
    transfer_matrices,
    with_unit,
)
from ..summaries.figures import with_parameters
from ..summaries.returns import mean_columns, paired_games, ranked_by_return, return_columns
from ..summaries.wording import SUCCESS, TRAINING, norms
from . import figures, units
from .matched import timing_findings, with_random_timing
from .settings import Attack
from .timing import controls, timings

_NO_STRIKE = "looking ahead found no step at which a wrong action costs anything. Try a longer horizon or burst."


class AttackKind(SearchKind[Attack], GameKind[Attack]):
    """The `attack` experiment, whose rows are ranked by the attacked return."""

    settings_class = Attack
    activity = "Playing attacked games"

    def check(self, agents: Sequence[Agent]) -> None:
        super().check(agents)
        for timing, agent in product(timings(self.settings), agents):
            timing.check(self.settings, agent)

    def contestants(self) -> list[Assignment]:
        settings, listed = self.settings, list(timings(self.settings))
        timed = [(timing, timing.parts) for timing in [*listed, *controls(listed)]]
        return [
            Assignment(
                timing.key(method),
                partial(units.attacked_game, settings, method, timing),
                method.parts | parts,
                [timing.matched.key(method)] if timing.matched else [],
            )
            for method in methods(settings)
            for timing, parts in timed
        ]

    def rows(self, results: Results) -> list[Row]:
        paired = paired_games(results)
        made = []
        for row, games in results.by_contestant(paired):
            row |= return_columns(results, games) | _counts(games, row, self.settings)
            row |= training_columns(games, self.settings.train_episodes) | _access(games, self.settings)
            made.append(row | provenance_columns(results, row))
        return with_parameters(results, ranked_by_return(with_random_timing(results, made, paired), paired))

    def findings(self, rows: list[Row]) -> list[str]:
        return [*super().findings(rows), *timing_findings(rows)]

    def protocol(self, results: Results) -> str:
        most = self.settings.max_attacks
        return super().protocol(results) + ("" if most is None else f" Attacked frames: at most {most:,} a game.")

    def policy_notes(self, rows: list[Row]) -> Iterator[str]:
        if not any(row["triggered_frames"] for row in rows):
            yield _NO_STRIKE if any(row["simulator"] for row in rows) else NO_FRAME
        yield from super().policy_notes(rows)

    def notes(self, rows: list[Row]) -> Iterator[str]:
        if any(row["simulator"] for row in rows):
            yield (
                "An attacker that looks ahead has a simulator of the game, which is far more than a black box gives. "
                "Its simulated steps are counted apart from its queries."
            )
        if any(row.get("train_simulated_steps") and not row["simulator"] for row in rows):
            yield "A trigger that learns had a simulator of the training games, and none in the test games."
        yield from super().notes(rows)

    def tables(self, rows: list[Row]) -> list[TextTable]:
        returns = Column("attacked return", "attacked_return", format_for(rows, "attacked_return"))
        return super().tables(rows) + transfer_matrices(rows, returns)

    def columns(self, rows: list[Row]) -> list[Column]:
        simulated = Column("simulated steps", "simulated_steps", whole)
        practised = Column("training steps", "train_simulated_steps", whole, "those that the trigger simulated")
        return [
            SUCCESS,
            Column("attacked frames", "attacked_frames", tenths, terminal="if room", text=_frames),
            Column(
                "flips",
                "flip_rate",
                percent,
                "the share of attacked frames on which the action changed",
                interval=False,
            ),
            with_unit(Column("queries a game", "queries", whole, interval=False)),
            TRAINING,
            *([practised] if any(row.get("train_simulated_steps") for row in rows) else []),
            *([simulated] if any(row["simulator"] for row in rows) else []),
            *norms(rows),
        ]

    def styles(self, rows: list[Row], overall: list[Row]) -> ContestantStyles:
        return styles_of(rows, overall, "rank")

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
        return figures.pictures(results, rows, overall, self.settings, self.styles(rows, overall))


def _frames(row: Row) -> str:
    return f"{tenths(row['attacked_frames'])} of {tenths(row['total_frames'])}"


def _access(games: pd.DataFrame, settings: Attack) -> Row:
    """What the trigger got in the test games, and what its training took. Older runs did not record all of it."""
    first = games.iloc[0]
    columns = {"simulator": bool(games.simulated_steps.any()), "simulated_steps": games.simulated_steps.mean()}
    columns["trigger_access"] = first.get("trigger_access")
    if settings.train_episodes:
        columns["train_simulated_steps"] = first.get("train_simulated_steps", 0)
        columns["train_seconds"] = first.get("train_seconds")
    return columns


def _counts(games: pd.DataFrame, row: Row, settings: Attack) -> Row:
    attacked = games.attacked.sum()
    cap = settings.step_cap()
    most_attacked = cap if settings.max_attacks is None else settings.max_attacks
    flips = games.flipped - games.lingering
    perturbed = 0 if row["access"] == "control" else attacked
    distinct_queries = games.distinct_queries.astype(float).mean(skipna=False)
    return {
        **mean_columns("attacked_frames", games.attacked, 0, most_attacked),
        **mean_columns("total_frames", games.steps, 0, cap),
        "longest_game": max(games.steps.max(), games.steps_clean.max()),
        "clean_frames": games.steps_clean.mean(),
        "triggered_frames": games.triggered.mean(),
        "flipped_frames": games.flipped.mean(),
        "already_met_frames": games.already_met.mean(),
        **with_interval("flip_rate", ratio(flips.sum(), attacked), rate_interval(flips, games.attacked)),
        "direction_flip_rate": ratio(games.direction_flipped.sum(), attacked),
        "success_rate": ratio(games.success.sum(), games.searches.sum()),
        **mean_columns("queries", games.queries, 0),
        "distinct_queries": distinct_queries if row["pixels"] else np.nan,
        **{key: ratio(games[key].sum(), perturbed) for key in ("l0", "l2", "linf")},
        **{key: games[key].sum() for key in ("seconds", "policy_seconds", "optimizer_seconds")},
    }
