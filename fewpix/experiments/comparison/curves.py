"""A comparison's curves. Their bands are the tables' intervals, taken at each point."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ...analysis.intervals import NO_INTERVAL, Estimate
from ...analysis.rows import Row
from ...arrays import Floats, Ints
from ...report.drawing import MOST_PANELS, Picture, entitle, first_panels, label_edges, log_axis, panels
from ...report.styles import ContestantStyles, tag
from ...report.tables import percent
from ..results import Results
from ..summaries.contestants import groups, name, title
from .overall import group_title, headline_searches
from .rates import STEP_SECONDS, success_with
from .settings import Comparison
from .summary import SEARCH, searched

BANDS = "Bands are 95% intervals over episodes, at each point."
_NUMBER, _GAP = "frames attacked before", "steps since the last attack"
GAPS = np.array([1.0, 2, 5, 17, 65])
_POSITIONS = np.array([1.0, 2, 3, 4, 5, 7, 11, 21, 51])
NEAR = 6  # rows plus columns. A start that is farther from every earlier search's best has no source
_MOST_FAINT = 4  # in a figure with more panels, the lines of the unfeatured would only cloud it
_LAYOUTS = {4: (2, (4.1, 3.5)), 6: (3, (2.8, 2.4)), 24: (4, (2.2, 1.9)), np.inf: (6, (1.9, 1.7))}  # by number of panels


@dataclass(frozen=True, eq=False)
class View:
    """The rows and searches of one size, on one policy or several. A search's `gap` is the steps since the last."""

    title: str
    rows: list[Row]
    searches: pd.DataFrame

    @property
    def names(self) -> dict[int, str]:
        """The contestants' names, by their numbers."""
        return {row["contestant"]: name(row) for row in self.rows}

    def knowing(self, column: str) -> "View":
        """The view of those contestants for all of whose searches this column was recorded."""
        known = self.searches.reindex(columns=[column])[column].notna()
        searches = self.searches[known.groupby(self.searches.contestant).transform("all")]
        numbers = set(searches.contestant)
        return View(self.title, [row for row in self.rows if row["contestant"] in numbers], searches)


@dataclass(frozen=True, eq=False)
class _Binned:
    """A panel of how often a view's rows `won`, by bins of a `column` that reach from one of `edges` to the next."""

    view: View
    won: pd.Series
    won_label: str
    column: pd.Series
    edges: Floats
    column_label: str

    @cached_property
    def bins(self) -> Floats:
        """Each row's bin, or NaN if it is in none."""
        return comparable_bins(self.view.searches, self.column, self.edges)

    @property
    def used(self) -> Ints:
        """The bins that hold any row."""
        return np.unique(self.bins[np.isfinite(self.bins)]).astype(np.int64)


def _left_out(wanted: list[_Binned]) -> str:
    """For each horizontal axis that loses any of its data, the share that no panel shows, in words."""
    counts: dict[str, Ints] = {}
    for panel in wanted:
        drawn = np.isfinite(panel.bins).sum() if len(panel.used) > 1 else 0
        counts[panel.column_label] = counts.get(panel.column_label, 0) + np.array([drawn, panel.column.count()])
    shares = {label: 1 - drawn / known for label, (drawn, known) in counts.items() if drawn < known}
    return " and ".join(f"{percent(share)} of the data by '{label}'" for label, share in shares.items())


def comparable_bins(table: pd.DataFrame, column: pd.Series, edges: Floats) -> Floats:
    """Each row's bin, or NaN unless its contestant has that bin in two episodes of every policy (one, if that is all).

    A mean over other policies than its neighbours', or over a few frames of one game, would look like a trend.
    """
    bins = pd.Series(np.searchsorted(edges, column, "right") - 1, table.index).where(column.notna())
    episodes = table.episode.groupby([table.contestant, bins, table.policy]).transform("nunique")
    covered = table.policy.where(episodes >= min(2, table.episode.nunique()))
    policies = covered.groupby([table.contestant, bins]).transform("nunique")
    return bins.where(policies == table.policy.nunique()).to_numpy(np.float64)


def policy_views(results: Results, rows: list[Row]) -> list[View]:
    """A view of the ranked rows for each policy and size."""
    ranked = groups(row for row in rows if row["rank"])
    parts = dict(iter(_ranked_with_gap(searched(results)).groupby(["policy", "pixels"]))) if ranked else {}
    return [View(title(group[0]), group, parts[group[0]["policy"], group[0]["pixels"]]) for group in ranked]


def overall_views(results: Results, overall: list[Row], settings: Comparison) -> list[View]:
    """A view for each size, of the searches that its overall ranking is computed from."""
    ranked = groups(row for row in overall if row["rank"])
    parts = dict(iter(_ranked_with_gap(headline_searches(results, settings)).groupby("pixels"))) if ranked else {}
    return [View(group_title(group[0], settings), group, parts[group[0]["pixels"]]) for group in ranked]


