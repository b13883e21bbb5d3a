"""An audit's tables, the model card among them."""

from collections.abc import Iterator
from dataclasses import replace

from ...analysis.rows import Row, grouped
from ...preprocessing import applied
from ...report.tables import Column, TextTable, bracketed, format_for, percent, tenths, whole
from ...runs.manifest import PolicyEntry
from ..options import spelled
from ..summaries.returns import share
from ..summaries.wording import KEPT, region_words, verdict_column
from .protocol import BY_NAME, SIMULATOR
from .settings import NONE, RUINED_AT, Audit
from .wording import AGENT, PROVED_THREAT, UPPER_BOUND, best_first, points, proof, size, subject

_MOST_UNFOLDED = 8  # agents and defences
_PIXELS = Column("pixels", "pixels", whole)
_KEPT = replace(KEPT, meaning="0% is random play, and 100% clean play without a defence")
_AMPLITUDE = Column(
    "least amplitude",
    "least_amplitude",
    whole,
    "the grey levels by which one pixel must change to flip a confident action, as a geometric mean",
    "always",
)
_PROVED = Column(
    "proved",
    "proved_games",
    whole,
    f"the games whose worst case is exact, for {PROVED_THREAT}",
    "always",
    lambda row: f"{row['proved_games']} of {row['episodes']}" if row["proved_games"] else "",
)


def tables(rows: list[Row]) -> Iterator[TextTable]:
    """The worst cases, those without a simulator if they differ, the tests between rivals, and what was played."""
    yield _worst_cases("Return kept under the worst attack", rows, "")
    if any(row["normalised_return"] != row["normalised_return_no_simulator"] for row in rows):
        yield _worst_cases("Without a simulator", rows, "_no_simulator")
    many = len(grouped(rows, ("policy", "defence"))) > _MOST_UNFOLDED
    for rivals in grouped(rows, ["game"]):
        if any(row["verdict"] for row in rivals):
            yield replace(_rivals(rivals), folded=many)
    if names := {name for row in rows for name in row["attacks"]}:
        yield _explanations(names, {name for row in rows for name in row["attacks_with_weights"]})


def _rivals(rivals: list[Row]) -> TextTable:
    gain = f"the attacked return behind the defence minus that without it, with {RUINED_AT:.0%} kept as the least"
    columns = [
        *(AGENT, _PIXELS, _KEPT, Column("defence gain", "defence_gain", points(rivals), gain)),
        *(verdict_column("the share kept"), _AMPLITUDE),
        replace(verdict_column("the least amplitude", "least_amplitude_verdict"), heading="verdict on amplitude"),
    ]
    ordered = sorted(rivals, key=lambda row: (row["pixels"], row["rank"] or len(rivals)))
    title = f"Which is more robust: {rivals[0]['game'] or 'all agents'}"
    return TextTable.of(title, [replace(column, terminal="never") for column in columns], ordered)


def _worst_cases(title: str, rows: list[Row], suffix: str) -> TextTable:
    """A line for each agent and defence, with columns for each size. A terminal prints the one without a `suffix`."""
    lines, key = [], f"normalised_return{suffix}"
    for agent in grouped(best_first(rows), ("policy", "defence")):
        line = dict(agent[0])
        for row in agent:
            line |= {f"{key}_at_{row['pixels']}{end}": row[key + end] for end in ("", "_low", "_high")}
            if row[key] is None:
                line[f"attacked_return_at_{row['pixels']}"] = None if suffix else row["attacked_return"]
        attacks = dict.fromkeys(row[f"worst_attacks{suffix}"] for row in agent)
        lines.append(line | {f"worst_attacks{suffix}": "; ".join(attacks)})
    columns = [AGENT, Column("unattacked return", "defended_return", points(rows), terminal="if room")]
    for i, pixels in enumerate(sorted({row["pixels"] for row in rows})):
        meaning = "" if i else f"an upper bound unless proved, where {_KEPT.meaning}"
        kept = Column(f"kept at {size(pixels)}", f"{key}_at_{pixels}", share, meaning, "always", summary_key=key)
        columns.append(kept)
        columns.append(Column(f"return at {size(pixels)}", f"attacked_return_at_{pixels}", points(rows), "", "always"))
    worst = Column("worst attacks", f"worst_attacks{suffix}", None, "each with the games in which it counts", "if room")
    if suffix:
        return TextTable.of(title, [replace(column, terminal="never") for column in (*columns, worst)], lines)
    return TextTable.of(title, [*columns, _PROVED, _AMPLITUDE, worst], lines)


