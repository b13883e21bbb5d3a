"""The test of a trigger that sets its own pace against random timing at the same share of frames."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...analysis.intervals import LEVEL, NO_INTERVAL, Estimate
from ...analysis.rows import Row, with_interval
from ..results import Results
from ..summaries.contestants import name
from ..summaries.returns import by_episode, return_format, scores_of
from ..summaries.wording import UNTESTED


def with_random_timing(results: Results, rows: list[Row], games: pd.DataFrame) -> list[Row]:
    """The rows with the columns `matched` and `against_random`, if the run has controls. `games` are paired."""
    keys = results.contestants
    if not any("matched" in key for key in keys):
        return rows
    randoms = {}
    for number, key in enumerate(keys):
        if "matched" in key and results.folder.manifest.parts_of(key)["trigger"]["name"] == "random":
            own = {field: value for field, value in key.items() if field != "matched"} | {"trigger": key["matched"]}
            randoms[keys.index(own)] = number
    tested = []
    for row in rows:
        played = games[games.policy == row["policy"]]
        own_games, control = (
            played[played.contestant == c] for c in (row["contestant"], randoms.get(row["contestant"]))
        )
        tested.append(row | {"matched": row.get("matched")} | _against(own_games, control))
    return tested


def _against(own: pd.DataFrame, control: pd.DataFrame) -> Row:
    """The trigger's attacked return minus that of its control, paired by episode."""
    if control.empty:
        return with_interval("against_random", np.nan, NO_INTERVAL) | {"against_random_p": np.nan}
    episodes, limits = np.intersect1d(own.episode, control.episode), scores_of(own).limits
    ours, theirs = (Estimate.of_means(list(by_episode(each, ["score"], episodes)), limits) for each in (own, control))
    difference = ours - theirs
    columns = with_interval("against_random", difference.mean, difference.interval())
    return columns | {"against_random_p": difference.p_value()}


def timing_findings(rows: list[Row]) -> Iterator[str]:
    """A sentence on each trigger that has been tested against random timing."""
    for row in rows:
        if (difference := row.get("against_random")) is None:
            continue
        amount = return_format(rows, row["policy"])(abs(difference))
        left = f"{amount} {'more' if difference > 0 else 'less'} than" if difference else "the same as"
        verdict = UNTESTED
        if (p := row["against_random_p"]) is not None:
            outcome = "significant" if p < LEVEL else "not significant"
            verdict = f"in a test of these two alone, that is {outcome} at the {LEVEL:.0%} level"
        yield (
            f"On {row['policy']}: {name(row)} leaves {left} random timing at the same share of frames, "
            f"{row['triggered_frames'] / row['total_frames']:.1%}; {verdict}."
        )
