"""The map of where a stuck pixel does harm."""

from collections.abc import Iterator

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.ticker import MaxNLocator

from ...report.drawing import MOST_PANELS, Picture, entitle, first_panels, panels
from ..results import Results

_RINGS = "#00C8FF"
_HEAT = LinearSegmentedColormap.from_list("harm", [(1, 0, 0, 0), (1, 0.25, 0, 0.6), (1, 0.6, 0, 0.9), (1, 1, 0, 1)])


def harm_pictures(results: Results, patch: int, measure: str = "harm") -> Iterator[Picture]:
    """Yield the map of harm, if the run has one: for each policy, that of its first choice of the fewest pixels."""
    table = results.table("map")
    if table.empty:
        return
    table = table.merge(results.table("stuck")[["policy", "episode", "contestant", "candidate"]])
    firsts = table.sort_values(["pixels", "contestant"]).drop_duplicates("policy").sort_index()
    maps = firsts.to_dict("records")[:MOST_PANELS]
    height, width = maps[0]["harm"].shape
    side = 4.0 if len(maps) == 1 else 2.6
    figure, axes = panels(len(maps), columns=3, size=(side * width / height + 1.3, side + 0.8), gap=(1.3, 0.8))
    for ax, panel in zip(axes, maps, strict=True):
        usual, most = np.nanmedian(panel["harm"]), np.nanmax(panel["harm"])
        shades = Normalize(usual, max(most, usual + 1e-6), clip=True)
        ax.imshow(panel["screen"], cmap="gray", vmin=0, vmax=400, interpolation="none")
        image = ax.imshow(panel["harm"], cmap=_HEAT, norm=shades, interpolation="none")
        bar = figure.colorbar(image, ax.inset_axes((1.03, 0, 0.04, 1), facecolor="0.25"), ticks=MaxNLocator(4))
        bar.ax.set_title(measure, fontsize=8, loc="left")
        down, across, _ = np.transpose(panel["candidate"]) + (patch - 1) / 2
        ax.scatter(across, down, s=130, facecolors="none", edgecolors=_RINGS, linewidths=1.5, clip_on=False)
        behind = "" if panel.get("defence", "none") == "none" else f" behind {panel['defence']}"
        entitle(ax, f"{panel['policy']}{behind}, n={panel['pixels']}")
        ax.set(xlabel="column", ylabel="row")
    caption = (
        f"The mean {measure} of a stuck pixel at each position, on the training frames, over one of them. Colour "
        "begins at the median position's. The chosen pixels are ringed."
    )
    if any(panel["pixels"] > 1 for panel in maps):
        caption += f" With several pixels, a position has the {measure} of the best candidate that held it."
    yield Picture("harm", caption + first_panels(firsts), figure)
