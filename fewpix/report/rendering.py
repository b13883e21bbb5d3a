"""Turns a figure into PNG, PDF and SVG. It is measured once, and drawn once for each."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from ..files import write_atomically
from .drawing import COLUMN_WIDTH, Picture, Style, in_column
from .styles import inline, reveal

_DPI, _PRINT_DPI = 130, 300
HOUSE_STYLE: Style = {  # figures are both made and rendered with these settings
    "figure.autolayout": False,  # panels lie at fixed distances, whatever the user's style says
    "figure.constrained_layout.use": False,
    "figure.figsize": (6.4, 4.8),
    "font.family": "DejaVu Sans",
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
    """A saved figure. The page shows its SVG, which it has if it shows contestants, or else its PNG."""

    name: str
    caption: str
    overall: bool
    inches_wide: float
    png: bytes
    pdf: bytes
    svg: str | None = None


def _content(figure: Figure) -> Bbox:
    return figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())


def _fitted_to_column(figure: Figure) -> Bbox:
    """Stretch or shrink the panels, but not their text, until the figure fills a column. Return its bounds."""
    for _ in range(2):
        spare = COLUMN_WIDTH - 0.04 - _content(figure).width
        figure.set_figwidth(max(figure.get_figwidth() + spare, 1))
    crop = _content(figure).padded(0.02)
    return crop.expanded(max(COLUMN_WIDTH / crop.width, 1), 1)


def render(picture: Picture, folder: Path) -> Rendered:
    """Crop a figure to its content, save it in the folder as PNG and PDF, and return what the page needs of it."""
    figure = picture.figure
    figure.set_dpi(_DPI)
    crop = _fitted_to_column(figure) if in_column() else _content(figure).padded(0.08)
    png, pdf, svg = io.BytesIO(), io.BytesIO(), io.StringIO()
    dpi = _PRINT_DPI if in_column() else _DPI
    figure.savefig(png, format="png", dpi=dpi, bbox_inches=crop, pil_kwargs={"compress_level": 3})
    figure.savefig(pdf, format="pdf", bbox_inches=crop)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / f"{picture.name}.png", png.getvalue())
    write_atomically(folder / f"{picture.name}.pdf", pdf.getvalue())
    saved = Rendered(picture.name, picture.caption, picture.overall, crop.width, png.getvalue(), pdf.getvalue())
    if not picture.pickable:
        return saved
    reveal(figure)
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.rc_context({"svg.hashsalt": picture.name}):  # so that no two figures share an id
        figure.savefig(svg, format="svg", bbox_inches=crop, metadata=no_metadata)
    return replace(saved, svg=inline(svg.getvalue()))
