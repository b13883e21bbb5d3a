"""Which contestant the others' ERTs are set against."""

from collections.abc import Sequence

from ...analysis.rows import Row
from ...errors import unknown
from ..search_kind import name

PAPERS_METHOD = "ga + previous"


def baseline_of(contenders: Sequence[Row], against: str | None) -> int:
    """Its place. Unless one is named, it is the paper's method or, in a run without that, the first."""
    return _place(contenders, against or PAPERS_METHOD) or 0


def check_against(contenders: Sequence[Row], against: str | None) -> None:
    """Refuse a name that no contestant has."""
    if against is not None and _place(contenders, against) is None:
        raise unknown("contestant for --against", against, dict.fromkeys(map(name, contenders)))


def _place(contenders: Sequence[Row], wanted: str) -> int | None:
    """A contestant answers to its name in the tables, and to its optimizer and initializer as they were typed."""
    for spelling in (name, lambda row: name(row | {"label": None, "init_label": None})):
        names = [_plain(spelling(row)) for row in contenders]
        if _plain(wanted) in names:
            return names.index(_plain(wanted))
    return None


def _plain(text: str) -> str:
    return "".join(text.lower().split()).removesuffix("+random")
