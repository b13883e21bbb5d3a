"""What the figures share. Series differ in marker and dash as well as colour, so they read in print."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ..analysis.rows import Row

Style = dict[str, Any]  # keywords for matplotlib

RC: Style = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "text.parse_math": False,  # names are text, even with a $ in them
    "pdf.fonttype": 42,
}
# Okabe and Ito's colours, without the yellow that vanishes on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#000000")
_MARKERS = "osD^vPX*<>p"
_DASHES = ("-", "--", ":", "-.", (0, (6, 2, 1, 2, 1, 2)), (0, (8, 3)))
MOST_PANELS = 36


@dataclass(frozen=True)
class Picture:
    """A figure, its file name without the suffix, and its caption."""

    name: str
    caption: str
    figure: Figure


def panels(count: int, *, columns: int = 3, size: tuple[float, float] | None = None) -> tuple[Figure, list[Axes]]:
    """A figure with this many axes, in rows."""
    columns = min(count, columns)
    rows, (width, height) = math.ceil(count / columns), size or ((5.6, 3.6) if count == 1 else (3.6, 2.8))
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


class Styles:
    """A colour and marker for each value of one key, and a dash for each value of another."""

    def __init__(self, pairs: Iterable[tuple[object, object]]) -> None:
        self._first, self._second = (list(dict.fromkeys(values)) for values in zip(*pairs, strict=True))

    def __call__(self, first: object, second: object) -> Style:
        i, j = self._first.index(first), self._second.index(second)
        i = j if len(self._first) == 1 else i
        return {
            "color": COLOURS[i % len(COLOURS)],
            "marker": _MARKERS[i % len(_MARKERS)],
            "linestyle": _DASHES[j % len(_DASHES)],
            "markerfacecolor": "white" if j % 2 else None,
        }


def legend(figure: Figure) -> None:
    """One legend for all panels, in room of its own to their right."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.set_figwidth(figure.get_figwidth() + 0.7 + 0.07 * max(map(len, entries)))
        figure.set_figheight(max(figure.get_figheight(), 0.2 * len(entries) + 0.3))
        figure.legend(entries.values(), entries.keys(), loc="outside right upper", handlelength=3)


def log_axis(axes: Axes, which: str) -> None:
    """A log scale with plain numbers."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 50 * low else (1,)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def floats(rows: Sequence[Row], key: str) -> np.ndarray:
    """A column of rows, with NaN for None."""
    return np.array([row[key] for row in rows], dtype=np.float64)


def error_bars(rows: Sequence[Row], key: str) -> np.ndarray:
    """A column's intervals, as matplotlib wants them."""
    return np.abs(np.stack([floats(rows, f"{key}_low"), floats(rows, f"{key}_high")]) - floats(rows, key))
