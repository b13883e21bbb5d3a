"""A run's results on stdout."""

import json
import re
import textwrap
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console

    from ..experiments.run import Run
    from ..report.tables import TextTable

_WORDS = ("verdict", "by ERT")
_HEADING = 13  # letters on a line, on a narrow terminal
_INTERVAL = re.compile(r"(?<=[\d%]) \[[^\[\]]+, [^\[\]]+\](?=( steps)?$)")


def print_run(run: "Run", as_json: bool) -> None:
    """Print a run's tables and findings, or its rows as JSON, with its notes on stderr."""
    if as_json:
        results = {"rows": run.rows, "overall": run.overall} if run.overall else {"rows": run.rows}
        click.echo(json.dumps(results, allow_nan=False))
    else:
        _print_tables(run)
    for note in run.notes:
        click.echo(f"Note: {note}", err=True)
    page = run.path / "report.html"
    click.echo(f"Report: {page}" if page.exists() else f"Run: {run.path}", err=as_json)


def fitted(grid: list[list[str]], minors: Sequence[str], width: int) -> list[list[str]]:
    """Fit a table to a width: transpose it if that is enough, and otherwise drop its minor columns.

    If that is not enough, its long headings wrap, and then one column after another loses its intervals.
    """

    def fits(lines: list[list[str]]) -> bool:
        columns = ("\n".join(column).split("\n") for column in zip(*lines, strict=True))
        return sum(max(map(len, column)) + 2 for column in columns) - 2 <= width

    turned = [list(column) for column in zip(*grid, strict=True)]
    if not fits(grid) and fits(turned):
        return turned
    for minor in minors:
        if minor in grid[0] and not fits(grid):
            grid = [[cell for cell, heading in zip(line, grid[0], strict=True) if heading != minor] for line in grid]
    if not fits(grid):
        grid = [["\n".join(textwrap.wrap(heading, _HEADING)) for heading in grid[0]], *grid[1:]]
    for column in range(len(grid[0])):
        if not fits(grid):
            grid = [[_INTERVAL.sub("", cell) if i == column else cell for i, cell in enumerate(line)] for line in grid]
    return grid


def _print_tables(run: "Run") -> None:
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    shown = [table for table in run.text_tables if not table.folded]
    for overall, tables in groupby(shown, attrgetter("overall")):
        styles = run.kind.styles(run.rows, run.overall)
        for table in tables:
            _print_table(console, table, styles.minor_rows(table))
        console.print(run.kind.overall_legend if overall else run.kind.legend, style="dim", end="\n\n")
    if folded := len(run.text_tables) - len(shown):
        console.print(f"The report has {folded} more tables, for each policy by itself.", style="dim")
    for finding in run.kind.overall_findings(run.overall) if folded else run.findings:
        console.print(finding)


def _print_table(console: "Console", text: "TextTable", left_out: set[int]) -> None:
    """Print one table. If rows are left out of a ranking, the rest are shown with their ranks."""
    from rich import box
    from rich.table import Column, Table

    rows = [{"#": str(i + 1)} | row for i, row in enumerate(text.rows) if i not in left_out] if left_out else text.rows
    headings, *lines = fitted([list(rows[0]), *(list(row.values()) for row in rows)], text.minor, console.width)
    name_column = 1 if left_out else 0
    columns = [
        Column(heading, justify="left" if i == name_column or heading in _WORDS else "right", overflow="fold")
        for i, heading in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for line in lines:
        table.add_row(*line)
    console.print(text.title, style="bold")
    console.print(table)
    if left_out:
        console.print(f"{len(rows)} of {len(text.rows)} rows. The report has them all.", style="dim")
    console.print()
