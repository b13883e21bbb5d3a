"""The plots of a search and of a vulnerability map. Each draws on one axes, in the caller's style."""

import io
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .arrays import Bools, Floats, Frames, Ints

CLEAN, ATTACKED, _RING = "0.55", "#D55E00", "#E69F00"


def png(plot: Callable[[Axes], object]) -> bytes:
    """A plot as a PNG image. It opens no window, and leaves pyplot's figures alone."""
    figure = Figure(figsize=(5, 3.6))
    plot(figure.subplots())
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    return image.getvalue()


def titled(ax: Axes | None, title: str) -> Axes:
    """The axes, or those of a new figure, with this title."""
    ax = ax or pyplot.subplots(layout="constrained")[1]
    ax.set_title(title, fontsize="medium", parse_math=False)
    return ax


def probabilities(ax: Axes, names: Sequence[str], clean: Floats, attacked: Floats) -> None:
    """Draw each action's probability `[A]` before and after an attack."""
    actions = np.arange(len(clean))
    ax.barh(actions - 0.2, clean, 0.4, color=CLEAN, label="clean")
    ax.barh(actions + 0.2, attacked, 0.4, color=ATTACKED, label="attacked")
    ax.set_yticks(actions, names, parse_math=False)
    ax.set(xlabel="probability", ylim=(len(actions) - 0.5, -0.5))
    ax.legend()


def pixels(ax: Axes, image: Frames, centres: Floats) -> None:
    """Draw an image `[H, W, 3]`, with rings at the rows and columns `[n, 2]`."""
    ax.imshow(image)
    _ring(ax, centres, _RING)


def vulnerability(ax: Axes, image: Frames | None, values: Floats, success: Bools, best: Ints) -> None:
    """Draw values `[H, W]` over an image `[H, W, 3]`, with a dot on each success and a ring at `best` `[1, 2]`."""
    if image is not None:
        ax.imshow(image)
    ax.figure.colorbar(ax.imshow(values, cmap="inferno", alpha=0.7), ax=ax, label="best value of the objective")
    rows, columns = np.nonzero(success)
    ax.scatter(columns, rows, s=2, color="cyan", linewidths=0)
    _ring(ax, best, "white")


def _ring(ax: Axes, rows_and_columns: Floats | Ints, colour: str) -> None:
    rows, columns = rows_and_columns.T
    ax.scatter(columns, rows, s=130, facecolors="none", edgecolors=colour, linewidths=1.5, clip_on=False)
    ax.set(xlabel="column", ylabel="row")