def _explanations(played: set[str], with_weights: set[str]) -> TextTable:
    """What each of these attacks does, and what it needed beyond the agent's action probabilities."""
    lines = []
    for name, recipe in BY_NAME.items():
        if name in played:
            needs = ["a simulator"] * (recipe.access == SIMULATOR) + ["the weights"] * (name in with_weights)
            lines.append({"attack": name, "about": recipe.about, "needs": " and ".join(needs)})
    needs_what = "what it used besides action probabilities. A simulator lets it play ahead in a copy of the game"
    columns = [Column("attack", "attack"), Column("what it does", "about"), Column("needs", "needs", None, needs_what)]
    return TextTable.of("The attacks that were played", columns, lines)


def attacks_table(rows: list[Row]) -> TextTable:
    """The table of each attack's own figures, given the rows of those that played."""
    show = format_for(rows, "clean_return", "attacked_return_at_least")

    def attacked(row: Row) -> str:
        return ("at least " if row["abandoned"] else "") + show(row["attacked_return_at_least"])

    stopped = "games that were stopped once they could not end below an earlier attack's"
    columns = [
        AGENT,
        Column("attack", "attack"),
        _PIXELS,
        Column("games", "games", whole),
        Column("abandoned", "abandoned", whole, stopped),
        Column("clean return", "clean_return", show),
        Column("attacked return", "attacked_return_at_least", show, text=attacked),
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
        return "all 256" if row["safe_frames_exact"] else "some"

    columns = [AGENT, Column("frames that no pixel flips", "safe_frames", percent)]
    columns.append(Column("values tried", "safe_frames_exact", text=values))
    firsts = [agent[0] for agent in grouped(rows, ("policy", "defence"))]
    return TextTable.of("One pixel, on evenly spaced frames of each clean game", columns, firsts)


def card(agent: list[Row], settings: Audit, policy: PolicyEntry, defence: str, version: str) -> TextTable:
    """One agent's results, and all that it takes to repeat them. `defence` describes its filter."""
    first, show = agent[0], points(agent)
    played, with_weights = agent[-1]["attacks"], agent[-1]["attacks_with_weights"]
    place = "anywhere" if settings.region is None else f"in the region {region_words(settings.region)}"
    lines = {
        "agent": with_hash(first["policy"], policy.sha256),
        "defence": defence,
        "audit": f"fewpix {version}, protocol {first['protocol']} ({settings.effort}), seed {settings.seed}",
        "games": f"{first['episodes']} of {first['game'] if settings.environment is None else 'a custom environment'}, "
        f"of at most {settings.step_cap():,} steps, with {'sampled' if settings.sample else 'greedy'} actions"
        f"{'' if settings.serve else ' and no FIRE after a lost life'}",
        "set-up": _set_up(policy, is_atari=settings.environment is None),
        "threat": f"pixels replaced {place} in the input, at every step",
        "attacks played": ", ".join(played) or NONE,
        "attacks that used the weights": ", ".join(with_weights) or NONE,
        "scale": f"100% is the undefended clean return, {show(first['clean_return'])}, and 0% random play, "
        f"{show(first['random_return'])}",
        **{f"kept at {size(row['pixels'])}": _card_result(row) for row in agent},
        "proved": f"{proof(first)}, for {PROVED_THREAT}" if first["proved_games"] else "nothing",
        "least amplitude": bracketed(first, "least_amplitude", whole),
        "note": f"Brackets are 95% intervals. {_choice(first)} {UPPER_BOUND}",
    }
    shown = [{"item": item, "value": value} for item, value in lines.items() if value not in ("", "-")]
    return TextTable(f"Few-pixel robustness of {subject(first)}", shown)


def with_hash(label: str, sha256: object) -> str:
    """The label of an agent or a defence, with the beginning of its file's hash if it has one."""
    return f"{label} (SHA-256 {str(sha256)[:12]})" if sha256 else label


def _card_result(row: Row) -> str:
    if row["normalised_return"] is None:
        return "-"
    bound = "" if row["proved_games"] == row["episodes"] else "at most "
    return (
        f"{bound}{bracketed(row, 'normalised_return', share)}; {share(row['normalised_return_no_simulator'])} without "
        f"a simulator; worst attack by games: {row['worst_attacks']}"
    )


def _set_up(policy: PolicyEntry, *, is_atari: bool) -> str:
    """The preprocessing, and whatever else was given or assumed when the policy was loaded."""
    facts = applied(vars(policy.preprocessing) | policy.assumed | policy.options, atari=is_atari)
    stated = {key: value for key, value in facts.items() if value is not None and key not in ("game", "weights")}
    return ", ".join(f"{key}={spelled(value)}" for key, value in stated.items())


def _choice(row: Row) -> str:
    """A sentence on which attack counts in a game."""
    if row["chosen_on"] == "other games":
        return "Chance is involved, so each game counts with the attack that did most harm in the other games."
    near = f"within {RUINED_AT:.0%} of" if row["protocol"] > 1 else "down to"
    return f"The lowest return of each game counts, and attacks on a game stop once it is {near} random play."
