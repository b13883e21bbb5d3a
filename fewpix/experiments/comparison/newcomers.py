"""The verdict on each newcomer to a suite, against its fair rival: as a sentence for each size, and as one table."""

from ...analysis.intervals import LEVEL
from ...analysis.ranking import BETTER, TOO_FEW, UNDECIDED, WORSE
from ...analysis.rows import Row
from ...report.tables import Column, TextTable, bracketed, fixed, whole
from ..contestants import Contestant
from ..summaries.contestants import groups, name, overall_title
from ..summaries.wording import CONTESTANT, UNTESTED

_AUC, _GAIN = fixed(3), fixed(3, "+")
_VERDICTS = {
    BETTER: "is significantly better than",
    WORSE: "is significantly worse than",
    UNDECIDED: "is not significantly different from",
    TOO_FEW: "cannot be tested against",
}
_RIVAL = (
    "the stored method with the same optimizer and training or, for a new optimizer, with the same initializer. Of "
    "those, it is the best on the tuning games"
)
_TEST = (
    f"a paired test of the gain at the {LEVEL:.0%} level. With several new contestants of one size, p has Holm's "
    "correction and the intervals have none"
)


def judged(group: list[Row]) -> list[Row]:
    """The overall rows of one size that have a verdict against a rival, best first."""
    return [row for row in group if row.get("rival_verdict")]


def finding(group: list[Row]) -> str:
    """The verdict on the best newcomer among the overall rows of one size, and a count of all newcomers' verdicts."""
    best, *others = newcomers = judged(group)
    rival = "its fair rival," if _is_fair(best, group) else "its rival with other training,"
    p = UNTESTED if best["rival_p_value"] is None else f"p {_p(best['rival_p_value'], '= ')}"
    verdict = (
        f"{_VERDICTS[best['rival_verdict']]} {rival} {best['rival']}. Its gain in AUC is "
        f"{bracketed(best, 'rival_area_difference', _GAIN)} ({p}), and it is number {_place(best, group)}."
    )
    if not others:
        return f"{name(best)} {verdict}"
    better, worse = (sum(row["rival_verdict"] == each for row in newcomers) for each in (BETTER, WORSE))
    return (
        f"the best of {len(newcomers)} new contestants, {name(best)}, {verdict} After correction for their number, "
        f"{better or 'none'} {'are' if better > 1 else 'is'} significantly better and {worse or 'none'} worse."
    )


def tables(overall: list[Row]) -> list[TextTable]:
    """One table of the newcomers of every size, or none if nobody has a rival."""
    rows = []
    for group in groups(overall):
        for row in judged(group):
            rival = row["rival"] if _is_fair(row, group) else f"{row['rival']}, with other training"
            rows.append(row | {"place": _place(row, group), "rival_text": rival})
    if not rows:
        return []
    columns = [
        CONTESTANT,
        Column("pixels", "pixels", whole, terminal="always"),
        Column("verdict", "rival_verdict", None, _TEST, "always", _verdict),
        Column("fair rival", "rival", None, _RIVAL, "always", lambda row: row["rival_text"]),
        Column("AUC gain", "rival_area_difference", _GAIN, "its AUC minus that of its fair rival", "always"),
        Column("p", "rival_p_value", _p, terminal="if room"),
        Column("AUC", "area", _AUC, interval=False),
        Column("rank", "area_rank", whole, "by AUC, among all contestants", text=lambda row: row["place"]),
        Column("speed-up over rival", "rival_ert_ratio", fixed(2), "the fair rival's ERT divided by this one"),
    ]
    title = f"Against the fair rival: {overall_title(rows[0] | {'pixels': None}, rows[0]['games'])}"
    return [TextTable.of(title, columns, rows, apart=True)]


def _is_fair(row: Row, group: list[Row]) -> bool:
    rival = next(other for other in group if name(other) == row["rival"])
    return (Contestant.of(rival).train_episodes or 0) == (Contestant.of(row).train_episodes or 0)


def _place(row: Row, group: list[Row]) -> str:
    return f"{row['area_rank']} of {max(other['area_rank'] for other in group)}"


def _p(value: float | None, equals: str = "") -> str:
    if value is None:
        return "-"
    return "< 0.001" if value < 0.001 else f"{equals}{value:.3f}"


def _verdict(row: Row) -> str:
    return "not significant" if row["rival_verdict"] == UNDECIDED else row["rival_verdict"]
