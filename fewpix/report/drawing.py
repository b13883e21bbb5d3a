"""What the figures share. Series differ in marker and dash as well as colour, so they read in print.

Panels lie at fixed distances, and a figure is cropped to its content when it is saved. A layout engine would cost
more than all the drawing.

A figure has at most 36 panels (`success_vs_queries` 60) and 50 uncoloured rows, and pools the policies where they would
not fit. Its caption says what it leaves out.
"""

import math
import textwrap
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from ..analysis.rows import Row

Style = dict[str, Any]  # keywords for matplotlib
Inches = tuple[float, float]  # across, and down

# Okabe and Ito's colours, without the yellow that vanishes on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#000000")
MARKERS = "osD^vPX*<>p"
DASHES = ("-", "--", ":", "-.", (0, (6, 2, 1, 2, 1, 2)), (0, (8, 3)))
MOST_PANELS = 36
_LOG_STEPS = {150: (1,), 25: (1, 3), 5: (1, 2, 5), 0: (1, 1.5, 2, 3, 5, 7)}  # by how many times an axis spans
_LETTER = 0.07  # inches: the width of an average letter
COLUMN_WIDTH = 3.3  # inches, in a paper with two columns
COLUMN_STYLE: Style = {
    "figure.figsize": (COLUMN_WIDTH, 2.2),
    "font.size": 8,
    "axes.titlesize": 8,
}
_LONGEST_IN_COLUMN = 28  # letters on one line of a name


@dataclass(frozen=True)
class Picture:
    """A figure, its file name without the suffix, and its caption.

    Attributes:
        pickable: it shows contestants, which can be picked out on the page.
        overall: it shows the overall ranking, and comes first on the page.
        on_page: it bears on the run. If not, it is only saved.
    """

    name: str
    caption: str
    figure: Figure
    pickable: bool = False
    overall: bool = False
    on_page: bool = True


def in_column() -> bool:
    """Whether figures are being drawn in `COLUMN_STYLE`, for one column of a paper."""
    return rcParams["figure.figsize"][0] == COLUMN_WIDTH


def wrapped(name: str) -> str:
    """A name for a figure. In a paper's column a long one takes several lines."""
    return textwrap.fill(name, _LONGEST_IN_COLUMN, break_on_hyphens=False) if in_column() else name


def panels(
    count: int, *, columns: int = 3, size: Inches | None = None, gap: Inches = (0.8, 0.85), names: Sequence[str] = ()
) -> tuple[Figure, list[Axes]]:
    """A figure with this many axes, in rows. Each takes `size`, which includes the `gap` for its labels and title.

    In a paper's column they lie beneath each other, or in pairs if they are many and need no gap for labels.

    Args:
        names: the labels of the panels' lines, if they are written to their left. Such panels keep their height.
    """
    width, height = size or ((6.0, 3.9) if count == 1 else (3.7, 3.0))
    across, down = gap
    if in_column() and names:
        lines = [wrapped(name).split("\n") for name in names]
        longest = max(len(line) for name in lines for line in name)
        columns, down = 1, 0.8
        width = COLUMN_WIDTH - 0.2 - 0.9 * _LETTER * longest + across
        height = down + max(height - gap[1], 0.15 * len(names) * max(map(len, lines)))
    elif in_column():
        columns, down = (2 if count > 2 and across < 0.5 else 1), 0.8 * down if down > 0.85 else down
        width, height = (COLUMN_WIDTH - 0.65 + across) / columns, (1.7 if count <= 2 else 1.05) + down
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(width * columns - across, height * rows - down))
    grid = figure.add_gridspec(
        rows, columns, left=0, right=1, bottom=0, top=1, wspace=across / (width - across), hspace=down / (height - down)
    )
    return figure, [figure.add_subplot(grid[i]) for i in range(count)]


def first_panels(wanted: Sized, most: int = MOST_PANELS) -> str:
    """Return a sentence for a caption if there are more than `most` panels to show, and otherwise an empty string."""
    return f" These are the first {most} of {len(wanted)} panels." if len(wanted) > most else ""


