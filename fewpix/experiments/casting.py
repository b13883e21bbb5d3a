"""Whom the report of a searching experiment features: the leaders, the baseline and the user's own."""

from collections import defaultdict
from statistics import mean

from ..analysis.rows import Row
from ..report.cast import Cast
from .search_kind import groups, is_contender, name

_FEW = 6  # a run with no more contestants features them all
_LEADERS, _MOST_OWN = 3, 4


def cast_of(rows: list[Row], overall: list[Row], rank: str, baseline: str | None = None) -> Cast:
    """Contestants stand in the order of their mean `rank`: over the overall rankings, if there are any."""
    ranks = defaultdict(list)
    for row in overall or rows:
        if row.get(rank):
            ranks[name(row)].append(row[rank])
    everyone = {name(row): row for row in sorted(rows, key=lambda row: row["contestant"])}
    names = sorted(everyone, key=lambda own: mean(ranks[own]) if own in ranks else len(rows) + 1)
    families = {own: name(row | {"threshold": None}) for own, row in everyone.items()}
    own = [each for each in names if everyone[each].get("own")]
    featured = names
    if len(set(families.values())) > _FEW:
        winners = [name(row) for group in groups(overall or rows) for row in group if row.get(rank) == 1]
        first = sorted(set(winners), key=names.index)[:_LEADERS]
        leaders = first + [each for each in names if each not in first and is_contender(everyone[each])]
        by_family = {families[each]: each for each in leaders}
        chosen = [*list(by_family.values())[:_LEADERS], *own[:_MOST_OWN]]
        featured = sorted(chosen, key=names.index)
    return Cast(names, featured, baseline=baseline if baseline in everyone else None, own=own, families=families)
