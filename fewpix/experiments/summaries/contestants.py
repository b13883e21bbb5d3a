"""Contestants in rows of results: their names, the groups that are ranked, and whom a report features."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from statistics import mean

import pandas as pd

from ...analysis.rows import Row, grouped
from ...report.styles import ContestantStyles
from ...report.tables import Column, TextTable
from ..contestants import Contestant
from ..results import Results

NO_FRAME = "the trigger selected no frame. Try --threshold mean, or a share such as --threshold 25%."
_FEW = 6  # a run with no more contestants features them all
_LEADERS, _MOST_OWN, _MOST_RIVALS = 3, 4, 2  # together, as many as there are colours


def name(row: Row) -> str:
    """The name of a row's contestant, such as "ga + previous"."""
    return Contestant.of(row).name


def plain_name(text: str) -> str:
    """A contestant's name in the form in which a user's spelling of it is compared."""
    return "".join(text.lower().split()).removesuffix("+random")


def described_by(row: Row) -> Row:
    """The columns that say who a row's contestant is, whatever the policy."""
    described = {"contestant", *Contestant.__dataclass_fields__}
    return {key: value for key, value in row.items() if key.partition(".")[0] in described}


def provenance_columns(results: Results, row: Row) -> Row:
    """The columns `oracle`, which answered the queries, and `own`: whether a component is the user's code."""
    parts = results.folder.manifest.identities[row["contestant"]].parts
    users_code = any(parts.get(field, {}).get("code") for field in ("optimizer", "init"))
    return {"oracle": results.policy(row["policy"]).oracles.get(row["pixels"]), "own": users_code}


def training_columns(games: pd.DataFrame, train_episodes: int) -> Row:
    """The training columns of a contestant's units on one policy. Their shared training counts once."""
    if not train_episodes:
        return {}
    queries, seen = int(games.train_queries.iloc[0]), int(games.seen_in_training.sum())
    return {"train_episodes": train_episodes, "train_queries": queries, "seen_in_training": seen}


def groups(rows: Iterable[Row], *, by_policy: bool = True) -> list[list[Row]]:
    """The rows that are ranked against each other. A size or a threshold is a condition, not a rival.

    Baselines and white-box attacks compete at no size, so they form groups of their own, after a policy's others.
    """
    found: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        found.setdefault((by_policy and row.get("policy"), _size(row), row.get("threshold")), []).append(row)
    policies = [policy for policy, *_ in found]
    order = sorted(found, key=lambda key: (policies.index(key[0]), found[key][0].get("access") == "white-box"))
    return [found[key] for key in order]


def _size(row: Row) -> int | None:
    return None if row.get("access") == "white-box" else row.get("pixels")


def title(row: Row) -> str:
    """The title of a row's group, such as "pong-ppo, 4 pixels"."""
    return ", ".join([row["policy"], *conditions(row)])


def overall_title(row: Row, games: str | None = None) -> str:
    """The title of an overall row's group. On a suite, `games` is "test" or "tuning"."""
    agents = f"{row['agents']} {'agent' if row['agents'] == 1 else 'agents'}"
    return ", ".join([f"{agents} of the {games} games" if games else agents, *conditions(row)])


def conditions(row: Row) -> list[str]:
    """The size and the threshold of a row's group, in words, where it has them."""
    words = []
    if pixels := _size(row):
        words.append(f"{pixels} {'pixel' if pixels == 1 else 'pixels'}")
    if row.get("threshold") is not None:
        words.append(f"threshold {row['threshold']}")
    return words


def is_ranked(row: Row) -> bool:
    """Whether a row is of a few-pixel search. Baselines stand beside the ranking."""
    return Contestant.of(row).is_ranked


def is_dense(row: Row) -> bool:
    """Whether a row is of Carlini-Wagner, which perturbs the whole frame."""
    return row["access"] == "white-box" and not row["pixels"]


def with_unit(column: Column) -> Column:
    """A column of queries, in which Carlini-Wagner's are marked as the gradient steps that they are."""
    return replace(column, text=lambda row: column.cell(row) + (" steps" if is_dense(row) else ""))


def styles_of(rows: list[Row], overall: list[Row], rank: str, baseline: str | None = None) -> ContestantStyles:
    """The contestants' styles, in the order of their mean `rank`: over the overall rankings, if there are any.

    Rows that are marked as `chosen` by the user are all featured.
    """
    ranks = defaultdict(list)
    for row in overall or rows:
        if row[rank]:
            ranks[name(row)].append(row[rank])
    everyone = {name(row): row for row in sorted(rows, key=lambda row: row["contestant"])}
    names = sorted(everyone, key=lambda each: mean(ranks[each]) if each in ranks else len(rows) + 1)
    families = {each: name(row | {"threshold": None}) for each, row in everyone.items()}
    user_made = [each for each in names if Contestant.of(everyone[each]).own]
    rivals = {row["rival"] for row in overall if row.get("rival") in everyone}
    featured = names
    if len(set(families.values())) > _FEW and not rows[0].get("chosen"):
        winners = [name(row) for group in groups(overall or rows) for row in group if row[rank] == 1]
        first = sorted(set(winners), key=names.index)[:_LEADERS]
        leaders = first + [each for each in names if each not in first and is_ranked(everyone[each])]
        by_family = {families[each]: each for each in leaders}
        chosen = [*list(by_family.values())[:_LEADERS], *user_made[:_MOST_OWN]]
        featured = sorted({*chosen, *sorted(rivals, key=names.index)[:_MOST_RIVALS]}, key=names.index)
    baseline = baseline if baseline in everyone else None
    return ContestantStyles(names, featured, baseline=baseline, own={*user_made, *rivals}, families=families)


def transfer_matrices(rows: list[Row], measure: Column) -> list[TextTable]:
    """A table of victims by surrogates for each method and size, if there are several of both."""
    transferred = [row | {"method": name(row | {"surrogate": None})} for row in rows if Contestant.of(row).surrogate]
    transferred.sort(key=lambda row: row["contestant"])
    headings = dict.fromkeys(f"via {row['surrogate']}" for row in transferred)
    columns = [Column("victim", "policy"), *(Column(heading, heading, measure.show) for heading in headings)]
    tables = []
    for group in grouped(transferred, ["method", "pixels"]):
        lines = [
            {"policy": victim[0]["policy"]} | headings | {f"via {row['surrogate']}": row[measure.key] for row in victim}
            for victim in grouped(group, ["policy"])
        ]
        if len(lines) > 1 and len(headings) > 1:
            title = f"Transfer of {group[0]['method']}, n={group[0]['pixels']}: {measure.heading}"
            tables.append(TextTable.of(title, columns, lines))
    return tables
