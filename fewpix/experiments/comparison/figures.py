"""The figures of `compare-optimizers`. A panel is one policy at one size."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...analysis.rows import Row
from ...report.drawing import COLOURS, MOST_PANELS, Picture, Style, Styles, error_bars, floats, legend, log_axis, panels
from ..examples import attacked_frames
from ..parameters import effects
from ..results import Results
from ..search_kind import groups, name, place
from .fronts import fronts
from .settings import Comparison
from .summary import SEARCH, ranked_by, searched, win_rates

_MOST_MATRICES, _MOST_IN_MATRIX = 4, 16
_MEASURES = {"ert": "ERT (queries per success)", "hypervolume": "mean hypervolume", "amplitude": "mean amplitude"}


def pictures(results: Results, rows: list[Row], settings: Comparison) -> Iterator[Picture]:
    """Of the ranked rows."""
    ranked = groups(row for row in rows if row["rank"])[:MOST_PANELS]
    if ranked:
        painter, by = _Painter(results, settings, ranked), ranked_by(rows[0])
        if by != "ert":
            yield painter.dots(by, f"The {_MEASURES[by]}")
            yield from fronts(results, ranked, painter.styles)
        yield from (painter.success_against_queries(), painter.dots("ert", "Expected running time"))
        yield from effects(rows, by, _MEASURES[by])
        yield from (painter.history(), painter.positions())
        if len(ranked[0]) > 1:
            yield painter.wins()
        yield from painter.convergence()
        yield from attacked_frames(results, settings)


class _Painter:
    def __init__(self, results: Results, settings: Comparison, ranked: list[list[Row]]) -> None:
        self.results, self.settings, self.groups, self.budget = results, settings, ranked, settings.budget
        table = searched(results)
        self.parts = dict(iter(table.assign(gap=table.groupby(SEARCH[:3]).step.diff()).groupby(SEARCH[:2])))
        self.names = {row["contestant"]: name(row) for group in ranked for row in group}
        self.styles = Styles((key["optimizer"], key["init"]) for key in results.contestants if key["init"])

    def series(self, group: list[Row]) -> Iterator[tuple[Row, pd.DataFrame, Style]]:
        """Each row with its searches and its line's style, in the order that the user gave."""
        for row in sorted(group, key=lambda row: row["contestant"]):
            style = self.styles(row["optimizer"], row["init"]) | {"label": name(row)}
            yield row, self.parts[row["policy"], row["contestant"]], style

    def queries(self) -> np.ndarray:
        return np.unique(np.geomspace(1, self.budget, 200).round())

    def success_against_queries(self) -> Picture:
        figure, axes = panels(len(self.groups))
        for ax, group in zip(axes, self.groups, strict=True):
            for i, (_, part, style) in enumerate(self.series(group)):
                share = np.searchsorted(np.sort(part.cost[part.success]), self.queries(), "right") / len(part)
                ax.plot(self.queries(), share, markevery=(0.03 * (i % 8), 0.24), **style)
            ax.set(title=place(group[0]), xlabel="queries", ylabel="frames with a success", ylim=(-0.02, 1.02))
            ax.yaxis.set_major_formatter(PercentFormatter(1))
            log_axis(ax, "x")
        legend(figure)
        return Picture(
            "success_vs_queries",
            "The share of frames on which a search has succeeded, against queries.",
            figure,
        )

    def dots(self, key: str, caption: str) -> Picture:
        figure, axes = panels(len(self.groups), columns=2, size=(5.4, 0.9 + 0.22 * len(self.groups[0])))
        for ax, group in zip(axes, self.groups, strict=True):
            ax.errorbar(
                floats(group, key),
                range(len(group)),
                xerr=error_bars(group, key),
                fmt="o",
                color=COLOURS[0],
            )
            ax.set_yticks(range(len(group)), [name(row) + " (no success)" * (row["ert"] is None) for row in group])
            ax.set(title=place(group[0]), xlabel=_MEASURES[key], ylim=(len(group) - 0.5, -0.5))
            ax.grid(axis="x", color="0.9")
            if key == "ert" and any(row["ert"] for row in group):
                log_axis(ax, "x")
        return Picture(key, f"{caption}, with 95% intervals over episodes.", figure)

    def history(self) -> Picture:
        """Success is shown within 10 queries too, because at the full budget it hides what memory gives."""
        shown, early = self.groups[: MOST_PANELS // 4], min(10, self.budget)
        figure, axes = panels(4 * len(shown), columns=4 if len(shown) > 1 else 2, size=(3.3, 2.6))
        width = max(1, self.settings.frames // 10)
        for i, group in enumerate(shown):
            for _, part, style in self.series(group):
                bins = (part.search // width * width + (width - 1) / 2, 2 ** np.ceil(np.log2(part.gap)))
                for j, limit in enumerate((self.budget, early)):
                    for ax, by in zip(axes[4 * i + 2 * j :], bins, strict=False):
                        ax.plot((part.success & (part.cost <= limit)).groupby(by).mean(), **style)
                        ax.set(
                            title=place(group[0]),
                            ylabel=f"success within {limit} queries",
                            ylim=(-0.02, 1.02),
                        )
                        ax.yaxis.set_major_formatter(PercentFormatter(1))
        for by_number, by_gap in zip(axes[::2], axes[1::2], strict=True):
            by_number.set_xlabel("frames attacked before")
            by_number.xaxis.set_major_locator(MaxNLocator(integer=True))
            by_gap.set_xlabel("steps since the last attack (at most)")
            if self.settings.frames > 1 and any(np.size(line.get_xdata()) for line in by_gap.lines):
                log_axis(by_gap, "x")
        legend(figure)
        return Picture(
            "success_vs_history",
            "Success against the frame's number, and against the gap since the last attacked frame.",
            figure,
        )

    def positions(self) -> Picture:
        figure, axes = panels(len(self.groups), columns=4, size=(3.4, 2.9))
        for ax, group in zip(axes, self.groups, strict=True):
            counts = np.zeros(self.results.policy(group[0]["policy"]).input_shape[1:])
            for _, part, _ in self.series(group):
                for candidate in part.candidate[part.success]:
                    counts[candidate[:, 0], candidate[:, 1]] += 1
            image = ax.imshow(
                counts, cmap="cividis", norm=PowerNorm(0.5, 0, max(counts.max(), 1)), interpolation="none"
            )
            figure.colorbar(image, label="successes", shrink=0.85)
            ax.set(title=place(group[0]), xlabel="column", ylabel="row")
        return Picture("positions", "Where the pixels of successful candidates fall, over all contestants.", figure)

    def wins(self) -> Picture:
        shown = self.groups[:_MOST_MATRICES]
        rates = win_rates(self.results, [row for group in shown for row in group], self.settings)
        count = min(len(shown[0]), _MOST_IN_MATRIX)
        figure, axes = panels(len(shown), columns=2, size=(2.4 + 0.27 * count, 1.8 + 0.24 * count))
        for ax, group in zip(axes, shown, strict=True):
            own = rates[(rates.policy == group[0]["policy"]) & (rates.pixels == group[0]["pixels"])]
            matrix = own.win_rate.to_numpy().reshape(len(group), -1)[:count, :count]
            names = [name(row) for row in group[:count]]
            ax.imshow(matrix, cmap="PuOr", vmin=-0.25, vmax=1.25, interpolation="none")
            for (i, j), rate in np.ndenumerate(matrix):
                if i != j and np.isfinite(rate):
                    ax.text(j, i, f"{100 * rate:.0f}", ha="center", va="center", fontsize=7, in_layout=False)
            ax.set_yticks(range(len(names)), names)
            ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
            ax.set_title(place(group[0]))
        return Picture(
            "win_rates",
            "The percentage of frames on which the row succeeds sooner than the column; ties count half. "
            "win_rates.csv has all pairs.",
            figure,
        )

    def convergence(self) -> Iterator[Picture]:
        """Fig. 12 from the probes, and the mean over all frames if no search stopped early."""
        probes = self.results.table("probes")
        if len(probes):
            traces = self.results.table("probe_traces").merge(probes[[*SEARCH, "step"]], on=SEARCH)
            frames = list(traces.groupby(["policy", "pixels", "episode", "step"], sort=False))[:MOST_PANELS]
            titles = [
                f"{policy}, n={pixels}, episode {episode}, step {step}" for (policy, pixels, episode, step), _ in frames
            ]
            if frames:
                caption = "Fig. 12: best value against queries on single frames; mean and SD over repeats."
                yield Picture(
                    "fig12_convergence",
                    caption,
                    self._curves(titles, [part for _, part in frames], band=True),
                )
        if not self.settings.early_stop or ranked_by(self.groups[0][0]) != "ert":
            traces = self.results.traces
            parts = [traces[(traces.policy == g[0]["policy"]) & (traces.pixels == g[0]["pixels"])] for g in self.groups]
            figure = self._curves([place(group[0]) for group in self.groups], parts, band=False)
            yield Picture("convergence", "The mean best value against queries.", figure)

    def _curves(self, titles: list[str], parts: list[pd.DataFrame], *, band: bool) -> Figure:
        figure, axes = panels(len(parts), columns=2 if len(parts) <= 4 else 4)
        for ax, title, part in zip(axes, titles, parts, strict=True):
            for i, (c, own) in enumerate(part.groupby("contestant")):
                wide = own.pivot(index="query", columns=["episode", "search"], values="value").sort_index().ffill()
                curves, key = (
                    wide.reindex(self.queries(), method="ffill"),
                    self.results.contestants[c],
                )
                style, mean, spread = (
                    self.styles(key["optimizer"], key["init"]),
                    curves.mean(axis=1),
                    curves.std(axis=1),
                )
                ax.plot(
                    mean,
                    markevery=(0.03 * (i % 8), 0.24),
                    label=self.names.get(c) or f"{key['optimizer']} + {key['init']}",
                    **style,
                )
                if band:
                    ax.fill_between(
                        mean.index,
                        mean - spread,
                        mean + spread,
                        color=style["color"],
                        alpha=0.12,
                        linewidth=0,
                    )
            ax.axhline(0, color="0.6", linewidth=0.7)
            ax.set(title=title, xlabel="queries", ylabel="best value")
            log_axis(ax, "x")
        legend(figure)
        return figure
