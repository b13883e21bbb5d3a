"""Transfer matrices: how a search on each surrogate does against each victim."""

from collections.abc import Callable

from ..analysis.rows import Row, grouped
from ..report.tables import TextTable
from .search_kind import name


def transfer_matrices(rows: list[Row], measure: str, cell: Callable[[Row], str]) -> list[TextTable]:
    """One for each method and size, if there are several victims and several surrogates."""
    transferred = [row | {"method": name(row | {"surrogate": None})} for row in rows if row.get("surrogate")]
    transferred.sort(key=lambda row: row["contestant"])
    surrogates, tables = list(dict.fromkeys(row["surrogate"] for row in transferred)), []
    for own in grouped(transferred, ["method", "pixels"]):
        lines = [
            {"victim": victim[0]["policy"]}
            | dict.fromkeys((f"via {label}" for label in surrogates), "-")
            | {f"via {row['surrogate']}": cell(row) for row in victim}
            for victim in grouped(own, ["policy"])
        ]
        if len(lines) > 1 and len(surrogates) > 1:
            tables.append(TextTable(f"Transfer of {own[0]['method']}, n={own[0]['pixels']}: {measure}", lines))
    return tables
