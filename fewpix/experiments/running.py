"""Does a run's missing units and reports it: the same for a new run and a resumed one."""

from ..errors import FewpixError
from ..files import PathLike
from ..runs.driver import Plan, fill
from ..runs.folder import RunFolder, check_unused
from ..runs.workers import open_workers
from .kind import find_kind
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
        lines.append(f"{len(failures)} units failed; see {run.path / 'failures.json'}, then resume the run.")
        super().__init__("\n".join(lines))
        self.run = run


def plan_for(settings: Settings) -> Plan:
    """Load the policies, and check every setting against them."""
    return find_kind(settings.command)(settings).plan(settings)


def start(settings: Settings, out: PathLike | None, execution: Execution, *, progress: bool) -> Run:
    """A new run."""
    check_unused(out)
    return execute(plan_for(settings), out, execution, progress=progress)


def execute(plan: Plan, where: RunFolder | PathLike | None, execution: Execution, *, progress: bool) -> Run:
    """Do the units that are missing, in an existing folder or a new one, and write the report."""
    with open_workers(execution.workers, execution.scheduler) as runner:
        folder = where if isinstance(where, RunFolder) else RunFolder.create(where, plan.manifest())
        kept = f"Finished units are kept: `fewpix resume {folder.path}` does the rest."
        try:
            with folder.locked():
                fill(plan, folder, runner, progress=progress)
                run = Run(folder.path)
                if execution.report:
                    run.write_report()
        except OSError as error:
            raise FewpixError(f"Cannot write to {folder.path}: {error.strerror or error}. {kept}") from error
        except KeyboardInterrupt:
            raise KeyboardInterrupt(kept) from None
    if run.failures:
        raise IncompleteRun(run)
    return run
