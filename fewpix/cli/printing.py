"""A run's results on stdout: its headlines, and one table of the few columns that answer its question."""

import json
import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console

    from ..experiments.run import Run
    from ..report.styles import ContestantStyles
    from ..report.tables import TextTable

_WIDTH = 100
_PLAIN = ("success", "verdict", "fair rival")  # the headings that need no legend on a terminal


def print_run(run: "Run", as_json: bool) -> None:
    """Print a run's headlines and table, or its rows as JSON, with its notes on stderr."""
    if as_json:
        results = {"rows": run.rows, "overall": run.overall} if run.overall else {"rows": run.rows}
        click.echo(json.dumps(results, allow_nan=False))
    else:
        _print_results(run)
    for note in run.notes:
        click.echo(f"Note: {note}", err=True)


def print_outcome(run: "Run", as_json: bool) -> None:
    """Print where the run's page or folder is, and what falls short of its requirements."""
    page = run.report_path / "report.html"
    is_current = (
        page.exists() and page.stat().st_mtime >= (run.path / "run.json").stat().st_mtime
    )  # not with --no-report
    click.echo(f"Report: {page}" if is_current else f"Run: {run.path}", err=as_json)
    if run.unmet:
        click.echo("\n".join(f"Failed: {sentence}" for sentence in run.unmet), err=True)


def printed_tables(run: "Run") -> list["TextTable"]:
    """The tables that a terminal prints: any that stand apart, and then the others as one."""
    tables = [table for table in run.text_tables if any(column.terminal != "never" for column in table.columns)]
    overall = [table for table in tables if table.overall]
    if overall and sum(len(table.rows) for table in tables if not table.overall) > run.kind.most_printed:
        tables = overall
    together = [table for table in tables if not table.apart]
    parts = [[table] for table in tables if table.apart] + ([together] if together else [])
    return [_joined(part, run.styles) for part in parts]


def _joined(tables: list["TextTable"], styles: "ContestantStyles") -> "TextTable":
    """The tables as one, with the columns that a terminal prints. A long ranking has its main rows, numbered."""
    from ..report.tables import Column, TextTable, whole

    varied = [heading for heading in tables[0].scope if len({table.scope[heading] for table in tables}) > 1]
    columns = {heading: Column(heading, heading, terminal="always") for heading in varied}
    if any(map(styles.minor_rows, tables)):
        columns["#"] = Column("#", "rank", whole, terminal="always")
    rows = []
    for table in sorted(tables, key=lambda table: -len(table.columns)):
        columns |= {column.heading: column for column in table.columns if column.heading not in columns}
    for table in tables:
        left_out = styles.minor_rows(table)
        for i, row in enumerate(table.rows):
            if i not in left_out:
                rows.append((table.scope if i == 0 else {}) | {"#": str(i + 1) if table.rank else ""} | row)
    printed = [column for column in columns.values() if column.terminal != "never"]
    printed.sort(key=lambda column: column.heading == "verdict")
    return TextTable("", [{column.heading: row.get(column.heading, "") for column in printed} for row in rows], printed)


def fitted(table: "TextTable", width: int) -> dict[str, list[str]]:
    """Return each column's lines, heading first, under its heading.

    Until they fit, the intervals go except the main measure's, the headings wrap, and the optional columns go. On a
    narrow terminal the last intervals go too, and then the numbers from the right.
    """
    from ..report.tables import INTERVAL, NAME

    grid = {heading: [heading, *(row[heading] for row in table.rows)] for heading in table.rows[0]}

    def too_wide() -> bool:
        return sum(max(map(len, "\n".join(cells).split("\n"))) + 2 for cells in grid.values()) - 2 > width

    def drop_intervals(headings: list[str]) -> None:
        for heading in reversed(headings):
            if too_wide() and heading in grid:
                grid[heading] = [INTERVAL.sub("", cell) for cell in grid[heading]]

    def drop(headings: list[str]) -> None:
        for heading in reversed(headings):
            if too_wide():
                grid.pop(heading, None)

    if NAME in grid:
        grid[NAME] = [cell.replace(" = ", "\n= ") for cell in grid[NAME]]
    ranged = [column for column in table.columns if column.show and any(map(INTERVAL.search, grid[column.heading]))]
    drop_intervals([column.heading for column in ranged if column.show is not ranged[0].show])
    if too_wide():
        for heading, cells in grid.items():
            cells[0] = textwrap.fill(
                heading, max(1, *map(len, cells[1:])), break_long_words=False, break_on_hyphens=False
            )
    drop([column.heading for column in table.columns if column.terminal == "if room"])
    drop_intervals([column.heading for column in ranged])
    drop([heading for heading in table.numeric if heading != "#"][1:])
    return grid


def _print_results(run: "Run") -> None:
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    console.width = min(console.width, _WIDTH) if console.is_terminal else _WIDTH
    for headline in run.headlines:
        console.print(headline)
    for table in printed_tables(run):
        _print_table(table, console)


def _print_table(text: "TextTable", console: "Console") -> None:
    from rich import box
    from rich.table import Column, Table

    from ..report.tables import legend

    grid = fitted(text, console.width)
    columns = [
        Column(cells[0], justify="right" if heading in text.numeric else "left", overflow="fold")
        for heading, cells in grid.items()
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    lines = list(zip(*grid.values(), strict=True))[1:]
    for line in lines:
        table.add_row(*line)
    console.print("", table)
    shown = [column for column in text.columns if column.heading in grid]
    shown = [replace(column, meaning="") if column.heading in _PLAIN else column for column in shown]
    rows = [dict(zip(grid, line, strict=True)) for line in lines]
    if explanation := legend([replace(text, rows=rows, columns=shown)]):
        console.print(explanation, style="dim")
