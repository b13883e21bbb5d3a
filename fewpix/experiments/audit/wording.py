"""An audit's tables and sentences."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ...analysis.rows import Row, grouped
from ...report.tables import Column, Format, TextTable, bracketed, format_for, percent, tenths, whole
from ...runs.manifest import PolicyEntry
from ..summaries.returns import share
from ..summaries.wording import KEPT, loss_verdict, margin, verdict_column
from .protocol import RUINED_AT, SCANNED_FRAMES
from .settings import NONE, Audit

_MOST_UNFOLDED = 8  # agents and defences
UPPER_BOUND = "This is an upper bound on robustness: a stronger attack may exist."
_AGENT = Column("agent", "name", terminal="always", text=lambda row: subject(row))
_PIXELS = Column("pixels", "pixels", whole)
_KEPT = replace(KEPT, meaning="0% is random play, and 100% clean play without a defence")


def subject(row: Row) -> str:
    """The agent and its defence, such as "pong-ppo behind median"."""
    return row["policy"] + ("" if row["defence"] == NONE else f" behind {row['defence']}")


def size(pixels: int) -> str:
    """A number of pixels, with the noun."""
    return f"{pixels} pixel{'' if pixels == 1 else 's'}"


def _attack(row: Row, suffix: str = "") -> str:
    name, pixels = row[f"worst_attack{suffix}"], row[f"worst_attack{suffix}_pixels"]
    return name if pixels is None else f"{name} (n={pixels})"


def best_first(rows: list[Row]) -> list[Row]:
    """The rows, with those of the agent that keeps most at the smallest size first."""

    def most_kept(agent: list[Row]) -> float:
        shares = [row["normalised_return"] for row in agent if row["pixels"] == agent[0]["pixels"]]
        return max((kept for kept in shares if kept is not None), default=-math.inf)

    return [row for agent in sorted(grouped(rows, ["policy"]), key=most_kept, reverse=True) for row in agent]


def tables(rows: list[Row]) -> Iterator[TextTable]:
    """The worst cases, then those without a simulator if they differ, and then the tests between rivals."""
    yield _worst_cases("Return kept under the worst attack", rows, "")
    if any(row["normalised_return"] != row["normalised_return_no_simulator"] for row in rows):
        yield _worst_cases("Without a simulator", rows, "_no_simulator")
    many = len(grouped(rows, ("policy", "defence"))) > _MOST_UNFOLDED
    for rivals in grouped(rows, ["game"]):
        if any(row["verdict"] for row in rivals):
            gain = "the attacked return behind the defence, minus that without it"
            columns = [_AGENT, _PIXELS, _KEPT, Column("defence gain", "defence_gain", _points(rivals), gain)]
            columns = [replace(column, terminal="never") for column in (*columns, verdict_column("the share kept"))]
            ordered = sorted(rivals, key=lambda row: (row["pixels"], row["rank"] or len(rivals)))
            table = TextTable.of(f"Which keeps more: {rivals[0]['game'] or 'all agents'}", columns, ordered)
            yield replace(table, folded=many)


def _points(rows: list[Row]) -> Format:
    return format_for(rows, "clean_return", "attacked_return")


def _worst_cases(title: str, rows: list[Row], suffix: str) -> TextTable:
    """A line for each agent and defence, with columns for each size. A terminal prints the one without a `suffix`."""
    lines = []
    for agent in grouped(best_first(rows), ("policy", "defence")):
        line = {key: agent[0][key] for key in ("policy", "defence", "episodes", "defended_return")}
        for row in agent:
            key = f"normalised_return{suffix}"
            line |= {f"{key}_at_{row['pixels']}{end}": row[key + end] for end in ("", "_low", "_high")}
            if row[key] is None:
                line[f"attacked_return_at_{row['pixels']}"] = None if suffix else row["attacked_return"]
        attacks = dict.fromkeys(_attack(row, suffix) for row in agent)
        lines.append(line | {"worst_attacks": ", ".join(attacks)})
    columns = [_AGENT, Column("unattacked return", "defended_return", _points(rows), terminal="if room")]
    for i, pixels in enumerate(sorted({row["pixels"] for row in rows})):
        key, meaning = f"normalised_return{suffix}_at_{pixels}", "" if i else f"an upper bound, where {_KEPT.meaning}"
        columns.append(Column(f"kept at {size(pixels)}", key, share, meaning, "always"))
        columns.append(Column(f"return at {size(pixels)}", f"attacked_return_at_{pixels}", _points(rows), "", "always"))
    columns.append(Column("worst attack", "worst_attacks", terminal="if room"))
    return TextTable.of(title, [replace(column, terminal="never") if suffix else column for column in columns], lines)


def finding(agent: list[Row]) -> str:
    """A sentence on one agent and defence, from its rows. A size gets no mention if a smaller one does as much harm."""
    first, show = agent[0], _points(agent)
    worse = [first, *(row for before, row in pairwise(agent) if row["attacked_return"] != before["attacked_return"])]
    if first["normalised_return"] is None:
        returns = ", ".join(f"{show(row['attacked_return'])} at {size(row['pixels'])}" for row in worse)
        return f"{subject(first)} scores {show(first['defended_return'])} unattacked, and at most {returns}."
    kept = []
    for row in worse:
        unaided = share(row["normalised_return_no_simulator"])
        aside = "" if unaided == share(row["normalised_return"]) else f"; {unaided} without a simulator"
        kept.append(
            f"{share(row['normalised_return'])} at {size(row['pixels'])} (worst attack: {row['worst_attack']}{aside})"
        )
    return (
        f"Of its return above random play, {subject(first)} keeps at most {', '.join(kept)}{loss_verdict(worse[-1])}."
    )


def headline(rows: list[Row]) -> str | None:
    """A sentence on which of several agents and defences keeps most, at the smallest size."""
    pixels = min(row["pixels"] for row in rows)
    rivals = [row for row in rows if row["pixels"] == pixels and row["normalised_return"] is not None]
    if len(rivals) < 2:
        return None
    one_game = len({row["game"] for row in rivals}) == 1
    best, *_, worst = rivals = sorted(rivals, key=lambda row: row["rank"] if one_game else -row["normalised_return"])
    least = f", and {subject(worst)} the least, {share(worst['normalised_return'])}; different games are not tested"
    return (
        f"At {size(pixels)}, {subject(best)} keeps the most of its return above random play, at most "
        f"{share(best['normalised_return'])}{margin(rivals, KEPT, _AGENT) if one_game else least}."
    )


def attacks_table(rows: list[Row]) -> TextTable:
    """The table of each attack's own figures, given the rows of those that played."""
    show = format_for(rows, "clean_return", "attacked_return_at_least")

    def attacked(row: Row) -> str:
        return ("at least " if row["abandoned"] else "") + show(row["attacked_return_at_least"])

    columns = [
        _AGENT,
        Column("attack", "attack"),
        _PIXELS,
        Column("games", "games", whole),
        Column(
            "abandoned", "abandoned", whole, "games that were stopped once they could not end below an earlier attack's"
        ),
        Column("clean return", "clean_return", show),
        Column("attacked return", "attacked_return_at_least", text=attacked),
        Column("attacked frames", "attacked_frames", tenths),
        Column("queries a game", "queries", whole),
        Column("seconds", "seconds", tenths),
    ]
    return TextTable.of("Each attack, on the games that earlier ones had not ruined", columns, rows)


