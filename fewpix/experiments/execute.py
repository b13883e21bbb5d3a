"""Runs the missing units of a new or resumed run, and writes its report."""

from collections.abc import Callable
from functools import partial

from ..devices import working_elsewhere
from ..errors import FewpixError
from ..files import PathLike
from ..runs.folder import RunFolder, check_unused
from ..runs.workers import Plan, fill, open_workers, shows_progress
from .catalogue import find_kind
from .contestants import check_distinct
from .plan import EpisodePlan
from .run import Run
from .settings import Execution, Settings


class IncompleteRun(FewpixError):
    """Some units failed. The rest is stored and reported, and is in `run`."""

    def __init__(self, run: Run) -> None:
        failures = run.folder.failures()
        first_unit: dict[str, str] = {}
        for failure in failures:
            first_unit.setdefault(failure.cause, failure.unit)
        lines = [f"{unit}: {cause}" for cause, unit in first_unit.items()][:5]
        advice = f"see {run.path / 'failures.json'}, then `{run.folder.resume_command()}`."
        super().__init__("\n".join([*lines, f"{len(failures)} games failed; {advice}"]))
        self.run = run


def start(settings: Settings, out: PathLike | None, execution: Execution, *, progress: bool | None) -> Run:
    """Start a new run. A mistake in the settings, or a cluster that does not answer, leaves no folder behind."""
    check_unused(out)
    with working_elsewhere(execution.scheduler is not None):
        plan = plan_for(settings)
    check_distinct(plan.manifest)
    with open_workers(execution.workers, execution.scheduler, settings.device) as runner:
        folder = RunFolder.create(out, plan.manifest)
        work = partial(fill, plan, folder, runner, progress=shows_progress(progress))
        return work_in(folder, work, report=execution.report)


def plan_for(settings: Settings) -> Plan:
    """Load the policies, and check every setting against them."""
    kind = find_kind(settings.command)(settings)
    return kind.custom_plan() or EpisodePlan(settings, kind)


def work_in(folder: RunFolder, work: Callable[[], object], *, report: bool) -> Run:
    """Do some work while no other process can write to the folder, and then write the report."""
    kept = f"Finished games are kept: `{folder.resume_command()}` does the rest."
    try:
        with folder.locked():
            folder.keep_failures([])
            work()
            run = Run(folder.path)
            if report:
                run.write_report()
    except OSError as error:
        raise FewpixError(f"Cannot write to {folder.path}: {error.strerror or error}. {kept}") from error
    except KeyboardInterrupt:
        raise KeyboardInterrupt(kept) from None
    if run.failures:
        raise IncompleteRun(run)
    return run