def _ranked_with_gap(table: pd.DataFrame) -> pd.DataFrame:
    table = table[table.access == "black-box"]
    return table.assign(gap=table.groupby(SEARCH[:3]).step.diff())


def mean_curves(searches: pd.DataFrame, values: Floats, banded: Collection[int], *, rate: bool) -> dict[int, Floats]:
    """For each contestant `[low, mean, high]` at X points, so `[3, X]`. Every policy counts the same.

    Args:
        values: `[searches, X]`, with NaN where a search has no part in a point.
        banded: the contestants that get intervals.
        rate: whether the values are 0 or 1.
    """
    by_episode = pd.DataFrame(values).groupby([searches[key].to_numpy() for key in ("contestant", "policy", "episode")])
    sums = by_episode.sum()
    totals = np.stack([sums.to_numpy(), by_episode.count().to_numpy()])
    agents: dict[int, list[Floats]] = {}
    for (contestant, _), indices in sums.groupby(level=[0, 1]).indices.items():
        agents.setdefault(contestant, []).append(totals[:, indices])
    curves = {}
    for contestant, sums_by_agent in agents.items():
        total, count = np.stack([agent.sum(axis=1) for agent in sums_by_agent], axis=1)
        curve = curves[contestant] = np.full((3, values.shape[1]), np.nan)
        with np.errstate(invalid="ignore"):
            curve[1] = np.nansum(total / count, axis=0) / np.count_nonzero(count, axis=0)
        if contestant in banded:
            for x in range(values.shape[1]):
                curve[::2, x] = band([agent[:, agent[1, :, x] > 0, x] for agent in sums_by_agent], rate=rate)
    return curves


def band(agents: list[Floats], *, rate: bool) -> tuple[float, float]:
    """Return the 95% interval at one point of a curve, from each agent's sums and counts, `[2, episodes]`."""
    agents = [agent for agent in agents if agent.size]
    if not agents:
        return NO_INTERVAL
    mean = Estimate.of(np.divide, agents)
    return mean.rate_interval(sum(agent[1].sum() for agent in agents)) if rate else mean.interval()


def _success_panels(count: int) -> tuple[Figure, list[Axes]]:
    columns, size = next(layout for most, layout in _LAYOUTS.items() if count <= most)
    return panels(count, columns=columns, size=size if count > 1 else None, gap=(0.25, 0.55))


def _as_rates(ax: Axes, title: str) -> None:
    ax.set_ylim(-0.02, 1.02)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    entitle(ax, title)


