"""A comparison's further rates of success: within the time of one step, and with each of the lower budgets."""

import numpy as np
import pandas as pd

STEP_SECONDS = 0.066  # an Atari agent acts on every fourth of 60 screens a second
IN_STEP = "success_in_66_milliseconds"
_WITH = "success_with_"


def success_with(budget: int) -> str:
    """The column of success when the whole test is repeated with this budget."""
    return f"{_WITH}{budget}"


def further_rates(searches: pd.DataFrame) -> list[str]:
    """The columns that are 1 for a success, 0 for a failure, and NaN where that was not recorded."""
    return [column for column in searches if column == IN_STEP or column.startswith(_WITH)]


def with_times(searches: pd.DataFrame) -> pd.DataFrame:
    """Add `seconds_needed`, which is infinite for a failure, and whether that was within a step.

    A record without `success_seconds` has only the time of each whole search, which will do if the search ended with
    its success. A suite's stored results have no times, and C&W attacks all its frames at once. Unless all of a
    contestant's times on a policy are known, none counts.
    """
    times = searches.reindex(columns=["seconds", "success_seconds"])
    needed = times.success_seconds.fillna(times.seconds.where(searches.queries == searches.first_success))
    needed = needed.where(searches.success, np.inf).where(times.seconds.notna() & searches.pixels.notna())
    needed = needed.where(needed.notna().groupby([searches.policy, searches.contestant]).transform("all"))
    return searches.assign(seconds_needed=needed, **{IN_STEP: (needed <= STEP_SECONDS).where(needed.notna())})
