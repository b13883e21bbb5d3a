"""The figures of `attack`: Figs. 5 and 7 to 11 of the first paper, for whatever the run varies."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...analysis.rows import Row, grouped
from ...report.drawing import COLOURS, MOST_PANELS, Picture, Style, Styles, error_bars, floats, legend, panels
from ...triggers import entropy
from ..examples import attacked_frames
from ..parameters import effects
from ..results import Results
from ..search_kind import name
from .settings import Attack
from .units import GameFacts

_AXES = {
    "pixels": "pixels",
    "threshold": "threshold",
    "attacked_return": "return",
    "attacked_frames": "attacked frames",
    "total_frames": "total frames",
}
_SWEEPS = (  # the setting that varies, x, y, and the figure's number in the paper
    ("pixels", "pixels", "attacked_return", 7),
    ("threshold", "threshold", "attacked_return", 8),
    ("threshold", "threshold", "attacked_frames", 9),
    ("threshold", "attacked_frames", "total_frames", 10),
    ("threshold", "attacked_frames", "attacked_return", 11),
)
_ENTROPY_STEPS = 400
_ZERO: Style = {"color": "0.85", "linewidth": 0.8, "zorder": 0}  # kept in view, or a small loss looks like a collapse


def pictures(results: Results, rows: list[Row], settings: Attack) -> Iterator[Picture]:
    """A panel is one policy."""
    policies = grouped(rows, ["policy"])[:MOST_PANELS]
    yield _returns(policies)
    for varied, x, y, number in _SWEEPS:
        if len({row[varied] for row in rows} - {None}) > 1:
            caption = f"Fig. {number}: {_AXES[y]} against {_AXES[x]}; means with 95% intervals over episodes."
            file = f"fig{number}_{_AXES[y]}_vs_{_AXES[x]}".replace(" ", "_")
            yield Picture(file, caption, _sweep(policies, varied, x, y))
    yield from effects(rows, "attacked_return", "attacked return")
    yield _entropy(results, settings, policies)
    yield from attacked_frames(results, settings)


def _label(row: Row) -> str:
    return name(row) + (f", n={row['pixels']}" if row["pixels"] else "")


def _returns(policies: list[list[Row]]) -> Picture:
    figure, axes = panels(len(policies), columns=2, size=(5.6, 1.1 + 0.22 * max(map(len, policies))))
    for ax, unordered in zip(axes, policies, strict=True):
        rows = sorted(unordered, key=lambda row: row["contestant"])
        ax.errorbar(
            floats(rows[:1], "clean_return"),
            0,
            xerr=error_bars(rows[:1], "clean_return"),
            fmt="s",
            color="0.3",
        )
        places = range(1, len(rows) + 1)
        ax.errorbar(
            floats(rows, "attacked_return"),
            places,
            xerr=error_bars(rows, "attacked_return"),
            fmt="o",
            color=COLOURS[1],
        )
        ax.set_yticks(range(len(rows) + 1), ["clean", *map(_label, rows)])
        ax.set(title=rows[0]["policy"], xlabel="return", ylim=(len(rows) + 0.5, -0.5))
        ax.axvline(0, **_ZERO)
        ax.grid(axis="x", color="0.9")
    return Picture("returns", "Clean and attacked return; means with 95% intervals over episodes.", figure)


def _sweep(policies: list[list[Row]], varied: str, x: str, y: str) -> Figure:
    figure, axes = panels(len(policies))
    lines: list[dict[str, list[Row]]] = [{} for _ in policies]
    for own, rows in zip(lines, policies, strict=True):
        for row in sorted(rows, key=lambda row: row["contestant"]):
            if row[varied] is not None:
                own.setdefault(_label(row | {varied: None}), []).append(row)
    styles = Styles((None, label) for own in lines for label in own)
    for ax, own, rows in zip(axes, lines, policies, strict=True):
        ax.axhline(0, **_ZERO)
        if y != "attacked_frames":
            clean = rows[0]["clean_return" if y == "attacked_return" else "clean_frames"]
            ax.axhline(clean, color="0.5", linewidth=0.8, label="clean")
        for label, line in own.items():
            named = any(isinstance(row[x], str) for row in rows)  # "mean" and "10%" have no place on a number line
            if x == varied and not named:
                line.sort(key=lambda row: row[x])
            at = [str(row[x]) for row in line] if named else floats(line, x)
            ax.errorbar(at, floats(line, y), error_bars(line, y), label=label, elinewidth=0.7, **styles(None, label))
        ax.set(title=rows[0]["policy"], xlabel=_AXES[x], ylabel=_AXES[y])
        if x == "pixels":
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(figure)
    return figure


def _entropy(results: Results, settings: Attack, policies: list[list[Row]]) -> Picture:
    figure, axes = panels(len(policies), columns=1 if len(policies) < 4 else 2, size=(7.0, 2.0))
    for ax, rows in zip(axes, policies, strict=True):
        label, row = rows[0]["policy"], min(rows, key=lambda row: row["contestant"])
        p, c = results.labels.index(label), row["contestant"]
        place = next(place for place in results.finished if (place.policy, place.contestant) == (p, c))
        clean, episode = results.clean_game(p, place.episode), place.episode
        if clean is None:
            continue
        values = entropy(clean.probabilities)
        level, text = results.record(place).facts_as(GameFacts).level, "threshold"
        if level is None or row["trigger"] != "entropy" or len(settings.thresholds) > 1:
            level, text = values.mean(), "mean of the game"
        shown = values[:_ENTROPY_STEPS]
        ax.plot(shown, color=COLOURS[0], linewidth=0.8, label="entropy")
        ax.plot(
            np.where(shown < level, shown, np.nan),
            ".",
            color=COLOURS[1],
            markersize=3,
            label="frames below it",
        )
        ax.axhline(level, color="0.2", linestyle="--", linewidth=0.8, label=text)
        ax.set(title=f"{label}, episode {episode}", xlabel="step", ylabel="entropy")
    legend(figure)
    return Picture(
        "fig5_entropy",
        f"Fig. 5: normalised entropy along the first {_ENTROPY_STEPS} steps of a clean game.",
        figure,
    )