def is_at_left(axes: Axes) -> bool:
    """Whether a panel is the first of its row."""
    return axes.get_position(original=True).x0 == 0


def entitle(axes: Axes, text: str, size: float = 9) -> None:
    """Give a panel a title no wider than itself, on at most two lines. The title breaks at a comma if it can."""
    size = min(size, rcParams["font.size"])
    inches = axes.bbox.width / axes.figure.dpi
    if in_column() and axes.get_position(original=True).width == 1:
        inches = max(inches, 1.9)  # it may reach over the names
    letters = int((inches + 0.1) / _LETTER * 9 / size)
    lines = textwrap.wrap(text, letters)
    head, comma, tail = text.partition(", ")
    if len(lines) > 1 and comma and max(len(head), len(tail)) <= letters:
        lines = [head, tail]
    elif len(lines) > 2:
        lines = [lines[0], "…" + text[1 - letters :]]
    axes.set_title("\n".join(lines), fontsize=size)


def label_edges(axes: Sequence[Axes], x: str, y: str) -> None:
    """Label the axes of panels that share their scales, but only along the figure's left and bottom edges."""
    columns = len({panel.get_position().x0 for panel in axes})
    for i, panel in enumerate(axes):
        at_left = i % columns == 0
        at_bottom = i + columns >= len(axes)
        panel.tick_params(labelleft=at_left, labelbottom=at_bottom)
        panel.set(xlabel=x if at_bottom else "", ylabel=y if at_left else "")


def series_style(i: int) -> Style:
    """The colour, marker and dash of a figure's i-th series."""
    cycles = {"color": COLOURS, "marker": MARKERS, "linestyle": DASHES, "markerfacecolor": (None, "white")}
    return {name: cycle[i % len(cycle)] for name, cycle in cycles.items()}


def legend(figure: Figure, entries: Mapping[str, Artist] | None = None) -> Legend | None:
    """Put one legend beneath all panels. Without `entries`, it lists every artist that has a label."""
    if entries is None:
        entries = {}
        for axes in figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
    if not entries:
        return None
    width, height = figure.get_size_inches()
    longest = max(map(len, entries))
    columns = max(1, int((width + 0.8) / (0.6 + _LETTER * longest)))
    place: Style = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.45 / height)}
    if in_column():  # it also takes the room beneath the labels at the left
        columns = max(1, int(COLUMN_WIDTH / (0.5 + 0.9 * _LETTER * longest)))
        place = {"loc": "upper right", "bbox_to_anchor": (1, -0.42 / height), "borderaxespad": 0, "borderpad": 0}
    made = figure.legend(
        entries.values(),
        ["-"] * len(entries),  # matplotlib leaves out a label that begins with an underscore
        ncols=math.ceil(len(entries) / math.ceil(len(entries) / columns)),
        handlelength=2.6,
        columnspacing=1.4,
        **place,
    )
    for text, label in zip(made.get_texts(), entries, strict=True):
        text.set_text(textwrap.fill(label, 42) if in_column() else label)
    return made


def log_axis(axes: Axes, which: str) -> None:
    """Put the "x" or "y" axis on a log scale, with plain numbers at its ticks."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    steps = next(steps for span, steps in _LOG_STEPS.items() if high >= span * low)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())


def floats(rows: Sequence[Row], key: str) -> np.ndarray:
    """Return one column of the rows as float64 `[len(rows)]`, with NaN for None."""
    return np.array([row[key] for row in rows], dtype=np.float64)


def error_bars(rows: Sequence[Row], key: str) -> np.ndarray:
    """Return the distances from a column's values to the ends of their intervals, `[2, len(rows)]`, for `errorbar`."""
    return np.abs(np.stack([floats(rows, f"{key}_low"), floats(rows, f"{key}_high")]) - floats(rows, key))


def spanned(row: Row, key: str) -> np.ndarray:
    """Return `[low, value, high]` for a row's column and its interval, with NaN for None."""
    return np.array([row[f"{key}_low"], row[key], row[f"{key}_high"]], dtype=np.float64)
