"""`resume` and `extend`: do the units that a stored run lacks, once it is known to be the same experiment."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

from ..components.registry import trusting
from ..files import PathLike, write_atomically
from ..runs import format1
from ..runs.driver import Plan, fill
from ..runs.folder import RunFolder
from ..runs.growing import carry_over, continued
from ..runs.inventory import Inventory
from ..runs.manifest import Manifest
from ..runs.workers import open_workers
from .rebuilding import rebuilt
from .run import Run
from .running import plan_for, work_in
from .settings import Continuing, Execution


def resume(
    path: PathLike,
    *,
    trust_code: bool = Continuing.trust_code,
    redo_changed: bool = Continuing.redo_changed,
    workers: int | None = Execution.workers,
    scheduler: str | None = Execution.scheduler,
    progress: bool = False,
    report: bool = Execution.report,
    **again: object,
) -> Run:
    """Do a run's missing units. It ends with the rows of an unbroken run, timings aside.

    Args:
        trust_code: import the modules that the run names as `module:name`.
        redo_changed: if code, a policy or a setting has changed, do its units again instead of refusing.
        again: the settings that were Python objects, such as `objective=my_function`, or `policies` that have moved.
    """
    how = Continuing(trust_code=trust_code, redo_changed=redo_changed)
    execution = Execution(workers=workers, scheduler=scheduler, report=report)
    return _continue(RunFolder(path), again, how, execution, grow=False, progress=progress)


def extend(
    path: PathLike,
    *,
    trust_code: bool = Continuing.trust_code,
    redo_changed: bool = Continuing.redo_changed,
    workers: int | None = Execution.workers,
    scheduler: str | None = Execution.scheduler,
    progress: bool = False,
    report: bool = Execution.report,
    **more: object,
) -> Run:
    """Add to a run, and do only the new units. It ends with the rows of the same run made whole, timings aside.

    Args:
        trust_code: import the modules that the run names as `module:name`.
        redo_changed: if code, a policy or a setting has changed, do its units again instead of refusing.
        more: `optimizers`, `initializers`, `pixels`, `baselines` or `policies` to add, or a higher number of
            `episodes`. `game` and `assume` describe the new policies, and default to the run's. Whatever came
            from Python must be passed again, beside what is new.
    """
    how = Continuing(trust_code=trust_code, redo_changed=redo_changed)
    execution = Execution(workers=workers, scheduler=scheduler, report=report)
    return _continue(RunFolder(path), more, how, execution, grow=True, progress=progress)


def replanned(folder: RunFolder, given: Mapping[str, object], trust_code: bool, *, grow: bool) -> tuple[Plan, Manifest]:
    """The run as it is planned today, and its stored manifest in today's format."""
    with trusting(trust_code, given.values()):
        plan = plan_for(rebuilt(folder.manifest, given, grow=grow))
    stored = folder.manifest if folder.manifest.format > 1 else format1.identified(folder.manifest, plan.manifest)
    return plan, stored


def _continue(
    folder: RunFolder, given: Mapping[str, object], how: Continuing, execution: Execution, *, grow: bool, progress: bool
) -> Run:
    plan, stored = replanned(folder, given, how.trust_code, grow=grow)
    manifest, stale = continued(stored, plan.manifest, plan.changed_policies(folder), redo=how.redo_changed)
    if not grow and not how.redo_changed and not Inventory(folder).missing:
        for sentence in stale:
            warnings.warn(f"{sentence} The run is whole, and stays so. `fewpix extend` updates it.", stacklevel=3)
        return work_in(folder, lambda: None, report=execution.report)
    for note in manifest.notes[len(stored.notes) :]:
        warnings.warn(note, stacklevel=3)
    as_typed = {name: stored.settings[name] for name in ("game", "assume")}  # further policies default to them

    def update_and_fill() -> None:
        """After every step the folder opens, and no step removes a unit."""
        with open_workers(execution.workers, execution.scheduler) as runner:
            if folder.manifest.format == 1:
                write_atomically(folder.path / "run.format1.json", (folder.path / "run.json").read_bytes())
                carry_over(folder, folder.seen_as(stored), range(len(stored.policies)), range(len(stored.contestants)))
            folder.rewrite(replace(manifest, settings=manifest.settings | as_typed))
            fill(plan, folder, runner, progress=progress)

    return work_in(folder, update_and_fill, report=execution.report)
