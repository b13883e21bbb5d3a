"""The plots of a game and of a run. Each draws on one axes, in the caller's style."""

from collections.abc import Mapping

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ..arrays import Floats, Ints
from ..frame_plots import ATTACKED, CLEAN, titled
from ..frame_plots import png as png
from .drawing import COLOURS, log_axis

_MEASURES = {
    "normalised_return": "return kept (clean play is 100%, random play 0%)",
    "attacked_return": "return under attack (clean in grey)",
    "ert": "queries per success (ERT)",
    "centroid_all": "spectral centroid",
}


def game(ax: Axes | None, title: str, clean: Floats, attacked: Floats, flips: Ints) -> Axes:
    """Draw the scores of a clean and an attacked game by step, and mark the steps whose action was flipped."""
    ax = titled(ax, title)
    ax.step(np.arange(len(clean)), clean, where="post", color=CLEAN, linewidth=3, label="clean")
    ax.step(np.arange(len(attacked)), attacked, where="post", color=ATTACKED, label="attacked")
    ax.plot(flips, np.full(len(flips), 0.02), "k|", transform=ax.get_xaxis_transform(), label="action flipped")
    ax.set(xlabel="step", ylabel="score", ymargin=0.1)
    ax.legend()
    return ax


def summary(ax: Axes | None, title: str, column: str, spans: Mapping[str, Floats], clean: Floats | None) -> Axes:
    """Draw a row for each label, with a dot at its value and a line over its interval: `[low, value, high]`.

    `clean` holds each row's value without an attack, if the column has one.
    """
    if ax is None:
        ax = pyplot.subplots(figsize=(7, 1.4 + 0.25 * len(spans)), layout="constrained")[1]
    low, value, high = np.array(list(spans.values())).T
    rows = np.arange(len(spans))
    ax.hlines(rows, low, high, color=COLOURS[0])
    ax.plot(value, rows, "o", color=COLOURS[0])
    if clean is not None:
        ax.plot(clean, rows, "|", color=CLEAN, markersize=14)
    for row in rows[~np.isfinite(value)]:
        ax.text(0.98, row, "no value", transform=ax.get_yaxis_transform(), ha="right", va="center", color=CLEAN)
    ax.set_yticks(rows, list(spans), parse_math=False)
    ax.set(xlabel=_MEASURES.get(column, column), ylim=(len(spans) - 0.5, -0.5))
    if column == "ert" and np.isfinite(value).any():
        log_axis(ax, "x")
    elif column == "normalised_return":
        ax.vlines([0, 1], 0, 1, transform=ax.get_xaxis_transform(), color="0.85", zorder=0)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return titled(ax, title)
