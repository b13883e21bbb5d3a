"""The figures of returns, for every kind of experiment that plays whole games."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from ..analysis.rows import Row, grouped
from ..report.cast import Cast
from ..report.drawing import MOST_PANELS, Picture, Style, first_panels, spanned
from ..report.rankings import Dots, Scale, ranking
from .search_kind import name

ZERO: Style = {"color": "0.85", "linewidth": 0.8, "zorder": 0}  # kept in view, or a small loss looks like a collapse


def return_pictures(cast: Cast, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
    """Over all policies, and then with a panel for each."""
    if overall:
        yield _overall_returns(cast, overall)
    every = grouped(rows, ["policy"])
    caption = "Attacked return, and clean return in grey; means with 95% intervals over episodes."
    yield Picture("returns", caption + first_panels(every), _returns(cast, every[:MOST_PANELS]), pickable=True)


def label_of_row(row: Row) -> str:
    """A contestant with its size."""
    return name(row) + (f", n={row['pixels']}" if row["pixels"] else "")


def _owners(cast: Cast, rows: list[Row]) -> dict[str, str]:
    """For each label its contestant: by size with the baselines last, and then in the cast's order."""
    ordered = sorted(rows, key=lambda row: (row["pixels"] or np.inf, cast.names.index(name(row))))
    return {label_of_row(row): name(row) for row in ordered}


def _dots(title: str, scale: Scale, rows: list[Row], key: str) -> Dots:
    return Dots(title, scale, {label_of_row(row): spanned(row, key) for row in rows})


def _overall_returns(cast: Cast, overall: list[Row]) -> Picture:
    scale = Scale("normalised return", percent=True, mark=1)
    shown = [_dots("mean", scale, overall, "normalised_return"), _dots("IQM", scale, overall, "normalised_iqm")]
    figure, axes = ranking(cast, shown, _owners(cast, overall))
    for ax in axes:
        ax.axvline(0, **ZERO)
    caption = (
        "The return that is left over all policies, where clean play is 100% and random play 0%; its mean and its "
        "interquartile mean, with 95% intervals over episodes. Lower is a stronger attack."
    )
    return Picture("overall_returns", caption, figure, pickable=True, overall=True)


def _returns(cast: Cast, policies: list[list[Row]]) -> Figure:
    shown = [
        _dots(rows[0]["policy"], Scale("return", mark=rows[0]["clean_return"]), rows, "attacked_return")
        for rows in policies
    ]
    figure, axes = ranking(cast, shown, _owners(cast, [row for rows in policies for row in rows]))
    for ax, rows in zip(axes, policies, strict=True):
        low, _, high = spanned(rows[0], "clean_return")
        if np.isfinite(low):
            ax.axvspan(low, high, color="0.5", alpha=0.2, linewidth=0)
        ax.axvline(0, **ZERO)
    return figure
