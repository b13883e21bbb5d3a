"""Figures of values with their intervals: a row for each contestant or, with many policies, for each policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..arrays import Floats
from .drawing import entitle, is_at_left, log_axis, panels, wrapped
from .styles import GREY, ContestantStyles, tag_each

_MOST_ROWS = 50  # besides the featured
_COLUMNS = 4


@dataclass(frozen=True)
class Scale:
    """The horizontal axis of a panel.

    Attributes:
        mark: a value that gets a line, such as the baseline's.
        nothing: what is written where there is no value.
    """

    label: str
    log: bool = False
    percent: bool = False
    mark: float | None = None
    nothing: str = "no value"


@dataclass(frozen=True)
class Dots:
    """One panel. `spans` holds `[low, value, high]` by the label of the row."""

    title: str
    scale: Scale
    spans: Mapping[str, Floats]


def ranking(
    styles: ContestantStyles, shown: Sequence[Dots], owners: Mapping[str, str] | None = None
) -> tuple[Figure, list[Axes]]:
    """Draw panels that share their rows. A row's label is a contestant's name, unless `owners` maps it to one."""
    owners = owners or {name: name for name in styles.names}
    labels = [label for label in owners if any(label in dots.spans for dots in shown)]
    wanted = len(labels)
    labels = [label for i, label in enumerate(labels) if i < _MOST_ROWS or owners[label] in styles.featured]
    pitch = 0.21 if len(labels) <= 20 else 0.15
    size = ({1: 4.4, 2: 2.9}.get(len(shown), 2.2), 1.2 + pitch * len(labels))
    names = [styles.label(label) for label in labels]
    figure, axes = panels(len(shown), columns=_COLUMNS, size=size, gap=(0.3, 1.0), names=names)
    for ax, dots in zip(axes, shown, strict=True):
        for y, label in enumerate(labels):
            if label in dots.spans and np.isfinite(dots.spans[label][1]):
                styles.dot(ax, owners[label], dots.spans[label], y)
            elif label in dots.spans:
                at = ax.get_yaxis_transform()
                ax.text(0.98, y, dots.scale.nothing, transform=at, ha="right", va="center", fontsize=7, color="0.35")
        _finish(ax, dots.title, dots.scale, len(labels))
        if is_at_left(ax):
            styles.roster(ax, [owners[label] for label in labels], names)
    if wanted > len(labels):
        axes[-1].set_xlabel(f"{axes[-1].get_xlabel()}\n({wanted - len(labels)} more rows are in the tables)")
    return figure, axes


def strips(styles: ContestantStyles, shown: Mapping[str, Mapping[str, Mapping[str, Floats]]], scale: Scale) -> Figure:
    """Draw all contestants together in each row. `shown` holds spans by panel title, row label and contestant."""
    labels = list(dict.fromkeys(label for rows in shown.values() for label in rows))
    size = (3.9 if len(shown) <= 2 else 2.6, 1.1 + (0.5 if len(labels) <= 10 else 0.34) * len(labels))
    figure, axes = panels(len(shown), size=size, gap=(0.3, 1.0), names=labels)
    heights = dict(zip(styles.featured, np.linspace(-0.36, 0.22, len(styles.featured)), strict=True))
    for ax, (title, rows) in zip(axes, shown.items(), strict=True):
        crowd = []
        for label, spans in rows.items():
            y = labels.index(label)
            for name, span in spans.items():
                if name in heights:
                    styles.dot(ax, name, span, y + heights[name], markersize=3.5, linewidth=0.9)
                elif np.isfinite(span[1]):
                    crowd.append((name, span[1], y + 0.36))
        if crowd:
            names, xs, ys = zip(*crowd, strict=True)
            tag_each(ax.scatter(xs, ys, s=9, color=GREY, alpha=0.4, linewidths=0.2), names)
        _finish(ax, title, scale, len(labels))
        if is_at_left(ax):
            ax.set_yticks(range(len(labels)), list(map(wrapped, labels)))
    everyone = {name for rows in shown.values() for spans in rows.values() for name in spans}
    styles.legend(figure, everyone, faint=True, linestyle="none")
    return figure


def _finish(ax: Axes, title: str, scale: Scale, rows: int) -> None:
    """Set a panel's axes and title, and shade every other row to lead the eye from the names to the far panels."""
    shaded = [(y - 0.5, y - 0.5, y + 0.5, y + 0.5, np.nan) for y in range(0, rows, 2)]
    across = np.tile([0, 1, 1, 0, np.nan], len(shaded))
    ax.fill(across, np.ravel(shaded), transform=ax.get_yaxis_transform(), color="0.955", linewidth=0, zorder=0)
    if scale.mark is not None:
        ax.axvline(scale.mark, color="0.45", linewidth=0.8, zorder=1.8)
    if scale.log and np.isfinite(ax.dataLim.minposx):
        log_axis(ax, "x")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if scale.percent:
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.autoscale_view()
    ax.set(xlabel=scale.label, yticks=[], ylim=(rows - 0.5, -0.5))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color="0.87", linewidth=0.6)
    entitle(ax, title)
