"""Fills a run folder: the same for a new run and a resumed one, and for every kind of experiment."""

import json
from collections.abc import Iterator
from typing import Any, Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from ..errors import FewpixError, check_number
from .folder import PathLike, RunFolder, write_atomically
from .reader import Run
from .workers import Failure, Job, Runner, open_workers


class Plan(Protocol):
    """An experiment, checked and ready."""

    def manifest(self) -> dict[str, Any]:
        """The content of `run.json`."""

    def stages(self, folder: RunFolder) -> Iterator[tuple[str, list[Job]]]:
        """Titled lists of jobs. Each list may depend on what the earlier ones have stored."""


class IncompleteRun(FewpixError):
    """Some units failed. The rest is stored and reported, and is in `run`."""

    def __init__(self, run: Run) -> None:
        causes = {failure["cause"]: failure["unit"] for failure in reversed(run.failures)}
        lines = [f"{unit}: {cause}" for cause, unit in reversed(causes.items())][:5]
        super().__init__(
            "\n".join(
                [
                    *lines,
                    f"{len(run.failures)} units failed; see {run.path / 'failures.json'}, then resume the run.",
                ]
            )
        )
        self.run = run


def execute(
    plan: Plan,
    where: RunFolder | PathLike | None,
    *,
    workers: int | None,
    scheduler: str | None,
    progress: bool,
) -> Run:
    """Do the units that are missing, in an existing folder or a new one, and write the report."""
    if workers is not None:
        check_number("workers", workers, 1, whole=True)
    with open_workers(workers, scheduler) as runner:
        folder = where if isinstance(where, RunFolder) else RunFolder.create(where, plan.manifest())
        kept = f"Finished units are kept: `fewpix resume {folder.path}` does the rest."
        try:
            with folder.locked():
                failures = _fill(plan, folder, runner, progress)
                (folder.path / "failures.json").unlink(missing_ok=True)
                if failures:
                    write_atomically(folder.path / "failures.json", json.dumps(failures, indent=1).encode())
                run = Run(folder.path)
                run.write_report()
        except OSError as error:
            raise FewpixError(f"Cannot write to {folder.path}: {error.strerror or error}. {kept}") from error
        except KeyboardInterrupt:
            raise KeyboardInterrupt(kept) from None
    if failures:
        raise IncompleteRun(run)
    return run


def _fill(plan: Plan, folder: RunFolder, runner: Runner, show: bool) -> list[dict[str, str]]:
    failures = []
    columns = ("{task.description}", BarColumn(24), MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(stderr=True, quiet=not show)
    with Progress(
        *columns, console=console, redirect_stdout=False, redirect_stderr=False, refresh_per_second=2
    ) as bars:
        for title, jobs in plan.stages(folder):
            missing = [job for job in jobs if not folder.file(job.name).exists()]
            bar = bars.add_task(title, total=len(jobs), completed=len(jobs) - len(missing))
            if not console.is_terminal:  # a log gets no moving bar
                console.print(f"{title}: {len(missing)} units to do in {folder.path}", markup=False, soft_wrap=True)
            for job, outcome in runner(missing):
                if isinstance(outcome, Failure):
                    failures.append({"unit": job.description, "cause": outcome.cause, "traceback": outcome.traceback})
                else:
                    folder.store(job.name, outcome)
                bars.advance(bar)
    return failures
