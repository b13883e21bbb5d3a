"""The figures of `stuck`."""

from collections.abc import Iterator

import numpy as np

from ...analysis.rows import Row, grouped
from ...report.cast import Cast
from ...report.drawing import MOST_PANELS, Picture, entitle, panels
from ..results import Results
from ..return_figures import return_pictures

_RINGS = "#00C8FF"


def pictures(results: Results, rows: list[Row], overall: list[Row], cast: Cast) -> Iterator[Picture]:
    """A panel is one policy."""
    yield from return_pictures(cast, rows, overall)
    maps = results.table("map")
    if len(maps):
        firsts = maps.sort_values(["pixels", "contestant"]).drop_duplicates("policy").sort_index()
        yield _harm(firsts.to_dict("records")[:MOST_PANELS], rows)


def _harm(maps: list[Row], rows: list[Row]) -> Picture:
    height, width = maps[0]["harm"].shape
    side = 4.0 if len(maps) == 1 else 2.6
    figure, axes = panels(len(maps), columns=4, size=(side * width / height + 0.15, side + 0.45), gap=(0.15, 0.45))
    by_policy = {own[0]["policy"]: own for own in grouped(rows, ["policy"])}
    for ax, own in zip(axes, maps, strict=True):
        usual, most = np.nanmedian(own["harm"]), np.nanmax(own["harm"])
        heat = np.nan_to_num((own["harm"] - usual) / max(most - usual, 1e-12)).clip(0, 1)
        ax.imshow(own["screen"], cmap="gray", vmin=0, vmax=400, interpolation="none")
        ax.imshow(heat, cmap="autumn", vmin=0, vmax=1, alpha=heat**0.7, interpolation="none")
        (row,) = (row for row in by_policy[own["policy"]] if row["contestant"] == own["contestant"])
        down, across, _ = np.transpose(row["candidate"])
        ax.scatter(across, down, s=130, facecolors="none", edgecolors=_RINGS, linewidths=1.5, clip_on=False)
        entitle(ax, f"{own['policy']}, n={own['pixels']}")
        ax.set_axis_off()
    caption = (
        "How much a stuck pixel hurts at each position, on the training frames, over one of them. Colour begins at the "
        "median position's harm, and goes through red to yellow at the highest. The chosen pixels are ringed. With "
        "more than one pixel, a position has the harm of the best candidate that held it."
    )
    return Picture("harm", caption, figure)
