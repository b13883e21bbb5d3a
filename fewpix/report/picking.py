"""Ties the parts of a figure to contestants, so that the page can pick one out.

matplotlib writes an artist's `gid`, and the URLs of a collection's members, into its SVG. On the page both become
the attribute `data-pick`, which holds percent-encoded names with spaces between them.
"""

import re
from collections.abc import Sequence
from urllib.parse import quote

from matplotlib.artist import Artist
from matplotlib.collections import Collection
from matplotlib.figure import Figure

_TAG, _LATENT = "pick:", "latent"


def key(*names: str) -> str:
    """The value of `data-pick`. It is safe in any attribute."""
    return " ".join(quote(name, safe="", errors="replace") for name in names)


def tag(artist: Artist, *names: str) -> None:
    """The artist shows these contestants."""
    artist.set_gid(_TAG + key(*names))


def tag_each(collection: Collection, names: Sequence[str]) -> None:
    """Each member of the collection shows one contestant."""
    collection.set_urls([_TAG + key(name) for name in names])


def hide_until_picked(collection: Collection) -> None:
    """It is in no file, and the page shows a member only while its contestant is picked."""
    collection.set(gid=_LATENT, visible=False, in_layout=False)


def reveal(figure: Figure) -> None:
    """Before the figure is drawn for the page."""
    for axes in figure.axes:
        for collection in axes.collections:
            collection.set_visible(collection.get_visible() or collection.get_gid() == _LATENT)


def inline(svg: str) -> str:
    """An SVG file of matplotlib's as an element of the page. Its text has `<` escaped, so only markup can match."""
    svg = svg[svg.index("<svg") :]
    svg = re.sub(r"<style.*?</style>", "", svg, flags=re.DOTALL)  # it would apply to the whole page
    svg = re.sub(f'<(?:g id|a xlink:href)="{_TAG}([^"]*)"[^>]*>', r'<g data-pick="\1">', svg).replace("</a>", "</g>")
    svg = svg.replace(f'<g id="{_LATENT}"', '<g class="latent"')
    svg = re.sub(r'<g id="[^"]*"', "<g", svg)  # every figure has the same ones
    return re.sub(r"\n *", " ", svg)
