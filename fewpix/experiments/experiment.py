"""Settings that can be run. Importing this is quick, as `fewpix --help` needs."""

import os
from typing import TYPE_CHECKING

from .options import frozen_options
from .settings import Execution, Settings

if TYPE_CHECKING:
    from .run import Run


@frozen_options
class Experiment(Settings):
    """The base of every kind's settings."""

    def run(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        workers: int | None = Execution.workers,
        scheduler: str | None = Execution.scheduler,
        progress: bool = False,
        report: bool = Execution.report,
    ) -> "Run":
        """Check everything, do the work, and write the report. Raises `IncompleteRun` if a unit failed.

        Args:
            out: a new or empty folder; by default a uniquely named one under `runs/`.
            workers: local processes, one per core by default. With 1, all work is done in this process.
            scheduler: the address of a Dask scheduler to use instead.
            progress: show it on stderr.
            report: write the tables, figures and page too.
        """
        from .running import start

        return start(self, out, Execution(workers=workers, scheduler=scheduler, report=report), progress=progress)
