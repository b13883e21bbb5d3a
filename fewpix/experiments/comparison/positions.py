"""Where the successful pixels fall, over a frame of the game."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.path import Path
from matplotlib.ticker import PercentFormatter

from ...arrays import Frames, Ints
from ...report.drawing import MOST_PANELS, Picture, entitle, first_panels, panels
from ...report.styles import hide_until_picked, tag_each
from ...space import PixelSpace
from ...threat import ThreatModel
from ..results import Results

_HEAT = LinearSegmentedColormap.from_list("heat", ["#FFC94D", "#F2700F", "#C4122F", "#4A0033"])
_MOST_BOXED = 30
_TICKS = [0, 0.1, 0.5, 1]
_BOX = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) * 1.1


def positions(
    results: Results, threat: ThreatModel, parts: dict[str, pd.DataFrame], names: dict[int, str]
) -> Iterator[Picture]:
    """A panel for each title's searches, which are of one policy. A suite's stored rivals have no positions."""
    placed = {title: table for title, table in parts.items() if "candidate" in table}
    won = {title: table[table.success & table.candidate.notna()] for title, table in placed.items()}
    wanted = [(title, table) for title, table in won.items() if len(table)]
    shown = wanted[:MOST_PANELS]
    if not shown:
        return
    columns, side = (3, 4.0 if len(shown) == 1 else 2.8) if len(shown) <= 6 else (6, 1.5)
    figure, axes = panels(len(shown), columns=columns, size=(side + 0.15, side + 0.6), gap=(0.15, 0.6))
    shades = ScalarMappable(PowerNorm(0.5, 0, 1), _HEAT)
    for ax, (title, table) in zip(axes, shown, strict=True):
        space = PixelSpace.under(threat, results.policy(table.policy.iloc[0]), 1)
        counts = counted(table, space)
        heat = shades.to_rgba(counts / counts.max())[..., :3]
        background = _pale(_screen(results, table), counts.shape)
        ax.imshow(np.where(counts[..., None] > 0, heat, background), interpolation="none")
        _box_when_picked(ax, {name: counted(part, space) for name, part in table.groupby(table.contestant.map(names))})
        entitle(ax, title, size=9 if side > 2 else 7.5)
        ax.set_xlabel(f"most at one position: {counts.max()}", fontsize=7.5, labelpad=2)
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set(visible=True, color="0.7")
    width, height = figure.get_size_inches()
    length = min(3 / width, 1)
    bar = figure.add_axes((0.5 - length / 2, -0.45 / height, length, 0.11 / height))
    label = "successes, as a share of the most at one position"
    figure.colorbar(shades, bar, orientation="horizontal", label=label, format=PercentFormatter(1), ticks=_TICKS)
    caption = (
        "Where the pixels of successful candidates fall, over the contestants that the run searched with. Beneath "
        "them is one attacked frame at the policy's resolution, with its background made white. On the page, picking "
        f"a contestant boxes its commonest positions, {_MOST_BOXED} at most. Positions that tie for the last boxes get "
        "none, so a contestant that hits many positions equally often has few boxes or none."
    )
    if without := len(won) - len(wanted):
        caption += f" Panels without a success are left out: {without} of {len(won)}."
    yield Picture("positions", caption + first_panels(wanted), figure, pickable=True)


def counted(searches: pd.DataFrame, space: PixelSpace) -> Ints:
    """`[H, W]`: how many of these searches' candidates have a pixel at each position."""
    counts = np.zeros(space.shape[1:], np.int64)
    for candidate in searches.candidate:
        counts[tuple(space.covered(candidate).T)] += 1
    return counts


def _screen(results: Results, searches: pd.DataFrame) -> Frames | None:
    """The newest frame of the stack at one of these searches."""
    middle = searches.iloc[len(searches) // 2]
    game = results.clean_game(results.labels.index(middle.policy), middle.episode, frames=True)
    return game.frames[np.flatnonzero(game.kept == middle.step)[0], -1] if game and middle.step in game.kept else None


def _pale(screen: Frames | None, shape: tuple[int, ...]) -> np.ndarray:
    """The screen as a pale `[H, W, 1]` background. Its commonest grey becomes white, so that colours stand out."""
    if screen is None:
        return np.ones((*shape, 1))
    contrast = np.abs(screen.astype(float) - np.bincount(screen.ravel()).argmax())
    return 1 - 0.45 * (contrast / max(contrast.max(), 1))[..., None] ** 0.7


def _box_when_picked(ax: Axes, counts: dict[str, Ints]) -> None:
    paths = []
    for count in counts.values():
        # Positions that tie for the last boxes get none, since any choice among them would look like a pattern.
        first_left_out = np.sort(count, axis=None)[-_MOST_BOXED - 1] if count.size > _MOST_BOXED else 0
        rows, columns = np.nonzero(count > first_left_out)
        paths.append(Path.make_compound_path(*(Path(_BOX + at) for at in zip(columns, rows, strict=True))))
    boxes = PathCollection(paths, facecolors="none", edgecolors="#0057E7", linewidths=1, transform=ax.transData)
    ax.add_collection(boxes, autolim=False)
    tag_each(boxes, list(counts))
    hide_until_picked(boxes)
