"""The figures of `spectrum`: Figs. 1 and 2 of Korkmaz."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from ...analysis.intervals import log_mean_interval
from ...analysis.rows import Row
from ...arrays import Floats
from ...baseline.fourier import ring_energy
from ...report.drawing import MOST_PANELS, Picture, legend, log_axis, panels, series_style
from ..results import Results
from ..summaries.figures import spread, stored_examples
from .settings import Spectrum
from .summary import label

_MOST_ROWS = MOST_PANELS // 4


def pictures(results: Results, rows: list[Row], settings: Spectrum) -> Iterator[Picture]:
    """Yield the spectra, the energy curves and some examples, for the rows that have any perturbation."""
    every, rows = rows, [row for row in rows if row["successes"]][:_MOST_ROWS]
    if not rows:
        return
    stored, states = results.table("spectra"), results.table("states")
    subsets = ("kept", "all") if any(row["kept"] for row in rows) else ("all",)
    views = [(subset, form) for subset in subsets for form in ("raw", "normalised")]
    maps, map_axes = panels(len(views) * len(rows), columns=len(views), size=(2.9, 2.55), gap=(0.75, 0.8))
    curves, curve_axes = panels(len(views), columns=2)
    bands = []
    for i, row in enumerate(rows):
        spectra = stored[(stored.policy == row["policy"]) & (stored.contestant == row["contestant"])]
        searched = states[(states.policy == row["policy"]) & (states.contestant == row["contestant"])]
        counts = searched.groupby("episode")[["kept", "success"]].sum().rename(columns={"success": "all"})
        for (subset, form), ax, curve_ax in zip(views, map_axes[len(views) * i :], curve_axes, strict=False):
            count = row["kept" if subset == "kept" else "successes"]
            ax.set_title(f"{label(row)}\n{subset} ({count}), {form}", fontsize=8)
            curve_ax.set(title=f"{subset}, {form}", xlabel="f (cycles per frame)", ylabel="mean E(f)")
            if not count:
                ax.text(0.4, 0.5, "no perturbation is\nbelow the bound", ha="center", va="center", color="0.35")
                ax.set_axis_off()
                continue
            mean = np.sum(spectra[spectra.subset == subset][form].tolist(), axis=0) / count
            top, left = (-(size // 2) - 0.5 for size in mean.shape)
            extent = (left, left + mean.shape[1], top + mean.shape[0], top)
            floor = mean.max() / 1000
            clipped = np.maximum(mean, floor)
            image = ax.imshow(clipped, cmap="cividis", norm=LogNorm(floor), extent=extent, interpolation="none")
            bar = maps.colorbar(image, shrink=0.8, format=StrMethodFormatter("{x:.0e}"))
            bar.ax.yaxis.set_minor_formatter(NullFormatter())
            style = series_style(i)
            curve_ax.plot(ring_energy(mean), markevery=4, label=label(row), **style)
            bands.append((curve_ax, style["color"], _band(spectra[spectra.subset == subset], form, counts[subset])))
    for ax, (_, form) in zip(curve_axes, views, strict=True):
        if ax.lines and form == "raw":
            log_axis(ax, "y")
        ax.set_ylim(ax.get_ylim())  # the wide bands of a few games would flatten the curves
    for ax, colour, (low, high) in bands:
        ax.fill_between(range(len(low)), low, high, color=colour, alpha=0.13, linewidth=0)
    legend(curves)
    kept = "'normalised' gives each perturbation a total of 1."
    if "kept" in subsets:
        kept = f"'kept' has L-infinity below {settings.bound:.3g}; {kept}"
        if none_kept := [label(row) for row in rows if not row["kept"]]:
            kept += f" With no perturbation below that, these have no 'kept' curve: {'; '.join(none_kept)}."
    left_out = ""
    if absent := [label(row) for row in every if not row["successes"]]:
        left_out += f" With no perturbation at all, these are not drawn: {'; '.join(absent)}."
    if len(every) - len(absent) > _MOST_ROWS:
        left_out += f" Only the first {_MOST_ROWS} of {len(every) - len(absent)} rows are drawn."
    energy_caption = "Fig. 2: E(f), the energy of the basis functions whose larger frequency is f"
    yield Picture("fig2_energy", f"{energy_caption}, with 95% intervals over games. {kept}{left_out}", curves)
    caption = "Fig. 1: the mean 2-D spectrum, with frequency zero at the centre. Each panel has its own scale."
    yield Picture("fig1_spectra", caption + left_out, maps)
    yield from _perturbations(results)


def _band(spectra: pd.DataFrame, form: str, counts: pd.Series) -> Floats:
    """The 95% band `[2, F]` of the mean energy, over games. It is made on a log scale, to stay above zero."""
    sums, games = np.array([ring_energy(total) for total in spectra[form]]), counts[spectra.episode].to_numpy()
    sums, games = sums[games > 0], games[games > 0]
    return np.transpose([log_mean_interval(ring, games) for ring in sums.T])


def _perturbations(results: Results) -> Iterator[Picture]:
    if shown := spread(stored_examples(results)):
        figure, axes = panels(2 * len(shown), columns=len(shown), size=(2.35, 2.55), gap=(0.2, 0.4))
        for top, bottom, (policy, example) in zip(axes, axes[len(shown) :], shown, strict=False):
            top.imshow(example["frame"][-1], cmap="gray", vmin=0, vmax=255, interpolation="none")
            top.set_title(f"{policy.label}, step {example['step']}", fontsize=8)
            peak = np.abs(example["delta"][-1]).max()
            bottom.imshow(example["delta"][-1], cmap="PuOr", vmin=-peak, vmax=peak, interpolation="none")
            bottom.set_title(f"largest change: {255 * peak:.2g} grey levels", fontsize=8)
        for ax in axes:
            ax.set_axis_off()
        yield Picture("examples", "The newest frame of some states, and what C&W adds to it.", figure)
