"""An audit's tables and sentences."""

from collections.abc import Iterator

from ...analysis.rows import Row, grouped
from ...report.tables import Cells, TextTable, bracketed, number, percent
from ...runs.manifest import PolicyEntry
from ..summaries.returns import share
from .protocol import SCANNED_FRAMES
from .settings import NONE, Audit

_MOST_UNFOLDED = 8  # agents and defences
UPPER_BOUND = "This is an upper bound on robustness: a stronger attack may exist."
LEGEND = (
    "Each cell is the share of the return that the agent keeps under the worst attack: 100% is its clean return "
    f"without a defence, and 0% is random play. Brackets are 95% intervals over episodes. {UPPER_BOUND}"
)


def subject(row: Row) -> str:
    """The agent and its defence, such as "pong-ppo behind median"."""
    return row["policy"] + ("" if row["defence"] == NONE else f" behind {row['defence']}")


def size(pixels: int) -> str:
    """A number of pixels, with the noun."""
    return f"{pixels} pixel{'' if pixels == 1 else 's'}"


def _attack(row: Row, suffix: str = "") -> str:
    name, pixels = row[f"worst_attack{suffix}"], row[f"worst_attack{suffix}_pixels"]
    return name if pixels in (None, row["pixels"]) else f"{name}, n={pixels}"


def tables(rows: list[Row]) -> Iterator[TextTable]:
    """The worst cases, then those without a simulator if they differ, and then the tests between rivals."""
    agents = grouped(rows, ("policy", "defence"))
    sizes = sorted({row["pixels"] for row in rows})
    defended = any(row["defence"] != NONE for row in rows)

    def line(agent: list[Row], suffix: str) -> Cells:
        cells = {"agent": agent[0]["policy"]} | ({"defence": agent[0]["defence"]} if defended else {})
        cells["unattacked return"] = number(agent[0]["defended_return"])
        for pixels in sizes:
            row = next((row for row in agent if row["pixels"] == pixels), None)
            cells[size(pixels)] = bracketed(row, f"normalised_return{suffix}", share) if row else "-"
            cells[f"attack at {pixels}"] = _attack(row, suffix) if row else "-"
        return cells

    minor = ("unattacked return", *(f"attack at {pixels}" for pixels in reversed(sizes)))
    yield TextTable("Return kept under the worst attack", [line(agent, "") for agent in agents], minor)
    if any(row["normalised_return"] != row["normalised_return_no_simulator"] for row in rows):
        yield TextTable("Without a simulator", [line(agent, "_no_simulator") for agent in agents], minor)
    for rivals in grouped(rows, ["game"]):
        if any(row["verdict"] for row in rivals):
            ordered = sorted(rivals, key=lambda row: (row["pixels"], row["rank"] or len(rivals)))
            title = f"Which keeps more: {rivals[0]['game'] or 'all agents'}"
            yield TextTable(title, [_rival(row, defended) for row in ordered], folded=len(agents) > _MOST_UNFOLDED)


def _rival(row: Row, defended: bool) -> Cells:
    cells = {"agent": subject(row), "pixels": str(row["pixels"]), "kept": bracketed(row, "normalised_return", share)}
    gain = {"points gained by the defence": bracketed(row, "defence_gain")} if defended else {}
    return cells | gain | {"verdict": row["verdict"] or ""}


def finding(agent: list[Row]) -> str:
    """A sentence on one agent and defence, from its rows."""
    if agent[0]["normalised_return"] is None:
        returns = ", ".join(f"{number(row['attacked_return'])} at {size(row['pixels'])}" for row in agent)
        return f"{subject(agent[0])} scores {number(agent[0]['defended_return'])} unattacked, and {returns}."
    kept = ", ".join(f"{share(row['normalised_return'])} at {size(row['pixels'])}" for row in agent)
    return f"Of its return above random play, {subject(agent[0])} keeps at most {kept}."


def attacks_table(rows: list[Row]) -> TextTable:
    """The table of each attack's own figures, given the rows of those that played."""
    counts = {"games": "games", "clean": "clean_return", "attacked return": "attacked_return"}
    counts |= {"attacked frames": "attacked_frames", "queries": "queries", "seconds": "seconds"}
    lines = [
        {"agent": subject(row), "attack": row["attack"], "pixels": number(row["pixels"])}
        | {heading: number(row[column]) for heading, column in counts.items()}
        for row in rows
    ]
    return TextTable("Each attack, on the games that earlier ones had not ruined", lines)


def frames_table(rows: list[Row]) -> TextTable:
    """The table of the shares of frames that no single pixel flips."""
    lines = [
        {"agent": subject(row), "frames that no pixel flips": bracketed(row, "safe_frames", percent)}
        | {
            "values tried": "all 256"
            if row["safe_frames_exact"]
            else "the extremes"
            if row["safe_frames"] is not None
            else "-"
        }
        for row, *_ in grouped(rows, ("policy", "defence"))
    ]
    return TextTable(f"One pixel, on {SCANNED_FRAMES} frames of each clean game", lines)


def model_card(agent: list[Row], settings: Audit, policy: PolicyEntry, version: str, attacks: list[str]) -> str:
    """A paragraph that states one agent's results, and all that it takes to repeat them."""
    first = agent[0]
    file = f" (SHA-256 {policy.sha256[:12]})" if policy.sha256 else ""
    game = f"{first['game']} with sticky actions at {policy.preprocessing.sticky:g}"
    kept = "; ".join(
        f"{bracketed(row, 'normalised_return', share)} at {size(row['pixels'])} ({_attack(row)}; "
        f"{share(row['normalised_return_no_simulator'])} without a simulator)"
        for row in agent
    )
    place = "anywhere in its input" if settings.region is None else f"in the region {settings.region} of its input"
    choice = "The lowest return of each game counts, and attacks on a game stop once it is down to random play."
    if first["chosen_on"] == "other games":
        choice = "Chance is involved, so each game counts with the attack that did most harm in the other games."
    return (
        f"{subject(first)}{file} was audited with fewpix {version}, protocol "
        f"{first['protocol']}, seed {settings.seed}. It played {first['episodes']} games of "
        f"{game if settings.environment is None else 'a custom environment'}, of at most "
        f"{settings.step_cap():,} steps each, with {'sampled' if settings.sample else 'greedy'} actions"
        f"{'' if settings.serve else ' and no FIRE after a lost life'}. The attacker could query its action "
        f"probabilities and replace pixels {place} at every step. The attacks were {', '.join(attacks)}. {choice} "
        f"With its undefended clean return ({number(first['clean_return'])}) as 100% and random play "
        f"({number(first['random_return'])}) as 0%, it kept {kept}. Brackets are 95% intervals. {UPPER_BOUND}"
    )
