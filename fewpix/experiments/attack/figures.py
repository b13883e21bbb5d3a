"""The figures of `attack`: Figs. 5 and 7 to 11 of Qu et al., for whatever the run varies."""

from collections.abc import Iterator

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ...analysis.rows import Row, grouped
from ...report.drawing import DASHES, MOST_PANELS, Picture, entitle, error_bars, first_panels, floats, legend, panels
from ...report.styles import ContestantStyles, tag
from ...triggers import entropy
from ..results import Results
from ..summaries.contestants import name, title
from ..summaries.figures import ZERO, attacked_frames, effects, label_of_row, return_pictures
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


def pictures(
    results: Results, rows: list[Row], overall: list[Row], settings: Attack, styles: ContestantStyles
) -> Iterator[Picture]:
    """Yield the figures of an `attack` run. Each panel shows one policy."""
    every = grouped(rows, ["policy"])
    policies = every[:MOST_PANELS]
    yield from return_pictures(styles, rows, overall)
    for varied, x, y, number in _SWEEPS:
        if len({row[varied] for row in rows} - {None}) > 1:
            caption = f"Fig. {number}: {_AXES[y]} against {_AXES[x]}; means with 95% intervals over episodes."
            file = f"fig{number}_{_AXES[y]}_vs_{_AXES[x]}".replace(" ", "_")
            yield Picture(file, caption + first_panels(every), _sweep(styles, policies, varied, x, y), pickable=True)
    yield from effects(rows, title, "attacked_return", "attacked return", styles)
    yield _entropy(results, settings, policies)
    yield from attacked_frames(results, settings)


def _sweep(styles: ContestantStyles, policies: list[list[Row]], varied: str, x: str, y: str) -> Figure:
    """Plot `y` against `x` as a setting varies. Colour marks the contestant, and dashes the other setting."""
    figure, axes = panels(len(policies), size=None if len(policies) == 1 else (3.4, 3.0))
    fixed = "threshold" if varied == "pixels" else "pixels"
    entries: dict[str, Artist] = {}
    dashes = list(dict.fromkeys(row[fixed] for rows in policies for row in rows if row[varied] is not None))
    for ax, rows in zip(axes, policies, strict=True):
        ax.axhline(0, **ZERO)
        if y != "attacked_frames":
            clean = rows[0]["clean_return" if y == "attacked_return" else "clean_frames"]
            entries["clean"] = ax.axhline(clean, color="0.5", linewidth=0.8)
        lines: dict[str, list[Row]] = {}
        for row in sorted(rows, key=lambda row: row["contestant"]):
            if row[varied] is not None:
                lines.setdefault(label_of_row(row | {varied: None}), []).append(row)
        named = any(isinstance(row[x], str) for row in rows)  # "mean" and "10%" have no place on a number line
        for label, line in lines.items():
            if x == varied and not named:
                line.sort(key=lambda row: row[x])
            at = [str(row[x]) for row in line] if named else floats(line, x)
            style = styles.style(name(line[0]), linestyle=DASHES[dashes.index(line[0][fixed]) % len(DASHES)])
            if name(line[0]) in styles.featured:
                entries[label] = Line2D([], [], **style)
            else:
                style["alpha"] = 0.3
            drawn = ax.errorbar(at, floats(line, y), error_bars(line, y), elinewidth=0.6, capsize=2, **style)
            for part in drawn.get_children():
                tag(part, *map(name, line))
        ax.set(xlabel=_AXES[x], ylabel=_AXES[y])
        entitle(ax, rows[0]["policy"])
        if x == "pixels":
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(figure, entries)
    return figure


def _entropy(results: Results, settings: Attack, policies: list[list[Row]]) -> Picture:
    columns, width = (1, 7.0) if len(policies) < 4 else (2, 5.0)
    figure, axes = panels(len(policies), columns=columns, size=(width, 2.2))
    for ax, rows in zip(axes, policies, strict=True):
        label = rows[0]["policy"]
        first = results.labels.index(label), min(row["contestant"] for row in rows)
        index = next(index for index in results.finished if (index.policy, index.contestant) == first)
        clean = results.clean_game(index.policy, index.episode)
        if clean is None:
            continue
        values = entropy(clean.probabilities)
        level, text = results.record(index).facts_as(GameFacts).entropy_level, "threshold"
        if level is None or len(settings.thresholds) > 1:
            level, text = values.mean(), "mean of the game"
        shown = values[:_ENTROPY_STEPS]
        ax.plot(shown, color="0.45", linewidth=0.8, label="entropy")
        below = np.where(shown < level, shown, np.nan)
        ax.plot(below, ".", color="#C4122F", markersize=3, label="frames below it")
        ax.axhline(level, color="0.2", linestyle="--", linewidth=0.8, label=text)
        ax.set(title=f"{label}, episode {index.episode}", xlabel="step", ylabel="entropy")
    legend(figure)
    caption = f"Fig. 5: normalised entropy along the first {_ENTROPY_STEPS} steps of a clean game."
    by_entropy = any(str(row["trigger"]).startswith("entropy") for row in policies[0])
    wanted = bool(settings.thresholds) or settings.episodes == 1  # to choose a threshold, or as the preset fig5
    return Picture("fig5_entropy", caption, figure, on_page=by_entropy and wanted)
