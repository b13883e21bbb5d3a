"""What a reader must know of a run's games and their returns."""

from collections.abc import Iterator

from ...analysis.rows import Row, grouped
from ...games.play import STALL
from .returns import return_format

_NOTABLE_PREFIX = 0.02  # of the clean return


def repeat_note(repeats: int, games: int) -> str:
    """A note on a policy whose clean games are not all different."""
    return (
        f"{repeats} of {games} clean games mostly repeat another, even after a random prefix, "
        "so its intervals are somewhat too narrow."
    )


def return_notes(rows: list[Row]) -> Iterator[str]:
    """Notes on one policy, given its rows."""
    if rows[0]["normalised_return"] is None and rows[0]["random_return"] is not None:
        yield "it scores no better than random play, so no share of its return can be given."
    prefix, total = rows[0]["prefix_return"], rows[0]["clean_return"]
    if prefix and abs(prefix) >= _NOTABLE_PREFIX * abs(total):
        points = return_format(rows, rows[0]["policy"])(prefix)
        yield f"{points} of both returns is scored in the games' prefixes, which are never attacked."


def cap_notes(rows: list[Row], cap: int) -> Iterator[str]:
    """Notes on the games that did not end by their own rules, if there are any."""
    reached = max((row["longest_game"] for row in rows), default=0) >= cap
    endings = {
        "capped": f"capped at {cap:,} steps" if reached else "cut off by their environment",
        "stalled": f"ended after {STALL:,} steps without a reward or a new frame",
    }
    for ending, words in endings.items():
        attacked = sum(row[f"{ending}_games"] for row in rows)
        clean = sum(max(row[f"{ending}_clean_games"] for row in same) for same in grouped(rows, ["policy"]))
        if attacked or clean:
            yield f"{clean} clean and {attacked} attacked games were {words}."
