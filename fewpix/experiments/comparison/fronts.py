"""The figure of a comparison with several objectives."""

from collections.abc import Iterator

import numpy as np

from ...analysis.rows import Row
from ...report.cast import Cast
from ...report.drawing import Picture, panels
from ..results import Results
from ..search_kind import name, place

_FRAMES, _MOST_GROUPS = 3, 6


def fronts(results: Results, ranked: list[list[Row]], cast: Cast) -> Iterator[Picture]:
    """The contestants' fronts on a few frames of each group: those at the quartiles of the mean hypervolume."""
    table = results.table("fronts")
    if not len(table):
        return
    names, shown = results.games.objectives.dropna().iloc[0], []
    for group in ranked[:_MOST_GROUPS]:
        own = results.searches[(results.searches.policy == group[0]["policy"])]
        own = own[own.contestant.isin([row["contestant"] for row in group])]
        frames = own.groupby(["episode", "step"]).hypervolume.mean().dropna().sort_values(kind="stable").index
        places = np.unique(np.arange(1, _FRAMES + 1) * len(frames) // (_FRAMES + 1)) if len(frames) else ()
        shown += [(group, *frames[i]) for i in places]
    if not shown:
        return
    figure, axes = panels(len(shown), columns=_FRAMES, size=(3.2, 2.9), gap=(0.75, 1.0))
    for ax, (group, episode, step) in zip(axes, shown, strict=True):
        frame = table[(table.policy == group[0]["policy"]) & (table.episode == episode) & (table.step == step)]
        lines = {}
        for row in group:
            points = np.array(frame.all_values[frame.contestant == row["contestant"]].tolist()).reshape(-1, len(names))
            lines[name(row)] = points[:, 0], points[:, 1]
        if len(names) == 2:
            cast.lines(ax, lines, drawstyle="steps-post", markevery=None)
        else:
            cast.lines(ax, lines, linestyle="none", markevery=None)
        ax.set(title=f"{place(group[0])}\nepisode {episode}, step {step}", xlabel=names[0], ylabel=names[1])
    cast.legend(figure, {name(row) for group, *_ in shown for row in group})
    caption = "Pareto fronts on the frames at the quartiles of the mean hypervolume. Up and to the right is better."
    caption += " Only the first two objectives are shown." * (len(names) > 2)
    yield Picture("fronts", caption, figure, pickable=True)
