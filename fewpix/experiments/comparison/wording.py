"""A comparison's rows as sentences, and as the tables that people read."""

from collections.abc import Iterator
from dataclasses import replace

from ...analysis.rows import Row
from ...report.tables import Column, Format, TextTable, bracketed, fixed, format_for, norm, percent, tenths, whole
from ..contestants import Contestant
from ..summaries.contestants import groups, is_dense, is_ranked, name, title, with_unit
from ..summaries.wording import CONTESTANT, SUCCESS, TRAINING, margin, norms, ranking_table, verdict_column
from . import newcomers
from .identical import joint_name, without_copies
from .overall import group_title
from .rates import IN_STEP, success_with
from .settings import Comparison
from .totals import NO_FLIP

_RATIO, _DIFFERENCE = fixed(2), fixed(3, "+")
_NAMES = replace(CONTESTANT, text=joint_name)
_AUC = Column("AUC", "area", fixed(3), "area under the curve of success against log queries, from 0 to 1", "always")
_ERT = Column("ERT", "ert", tenths, "expected running time, in queries per success", "always")
_DIRECTION = Column(
    "direction changed",
    "direction_flip_rate",
    percent,
    "the share of attacks that moved the joystick, not just the button",
)
_IN_STEP = Column("in 66 ms", IN_STEP, percent, "the share of searches that succeeded within one step of a game")
_SPEED_UP = Column("speed-up", "ert_ratio", _RATIO, terminal="always")
_AMPLITUDE = Column("amplitude", "amplitude", tenths, f"the mean in grey levels, with a failure as {NO_FLIP}", "always")


def _measure(rows: list[Row]) -> Column:
    """The column by which a run's tables are ordered: the AUC, unless the objective wants more than a success."""
    if rows[0]["ranked_by"] == "hypervolume":
        show = format_for(rows, "hypervolume")
        return Column("hypervolume", "hypervolume", show, "the mean over the frames' Pareto fronts", "always")
    return _AMPLITUDE if rows[0]["ranked_by"] == "amplitude" else _AUC


def _best_first(group: list[Row]) -> tuple[list[Row], str]:
    """The group in the order of its measure, and how the keys of its ranks and verdicts by that measure begin.

    Contestants that made identical searches have one row.
    """
    group = without_copies(group)
    if group[0]["ranked_by"] != "ert" or not group[0]["area_rank"]:
        return group, ""
    return sorted(group, key=lambda row: row["area_rank"] or len(group) + 1), "area_"


def finding(group: list[Row], rows: list[Row]) -> str:
    """What one group of `rows` shows, to follow the group's title."""
    group, prefix = _best_first(group)
    first, measure = group[0], _measure(rows)
    if first.get("searches") == 0:
        return "no frame was searched."
    if not any(row["success_rate"] for row in group):
        return "no search succeeded."
    if not is_ranked(first):
        return f"{'; '.join(map(_reference, group))}."
    value = (measure.show or str)(first[measure.key])
    if len(group) == 1:
        return f"{joint_name(first)} {_succeeds(first)}, and its {measure.heading} is {value}."
    best = "lowest" if measure is _AMPLITUDE else "largest"
    ahead = margin(group, measure, _NAMES, f"{prefix}verdict")
    return f"{joint_name(first)} has the {best} {measure.heading}, {value}{ahead}."


def _succeeds(row: Row) -> str:
    return f"succeeds on {percent(row['success_rate'])} of the frames"


def _reference(row: Row) -> str:
    if is_dense(row):
        return f"white-box C&W {_succeeds(row)}, with a median L2 of {norm(row['l2'])}"
    return f"{name(row)} {_succeeds(row)}, with an AUC of {fixed(3)(row['area'])}"


def overall_findings(overall: list[Row], settings: Comparison, *, headlines: bool = False) -> Iterator[str]:
    """Yield sentences on each size: the verdict on any newcomers, and who leads. A headline is the first of those."""
    for group in groups(filter(is_ranked, overall)):
        sentences = [finding(group, overall)]
        if newcomers.judged(group):
            sentences.insert(0, newcomers.finding(group))
        for sentence in sentences[:1] if headlines else sentences:
            yield f"Over {group_title(group[0], settings)}: {sentence}"


def _tested(row: Row, key: str, show: Format) -> str:
    """A paired column's value, with its interval and its p where it has them."""
    p = row.get(f"{key}_p")
    if p is None:
        return bracketed(row, key, show)
    return f"{bracketed(row, key, show)} ({'p < 0.001' if p < 0.001 else f'p = {p:.3f}'})"