class Curves:
    """Draws a comparison's curves of success and of the best value, in the contestants' styles."""

    def __init__(self, results: Results, settings: Comparison, styles: ContestantStyles) -> None:
        self._results, self._settings, self._styles = results, settings, styles
        self._queries = np.unique(np.geomspace(1, settings.budget, 60).round())

    def success(self, views: list[View]) -> Figure:
        """The share of frames with a success, against queries."""
        needed = [view.searches.cost.where(view.searches.success) for view in views]
        return self._reached(views, needed, self._queries, "queries")

    def times(self, views: list[View]) -> Iterator[Picture]:
        """Plot success against the time that a search has taken, for the contestants whose times are known."""
        timed = [part for view in views if (part := view.knowing("seconds_needed")).rows]
        if not timed:
            return
        needed = [1000 * view.searches.seconds_needed for view in timed]
        finite = pd.concat(needed).replace(np.inf, np.nan).dropna()
        step = 1000 * STEP_SECONDS
        milliseconds = np.geomspace(max(min([*finite, 1.0]), 0.01), max([*finite, 1.5 * step]), 60)
        figure = self._reached(timed, needed, milliseconds, "milliseconds")
        for ax in figure.axes:
            ax.axvline(step, color="0.4", linestyle=":", linewidth=1)
        caption = (
            f"The share of frames on which a search has succeeded, against time. The dotted line is one step, {step:g} "
            f"ms. Times depend on the machine and on what else it was doing. {BANDS}"
        )
        if sum(len(view.rows) for view in timed) < sum(len(view.rows) for view in views):
            caption += " Contestants with no recorded times, such as a suite's stored ones, are left out."
        yield Picture("success_vs_time", caption, figure, pickable=True)

    def budgets(self, views: list[View]) -> Iterator[Picture]:
        """Plot success against the test budget, if the test was repeated with lower ones."""
        lower = sorted(self._settings.lower_budgets)
        tested = [part for view in views if lower and (part := view.knowing(success_with(lower[0]))).rows]
        if not tested:
            return
        budgets, keys = [*lower, self._settings.budget], [*map(success_with, lower), "success_rate"]
        shown = {label for view in tested for label in view.names.values()}
        first, names = self._styles.featured, self._styles.names
        featured = [
            *first,
            *(label for label in names if label in shown),
        ]  # with no bands, more lines fit
        styles = ContestantStyles(names, featured, baseline=self._styles.baseline)
        figure, axes = _success_panels(len(tested))
        for ax, view in zip(axes, tested, strict=True):
            rates = {name(row): (budgets, np.array([row[key] for key in keys], float)) for row in view.rows}
            styles.lines(ax, rates, faint=True, markevery=None)
            _as_rates(ax, view.title)
            ax.set_xscale("symlog", linthresh=1, linscale=0.45)
            ax.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
            ax.set_xlim(budgets[0] - 0.15, 1.2 * budgets[-1])
            ax.minorticks_off()
        label_edges(axes, "test budget, in queries a frame", "frames with a success")
        styles.legend(figure, shown, faint=True)
        caption = (
            "Success against the test budget, after the same training. Each point is a test of its own, in which a "
            "contestant learns only from the queries that its budget allows. The table has the intervals."
        )
        yield Picture("success_vs_budget", caption, figure, pickable=True)

    def _reached(self, views: list[View], needed: list[pd.Series], x: Floats, unit: str) -> Figure:
        """A panel for each view, of the share of its searches that `needed` no more than each `x`."""
        few = len(views) <= _MOST_FAINT
        figure, axes = _success_panels(len(views))
        for ax, view, own in zip(axes, views, needed, strict=True):
            self._draw(ax, x, self._rates(view, (own.to_numpy(np.float64)[:, None] <= x).astype(float)), faint=few)
            _as_rates(ax, view.title)
            log_axis(ax, "x")
        label_edges(axes, unit, "frames with a success" if len(views) <= 24 else "success")
        self._styles.legend(figure, {label for view in views for label in view.names.values()}, faint=few)
        return figure

    def history(self, views: list[View]) -> Iterator[Picture]:
        """Plot success against earlier attacks; also within 10 queries, where the full budget hides no gain."""
        budget, frames = self._settings.budget, self._settings.frames
        numbers = np.unique([0, *np.geomspace(1, frames, 4, endpoint=False).round()])
        shown = []
        for view in views[: MOST_PANELS // 4]:
            searches = view.searches
            for limit in budget, min(10, budget):
                won, measure = searches.success & (searches.cost <= limit), f"success in {limit} queries"
                shown.append(_Binned(view, won, measure, searches.search, numbers, _NUMBER))
                shown.append(_Binned(view, won, measure, searches.gap, GAPS, _GAP))
        caption = (
            "Success against the frame's number, and against the gap since the last attacked frame, with 95% "
            "intervals over episodes."
        )
        yield from self._trends("success_vs_history", caption, shown)

    def starts(self, views: list[View]) -> Iterator[Picture]:
        """Plot how often a start succeeds, by its position and by its source's age, if the run has starts."""
        starts, shown = self._results.table("starts"), []
        if not len(starts):
            return
        for view in views[: MOST_PANELS // 2]:
            table = starts.merge(view.searches[SEARCH], on=SEARCH)
            rows = [row for row in view.rows if row["contestant"] in table.contestant.to_numpy()]
            of_starts, measure = View(view.title, rows, table), "starts that succeed"
            ages = table.age.where(table.distance <= NEAR)
            shown.append(_Binned(of_starts, table.success, measure, table.position, _POSITIONS, "position in the list"))
            shown.append(_Binned(of_starts, table.success, measure, ages, GAPS, "age of the source, in steps"))
        caption = (
            "The share of starts that succeed, even after a first success, with 95% intervals over episodes. "
            f"A start's source is the earlier search with the nearest best candidate, if within {NEAR} pixels. One in "
            "a training game has no age."
        )
        yield from self._trends("starts", caption, shown)

    def convergence(self, views: list[View]) -> Iterator[Picture]:
        """The mean best value over all frames. A suite's stored rivals have no values."""
        traces, shown = self._results.traces, []
        for view in views:
            best = self._best(traces.merge(view.searches[SEARCH], on=SEARCH)) if len(traces) else traces
            if len(best):
                curves = mean_curves(best.index.to_frame(), best.to_numpy(), self._featured(view), rate=False)
                shown.append((view.title, {view.names[c]: curve for c, curve in curves.items()}))
        if shown:
            caption = f"The mean best value against queries. {BANDS}"
            yield Picture("convergence", caption, self._values(shown), pickable=True)

    def probes(self, views: list[View]) -> Iterator[Picture]:
        """Yield Fig. 12 of Qu et al., the convergence on single frames, if the run has probes."""
        probes, shown = self._results.table("probes"), []
        if not len(probes):
            return
        names = {c: label for view in views for c, label in view.names.items()}
        traces = self._results.table("probe_traces").merge(probes[[*SEARCH, "step"]], on=SEARCH)
        frames = traces[traces.contestant.isin(names)].groupby(["policy", "pixels", "episode", "step"], sort=False)
        for (policy, pixels, episode, step), frame in list(frames)[:MOST_PANELS]:
            repeats = self._best(frame).groupby(level="contestant")
            mean, spread = repeats.mean(), repeats.std()
            curves = {names[c]: mean.loc[c].to_numpy() + np.outer([-1, 0, 1], spread.loc[c]) for c in mean.index}
            for c in mean.index:
                curves[names[c]][1] = mean.loc[c]  # one repeat has no SD
            shown.append((f"{policy}, n={pixels}, episode {episode}, step {step}", curves))
        if shown:
            caption = "Fig. 12: best value against queries on single frames; mean and SD over repeats."
            caption += first_panels(frames)
            yield Picture("fig12_convergence", caption, self._values(shown), pickable=True)

    def _best(self, traces: pd.DataFrame) -> pd.DataFrame:
        """For each search, its best value after each of the figures' numbers of queries."""
        points = traces.assign(point=np.searchsorted(self._queries, traces["query"]))
        wide = points.drop_duplicates([*SEARCH, "point"], keep="last").set_index([*SEARCH, "point"]).value.unstack()
        return wide.reindex(columns=range(len(self._queries))).ffill(axis=1)

    def _featured(self, view: View) -> list[int]:
        return [c for c, label in view.names.items() if label in self._styles.featured]

    def _rates(self, view: View, values: Floats) -> dict[str, Floats]:
        curves = mean_curves(view.searches, values, self._featured(view), rate=True)
        return {label: curves[c] for c, label in view.names.items() if c in curves}

    def _trends(self, file: str, caption: str, wanted: list[_Binned]) -> Iterator[Picture]:
        """A picture of those panels that have two bins or more. A single bin shows no trend."""
        shown = [panel for panel in wanted if len(panel.used) > 1]
        if not shown:
            return
        caption += " A bin is shown only if every agent has it, in two episodes."
        if left_out := _left_out(wanted):
            caption += f" That leaves out {left_out}."
        columns, size = (4, (2.7, 2.6)) if len(shown) > 4 else (2, (3.7, 3.0))
        figure, axes = panels(len(shown), columns=columns, size=size, gap=(0.75, 1.0))
        for ax, panel in zip(axes, shown, strict=True):
            self._binned(ax, panel)
        self._styles.legend(figure, {label for panel in shown for label in panel.view.names.values()})
        yield Picture(file, caption, figure, pickable=True)

    def _binned(self, ax: Axes, panel: _Binned) -> None:
        """Draw each bin's rate as a point with a bar. Bands around so few frames would hide each other."""
        _as_rates(ax, panel.view.title)
        used, edges = panel.used, panel.edges
        won = panel.won.to_numpy(np.float64)
        curves = self._rates(panel.view, np.where(panel.bins[:, None] == used, won[:, None], np.nan))
        featured, points = [label for label in self._styles.featured if label in curves], {}
        for label, (low, mean, high) in curves.items():
            x = np.arange(len(used), dtype=float)
            if label in featured:
                x += 0.4 * (featured.index(label) - (len(featured) - 1) / 2) / len(featured)
                tag(ax.vlines(x, low, high, self._styles.colours[label], linewidth=0.7, alpha=0.6), label)
            points[label] = x, mean
        self._styles.lines(ax, points)
        lasts = np.minimum([*(edges[1:] - 1), np.inf], panel.column.max())
        labels = [f"{edges[i]:g}" if lasts[i] == edges[i] else f"{edges[i]:g}-{lasts[i]:g}" for i in used]
        ax.set_xticks(range(len(used)), labels, fontsize=8)
        ax.set(xlabel=panel.column_label, ylabel=panel.won_label)

    def _values(self, shown: list[tuple[str, dict[str, Floats]]]) -> Figure:
        few = len(shown) <= _MOST_FAINT
        figure, axes = panels(len(shown), columns=2 if few else 4, size=None if few else (2.6, 2.4), gap=(0.75, 0.95))
        for ax, (heading, curves) in zip(axes, shown, strict=True):
            self._draw(ax, self._queries, curves, faint=few)
            ax.axhline(0, color="0.6", linewidth=0.7)
            ax.set(xlabel="queries", ylabel="best value")
            entitle(ax, heading)
            log_axis(ax, "x")
        self._styles.legend(figure, {label for _, curves in shown for label in curves}, faint=few)
        return figure

    def _draw(self, ax: Axes, x: Floats, curves: dict[str, Floats], *, faint: bool) -> None:
        for label, (low, _, high) in curves.items():
            self._styles.band(ax, label, x, low, high)
        self._styles.lines(ax, {label: (x, curve[1]) for label, curve in curves.items()}, faint=faint)
