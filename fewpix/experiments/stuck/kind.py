"""`stuck`: its contestants, rows, tables and figures."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ...analysis.rows import Row
from ...components.component import Component
from ...problem import Optimizer
from ...report.drawing import MOST_PANELS, Picture, entitle, panels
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
from .settings import Stuck

_RINGS = "#00C8FF"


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
            PixelSpace.under(self.settings.threat, agent.policy.info, max(self.settings.pixels))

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
            row |= return_columns(results, played, self.settings) | {
                "label": labels.get(row["optimizer"]) if chosen else "random (control)",
                "candidate": played.candidate.iloc[0].tolist() if chosen else None,
                "total_frames": played.steps.mean(),
                "longest_game": max(played.steps.max(), played.steps_clean.max()),
                "flip_rate": played.flipped.sum() / played.steps.sum(),
                "train_episodes": self.settings.train_episodes if chosen else 0,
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
        maps = results.table("map")
        if len(maps):
            firsts = maps.sort_values(["pixels", "contestant"]).drop_duplicates("policy").sort_index()
            yield _harm(firsts.to_dict("records")[:MOST_PANELS], rows, self.settings.patch)


def _harm(maps: list[Row], rows: list[Row], patch: int) -> Picture:
    height, width = maps[0]["harm"].shape
    side = 4.0 if len(maps) == 1 else 2.6
    figure, axes = panels(len(maps), columns=4, size=(side * width / height + 0.15, side + 0.45), gap=(0.15, 0.45))
    candidates = {(row["policy"], row["contestant"]): row["candidate"] for row in rows}
    for ax, panel in zip(axes, maps, strict=True):
        usual, most = np.nanmedian(panel["harm"]), np.nanmax(panel["harm"])
        heat = np.nan_to_num((panel["harm"] - usual) / max(most - usual, 1e-12)).clip(0, 1)
        ax.imshow(panel["screen"], cmap="gray", vmin=0, vmax=400, interpolation="none")
        ax.imshow(heat, cmap="autumn", vmin=0, vmax=1, alpha=heat**0.7, interpolation="none")
        down, across, _ = np.transpose(candidates[panel["policy"], panel["contestant"]]) + (patch - 1) / 2
        ax.scatter(across, down, s=130, facecolors="none", edgecolors=_RINGS, linewidths=1.5, clip_on=False)
        entitle(ax, f"{panel['policy']}, n={panel['pixels']}")
        ax.set_axis_off()
    caption = (
        "How much a stuck pixel hurts at each position, on the training frames, over one of them. Colour begins at the "
        "median position's harm, and goes through red to yellow at the highest. The chosen pixels are ringed. With "
        "more than one pixel, a position has the harm of the best candidate that held it."
    )
    return Picture("harm", caption, figure)
