"""One contestant against another: the paired differences, and the fair rival of a newcomer to a suite."""

import numpy as np

from ...analysis.intervals import LEVEL, Estimate
from ...analysis.ranking import BETTER, TOO_FEW, UNDECIDED, WORSE, holm
from ...analysis.rows import Row, with_interval
from ..contestants import Contestant
from .suites import Rivals

FAIR, OTHER_TRAINING, OTHER_OPTIMIZER = "fair", "other training", "other optimizer"


def paired_columns(area_gain: Estimate, log_speed_up: Estimate, prefix: str = "") -> Row:
    """The columns of a difference in area and a ratio of ERTs, each with its interval and its uncorrected p."""
    low, high = np.exp(log_speed_up.interval())
    columns = with_interval("ert_ratio", np.exp(log_speed_up.mean), (low, high))
    columns["ert_ratio_p"] = log_speed_up.p_value()
    columns |= with_interval("area_difference", area_gain.mean, area_gain.interval())
    columns["area_difference_p"] = area_gain.p_value()
    return {prefix + key: value for key, value in columns.items()}


def fair_rival(newcomer: Row, rows: list[Row], rivals: Rivals, budget: int) -> Row | None:
    """The row of the stored method, rerun or not, that differs least from a newcomer, and of those the best.

    That is the same optimizer with the same training. Failing that it is the nearest training, and for an optimizer
    that is not stored, another with the same initializer. "Best" is by area on the tuning games.
    """
    new = Contestant.of(newcomer)
    orders = {}
    for index, row in enumerate(rows):
        other = Contestant.of(row)
        if row is newcomer or (area := rivals.tuning_area(other, budget)) is None:
            continue
        other_optimizer = other.optimizer != new.optimizer
        training_apart = abs((other.train_episodes or 0) - (new.train_episodes or 0))
        orders[index] = (other_optimizer, other_optimizer and other.init != new.init, training_apart, -area)
    return rows[min(orders, key=orders.__getitem__)] if orders else None


def to_judge(rows: list[Row], rivals: Rivals, budget: int) -> list[Row]:
    """The rows that have a rival, apart from stored methods that were rerun to be the rival of a new one."""
    paired = [row for row in rows if "rival" in row]
    serving = {row["rival"] for row in paired if rivals.tuning_area(Contestant.of(row), budget) is None}
    return [row for row in paired if Contestant.of(row).name not in serving]


def add_verdicts(newcomers: list[Row]) -> None:
    """Give the rows of one size their verdicts against their rivals. Each is one more try, which p is corrected for."""
    for row, p in zip(newcomers, holm([row["rival_area_difference_p"] for row in newcomers]), strict=True):
        significant = BETTER if row["rival_area_difference"] > 0 else WORSE
        verdict = significant if p < LEVEL else UNDECIDED
        row |= {"rival_p_value": p, "rival_verdict": TOO_FEW if np.isnan(p) else verdict}


def rival_match(newcomer: Contestant, rival: Contestant) -> str:
    """Whether a rival is fair, or else what it has that the newcomer has not."""
    if rival.optimizer != newcomer.optimizer:
        return OTHER_OPTIMIZER
    return FAIR if (rival.train_episodes or 0) == (newcomer.train_episodes or 0) else OTHER_TRAINING
