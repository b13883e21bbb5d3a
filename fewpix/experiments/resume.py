"""`resume` and `extend`: do the units that a stored run lacks, once it is known to be the same experiment."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

from ..components.registry import trusting
from ..components.specs import described, object_label
from ..errors import FewpixError
from ..files import PathLike
from ..games.environments import environment_for
from ..loading import load_policy, settled_options
from ..policy import Policy
from ..runs.combine import continued, place_of, with_more
from ..runs.folder import Inventory, Record, RunFolder
from ..runs.formats import open_folder
from ..runs.manifest import Manifest, PolicyEntry, UnitIndex, has_code
from ..runs.workers import Plan, Runner, fill, open_workers, shows_progress
from .agents import Agent, load_agents, victim
from .catalogue import find_kind
from .contestants import check_distinct
from .execute import plan_for, work_in
from .options import Listed, by_field, options_of
from .run import Run
from .settings import ASSUME, LOADING, POLICIES, Continuing, Execution, Settings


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
        again: the settings that were Python objects, such as `objective=my_function`, or `policies` that have moved.
    """
    how = Continuing(trust_code=trust_code, redo_changed=redo_changed)
    execution = Execution(workers=workers, scheduler=scheduler, report=report)
    return _continue(open_folder(path), again, how, execution, grow=False, progress=shows_progress(progress))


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
        more: `optimizers`, `initializers`, `pixels`, `baselines` or `policies` to add, or a higher number of
            `episodes`. `game` and `assume` describe the new policies, and default to the run's. Whatever came
            from Python must be passed again, beside what is new.
    """
    how = Continuing(trust_code=trust_code, redo_changed=redo_changed)
    execution = Execution(workers=workers, scheduler=scheduler, report=report)
    return _continue(open_folder(path), more, how, execution, grow=True, progress=shows_progress(progress))


def _continue(
    folder: RunFolder, given: Mapping[str, object], how: Continuing, execution: Execution, *, grow: bool, progress: bool
) -> Run:
    plan, stored = replanned(folder, given, how.trust_code, grow=grow)
    changed_policies = plan.changed_policies(folder)
    manifest, stale = continued(stored, plan.manifest, changed_policies, redo=how.redo_changed)
    if grow:
        check_distinct(manifest)
    elif not how.redo_changed and not Inventory(folder).missing:
        for sentence in stale:
            warnings.warn(f"{sentence} The run is complete, and stays so. `fewpix extend` updates it.", stacklevel=3)
        return work_in(folder, lambda: None, report=execution.report)
    with open_workers(execution.workers, execution.scheduler, str(manifest.settings["device"])) as runner:
        changed = _changed_contestants(plan, folder, stored, manifest, runner)
        manifest, _ = continued(stored, plan.manifest, changed_policies, changed, redo=how.redo_changed)
        for note in manifest.notes[len(stored.notes) :]:
            warnings.warn(note, stacklevel=3)
        as_typed = {name: stored.settings[name] for name in ("game", "assume")}  # further policies default to them
        updated = replace(manifest, settings=manifest.settings | as_typed)

        def update_and_fill() -> None:
            fill(plan, folder.continue_as(stored, updated), runner, progress=progress)

        return work_in(folder, update_and_fill, report=execution.report)


def _changed_contestants(plan: Plan, folder: RunFolder, stored: Manifest, kept: Manifest, runner: Runner) -> set[int]:
    """Rerun one stored unit of each contestant that rests on a user's code or on other versions of the packages.

    No digest sees the files that code reads. `kept` is the manifest that the identities alone would lead to.
    """
    everyone = has_code(stored.shared) or not stored.versions.items() <= plan.manifest.versions.items()
    kept_ids = {part.id for part in (*kept.policies, *kept.makeups)}  # type: ignore[attr-defined]
    firsts: dict[int, UnitIndex] = {}
    for index in Inventory(folder).units:
        policy, contestant = stored.policies[index.policy], stored.makeups[index.contestant]
        if {policy.id, contestant.id} <= kept_ids and (everyone or has_code(contestant.parts)):
            firsts.setdefault(index.contestant, index)
    jobs = {job.name: (c, job) for c, index in firsts.items() if (job := plan.job(folder, index))}
    changed = {
        jobs[job.name][0]
        for job, outcome in runner(job for _, job in jobs.values())
        if not isinstance(outcome, bytes) or not folder.read(job.name).agrees_with(Record.read(outcome))
    }
    blames_shared_code = has_code(stored.shared) and any(not has_code(stored.makeups[c].parts) for c in changed)
    changed_parts = [stored.makeups[c].parts for c in changed]  # whoever has the same parts may depend on the change
    return {c for c in firsts if blames_shared_code or stored.makeups[c].parts in changed_parts}


def replanned(folder: RunFolder, given: Mapping[str, object], trust_code: bool, *, grow: bool) -> tuple[Plan, Manifest]:
    """The run as it is planned today, and its stored manifest with all identities."""
    with trusting(trust_code, given.values()):
        plan = plan_for(rebuilt(folder.manifest, given, grow=grow))
    return plan, folder.identified(plan.manifest)


def rebuilt(stored: Manifest, given: Mapping[str, object], *, grow: bool) -> Settings:
    """The stored settings, with their policies loaded.

    Args:
        given: what were Python objects, or policies that have moved.
        grow: `given` may also raise the episodes and add to the lists that can grow.
    """
    settings_class = find_kind(stored.command).settings_class
    options = options_of(settings_class)
    if newer := stored.settings.keys() - options.keys():
        raise FewpixError(f"The run has the setting {min(newer)}, which this fewpix lacks. Upgrade fewpix.")
    given = by_field(settings_class, given)
    values = dict(stored.settings)
    for name, value in given.items():
        option = options[name]
        if grow and option.grows and isinstance(option, Listed) and name != "policies":
            values[name] = with_more(option.items(values[name]), option.parse(value))
        elif not (grow and name == "policies"):
            values[name] = value
    policies = list(POLICIES.parse(values["policies"]))
    if stored.settings["policies"] and len(policies) != len(stored.policies):
        raise FewpixError(f"The run has {len(stored.policies)} policies, but {len(policies)} were given.")
    if grow and "policies" not in given and given.keys() & LOADING:
        raise FewpixError("--game, --weights, --assume and --outputs describe new policies here. Add --policy.")
    added: list[Policy] = []
    if grow and "policies" in given:
        added = _take_policies(stored, values | _for_new_policies(stored, given), policies)
    for name, value in (values | {"policies": policies, "assume": None}).items():
        for item in value if isinstance(value, list) else [value]:
            _refuse_object(name, item)
    moved = Settings(policies=policies or [None], weights=() if grow else given.get("weights", ())).loading_options()
    loaded = list(map(_reloaded, policies, stored.policies, moved))
    # Each policy has its own game and options by now.
    settings = settings_class.of(values | {"policies": loaded + added, "game": None, "weights": (), "assume": {}})
    _check_growth(stored, settings, grow)
    return settings


def _for_new_policies(stored: Manifest, given: Mapping[str, object]) -> dict[str, object]:
    """The game and the assumptions that were given for all of a run's policies hold for further ones too."""
    settings = Settings.restored(stored.settings)
    assume = {key: value for key, value in settings.assume.items() if ":" not in key}
    game = settings.game if len(settings.game or ()) == 1 else None
    assume |= ASSUME.parse(given.get("assume", {}))
    return {"policies": given["policies"], "game": given.get("game", game), "assume": assume} | {
        "weights": given.get("weights", ())
    }


