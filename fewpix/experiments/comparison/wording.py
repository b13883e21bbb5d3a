"""A comparison's rows as sentences, and as the tables that people read."""

from collections.abc import Callable, Iterator
from functools import partial

from ...analysis.ranking import LEADER, WORSE, standing
from ...analysis.rows import Row
from ...report.tables import Cells, TextTable, bracketed, number, percent
from ..contestants import Contestant
from ..summaries.contestants import is_ranked, name, query_unit, title, verdict_cell
from .identical import joint_name, without_copies
from .overall import group_title
from .pairs import FAIR, OTHER_OPTIMIZER, OTHER_TRAINING
from .settings import Comparison

_RIVALS = {
    FAIR: "its fair rival",
    OTHER_TRAINING: "the nearest rival, as none with its optimizer has the same training",
    OTHER_OPTIMIZER: "the nearest rival, as no other stored one has its optimizer",
}


def finding(group: list[Row]) -> str:
    """What the rows of one policy and size show, to follow the group's title."""
    group, verdict = _best_first(group)
    first, alone = group[0], len(group) == 1
    if not first["searches"]:
        return "no frame was searched."
    if not any(row["success_rate"] for row in group):
        return "no search succeeded."
    succeeds = f"succeeds on {first['success_rate']:.0%} of {first['searches']} frames"
    if (by := first["ranked_by"]) != "ert" and first["rank"]:
        best = "a mean" if alone else "the largest mean" if by == "hypervolume" else "the lowest mean"
        return f"{joint_name(first)} has {best} {by}, {number(first[by])}, and {succeeds}.{standing(group, joint_name)}"
    if not is_ranked(first):
        return f"white-box C&W {succeeds}, with a median L2 of {first['l2']:.3g}."
    ert = "the lowest ERT," if first["rank"] == 1 and not alone else "an ERT of"
    return (
        f"{joint_name(first)} has {'an area of' if alone else 'the largest area,'} {first['area']:.2f}. It has {ert} "
        f"{first['ert']:.1f} queries per success, and {succeeds}.{standing(group, joint_name, verdict)}"
    )


def overall_findings(group: list[Row], settings: Comparison) -> Iterator[str]:
    """Yield sentences on one size: who leads and, in a suite, where the run's own contestants stand."""
    if not is_ranked(group[0]):
        return
    newcomers = [row for row in group if Contestant.of(row).is_newcomer]
    group, verdict = _best_first(group)
    first = group[0]
    over = group_title(first, settings)
    if not first["success_rate"]:
        yield f"Over {over}: no search succeeded."
        return
    by = "area" if verdict == "area_verdict" else first["ranked_by"]
    best = "an" if len(group) == 1 else "the lowest" if by == "amplitude" else "the largest"
    won = f" It has the lowest ERT on {first['agents_won']} of them." if first["agents"] > 1 and len(group) > 1 else ""
    yield (
        f"Over {over}: {joint_name(first)} has {best} {by}, {_fixed(first[by])}.{won} {_ert_in_words(first)}"
        f"{standing(group, joint_name, verdict)}"
    )
    for row in newcomers:
        if row["rank"] != first["rank"]:
            position = "behind" if row[verdict] == WORSE else "not separated from"
            yield (
                f"Over {over}: {joint_name(row)} is number {row['area_rank']} of {len(group)}, with an area of "
                f"{row['area']:.2f}. It is {position} the leader. {_ert_in_words(row)}"
            )
        if row.get("rival"):
            yield f"Over {over}: {_against_rival(row)}"


def _against_rival(row: Row) -> str:
    return (
        f"{name(row)} is set against {row['rival']}, {_RIVALS[row['rival_match']]}. The difference in area is "
        f"{_tested(row, 'rival_area_difference', _signed)}, and the lead in ERT is "
        f"{_tested(row, 'rival_ert_ratio', _fixed)}."
    )


def _tested(row: Row, key: str, show: Callable[[float | None], str]) -> str:
    """A paired column's value, with its interval and its p where it has them."""
    p = row[f"{key}_p"]
    if p is None:
        return bracketed(row, key, show)
    return f"{bracketed(row, key, show)} ({'p < 0.001' if p < 0.001 else f'p = {p:.2g}'})"


