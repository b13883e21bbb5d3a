"""Fills a run folder with the units that it lacks."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from .folder import FailedUnit, RunFolder
from .manifest import Manifest
from .workers import Failure, Job, Runner


class Stage(NamedTuple):
    """Jobs that can be done in any order. Each is one game. Stages with the same title share a progress bar."""

    title: str
    jobs: list[Job]


class Plan(Protocol):
    """An experiment, checked and ready."""

    @property
    def manifest(self) -> Manifest:
        """The content of a new run's `run.json`."""

    def changed_policies(self, folder: RunFolder) -> list[int]:
        """The places of the policies that no longer answer as they did in a stored run."""

    def stages(self, folder: RunFolder) -> Iterator[Stage]:
        """Each stage may depend on what the earlier ones have stored."""


def fill(plan: Plan, folder: RunFolder, runner: Runner, *, progress: bool) -> None:
    """Do the missing units. One that fails is listed in the folder, and stops no other."""
    failures = []
    columns = ("{task.description}", BarColumn(24), MofNCompleteColumn(), "games", TimeElapsedColumn())
    console = Console(stderr=True, quiet=not progress)
    with Progress(
        *columns, console=console, redirect_stdout=False, redirect_stderr=False, refresh_per_second=2
    ) as bars:
        for title, jobs in plan.stages(folder):
            if not jobs:
                continue
            missing = list({job.name: job for job in jobs if not folder.has(job.name)}.values())
            bar = next((own for own in bars.tasks if own.description == title), None)
            if bar is None:
                bars.add_task(title, total=0)
                bar = bars.tasks[-1]
                if not console.is_terminal:  # a log gets no moving bar
                    line = f"{title}: {len(missing)} of {len(jobs)} games to do in {folder.path}"
                    console.print(line, markup=False, soft_wrap=True)
            bars.update(bar.id, total=(bar.total or 0) + len(jobs), advance=len(jobs) - len(missing))
            for job, outcome in runner(missing):
                if isinstance(outcome, Failure):
                    failures.append(FailedUnit(job.description, outcome.cause, outcome.traceback))
                else:
                    folder.store(job.name, outcome)
                bars.advance(bar.id)
    folder.keep_failures(failures)
