"""`stuck`: its contestants, rows, tables and figures."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ...analysis.rows import Row
from ...components.component import Component
from ...objectives import Objective
from ...problem import Optimizer
from ...report.drawing import Picture
from ...report.styles import ContestantStyles
from ...report.tables import Column, format_for, percent
from ...runs.manifest import Identity, training_episodes
from ...space import PixelSpace
from ..agents import Agent
from ..clean_games import FrameChooser
from ..contestants import Assignment, Contestant, access_of, user_labels, white_box
from ..kind import GameKind
from ..options import options_of
from ..results import Results
from ..summaries.contestants import name
from ..summaries.figures import return_pictures
from ..summaries.returns import paired_games, ranked_by_return, return_columns
from ..summaries.wording import TRAINING, component, threat_words
from . import units
from .figures import harm_pictures
from .scoring import one_valued
from .settings import Stuck

_MEAN = "its mean over the training frames, with the chosen pixels"


class StuckKind(GameKind[Stuck]):
    """The `stuck` experiment. Its rows, the control's among them, are ranked by the attacked return."""

    settings_class = Stuck
    activity = "Playing with stuck pixels"
    revision = 4

    def contestants(self) -> list[Assignment]:
        made = []
        for pixels in self.settings.pixels:
            for optimizer in Component[Optimizer].each("optimizer", self.settings.optimizers):
                key = Contestant(access=access_of(optimizer), optimizer=optimizer.label, pixels=pixels).key
                work = partial(units.chosen_game, self.settings, optimizer, pixels)
                made.append(Assignment(key, work, {"optimizer": optimizer.resolved}))
            if self.settings.candidate:
                given = Contestant(optimizer="given", pixels=pixels)
                made.append(Assignment(given.key, partial(units.given_game, self.settings)))
            control = Contestant(access="control", optimizer="random", pixels=pixels)
            made.append(Assignment(control.key, partial(units.random_game, self.settings, pixels)))
        return made

    def check(self, agents: Sequence[Agent]) -> None:
        for agent in agents:
            space = PixelSpace.under(self.settings.threat, agent.policy.info, max(self.settings.pixels))
            if self.settings.candidate:
                space.check([self.settings.candidate])
            if self.settings.objective is not None:
                one_valued(self.settings.objective, agent.environment.action_names, space)
            for optimizer in Component[Optimizer].each("optimizer", self.settings.optimizers):
                white_box(optimizer, self.settings.threat, agent.policy)

    def shared(self) -> Identity:
        if self.settings.objective is None:
            return super().shared()
        return super().shared() | {"objective": Component[Objective].of("objective", self.settings.objective).resolved}

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> FrameChooser | None:
        training = episode in training_episodes(self.settings.train_episodes)
        return partial(units.training_frames, self.settings.frames) if training else None

    def rows(self, results: Results) -> list[Row]:
        games = paired_games(results)
        games = games.merge(results.table("stuck")[["policy", "episode", "contestant", "candidate"]])
        labels = user_labels(results.folder.manifest, "optimizers")
        made = []
        for row, played in results.by_contestant(games):
            chosen = row["access"] != "control"
            row |= return_columns(results, played) | {
                "label": labels.get(row["optimizer"]) if chosen else "random (control)",
                "candidate": played.candidate.iloc[0].tolist() if chosen else None,
                "total_frames": played.steps.mean(),
                "longest_game": max(played.steps.max(), played.steps_clean.max()),
                "flip_rate": played.flipped.sum() / played.steps.sum(),
                "train_episodes": self.settings.train_episodes if played.train_queries.iloc[0] else 0,
                "train_queries": played.train_queries.iloc[0],
                "repeats_training": played.repeats_training.sum(),
            }
            if self.settings.objective is not None:
                row["objective_mean"] = played.objective_mean.iloc[0] if chosen else None
            made.append(row)
        return ranked_by_return(made, games)

    def policy_notes(self, rows: list[Row]) -> Iterator[str]:
        yield from super().policy_notes(rows)
        if repeats := max(row["repeats_training"] for row in rows):
            yield f"{repeats} of its clean test games mostly repeat a training game."

    def notes(self, rows: list[Row]) -> Iterator[str]:
        if any(row["access"] == "white-box" for row in rows):
            yield "A white-box optimizer chose its pixels with the agent's weights, and is not ranked."
        yield from super().notes(rows)

    def protocol(self, results: Results) -> str:
        settings = self.settings
        budget = f"{settings.budget:,}" if settings.budget else options_of(Stuck)["budget"].shown
        objective = "harm" if settings.objective is None else f"the mean of {component(settings.objective)}"
        choice = (
            f"Objective: {objective}, on {settings.frames} frames of each of {settings.train_episodes} other games. "
            f"Budget, in candidates: {budget}. Shortlist: {settings.shortlist}."
        )
        return (
            f"{super().protocol(results)} {'The pixels were given.' if settings.candidate else choice} The control has "
            f"other random pixels in each game. {threat_words(settings.threat)}"
        )

    def attacker(self, row: Row) -> str:
        return f"{name(row)}, with {_pixels(row)} stuck," if row["candidate"] else name(row)

    def columns(self, rows: list[Row]) -> list[Column]:
        return [
            Column("flips", "flip_rate", percent, "the share of steps on which the action changed"),
            Column("objective", "objective_mean", format_for(rows, "objective_mean"), _MEAN, "if room"),
            TRAINING,
            Column("stuck at", "candidate", meaning="(row, column, value)", terminal="if room", text=_pixels),
        ]

    def styles(self, rows: list[Row], overall: list[Row]) -> ContestantStyles:
        names = list(dict.fromkeys(map(name, overall or rows)))
        control = next((name(row) for row in rows if row["access"] == "control"), None)
        return ContestantStyles(names, names, baseline=control)

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
        yield from return_pictures(self.styles(rows, overall), rows, overall)
        measure = "harm" if self.settings.objective is None else "objective"
        yield from harm_pictures(results, self.settings.patch, measure)


def _pixels(row: Row) -> str:
    """The first few of a row's pixels."""
    pixels = [f"({r},{c},{value})" for r, c, value in row["candidate"] or []]
    return " ".join(pixels[:4] + ["..."] * (len(pixels) > 4)) or "-"
