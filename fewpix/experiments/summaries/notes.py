"""What a reader must know of a run's games and their returns."""

from collections.abc import Iterator

from ...analysis.rows import Row, grouped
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
    """A note on the games that did not end by their own rules, if there are any."""
    capped = sum(row["capped_games"] for row in rows)
    clean = sum(max(row["capped_clean_games"] for row in same) for same in grouped(rows, ["policy"]))
    if capped or clean:
        reached = max(row["longest_game"] for row in rows) >= cap
        how = f"capped at {cap:,} steps" if reached else "cut off by their environment"
        yield f"{clean} clean and {capped} attacked games were {how}."
