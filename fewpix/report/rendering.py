"""Turns a figure into PNG, PDF and SVG. It is measured once, and drawn once for each."""

import atexit
import functools
import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from fontTools import subset
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg

from .drawing import Picture, Style
from .styles import inline, reveal

_DPI = 130
_FONT, _WHOLE_FONT = "fewpix Sans", "DejaVu Sans"
_RC: Style = {
    "font.family": [_FONT, _WHOLE_FONT],
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # or every drawing measures the axes again
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "text.parse_math": False,  # names are text, even with a $ in them
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.image_inline": True,
}


@dataclass(frozen=True)
class Rendered:
    """A figure's files. Only one that shows contestants has `svg`. `width` is in inches."""

    png: bytes
    pdf: bytes
    svg: str | None
    width: float


@contextmanager
def house_style() -> Iterator[None]:
    """Figures are made and rendered inside this."""
    _small_font()
    with matplotlib.rc_context(_RC):  # type: ignore[arg-type]
        yield


@functools.cache
def _small_font() -> None:
    """The Latin-1 part of matplotlib's font. Cutting the whole font down for each PDF takes longer than drawing it.

    Other letters come from the whole font.
    """
    folder = tempfile.TemporaryDirectory(prefix="fewpix-font-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    options = subset.Options(layout_features=[], legacy_kern=True, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    whole, small = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), Path(folder.name, "sans.ttf")
    with subset.load_font(whole, options, dontLoadGlyphNames=True) as font:
        cutter = subset.Subsetter(options)
        cutter.populate(unicodes=[*range(32, 256), ord("\N{MINUS SIGN}"), ord("…")])
        cutter.subset(font)
        font.save(small)
    entry = font_manager.FontEntry(fname=str(small), name=_FONT, weight=400, size="scalable")
    font_manager.fontManager.ttflist.append(entry)


def render(picture: Picture) -> Rendered:
    """The figure, cropped to its content."""
    figure = picture.figure
    figure.set_dpi(_DPI)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    crop = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer()).padded(0.08)
    png, pdf, svg = io.BytesIO(), io.BytesIO(), io.StringIO()
    figure.savefig(png, format="png", dpi=_DPI, bbox_inches=crop, pil_kwargs={"compress_level": 3})
    figure.savefig(pdf, format="pdf", bbox_inches=crop)
    if picture.pickable:
        reveal(figure)
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        with matplotlib.rc_context({"svg.hashsalt": picture.name}):  # so that no two figures share an id
            figure.savefig(svg, format="svg", bbox_inches=crop, metadata=no_metadata)
    return Rendered(png.getvalue(), pdf.getvalue(), inline(svg.getvalue()) if picture.pickable else None, crop.width)
