"""`stuck`: its contestants, rows, tables and figures."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ...analysis.rows import Row
from ...components.component import Component
from ...problem import Optimizer
from ...report.drawing import Picture
from ...report.styles import ContestantStyles
from ...report.tables import Cells, number, percent
from ...runs.manifest import Manifest, training_episodes
from ...space import PixelSpace
from ..agents import Agent
from ..clean_games import FrameChooser
from ..contestants import Assignment, Contestant, user_labels
from ..kind import GameKind, with_contestants
from ..results import Results
from ..summaries.contestants import name
from ..summaries.figures import return_pictures
from ..summaries.returns import paired_games, ranked_by_return, return_columns, share
from . import units
from .figures import harm_pictures
from .settings import Stuck


class StuckKind(GameKind[Stuck]):
    """The `stuck` experiment. Its rows, the control's among them, are ranked by the attacked return."""

    settings_class = Stuck
    activity = "Playing with stuck pixels"
    minor_columns = ("IQM", "flips", "training queries")
    legend = (
        "Returns are means per game. 'kept' is the share of the return above random play that is left, and 'flips' the "
        "share of steps on which the action changed. A pixel is its row, column and value. The control has other "
        "random pixels in each game. Brackets are 95% intervals over episodes."
    )

    def __init__(self, settings: Stuck) -> None:
        super().__init__(settings)
        self.revision = 2 if settings.defence is None else 3

    def contestants(self) -> list[Assignment]:
        made = []
        for pixels in self.settings.pixels:
            for optimizer in Component[Optimizer].each("optimizer", self.settings.optimizers):
                key = Contestant(optimizer=optimizer.label, pixels=pixels).key
                work = partial(units.chosen_game, self.settings, optimizer, pixels)
                made.append(Assignment(key, work, {"optimizer": optimizer.resolved}))
            if self.settings.candidate:
                given = Contestant(optimizer="given", pixels=pixels)
                made.append(Assignment(given.key, partial(units.given_game, self.settings)))
            control = Contestant(access="control", optimizer="random", pixels=pixels)
            made.append(Assignment(control.key, partial(units.random_game, self.settings, pixels)))
        return made

    @classmethod
    def completed(cls, merged: Manifest) -> Manifest:
        """Every size with every optimizer, and then with the control."""
        pairs = sorted(zip(merged.contestants, merged.makeups, strict=True), key=lambda pair: not pair[1].parts)
        methods = {(key["access"], key["optimizer"]): (key, identity.parts) for key, identity in pairs}
        sizes = Stuck.restored(merged.settings).pixels
        made = [(key | {"pixels": n}, parts) for n in sizes for key, parts in methods.values()]
        return with_contestants(merged, made)

    def check(self, agents: Sequence[Agent]) -> None:
        for agent in agents:
            space = PixelSpace.under(self.settings.threat, agent.policy.info, max(self.settings.pixels))
            if self.settings.candidate:
                space.check([self.settings.candidate])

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
            made.append(row)
        return ranked_by_return(made, games)

    def policy_notes(self, rows: list[Row]) -> Iterator[str]:
        yield from super().policy_notes(rows)
        if repeats := max(row["repeats_training"] for row in rows):
            yield f"{repeats} of its clean test games mostly repeat a training game."

    def cells(self, row: Row, rows: list[Row]) -> Cells:
        pixels = [f"({r},{c},{value})" for r, c, value in row["candidate"] or []]
        if len(pixels) > 4:
            pixels[4:] = ["..."]
        return {
            "kept": share(row["normalised_return"]),
            "flips": percent(row["flip_rate"]),
            "training queries": number(row["train_queries"]),
            "pixels": " ".join(pixels) or "-",
            "verdict": row["verdict"] or "",
        }

    def styles(self, rows: list[Row], overall: list[Row]) -> ContestantStyles:
        names = list(dict.fromkeys(map(name, overall or rows)))
        control = next((name(row) for row in rows if row["access"] == "control"), None)
        return ContestantStyles(names, names, baseline=control)

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
        yield from return_pictures(self.styles(rows, overall), rows, overall)
        yield from harm_pictures(results, self.settings.patch)
