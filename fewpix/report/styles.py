"""Each contestant's colour and order in a report, and the tags by which the page highlights it.

matplotlib writes an artist's `gid`, and the URLs of a collection's members, into its SVG. On the page both become
the attribute `data-pick`, which holds percent-encoded names with spaces between them.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from urllib.parse import quote

import numpy as np
from matplotlib import collections
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cbook import pts_to_poststep
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from ..arrays import Floats
from .drawing import COLOURS, DASHES, MARKERS, Style, legend, wrapped
from .tables import TextTable, names_in

_STRONG = (*COLOURS[:6], "#6A3D9A", "#8C510A", "#8A9A00")
_BASELINE, GREY = "#000000", "#777777"
_LONGEST_WHOLE, _TOP = 20, 10  # rows of a table
_TAG, _LATENT = "pick:", "latent"


class ContestantStyles:
    """A few contestants are featured, each in a colour of its own. The others are grey.

    Args:
        featured: those to colour, for as long as there are colours.
        own: the user's, which no table leaves out.
        families: for contestants that are points of one line, such as a method at several thresholds, that line's
            name. They share a look.

    Attributes:
        names: everyone, in the order in which they stand.
        featured: in the same order, the baseline among them.
        colours: everyone's.
    """

    def __init__(
        self,
        names: Sequence[str] = (),
        featured: Sequence[str] = (),
        *,
        baseline: str | None = None,
        own: Collection[str] = (),
        families: Mapping[str, str] | None = None,
    ) -> None:
        family = {name: name for name in names} | dict(families or {})
        coloured = list(dict.fromkeys(family[name] for name in featured if name != baseline))[: len(_STRONG)]
        self.names, self.baseline, self._own = list(names), baseline, set(own)
        self.featured = [name for name in names if family[name] in coloured or name == baseline]
        self._styles: dict[str, Style] = {name: {"color": GREY, "marker": "o", "linestyle": "-"} for name in names}
        for name in self.featured:
            if name == baseline:
                self._styles[name] = {"color": _BASELINE, "marker": MARKERS[-1], "linestyle": DASHES[1]}
            else:
                i = coloured.index(family[name])
                self._styles[name] |= {"color": _STRONG[i], "marker": MARKERS[i]}
        self.colours: dict[str, str] = {name: style["color"] for name, style in self._styles.items()}

    def minor_rows(self, table: TextTable) -> set[int]:
        """The places of the rows that a long ranking can do without: all but the top, the featured and the user's."""
        if len(table.rows) <= _LONGEST_WHOLE or not table.rank:
            return set()
        kept = {*self.featured, *self._own}
        return {i for i, row in enumerate(table.rows) if i >= _TOP and kept.isdisjoint(names_in(row))}

    def style(self, name: str, **changes: object) -> Style:
        """A contestant's colour, marker and dash."""
        return self._styles[name] | changes

    def lines(
        self, axes: Axes, points: Mapping[str, tuple[ArrayLike, ArrayLike]], *, faint: bool = False, **more: object
    ) -> None:
        """A line for each featured contestant. The others' are faint or, if not, appear on the page when picked."""
        if others := [name for name in points if name not in self.featured]:
            stepped = more.get("drawstyle") == "steps-post"
            paths = [np.array(points[name], np.float64) for name in others]
            segments = [(pts_to_poststep(*path) if stepped else path).T for path in paths]
            crowd = collections.LineCollection(
                segments, colors=GREY, alpha=0.25 if len(others) < 15 else 0.14, linewidths=0.7, zorder=1.5
            )
            axes.add_collection(crowd, autolim=faint)
            tag_each(crowd, others)
            if not faint:
                hide_until_picked(crowd)
        for i, name in reversed(list(enumerate(self.featured))):  # the leader is drawn last, on top
            if name in points:
                spaced = (0.04 * (i % 6), 0.26) if np.size(points[name][0]) > 15 else None
                style: Style = self.style(name, markevery=spaced) | more
                tag(axes.plot(*points[name], **style)[0], name)

    def band(self, axes: Axes, name: str, x: Floats, low: Floats, high: Floats) -> None:
        """The band around a featured contestant's line."""
        if name in self.featured:
            tag(axes.fill_between(x, low, high, color=self.colours[name], alpha=0.13, linewidth=0), name)

    def dot(self, axes: Axes, name: str, span: Floats, y: float, **more: object) -> None:
        """A value and its interval, from `[low, value, high]`."""
        style = self.style(name, linestyle="-", markevery=[1], markersize=5 if name in self.featured else 3.5)
        style |= more
        tag(axes.add_line(Line2D(span, [y] * 3, in_layout=False, **style)), name)

    def roster(self, axes: Axes, names: Sequence[str], labels: Sequence[str] | None = None) -> None:
        """Write names to the left of the rows 0, 1, 2... They are plain text, since ticks take far longer to draw."""
        for y, (name, label) in enumerate(zip(names, labels or map(self.label, names), strict=True)):
            shade = "black" if name in self.featured else "0.35"
            at = axes.get_yaxis_transform()
            tag(
                axes.text(-0.02, y, wrapped(label), transform=at, ha="right", va="center", color=shade, fontsize=8),
                name,
            )

    def label(self, name: str) -> str:
        """A name as figures show it."""
        return f"{name} (baseline)" if name == self.baseline else name

    def legend(self, figure: Figure, shown: Collection[str], *, faint: bool = False, **more: object) -> None:
        """Add a legend of the featured contestants among those `shown`, with one entry for all the faint ones."""
        named = [name for name in self.featured if name in shown]
        entries = {self.label(name): Line2D([], [], **self.style(name, **more)) for name in named}
        if faint and (others := len(shown) - len(named)):
            style: Style = {"color": GREY, "alpha": 0.4, "linewidth": 0.7, **more}
            marker = "o" if more.get("linestyle") == "none" else None
            entries[f"{others} other{'s' * (others > 1)}"] = Line2D([], [], marker=marker, **style)
        if made := legend(figure, entries):
            for name, handle, text in zip(named, made.get_lines(), made.get_texts(), strict=False):
                tag(handle, name)
                tag(text, name)


