"""`stuck`: its contestants, rows, tables and figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...analysis.ranking import standing
from ...analysis.rows import Row, grouped
from ...components.component import Component
from ...problem import Optimizer
from ...report.drawing import MOST_PANELS, Picture, entitle, panels
from ...report.styles import ContestantStyles
from ...report.tables import Cells, TextTable, bracketed, number, percent
from ...runs.manifest import ContestantIdentity, Key, Manifest, training_episodes
from ...space import PixelSpace
from ..agents import Agent
from ..clean_games import FrameChooser
from ..contestants import Assignment, Contestant
from ..kind import Kind
from ..results import Results
from ..summaries import returns
from ..summaries.contestants import groups, name, title
from ..summaries.figures import return_pictures
from ..summaries.returns import paired_games, ranked_by_return, return_columns, return_notes, share, winner
from . import units
from .settings import Stuck

_RINGS = "#00C8FF"


def _key(access: str, optimizer: str, pixels: int) -> Key:
    return Contestant(access=access, optimizer=optimizer, pixels=pixels).key


class StuckKind(Kind[Stuck]):
    """Rows are ranked by the attacked return, the control among them."""

    settings_class = Stuck
    activity = "Playing with stuck pixels"
    replays = True
    legend = (
        "Returns are means per game. 'kept' is the share of the return above random play that is left, and 'flips' the "
        "share of steps on which the action changed. A pixel is its row, column and value. The control has other "
        "random pixels in each game. Brackets are 95% intervals over episodes."
    )
    overall_legend = returns.OVERALL_LEGEND

    def contestants(self) -> list[Assignment]:
        settings, made = self.settings, []
        for pixels in settings.pixels:
            for own in Component[Optimizer].each("optimizer", settings.optimizers):
                work = partial(units.chosen_game, settings, own, pixels)
                made.append(Assignment(_key("black-box", own.label, pixels), work, {"optimizer": own.resolved}))
            made.append(Assignment(_key("control", "random", pixels), partial(units.random_game, settings, pixels)))
        return made

    @classmethod
    def completed(cls, merged: Manifest) -> Manifest:
        """Every size with every optimizer, and then with the control."""
        pairs = sorted(zip(merged.contestants, merged.makeups, strict=True), key=lambda own: not own[1].parts)
        methods = {(str(key["access"]), str(key["optimizer"])): makeup.parts for key, makeup in pairs}
        stored = {tuple(key.values()): makeup for key, makeup in pairs}
        keys = [_key(*method, pixels) for pixels in Stuck.restored(merged.settings).pixels for method in methods]
        makeups = [
            stored.get(tuple(key.values()))
            or ContestantIdentity.of(key, methods[str(key["access"]), str(key["optimizer"])])
            for key in keys
        ]
        return replace(merged, contestants=keys, makeups=makeups)

    def check(self, agents: Sequence[Agent]) -> None:
        for agent in agents:
            PixelSpace.under(self.settings.threat, agent.policy.info.input_shape, max(self.settings.pixels))

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> FrameChooser | None:
        training = episode in training_episodes(self.settings.train_episodes)
        return partial(units.training_frames, self.settings.frames) if training else None

    def rows(self, results: Results) -> list[Row]:
        games = paired_games(results)
        games = games.merge(results.table("stuck")[["policy", "episode", "contestant", "candidate"]])
        made = []
        for row, own in results.by_contestant(games):
            chosen = row["access"] != "control"
            row |= return_columns(results, own, self.settings) | {
                "label": None if chosen else "random (control)",
                "candidate": own.candidate.iloc[0].tolist() if chosen else None,
                "total_frames": own.steps.mean(),
                "flip_rate": own.flipped.sum() / own.steps.sum(),
                "train_episodes": self.settings.train_episodes if chosen else 0,
                "train_queries": own.train_queries.iloc[0],
                "repeats_training": own.repeats_training.sum(),
            }
            made.append(row)
        return ranked_by_return(made, games)

    def overall(self, results: Results, rows: list[Row]) -> list[Row]:
        return returns.overall_rows(results, rows)

    def findings(self, rows: list[Row]) -> list[str]:
        return [
            f"On {title(group[0])}: {name(group[0])} takes the mean return from {group[0]['clean_return']:z,.1f} to "
            f"{group[0]['attacked_return']:z,.1f}.{standing(group, name)}"
            for group in groups(rows)
        ]

    def overall_findings(self, overall: list[Row]) -> list[str]:
        return returns.overall_findings(overall)

    def policy_notes(self, rows: list[Row]) -> Iterator[str]:
        yield from return_notes(rows, self.settings)
        if repeats := max(row["repeats_training"] for row in rows):
            yield f"{repeats} of its clean test games mostly repeat a training game."

    def tables(self, rows: list[Row]) -> list[TextTable]:
        minor = ("IQM", "flips", "training queries")
        return [TextTable(title(group[0]), list(map(_cells, group)), minor, winner(group)) for group in groups(rows)]

    def overall_tables(self, overall: list[Row]) -> list[TextTable]:
        return returns.overall_tables(overall)

    def styles(self, rows: list[Row], overall: list[Row]) -> ContestantStyles:
        names = list(dict.fromkeys(map(name, overall or rows)))
        return ContestantStyles(
            names, names, baseline=next((name(row) for row in rows if row["access"] == "control"), None)
        )

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
        return _pictures(results, rows, overall, self.styles(rows, overall))


def _cells(row: Row) -> Cells:
    pixels = row["candidate"] or []
    return {
        "contestant": name(row),
        "clean": number(row["clean_return"]),
        "attacked return": bracketed(row, "attacked_return"),
        "IQM": number(row["attacked_iqm"]),
        "kept": share(row["normalised_return"]),
        "flips": percent(row["flip_rate"]),
        "training queries": number(row["train_queries"]),
        "pixels": " ".join(f"({r},{c},{value})" for r, c, value in pixels[:4]) + " ..." * (len(pixels) > 4) or "-",
        "verdict": row["verdict"] or "",
    }


def _pictures(results: Results, rows: list[Row], overall: list[Row], styles: ContestantStyles) -> Iterator[Picture]:
    """A panel is one policy."""
    yield from return_pictures(styles, rows, overall)
    maps = results.table("map")
    if len(maps):
        firsts = maps.sort_values(["pixels", "contestant"]).drop_duplicates("policy").sort_index()
        yield _harm(firsts.to_dict("records")[:MOST_PANELS], rows)


def _harm(maps: list[Row], rows: list[Row]) -> Picture:
    height, width = maps[0]["harm"].shape
    side = 4.0 if len(maps) == 1 else 2.6
    figure, axes = panels(len(maps), columns=4, size=(side * width / height + 0.15, side + 0.45), gap=(0.15, 0.45))
    by_policy = {own[0]["policy"]: own for own in grouped(rows, ["policy"])}
    for ax, own in zip(axes, maps, strict=True):
        usual, most = np.nanmedian(own["harm"]), np.nanmax(own["harm"])
        heat = np.nan_to_num((own["harm"] - usual) / max(most - usual, 1e-12)).clip(0, 1)
        ax.imshow(own["screen"], cmap="gray", vmin=0, vmax=400, interpolation="none")
        ax.imshow(heat, cmap="autumn", vmin=0, vmax=1, alpha=heat**0.7, interpolation="none")
        (row,) = (row for row in by_policy[own["policy"]] if row["contestant"] == own["contestant"])
        down, across, _ = np.transpose(row["candidate"])
        ax.scatter(across, down, s=130, facecolors="none", edgecolors=_RINGS, linewidths=1.5, clip_on=False)
        entitle(ax, f"{own['policy']}, n={own['pixels']}")
        ax.set_axis_off()
    caption = (
        "How much a stuck pixel hurts at each position, on the training frames, over one of them. Colour begins at the "
        "median position's harm, and goes through red to yellow at the highest. The chosen pixels are ringed. With "
        "more than one pixel, a position has the harm of the best candidate that held it."
    )
    return Picture("harm", caption, figure)
