"""The `plot` methods of results, and their display in a notebook. Each draws on one axes, in the caller's style."""

import io
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..arrays import Floats, Ints, newest_screen
from .drawing import COLOURS, log_axis

if TYPE_CHECKING:
    from ..attackers.scan import VulnerabilityMap
    from ..search import SearchResult

CLEAN, ATTACKED, RING = "0.55", COLOURS[1], COLOURS[4]
_MEASURES = {
    "normalised_return": "return kept (clean play is 100%, random play 0%)",
    "attacked_return": "return under attack (clean in grey)",
    "ert": "queries per success (ERT)",
    "centroid_all": "spectral centroid",
}


def png(plot: Callable[[Axes], object]) -> bytes:
    """A plot as a PNG image. It opens no window, and leaves pyplot's figures alone."""
    figure = Figure(figsize=(5, 3.6))
    plot(figure.subplots())
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    return image.getvalue()


def search(ax: Axes | None, result: "SearchResult") -> Axes:
    """Draw a search's frame with its pixels or, if it keeps no frame, the probabilities before and after."""
    ax = _titled(ax, result.outcome.replace("; ", "\n"))
    if result.frame is None or result.space is None or result.candidate is None:
        actions = np.arange(len(result.clean))
        ax.barh(actions - 0.2, result.clean, 0.4, color=CLEAN, label="clean")
        ax.barh(actions + 0.2, result.probabilities, 0.4, color=ATTACKED, label="attacked")
        ax.set_yticks(actions, [result.name_of(action) for action in actions.tolist()], parse_math=False)
        ax.set(xlabel="probability", ylim=(len(actions) - 0.5, -0.5))
        ax.legend()
    else:
        ax.imshow(newest_screen(result.space.apply(result.frame, result.candidate[None])[0], result.space.colour))
        _ring(ax, result.space.centres(result.candidate), RING)
    return ax


def vulnerability(ax: Axes | None, found: "VulnerabilityMap") -> Axes:
    """Draw a map's values over its frame, with a dot on each success and a ring around the best position."""
    ax = _titled(ax, f"Success at {found.success.sum():,} of {len(found.space.positions):,} positions (dots)")
    if found.frame is not None:
        ax.imshow(newest_screen(found.frame, found.space.colour))
    ax.figure.colorbar(ax.imshow(found.values, cmap="inferno", alpha=0.7), ax=ax, label="best value of the objective")
    rows, columns = np.nonzero(found.success)
    ax.scatter(columns, rows, s=2, color="cyan", linewidths=0)
    _ring(ax, found.best[:, :2], "white")
    return ax


def game(ax: Axes | None, title: str, clean: Floats, attacked: Floats, flips: Ints) -> Axes:
    """Draw the scores of a clean and an attacked game by step, and mark the steps whose action was flipped."""
    ax = _titled(ax, title)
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
    return _titled(ax, title)


def _titled(ax: Axes | None, title: str) -> Axes:
    ax = ax or pyplot.subplots(layout="constrained")[1]
    ax.set_title(title, fontsize="medium", parse_math=False)
    return ax


def _ring(ax: Axes, rows_and_columns: Floats | Ints, colour: str) -> None:
    rows, columns = rows_and_columns.T
    ax.scatter(columns, rows, s=130, facecolors="none", edgecolors=colour, linewidths=1.5, clip_on=False)
    ax.set(xlabel="column", ylabel="row")
