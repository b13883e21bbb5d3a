"""An audit's sentences."""

from itertools import pairwise

from ...analysis.ranking import WORSE
from ...analysis.rows import Row, grouped
from ...report.tables import Column, Format, format_for, whole
from ..summaries.returns import share
from ..summaries.wording import KEPT, loss_verdict, margin
from .settings import NONE, RUINED_AT
from .summary import standing

UPPER_BOUND = "Where it is not proved, this is an upper bound on robustness: a stronger attack may exist."
PROVED_THREAT = "one pixel of any value at every step, painted either on all stacked screens or on the newest"
AGENT = Column("agent", "name", terminal="always", text=lambda row: subject(row))


def subject(row: Row) -> str:
    """The agent and its defence, such as "pong-ppo behind median"."""
    return row["policy"] + ("" if row["defence"] == NONE else f" behind {row['defence']}")


def size(pixels: int) -> str:
    """A number of pixels, with the noun."""
    return f"{pixels} pixel{'' if pixels == 1 else 's'}"


def points(rows: list[Row]) -> Format:
    """The format of these rows' returns."""
    return format_for(rows, "clean_return", "attacked_return")


def proof(row: Row) -> str:
    """In how many of a row's games the worst case is proved, and how far the search got in the others."""
    proved = f"{row['proved_games']} of {row['episodes']} games"
    if not row["complete_steps"]:
        return proved
    others = "the others" if row["proved_games"] else "them"
    return f"{proved}; the search of {others} was complete for {whole(row['complete_steps'])} steps on average"


def best_first(rows: list[Row]) -> list[Row]:
    """The rows, with those of the agent that is most robust at the smallest size first."""

    def best(agent: list[Row]) -> tuple[float, float]:
        return min(standing(row) for row in agent if row["pixels"] == agent[0]["pixels"])

    return [row for agent in sorted(grouped(rows, ["policy"]), key=best) for row in agent]


def _is_ruined(row: Row) -> bool:
    return row["normalised_return"] is not None and row["normalised_return"] <= RUINED_AT


def _ruins(pixels: int) -> str:
    return "One pixel ruins" if pixels == 1 else f"{pixels} pixels ruin"


def _kept(row: Row) -> str:
    """The share that a row keeps, and how certain that is."""
    kept = f"{share(row['normalised_return'])} at {size(row['pixels'])}"
    unaided = share(row["normalised_return_no_simulator"])
    asides = [] if unaided == share(row["normalised_return"]) else [f"{unaided} without a simulator"]
    if row["proved_games"]:
        asides.insert(0, f"proved in {proof(row)}")
    bound = "" if row["proved_games"] == row["episodes"] else "at most "
    return bound + kept + (f" ({'; '.join(asides)})" if asides else "")


def finding(agent: list[Row]) -> str:
    """A sentence on one agent and defence, from its rows. A size gets no mention if a smaller one does as much harm."""
    first, show = agent[0], points(agent)
    worse = [first, *(row for before, row in pairwise(agent) if row["attacked_return"] != before["attacked_return"])]
    if first["normalised_return"] is None:
        returns = ", ".join(f"{show(row['attacked_return'])} at {size(row['pixels'])}" for row in worse)
        return f"{subject(first)} scores {show(first['defended_return'])} unattacked, and at most {returns}."
    if _is_ruined(first):
        return (
            f"{_ruins(first['pixels'])} {subject(first)}: its mean score falls from {show(first['defended_return'])} "
            f"to {show(first['attacked_return'])}, where random play scores {show(first['random_return'])}"
            f"{loss_verdict(first)}."
        )
    kept = ", ".join(map(_kept, worse))
    return f"Of its return above random play, {subject(first)} keeps {kept}{loss_verdict(worse[-1])}."


def headline(rows: list[Row]) -> str | None:
    """A sentence on which of several agents and defences is most robust, at the smallest size."""
    pixels = min(row["pixels"] for row in rows)
    rivals = [row for row in rows if row["pixels"] == pixels and row["normalised_return"] is not None]
    if len(rivals) < 2:
        return None
    one_game = len({row["game"] for row in rivals}) == 1
    best, *others = rivals = sorted(rivals, key=standing)
    ruined = sum(map(_is_ruined, rivals))
    if ruined == len(rivals):
        return f"{_ruins(pixels)} {'both' if ruined == 2 else f'all {ruined}'} agents.{_by_amplitude(best, others)}"
    opening = f"{_ruins(pixels)} {ruined} of the {len(rivals)} agents. " if ruined else ""
    ending = margin(rivals, KEPT, AGENT) if one_game else "; different games are not tested"
    return f"{opening}The most robust is {subject(best)}, which keeps {_kept(best)}{ending}."


def _by_amplitude(best: Row, others: list[Row]) -> str:
    """A sentence on the agent that takes the strongest pixel to flip."""
    second = others[0]
    if best["least_amplitude"] is None or second["least_amplitude"] is None:
        return ""
    tested = second["game"] == best["game"] and second["least_amplitude_p_value"] is not None
    significant = f"; that is {'' if second['least_amplitude_verdict'] == WORSE else 'not '}significant"
    return (
        f" To change a confident action takes a pixel of {whole(best['least_amplitude'])} grey levels in "
        f"{subject(best)}, and of {whole(second['least_amplitude'])} in {subject(second)}{significant * tested}."
    )


def shortfall(row: Row, required: float) -> str | None:
    """A sentence if a row does not keep the required share."""
    if row["normalised_return"] is None:
        return f"{subject(row)} has no share of its return to compare with the required {required:.0%}."
    if row["normalised_return"] < required:
        return (
            f"{subject(row)} keeps {row['normalised_return']:z.1%} at {size(row['pixels'])}, "
            f"which is less than the required {required:.1%}."
        )
    return None