def key(*names: str) -> str:
    """Return the value of the attribute `data-pick` for these contestants. It is safe in any attribute."""
    return " ".join(quote(name, safe="", errors="replace") for name in names)


def tag(artist: Artist, *names: str) -> None:
    """Mark an artist as showing these contestants, so that the page can highlight it."""
    artist.set_gid(_TAG + key(*names))


def tag_each(collection: collections.Collection, names: Sequence[str]) -> None:
    """Mark each member of a collection as showing the contestant at the same index in `names`."""
    collection.set_urls([_TAG + key(name) for name in names])


def hide_until_picked(collection: collections.Collection) -> None:
    """Leave a collection out of the PNG and PDF. The page shows a member only while its contestant is picked."""
    collection.set(gid=_LATENT, visible=False, in_layout=False)


def reveal(figure: Figure) -> None:
    """Make the collections that `hide_until_picked` hid visible, before the figure is drawn for the page."""
    for axes in figure.axes:
        for collection in axes.collections:
            collection.set_visible(collection.get_visible() or collection.get_gid() == _LATENT)


def inline(svg: str) -> str:
    """Turn matplotlib's SVG into an element of the page. Its text has `<` escaped, so only markup can match."""
    svg = svg[svg.index("<svg") :]
    svg = re.sub(r"<style.*?</style>", "", svg, flags=re.DOTALL)  # it would apply to the whole page
    svg = re.sub(f'<(?:g id|a xlink:href)="{_TAG}([^"]*)"[^>]*>', r'<g data-pick="\1">', svg).replace("</a>", "</g>")
    svg = svg.replace(f'<g id="{_LATENT}"', '<g class="latent"')
    svg = re.sub(r'<g id="[^"]*"', "<g", svg)  # every figure has the same ones
    return re.sub(r"\n *", " ", svg)
