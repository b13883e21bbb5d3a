"""The map of where a stuck pixel does harm."""

from collections.abc import Iterator

import numpy as np

from ...report.drawing import MOST_PANELS, Picture, entitle, panels
from ..results import Results

_RINGS = "#00C8FF"


def harm_pictures(results: Results, patch: int) -> Iterator[Picture]:
    """Yield the map of harm, if the run has one: for each policy, that of its first choice of the fewest pixels."""
    table = results.table("map")
    if table.empty:
        return
    table = table.merge(results.table("stuck")[["policy", "episode", "contestant", "candidate"]])
    firsts = table.sort_values(["pixels", "contestant"]).drop_duplicates("policy").sort_index()
    maps = firsts.to_dict("records")[:MOST_PANELS]
    height, width = maps[0]["harm"].shape
    side = 4.0 if len(maps) == 1 else 2.6
    figure, axes = panels(len(maps), columns=4, size=(side * width / height + 0.15, side + 0.45), gap=(0.15, 0.45))
    for ax, panel in zip(axes, maps, strict=True):
        usual, most = np.nanmedian(panel["harm"]), np.nanmax(panel["harm"])
        heat = np.nan_to_num((panel["harm"] - usual) / max(most - usual, 1e-12)).clip(0, 1)
        ax.imshow(panel["screen"], cmap="gray", vmin=0, vmax=400, interpolation="none")
        ax.imshow(heat, cmap="autumn", vmin=0, vmax=1, alpha=heat**0.7, interpolation="none")
        down, across, _ = np.transpose(panel["candidate"]) + (patch - 1) / 2
        ax.scatter(across, down, s=130, facecolors="none", edgecolors=_RINGS, linewidths=1.5, clip_on=False)
        entitle(ax, f"{panel['policy']}, n={panel['pixels']}")
        ax.set_axis_off()
    caption = (
        "How much a stuck pixel hurts at each position, on the training frames, over one of them. Colour begins at the "
        "median position's harm, and goes through red to yellow at the highest. The chosen pixels are ringed. With "
        "more than one pixel, a position has the harm of the best candidate that held it."
    )
    yield Picture("harm", caption, figure)
