"""A run's results on stdout."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import click

import fewpix

if TYPE_CHECKING:
    from ..runs.reader import Run


def show_run(work: Callable[[], "Run"], as_json: bool) -> None:
    """Do the work and print what there is, even if some units failed."""
    try:
        with redirect_stdout(sys.stderr):  # whatever a plug-in prints stays out of the results
            run = work()
    except fewpix.IncompleteRun as error:
        _print(error.run, as_json)
        raise
    _print(run, as_json)


def _print(run: "Run", as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"rows": run.rows}, allow_nan=False))
    else:
        _print_tables(run)
    for note in run.notes:
        click.echo(f"Note: {note}", err=True)
    click.echo(f"Report: {run.path / 'report.html'}", err=as_json)


def _print_tables(run: "Run") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from ..report.tables import LEGENDS, readable

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    for title, rows in readable(run):
        columns = [
            Column(key, justify="left" if i == 0 or key == "verdict" else "right", overflow="fold")
            for i, key in enumerate(rows[0])
        ]
        table = Table(
            *columns,
            title=title,
            title_justify="left",
            title_style="bold",
            box=box.SIMPLE_HEAD,
            pad_edge=False,
            collapse_padding=True,
        )
        for row in rows:
            table.add_row(*row.values())
        console.print(table)
    console.print(LEGENDS[run.command], style="dim")
    for finding in run.findings:
        console.print(finding)
