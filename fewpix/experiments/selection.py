"""Choosing some of a run's contestants for a report. It hides rows, and changes nothing in those that remain.

Names are those of the tables, and in `attack` an optimizer's name stands for all its triggers and thresholds. Figures
that do not tell contestants apart are left out, and so are transfer matrices. Audits and spectra have no contestants.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from ..analysis.rows import Row
from ..components.specs import split_list
from ..errors import FewpixError, unknown
from ..report.tables import NAME, Column, TextTable, names_in, slug, whole
from ..runs.manifest import hashed
from .summaries.contestants import name, plain_name

_CONDITIONS = dict.fromkeys(("trigger", "threshold", "surrogate", "train_episodes", "pixels"))


def chosen_names(rows: list[Row], wanted: str | Iterable[str]) -> list[str]:
    """The names in the tables of the contestants that are asked for, in the order of the rows.

    A name that no table has in full stands for that method with any trigger, threshold, surrogate or training.
    """
    texts = split_list(wanted) if isinstance(wanted, str) else list(wanted) if isinstance(wanted, Iterable) else []
    if not texts or not all(isinstance(text, str) for text in texts):
        raise FewpixError("Name at least one contestant, as the tables do, such as 'ga + previous,recall'.")
    methods = {name(row): name(row | _CONDITIONS | {"access": "black-box"}) for row in rows}
    found = set()
    for text in texts:
        in_full = {full for full in methods if plain_name(full) == plain_name(text)}
        as_method = {full for full, method in methods.items() if plain_name(method) == plain_name(text)}
        if not in_full and not as_method:
            raise unknown("contestant", text, methods)
        found |= in_full or as_method
    return [full for full in methods if full in found]


def folder_name(names: Collection[str]) -> str:
    """The folder of a selection's report. Each selection has its own, so that no figure is left over from another."""
    return re.sub("-+", "-", f"only-{slug(' '.join(sorted(names)))[:40]}-{hashed(sorted(names))[:4]}")


def narrowed(tables: Iterable[TextTable], names: Collection[str]) -> list[TextTable]:
    """The tables with only these contestants' lines. In a ranking, each line states its place among all."""
    made = []
    for table in tables:
        kept = [i for i, row in enumerate(table.rows) if NAME in row and _is_about(row, names)]
        if not kept:
            continue
        rows, values, columns = [table.rows[i] for i in kept], [table.values[i] for i in kept], list(table.columns)
        if table.rank:
            count = max(row[table.rank] or 0 for row in table.values)
            places = [f"{row[table.rank]} of {count}" if row[table.rank] else "-" for row in values]
            rows = [{NAME: row[NAME], "rank": place} | row for row, place in zip(rows, places, strict=True)]
            columns.insert(1, Column("rank", table.rank, whole, "among all of the run's contestants", "always"))
        winner = kept.index(table.winner) if table.winner in kept else None
        made.append(replace(table, rows=rows, values=values, columns=columns, winner=winner, rank=None))
    return made


def _is_about(row: dict[str, str], names: Collection[str]) -> bool:
    return any(each in names for each in [row[NAME], *names_in(row)])