def tables(rows: list[Row], settings: Comparison) -> list[TextTable]:
    """A table for each policy and size. Beside a suite's stored contestants it has only the columns that they have."""
    if any(row.get("stored") for row in rows):
        further = [TRAINING]
    else:
        flippable = "the success rate on the frames that the one-pixel scan flips"
        further = [
            *_least_budget(settings),
            _IN_STEP,
            _DIRECTION,
            Column("of flippable", "success_on_flippable", percent, flippable, "if room"),
            Column("gap", "optimum_gap", format_for(rows, "optimum_gap"), "the scan's best value minus the search's"),
            TRAINING,
            *norms(rows),
        ]
    made = [_table(title(group[0]), group, _measure(rows), further) for group in groups(rows)]
    return made + [table for group in groups(rows) for table in _by_budget(title(group[0]), group, settings)]


def overall_tables(overall: list[Row], settings: Comparison) -> list[TextTable]:
    """A table for each size, over all policies. That of the newcomers to a suite comes first."""
    made = newcomers.tables(overall)
    for group in groups(overall):
        against = group[0]["against"]
        speed_up = replace(_SPEED_UP, meaning=f"the ERT of {against} divided by this one", text=_speed_up)
        gain = Column("AUC gain", "area_difference", _DIFFERENCE, f"over {against}", "always", _gain)
        if newcomers.judged(group):  # their table has the same measures, against other rivals
            speed_up = replace(speed_up, heading="speed-up over baseline", terminal="if room")
            gain = replace(gain, heading="AUC gain over baseline")
        tuning = Column("speed-up, tuning games", "tuning_ert_ratio", _RATIO, interval=False)
        further = [
            *([gain] if settings.against else []),
            speed_up,
            *([] if any(row.get("stored") for row in group) else [*_least_budget(settings), _IN_STEP]),
            *([tuning] if group[0].get("games") == "test" else []),
            *([Column("agents won", "agents_won", whole, "by the lowest ERT")] if group[0]["agents"] > 1 else []),
            TRAINING,
            Column("median L2", "l2", norm),
        ]
        made.append(_table(f"Overall: {group_title(group[0], settings)}", group, _measure(overall), further))
        made += _by_budget(f"Overall: {group_title(group[0], settings)}", group, settings)
    return made


def _by_budget(title: str, group: list[Row], settings: Comparison) -> list[TextTable]:
    """The table of a group's success with each test budget, if the run has lower ones."""
    keys = {budget: success_with(budget) for budget in sorted(settings.lower_budgets)}
    tested = [row for row in _best_first(group)[0] if any(row.get(key) is not None for key in keys.values())]
    keys[settings.budget] = SUCCESS.key
    columns = [Column(f"budget {budget:,}", key, percent) for budget, key in keys.items()]
    unprinted = [replace(column, terminal="never") for column in (_NAMES, *columns, TRAINING)]
    return [TextTable.of(f"{title}: success by test budget", unprinted, tested)] if tested else []


def _least_budget(settings: Comparison) -> list[Column]:
    """The column of success with the least of the lower budgets, if there are any."""
    least = sorted(settings.lower_budgets)[:1]
    meaning = "success with that test budget"
    return [Column(f"budget {n:,}", success_with(n), percent, meaning, "if room") for n in least]


def _speed_up(row: Row) -> str:
    return _RATIO(1) if row.get("baseline") else _SPEED_UP.cell(row)


def _gain(row: Row) -> str:
    return "0" if row.get("baseline") else _tested(row, "area_difference", _DIFFERENCE)


def _table(title: str, group: list[Row], measure: Column, further: list[Column]) -> TextTable:
    """The table of a group, best first. If it is ordered by AUC, the verdict by ERT is shown too.

    A newcomer to a suite has one verdict, against its fair rival. So where there is one, the table has no verdicts.
    """
    contestants = [Contestant.of(row) for row in group if is_ranked(row)]
    has_rivals = any(each.is_newcomer for each in contestants) and any(each.stored for each in contestants)
    group, prefix = _best_first(group)
    ert = _ERT
    if group[0].get("agents", 1) > 1:  # the speed-up says as much
        ert = replace(_ERT, meaning=f"{_ERT.meaning}, as a geometric mean over agents", terminal="if room")
    verdict = verdict_column(f"the {measure.heading}", f"{prefix}verdict")
    columns = [_NAMES, measure, verdict, SUCCESS, with_unit(ert), *further]
    if prefix:
        columns.append(replace(verdict_column(""), heading="verdict by ERT", meaning="", terminal="never"))
    if has_rivals or newcomers.judged(group):
        columns = [column for column in columns if not column.key.endswith("verdict")]
    return ranking_table(title, columns, group, prefix)