def _take_policies(stored: Manifest, values: Mapping[str, object], policies: list[object]) -> list[Policy]:
    """Put the given policies that the run has already into their slots in `policies`, and return the others."""
    if not stored.clean_games:
        raise FewpixError("This run plays no games, so it takes no more policies.")
    loading = {name: values[name] for name in ("policies", *LOADING, "environment", "serve")}
    if all(isinstance(policy, Policy) for policy in POLICIES.parse(loading["policies"])):
        loading |= {"game": None, "assume": {}}
    _refuse_object("environment", loading["environment"])
    added = []
    settings = find_kind(stored.command).settings_class.restored(values)
    _refuse_object("defence", settings.threat.defence)
    for agent in load_agents(Settings.of(loading)):
        policy = victim(settings, agent.policy)
        entry = Agent(agent.label, policy, environment_for(policy, settings.environment, serve=settings.serve)).entry(
            ()
        )
        awaited = [p for p, old in enumerate(stored.policies) if old.name == entry.name and object_label(policies[p])]
        index = place_of(entry, stored.policies)
        if index is None and awaited:
            index = awaited[0]
        if index is None:
            added.append(agent.policy)
        else:
            policies[index] = agent.policy
    return added


def _refuse_object(name: str, value: object) -> None:
    if label := object_label(value):
        raise FewpixError(
            f"This run's {name} came from Python ({label}). Pass it again: fewpix.resume(path, {name}=...), "
            "or the same to fewpix.extend."
        )


def _reloaded(given: object, entry: PolicyEntry, moved: dict[str, object]) -> Policy:
    if isinstance(given, Policy):
        return given
    for value in entry.options.values():
        _refuse_object("policies", value)
    policy = load_policy(given, **settled_options(entry) | moved)
    return (
        policy
        if policy.info.name == entry.name
        else load_policy(given, **settled_options(entry) | moved | {"name": entry.name})
    )


def _check_growth(stored: Manifest, settings: Settings, grow: bool) -> None:
    """Refuse a change in a setting that the stored identity does not cover, unless the setting may grow."""
    options, now = options_of(type(settings)), settings.described()
    if grow and settings.episodes < stored.episodes:
        raise FewpixError(f"The run has {stored.episodes} episodes already. Their number can only be raised.")
    if grow and settings.episodes > stored.episodes and not options["episodes"].grows:
        raise FewpixError(f"A {stored.command} run takes no more episodes: what it does in each depends on how many.")
    was = {name: described(option.default) for name, option in options.items()} | stored.settings  # some came later
    for name in was.keys() - {"policies", *LOADING}:
        fixed = not grow if options[name].grows else not stored.shared or name not in stored.settings
        if fixed and was[name] != now[name]:
            hint = " `fewpix extend` adds to a run." if options[name].grows else ""
            raise FewpixError(f"The run has {name}={was[name]}, not {now[name]}.{hint}")
