"""What the tables and sentences of several kinds of experiment share: columns, verdicts and the threat model."""

from collections.abc import Iterable
from dataclasses import replace

from ...analysis.intervals import FEWEST_EPISODES, LEVEL
from ...analysis.ranking import BETTER, LEADER, TOO_FEW, UNDECIDED, WORSE
from ...analysis.rows import Row
from ...components.specs import object_label
from ...report.tables import NAME, Column, TextTable, norm, percent, whole
from ...threat import ThreatModel
from ..options import spelled
from .contestants import is_dense, is_ranked, name
from .returns import share

CONTESTANT = Column(NAME, "name", terminal="always", text=name)
KEPT = Column("return kept", "normalised_return", share, "0% is random play, and 100% clean play", "always")
SUCCESS = Column("success", "success_rate", percent, "the share of searches that met the objective", "always")
TRAINING = Column("training queries", "train_queries", whole, terminal="if room")
UNTESTED = f"there are too few episodes for a significance test, which takes {FEWEST_EPISODES}"
_AT_LEVEL = f"at the {LEVEL:.0%} level"


def norms(rows: list[Row]) -> list[Column]:
    """The columns of the perturbations' sizes, which matter only beside Carlini-Wagner's."""
    if not any(map(is_dense, rows)):
        return []
    return [Column("L0", "l0", whole), Column("L2", "l2", norm), Column("Linf", "linf", norm)]


def verdict_column(measure: str, key: str = "verdict") -> Column:
    """The column of verdicts by a measure. It is empty where no test was possible."""

    def text(row: Row) -> str:
        return {UNDECIDED: "not significant", TOO_FEW: ""}.get(row[key], row[key]) or ""

    meaning = f"a paired test of {measure} against the leader's, {_AT_LEVEL} and corrected for the number of rivals"
    return Column("verdict", key, meaning=meaning, terminal="always", text=text)


def ranking_table(title: str, columns: Iterable[Column], group: list[Row], prefix: str = "") -> TextTable:
    """The table of a group in ranked order. `prefix` begins the keys of its ranks and verdicts."""
    first = group[0]
    return replace(
        TextTable.of(title if any(map(is_ranked, group)) else f"{title}, baselines", columns, group),
        scope={"policy": first.get("policy", "overall"), "pixels": str(first["pixels"] if is_ranked(first) else "-")},
        rank=f"{prefix}rank" if first[f"{prefix}rank"] else None,
        winner=0 if first[f"{prefix}verdict"] == LEADER else None,
    )


def margin(group: list[Row], column: Column, who: Column = CONTESTANT, verdict: str = "verdict") -> str:
    """A clause on how far a ranked group's first row is from the second, and whether that is significant."""
    first, *rivals = group
    rivals = [row for row in rivals if row[verdict]]
    if not rivals or not first[verdict] or not column.show:
        return ""
    better = [row for row in rivals if row[verdict] == BETTER]
    second = (better or rivals)[0]
    difference = first[column.key] - second[column.key]
    amount = column.show(abs(difference)).replace("%", " percentage points")
    words = f"{amount} {'above' if difference > 0 else 'below'}" if difference else "level with"
    words = f", which is {words} {who.cell(second)}; "
    if second[verdict] == TOO_FEW:
        return words + UNTESTED
    if better:
        return f"{words}that control does significantly more harm"
    beaten = sum(row[verdict] == WORSE for row in rivals)
    words += f"that margin is {'' if second[verdict] == WORSE else 'not '}significant {_AT_LEVEL}"
    if len(rivals) == 1 or not beaten:
        return words
    if beaten == len(rivals):
        return f"{words}, as is that over every other rival"
    joint = "and" if second[verdict] == WORSE else "but"
    return f"{words}, {joint} it is significantly ahead of {beaten} of its {len(rivals)} rivals"


def loss_verdict(row: Row) -> str:
    """A clause on whether the interval of a row's loss of return excludes zero, if there is a loss and an interval."""
    if row["episodes"] < FEWEST_EPISODES:
        return f"; {UNTESTED}"
    if row.get("return_lost_low") is not None:
        loss, least = row["return_lost"], row["return_lost_low"]
    elif row["normalised_return_high"] is not None:
        loss, least = 1 - row["normalised_return"], 1 - row["normalised_return_high"]
    else:
        return ""
    return f"; the loss is {'' if least > 0 else 'not '}significant {_AT_LEVEL}" if loss > 0 else ""


def component(value: object) -> str:
    """A stored setting that names components, as the user wrote it."""
    if isinstance(value, list | tuple):
        return ", ".join(map(component, value))
    return object_label(value) or spelled(value)


def region_words(region: object) -> str:
    """A stored region in brief. A mask's own text has a rectangle for each row."""
    return "of a mask" if "@" in str(region) else str(region)


def threat_words(threat: ThreatModel) -> str:
    """Two sentences: the options of a threat model that are in force, and its defence."""
    rules = {option: value for option, value in vars(threat).items() if value and option != "defence"}
    if threat.patch == 1:
        del rules["patch"]
    if threat.region:
        rules["region"] = region_words(threat.region)
    words = [option if value is True else f"{option} {component(value)}" for option, value in rules.items()]
    return f"Threat model: {', '.join(words)}. Defence: {component(threat.defence or 'none')}."
