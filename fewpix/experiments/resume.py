"""`resume` and `extend`: do the units that a stored run lacks, once it is known to be the same experiment.

A policy counts by its checkpoint's and weights' SHA-256, its name, game, preprocessing and assumptions, the digest of
any code of the user's, and its answers on real frames. A built-in method counts by its parameters, defaults included.

No digest can see the files that code reads, so some stored units are rerun and compared first. That is one unit of each
contestant that involves the user's code, and of every contestant if the policy or the environment does, or if a
package's version has changed.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace

from ..devices import working_elsewhere
from ..errors import FewpixError
from ..files import PathLike
from ..runs.combine import Changes, continued, other_versions
from ..runs.folder import Inventory, Record, RunFolder
from ..runs.formats import open_folder
from ..runs.manifest import Manifest, UnitIndex, has_code
from ..runs.workers import Plan, Runner, fill, open_workers, shows_progress
from .contestants import Contestant, check_distinct
from .execute import work_in
from .filter_files import with_moved_filters
from .rebuild import replanned
from .run import Run
from .settings import LOADING, Continuing, Execution


def resume(
    path: PathLike,
    *,
    trust_code: bool = Continuing.trust_code,
    redo_changed: bool = Continuing.redo_changed,
    workers: int | None = Execution.workers,
    scheduler: str | None = Execution.scheduler,
    progress: bool | None = None,
    report: bool = Execution.report,
    **again: object,
) -> Run:
    """Do a run's missing units. It ends with the rows of an unbroken run, timings aside.

    Args:
        trust_code: import the modules that the run names as `module:name`.
        redo_changed: if code, a policy or a setting has changed, rerun its units instead of refusing.
        again: the settings that were Python objects, such as `objective=my_function`, or `policies`, `weights` or a
            `defence` whose files have moved.

    Example:
        >>> run = fewpix.Attack(episodes=1, max_steps=20).run(workers=1, report=False)
        >>> fewpix.resume(run.path, workers=1, report=False).missing
        0
    """
    how = Continuing(trust_code=trust_code, redo_changed=redo_changed)
    execution = Execution(workers=workers, scheduler=scheduler, report=report)
    return _continue(path, again, how, execution, grow=False, progress=shows_progress(progress))


def extend(
    path: PathLike,
    *,
    trust_code: bool = Continuing.trust_code,
    redo_changed: bool = Continuing.redo_changed,
    workers: int | None = Execution.workers,
    scheduler: str | None = Execution.scheduler,
    progress: bool | None = None,
    report: bool = Execution.report,
    **more: object,
) -> Run:
    """Add to a run, and do only the new units. It ends with the rows of the same run made in one go, timings aside.

    Args:
        trust_code: import the modules that the run names as `module:name`.
        redo_changed: if code, a policy or a setting has changed, rerun its units instead of refusing.
        more: `optimizers`, `initializers`, `pixels`, `triggers`, `baselines` or `policies` to add, or a higher number
            of `episodes`. `game`, `weights` and `assume` describe the new policies, and the first and last default
            to the run's. Whatever came from Python must be passed again, beside what is new.

    Example:
        >>> run = fewpix.Attack(episodes=1, max_steps=20).run(workers=1, report=False)
        >>> fewpix.extend(run.path, pixels=4, workers=1, report=False).summary.pixels.tolist()
        [1, 4]
    """
    how = Continuing(trust_code=trust_code, redo_changed=redo_changed)
    execution = Execution(workers=workers, scheduler=scheduler, report=report)
    return _continue(path, more, how, execution, grow=True, progress=shows_progress(progress))


def _continue(
    path: PathLike, given: Mapping[str, object], how: Continuing, execution: Execution, *, grow: bool, progress: bool
) -> Run:
    """Resume a run or, with `grow`, extend it. `given` holds the settings that the caller passed."""
    folder = open_folder(path)
    folder.manifest, given = with_moved_filters(folder.manifest, given)
    with working_elsewhere(execution.scheduler is not None):
        plan, stored = replanned(folder, given, how.trust_code, grow=grow)
    changes = Changes.between(stored, plan.manifest, plan.changed_policies(folder))
    _refuse_edits(changes, how, other_versions(stored, plan.manifest))
    if grow:
        check_distinct(plan.manifest)
    elif not how.redo_changed and not Inventory(folder).missing:
        for sentence in dict.fromkeys(changes.corrections):
            warnings.warn(f"{sentence} The run is complete, and stays so. `fewpix extend` updates it.", stacklevel=3)
        return work_in(folder, lambda: None, report=execution.report)
    with open_workers(execution.workers, execution.scheduler, str(stored.settings["device"])) as runner:
        for unit in _disagreeing(plan, folder, _samples(folder, stored, plan.manifest, changes), runner):
            _blame(unit, stored, changes)
        _refuse_edits(changes, how, other_versions(stored, plan.manifest))
        manifest = continued(stored, plan.manifest, changes)
        for note in manifest.notes[len(stored.notes) :]:
            warnings.warn(note, stacklevel=3)
        as_typed = {name: stored.settings[name] for name in LOADING}  # further policies default to them
        updated = replace(manifest, settings=manifest.settings | as_typed)

        def update_and_fill() -> None:
            fill(plan, folder.continue_as(stored, updated), runner, progress=progress)

        return work_in(folder, update_and_fill, report=execution.report)


def _refuse_edits(changes: Changes, how: Continuing, other_packages: str) -> None:
    if changes.edits and not how.redo_changed:
        hint = f" The run began with other versions of {other_packages}." if other_packages else ""
        raise FewpixError(
            f"{changes.edits[0]}{hint} Results from before and after the change would not mix. Restore what has "
            "changed, or add --redo-changed to rerun what depends on it."
        )


def _samples(folder: RunFolder, stored: Manifest, now: Manifest, changes: Changes) -> list[UnitIndex]:
    """The stored units to rerun as a check, since no digest sees the files that code reads.

    They are one unit of each contestant that involves a user's code or other versions of the packages, and one of
    every contestant on each policy that is a user's code. A policy without a probe cannot be repeated in any case.
    """
    everyone = has_code(stored.shared) or other_versions(stored, now)
    samples: dict[tuple[int | None, int], UnitIndex] = {}
    for unit in Inventory(folder).units:
        if changes.concern(unit):
            continue
        if now.policies[unit.policy].code and now.policies[unit.policy].probe:
            samples.setdefault((unit.policy, unit.contestant), unit)
        elif everyone or has_code(stored.identities[unit.contestant].parts):
            samples.setdefault((None, unit.contestant), unit)
    return list(samples.values())


def _disagreeing(plan: Plan, folder: RunFolder, units: list[UnitIndex], runner: Runner) -> list[UnitIndex]:
    """Rerun stored units, and return those that fail or give other records than before."""
    jobs = {job: unit for unit in units if (job := plan.job(folder, unit))}
    return sorted(
        jobs[job]
        for job, outcome in runner(jobs)
        if not isinstance(outcome, bytes) or not folder.read(job.name).agrees_with(Record.read(outcome))
    )


def _blame(unit: UnitIndex, stored: Manifest, changes: Changes) -> None:
    """Add to the changes everything that may be the reason why a stored unit now gives another record."""
    policy, parts = stored.policies[unit.policy], stored.identities[unit.contestant].parts
    changes.edits.append(
        f"{Contestant.of(stored.contestants[unit.contestant]).name} no longer gives its stored results on "
        f"{policy.label}: code or a file that it reads has changed, or random numbers do not come from the seed."
    )
    if policy.code:
        changes.policies.add(unit.policy)
    blames_shared_code = has_code(stored.shared) and not has_code(parts)
    for c, other in enumerate(stored.identities):
        if blames_shared_code or other.parts == parts:
            changes.contestants.add(c)
