"""The figures of `compare-optimizers`. A panel is one size, on one policy or over all of them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from string import ascii_uppercase

import numpy as np
import pandas as pd

from ...analysis.rows import Row
from ...arrays import Floats
from ...report.dot_plots import Dots, Scale, ranking, strips
from ...report.drawing import MOST_PANELS, Picture, entitle, first_panels, is_at_left, panels, spanned
from ...report.styles import ContestantStyles, tag
from ..results import Results
from ..summaries.contestants import conditions, name, title
from ..summaries.figures import attacked_frames, effects
from .curves import BANDS, Curves, View, overall_views, policy_views
from .overall import group_title
from .positions import positions
from .settings import Comparison
from .summary import win_rates

_MOST_APART = 6  # groups. With more, a figure of dots has a row for each policy
_MOST_CURVES = 60  # panels: enough for the full suite
_MOST_MATRICES, _MOST_IN_MATRIX = 4, 10
_INTERVALS = "with 95% intervals over episodes"
_SCALES = {
    "ert": Scale("ERT (queries per success)", log=True, nothing="no success"),
    "area": Scale("AUC"),
    "hypervolume": Scale("mean hypervolume"),
    "amplitude": Scale("mean amplitude"),
}
_FRAMES, _MOST_GROUPS = 3, 6


def pictures(
    results: Results, rows: list[Row], overall: list[Row], settings: Comparison, styles: ContestantStyles
) -> Iterator[Picture]:
    """Yield the figures of a comparison's ranked rows."""
    each, across = policy_views(results, rows), overall_views(results, overall, settings)[:MOST_PANELS]
    if not each:
        return
    each, across = list(map(_of_its_rows, each)), list(map(_of_its_rows, across))
    by = rows[0]["ranked_by"]
    measure = "area" if by == "ert" else by  # what the tables are ordered by
    curves = Curves(results, settings, styles)
    crowded = len(results.labels) > 1 and len(each) > _MOST_APART and bool(across)
    success = f"The share of frames on which a search has succeeded, against queries. {BANDS}"
    if across:
        yield _overall_ranking(styles, across, measure)
    if across and len(results.labels) > 1:
        caption = f"{success} Every agent counts the same."
        yield Picture("overall_success_vs_queries", caption, curves.success(across), pickable=True, overall=True)
    if by != "ert":
        yield _dots(styles, each, by, f"The {_SCALES[by].label}", crowded=crowded)
        yield from fronts(results, [view.rows for view in each], styles)
    caption = success + first_panels(each, _MOST_CURVES)
    yield Picture("success_vs_queries", caption, curves.success(each[:_MOST_CURVES]), pickable=True)
    yield from curves.budgets(_at_most(2, each, across))
    yield from curves.times(_at_most(2, each, across))
    yield _dots(styles, each, "ert", "Expected running time", crowded=crowded)
    if crowded or settings.suite:
        yield from effects(overall, partial(group_title, settings=settings), measure, _SCALES[measure].label, styles)
    else:
        yield from effects(rows, title, measure, _SCALES[measure].label, styles)
    yield from curves.history(_at_most(2, each, across))
    yield from curves.starts(_at_most(2, each, across))
    searches = {view.title: view.searches for view in each}
    if crowded:
        searches = dict(iter(pd.concat(view.searches for view in each).groupby("policy", sort=False)))
    yield from positions(results, settings.threat, searches, {row["contestant"]: name(row) for row in rows})
    if len(each[0].rows) > 1:
        yield _wins(results, rows, settings, styles, _at_most(_MOST_MATRICES, each, across))
    yield from curves.probes(each)
    if not settings.early_stop or by != "ert":
        yield from curves.convergence(_at_most(MOST_PANELS // 3, each, across))
    yield from attacked_frames(results, settings)


def _of_its_rows(view: View) -> View:
    """The view without the searches of contestants that are not among its rows."""
    return replace(view, searches=view.searches[view.searches.contestant.isin(view.names)])


def _at_most(count: int, each: list[View], across: list[View]) -> list[View]:
    """The views of each policy if there are at most `count`, and otherwise those over all policies."""
    return (across if across and len(each) > count else each)[:MOST_PANELS]


def _spans(view: View, key: str) -> dict[str, Floats]:
    return {name(row): spanned(row, key) for row in view.rows}


def _overall_ranking(styles: ContestantStyles, across: list[View], by: str) -> Picture:
    speed_up, shown = Scale("speed-up over baseline", log=True, mark=1), []
    for view in across[: MOST_PANELS // 2]:
        shown += [
            Dots(view.title, _SCALES[by], _spans(view, by)),
            Dots(view.title, speed_up, _spans(view, "ert_ratio")),
        ]
    caption = (
        f"The overall ranking, {_INTERVALS}. A speed-up of 2 means that {across[0].rows[0]['against']} needs twice "
        "as many queries per success."
    )
    return Picture("overall_ranking", caption, ranking(styles, shown)[0], pickable=True, overall=True)


def _dots(styles: ContestantStyles, each: list[View], key: str, what: str, *, crowded: bool) -> Picture:
    if not crowded:
        figure, _ = ranking(styles, [Dots(view.title, _SCALES[key], _spans(view, key)) for view in each[:MOST_PANELS]])
        several = len(each) > 1 or len(each[0].rows) > 1
        return Picture(key, f"{what}, {_INTERVALS}.{first_panels(each)}", figure, pickable=True, on_page=several)
    sizes: dict[str, dict[str, dict[str, Floats]]] = {}
    for view in each:
        size = ", ".join(conditions(view.rows[0]))
        sizes.setdefault(size, {})[view.rows[0]["policy"]] = _spans(view, key)
    figure = strips(styles, dict(list(sizes.items())[:MOST_PANELS]), _SCALES[key])
    missing = " A contestant with no success has no dot." if key == "ert" else ""
    return Picture(key, f"{what} on each policy, {_INTERVALS}.{missing}", figure, pickable=True)


def _wins(
    results: Results, rows: list[Row], settings: Comparison, styles: ContestantStyles, views: list[View]
) -> Picture:
    """Plot the win rates of the featured contestants and the best of the rest, as means over the policies."""
    panels_left_out, views = first_panels(views, _MOST_MATRICES), views[:_MOST_MATRICES]
    ranked = [label for label in styles.names if any(label in view.names.values() for view in views)]
    chosen = sorted(ranked, key=lambda label: label not in styles.featured)[:_MOST_IN_MATRIX]
    names = [label for label in ranked if label in chosen]
    scopes = [(set(view.searches.policy), view.rows[0]["pixels"]) for view in views]
    wanted = {(policy, pixels) for policies, pixels in scopes for policy in policies}
    rates = win_rates(results, [r for r in rows if name(r) in names and (r["policy"], r["pixels"]) in wanted], settings)
    side, letters = max(0.27 * len(names), 1.7), list(ascii_uppercase[: len(names)])
    labels = [f"{styles.label(label)}  {letter}" for label, letter in zip(names, letters, strict=True)]
    figure, axes = panels(len(views), columns=2, size=(side + 0.3, side + 0.75), gap=(0.3, 0.75), names=labels)
    for ax, view, (policies, pixels) in zip(axes, views, scopes, strict=True):
        part = rates[rates.policy.isin(policies) & (rates.pixels == pixels)]
        matrix = part.groupby(["contestant", "against"]).win_rate.mean().unstack().reindex(index=names, columns=names)
        ax.imshow(matrix.to_numpy(float), cmap="PuOr", vmin=-0.25, vmax=1.25, interpolation="none", aspect="auto")
        for (y, x), rate in np.ndenumerate(matrix.to_numpy(float)):
            if y != x and np.isfinite(rate):
                text = ax.text(x, y, f"{100 * rate:.0f}", ha="center", va="center", fontsize=7, in_layout=False)
                tag(text, names[y])
        ax.set(yticks=[], xticks=range(len(names)), xticklabels=letters)
        ax.tick_params(length=0, labelsize=8)
        ax.spines[:].set_visible(False)
        entitle(ax, view.title)
        if is_at_left(ax):
            styles.roster(ax, names, labels)
    caption = "The percentage of frames on which the row succeeds sooner than the column; ties count half."
    if len(ranked) > len(names):
        caption += f" These are {len(names)} of the {len(ranked)} contestants: the coloured ones, and the best others."
    return Picture("win_rates", caption + panels_left_out, figure, pickable=True)


def fronts(results: Results, ranked: list[list[Row]], styles: ContestantStyles) -> Iterator[Picture]:
    """The contestants' fronts on a few frames of each group: those at the quartiles of the mean hypervolume."""
    table = results.table("fronts")
    if not len(table):
        return
    names, shown = results.games.objectives.dropna().iloc[0], []
    for group in ranked[:_MOST_GROUPS]:
        searches = results.searches[(results.searches.policy == group[0]["policy"])]
        searches = searches[searches.contestant.isin([row["contestant"] for row in group])]
        frames = searches.groupby(["episode", "step"]).hypervolume.mean().dropna().sort_values(kind="stable").index
        quartiles = np.unique(np.arange(1, _FRAMES + 1) * len(frames) // (_FRAMES + 1)) if len(frames) else ()
        shown += [(group, *frames[i]) for i in quartiles]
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
            styles.lines(ax, lines, drawstyle="steps-post", markevery=None)
        else:
            styles.lines(ax, lines, linestyle="none", markevery=None)
        ax.set(title=f"{title(group[0])}\nepisode {episode}, step {step}", xlabel=names[0], ylabel=names[1])
    styles.legend(figure, {name(row) for group, *_ in shown for row in group})
    caption = "Pareto fronts on the frames at the quartiles of the mean hypervolume. Up and to the right is better."
    if len(ranked) > _MOST_GROUPS:
        caption += f" These are the first {_MOST_GROUPS} of {len(ranked)} policies and sizes."
    if len(names) > 2:
        caption += " Only the first two objectives are shown."
    yield Picture("fronts", caption, figure, pickable=True)