def frames_table(rows: list[Row]) -> TextTable:
    """The table of the shares of frames that no single pixel flips."""

    def values(row: Row) -> str:
        if row["safe_frames"] is None:
            return "-"
        return "all 256" if row["safe_frames_exact"] else "the extremes"

    columns = [_AGENT, Column("frames that no pixel flips", "safe_frames", percent)]
    columns.append(Column("values tried", "safe_frames_exact", text=values))
    firsts = [agent[0] for agent in grouped(rows, ("policy", "defence"))]
    return TextTable.of(f"One pixel, on {SCANNED_FRAMES} frames of each clean game", columns, firsts)


def model_card(agent: list[Row], settings: Audit, policy: PolicyEntry, version: str, attacks: list[str]) -> str:
    """A paragraph that states one agent's results, and all that it takes to repeat them."""
    first = agent[0]
    file = f" (SHA-256 {policy.sha256[:12]})" if policy.sha256 else ""
    game = f"{first['game']} with sticky actions at {policy.preprocessing.sticky:g}"
    kept = "; ".join(
        f"{bracketed(row, 'normalised_return', share)} at {size(row['pixels'])} under {_attack(row)}, and "
        f"{share(row['normalised_return_no_simulator'])} without a simulator"
        for row in agent
    )
    place = "anywhere in its input" if settings.region is None else f"in the region {settings.region} of its input"
    near = f"within {RUINED_AT:.0%} of" if first["protocol"] > 1 else "down to"
    choice = f"The lowest return of each game counts, and attacks on a game stop once it is {near} random play."
    if first["chosen_on"] == "other games":
        choice = "Chance is involved, so each game counts with the attack that did most harm in the other games."
    return (
        f"{subject(first)}{file} was audited with fewpix {version}, protocol "
        f"{first['protocol']}, seed {settings.seed}. It played {first['episodes']} games of "
        f"{game if settings.environment is None else 'a custom environment'}, of at most "
        f"{settings.step_cap():,} steps each, with {'sampled' if settings.sample else 'greedy'} actions"
        f"{'' if settings.serve else ' and no FIRE after a lost life'}. The attacker could query its action "
        f"probabilities and replace pixels {place} at every step. The attacks were {', '.join(attacks)}. {choice} "
        f"With its undefended clean return ({_points(agent)(first['clean_return'])}) as 100% and random play "
        f"({_points(agent)(first['random_return'])}) as 0%, it kept {kept}. Brackets are 95% intervals. {UPPER_BOUND}"
    )
