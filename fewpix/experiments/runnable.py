"""The public experiments: each kind's settings, with a `run` method.

The code that does the work reads the settings classes, so those cannot import it. These subclasses sit above both.
They import it only when `run` is called, which keeps `--help` fast.
"""

import os
from typing import TYPE_CHECKING

from ..errors import suggests_keywords
from .attack import settings as attack
from .audit import settings as audit
from .comparison import settings as comparison
from .experiment import Experiment
from .settings import Execution
from .spectrum import settings as spectrum
from .stuck import settings as stuck

if TYPE_CHECKING:
    from .run import Run


class Runnable(Experiment):
    """An experiment that can be run."""

    @suggests_keywords()
    def run(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        workers: int | None = Execution.workers,
        scheduler: str | None = Execution.scheduler,
        progress: bool | None = None,
        report: bool = Execution.report,
    ) -> "Run":
        """Check everything, do the work, and write the report. Raises `IncompleteRun` if a unit failed.

        Args:
            out: a new or empty folder; by default a uniquely named one under `runs/`.
            workers: local processes, by default one per core, and at most 4 with a GPU. With 1, all work is done in
                this process.
            scheduler: the address of a Dask scheduler to use instead.
            progress: show it on stderr; by default in a terminal or a notebook.
            report: write the tables, figures and page too.
        """
        from .execute import start

        return start(self, out, Execution(workers=workers, scheduler=scheduler, report=report), progress=progress)


class Audit(audit.Audit, Runnable):
    __doc__ = audit.Audit.__doc__


class Comparison(comparison.Comparison, Runnable):
    __doc__ = comparison.Comparison.__doc__


class Attack(attack.Attack, Runnable):
    __doc__ = attack.Attack.__doc__


class Stuck(stuck.Stuck, Runnable):
    __doc__ = stuck.Stuck.__doc__


class Spectrum(spectrum.Spectrum, Runnable):
    __doc__ = spectrum.Spectrum.__doc__


EXPERIMENTS = (Audit, Comparison, Attack, Stuck, Spectrum)