def _ert_in_words(row: Row) -> str:
    words = f"Its ERT is {number(row['ert'])}"
    if row["baseline"]:
        return f"{words}."
    return f"{words}, and {row['against']} needs {bracketed(row, 'ert_ratio', _fixed)} times as many queries."


def table(group: list[Row], settings: Comparison, norm_cells: Callable[[Row], Cells]) -> TextTable:
    """The table of one policy and size. On a suite it has only the columns that the stored contestants have."""
    gaps = settings.ceiling and not settings.suite and any(row["optimum_gap"] is not None for row in group)

    def cells(row: Row) -> Cells:
        made = _leading_cells(row)
        if row["ranked_by"] == "amplitude":
            made["median"] = number(row["linf"] and 255 * row["linf"])
        made["success"] = bracketed(row, "success_rate", percent)
        made["ERT"] = bracketed(row, "ert") + query_unit(row)
        if settings.suite:
            return made if is_ranked(row) else made | {"L2": number(row["l2"])}
        made["ERT, any"] = number(row["ert_any"])
        made["turned"] = percent(row["direction_flip_rate"])
        made["distinct"] = percent(row["distinct_queries"] / row["queries"] if row["distinct_queries"] else None)
        if settings.ceiling:
            made["of flippable"] = f"{percent(row['success_on_flippable'])} of {row['flippable']}"
        if gaps:
            made["gap"] = number(row["optimum_gap"])
        if settings.train_episodes:
            made["training queries"] = number(row["train_queries"])
        return made | norm_cells(row) | {"seconds": f"{row['seconds']:.2f}"}

    return _table(group, cells, ("seconds", "ERT, any", "distinct", "turned", "by ERT"), title(group[0]))


def overall_table(group: list[Row], settings: Comparison) -> TextTable:
    """The table of one size's overall rows."""

    def cells(row: Row) -> Cells:
        made = _leading_cells(row) if is_ranked(row) else {}
        made |= {"success": percent(row["success_rate"]), "ERT": bracketed(row, "ert") + query_unit(row)}
        if not is_ranked(row):
            return made | {"median L2": number(row["l2"])}
        ratio = "1" if row["baseline"] else bracketed(row, "ert_ratio", _fixed)
        if settings.against:
            made[f"area over {row['against']}"] = "0" if row["baseline"] else _tested(row, "area_difference", _signed)
        made |= {f"lead over {row['against']}": ratio, "agents won": str(row["agents_won"])}
        if settings.suite and row["games"] == "test" and row["tuning_ert"]:
            made["lead, tuning games"] = _fixed(row["tuning_ert_ratio"])
        if settings.train_episodes:
            made["training queries"] = number(row["train_queries"])
        return made

    minor = ("by ERT", "lead, tuning games", "success", "agents won")
    return _table(group, cells, minor, f"Overall: {group_title(group[0], settings)}")


def _table(group: list[Row], cells: Callable[[Row], Cells], minor: tuple[str, ...], title: str) -> TextTable:
    """The table of a group, best first. If it is ordered by area, the verdict by ERT is shown too."""
    group, verdict = _best_first(group)
    lines = []
    for row in group:
        verdicts = {"verdict": verdict_cell(row, verdict)}
        if verdict != "verdict":
            verdicts["by ERT"] = verdict_cell(row)
        lines.append({"contestant": joint_name(row)} | cells(row) | verdicts)
    return TextTable(title, lines, minor, winner=0 if group[0][verdict] == LEADER else None)


def _leading_cells(row: Row) -> Cells:
    by = row["ranked_by"]
    if by != "ert":
        return {by: bracketed(row, by)}
    return {"area": bracketed(row, "area", partial(_fixed, digits=3))} if is_ranked(row) else {}


def _best_first(group: list[Row]) -> tuple[list[Row], str]:
    """The group by area, unless the objective wants more than a success, and the column of its verdict.

    Contestants that made identical searches have one row.
    """
    group = without_copies(group)
    if group[0]["ranked_by"] != "ert" or not group[0]["area_rank"]:
        return group, "verdict"
    return sorted(group, key=lambda row: row["area_rank"] or len(group) + 1), "area_verdict"


def _fixed(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _signed(value: float | None) -> str:
    return "-" if value is None else f"{value:+z.3f}"
