"""The table that people read, on a terminal, the page and in LaTeX, and the CSV files that programs read."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from ..summaries.ranking import Row, groups, name, place
from ..summaries.spectrum import label

if TYPE_CHECKING:
    from ..runs.reader import Run

Cells = dict[str, str]


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int) or abs(value) >= 100 or value == 0:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 1 else f"{value:.3g}"


def _percent(value: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if value is None:
        return "-"
    return ">99%" if 0.995 <= value < 1 else "<1%" if 0 < value <= 0.005 else f"{value:.0%}"


def _bracketed(row: Row, key: str, show: Any = _number) -> str:
    low, high = row[f"{key}_low"], row[f"{key}_high"]
    return show(row[key]) + ("" if low is None or high is None else f" [{show(low)}, {show(high)}]".replace("%", ""))


def _verdict(row: Row) -> str:
    return row["verdict"] or ("" if row["access"] == "black-box" else row["access"])


def _norms(run: "Run", row: Row) -> Cells:
    if "cw" not in run.settings["baselines"]:
        return {}
    return {"L0": _number(row["l0"]), "L2": _number(row["l2"]), "Linf": _number(row["linf"])}


def _comparison(run: "Run", row: Row) -> Cells:
    cells = {
        "contestant": name(row),
        "success": _bracketed(row, "success_rate", _percent),
        "ERT": _bracketed(row, "ert") + " steps" * (row["access"] == "white-box"),
        "ERT, any": _number(row["ert_any"]),
    }
    if "ceiling" in row:
        cells["of flippable"] = f"{_percent(row['success_on_flippable'])} of {row['flippable']}"
        if any(other["optimum_gap"] is not None for other in run.rows):
            cells["gap"] = _number(row["optimum_gap"])
    return cells | _norms(run, row) | {"seconds": f"{row['seconds']:.2f}", "verdict": _verdict(row)}


def _attack(run: "Run", row: Row) -> Cells:
    return {
        "contestant": name(row),
        "clean": _number(row["clean_return"]),
        "attacked return": _bracketed(row, "attacked_return"),
        "IQM": _number(row["attacked_iqm"]),
        "attacked / frames": f"{_number(row['attacked_frames'])} / {_number(row['total_frames'])}",
        "flips": _percent(row["flip_rate"]),
        "queries": _number(row["queries"]) + " steps" * (row["access"] == "white-box"),
        **_norms(run, row),
        "verdict": _verdict(row),
    }


def _spectrum(row: Row) -> Cells:
    return {
        "policy": label(row),
        "flipped": f"{row['successes']} of {row['states']}",
        "kept": _number(row["kept"]),
        "median L2": _number(row["median_l2"]),
        "as 8 bits": _percent(row["survives_rounding"]),
        "centroid, kept": _bracketed(row, "centroid"),
        "difference, kept": _bracketed(row, "centroid_difference"),
        "centroid, all": _bracketed(row, "centroid_all"),
        "difference, all": _bracketed(row, "centroid_all_difference"),
    }


LEGENDS = {
    "compare-optimizers": "ERT is queries spent per success; 'any' counts only the frames that some contestant "
    "flipped. Brackets are 95% intervals over episodes.",
    "attack": "Returns, frames and queries are means per game; IQM is the interquartile mean of the attacked return. "
    "Brackets are 95% intervals over episodes.",
    "spectrum": "The centroid is the mean spatial frequency of the normalised energy; 'as 8 bits' is the share of "
    "flips that survive rounding. Brackets are 95% intervals over games.",
}


def readable(run: "Run") -> list[tuple[str, list[Cells]]]:
    """Titled tables of text, best row first."""
    if run.command == "spectrum":
        return [("Spectra of the perturbations", [_spectrum(row) for row in run.rows])] if run.rows else []
    cells = _attack if run.command == "attack" else _comparison
    return [(place(group[0]), [cells(run, row) for row in group]) for group in groups(run.rows)]


def latex(run: "Run") -> str:
    """The same tables, for booktabs."""
    parts = []
    for title, cells in readable(run):
        table = pd.DataFrame(cells).style.hide().format(escape="latex").format_index(escape="latex", axis=1)
        body = table.to_latex(hrules=True, column_format="l" + "r" * (len(cells[0]) - 1))
        parts.append(f"% {' '.join(title.split())}\n" + body.replace("<", "$<$").replace(">", "$>$"))
    return "\n".join(parts)


def csv(table: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula begins with an apostrophe."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    return pd.DataFrame({key: [as_text(cell) for cell in table[key]] for key in table}, dtype=object).to_csv(
        index=False, lineterminator="\n"
    )
