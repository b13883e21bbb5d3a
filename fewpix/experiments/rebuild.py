"""Rebuilds a stored run's settings and plan, together with whatever the caller passes again or adds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..components.registry import trusting
from ..components.specs import described, object_label
from ..errors import FewpixError
from ..games.environments import environment_for
from ..loading import load_policy
from ..policy import Policy
from ..runs.combine import place_of, with_more
from ..runs.formats import StoredFolder, settled_options
from ..runs.manifest import Manifest, PolicyEntry
from ..runs.packages import check_installed
from ..runs.workers import Plan
from .agents import Agent, load_agents, victim
from .catalogue import find_kind
from .execute import plan_for
from .options import Listed, by_field, options_of
from .settings import ASSUME, LOADING, POLICIES, Settings


def replanned(
    folder: StoredFolder, given: Mapping[str, object], trust_code: bool, *, grow: bool
) -> tuple[Plan, Manifest]:
    """The run as it is planned today, and its stored manifest with all identities.

    Args:
        given: settings that were Python objects, or files that have moved.
        grow: `given` may also raise the episodes and add to the lists that can grow.
    """
    stored = with_defaults(folder.manifest)
    if any("train_episodes" in key for key in stored.contestants):
        raise FewpixError(f"{folder.path} joins runs with different training. Continue those, and merge them again.")
    check_installed(stored)
    with trusting(trust_code, given.values()):
        settings = _rebuilt(stored, given, grow)
        _check_growth(stored, settings, grow)
        plan = plan_for(settings)
    return plan, folder.identified(stored, plan.manifest)


def with_defaults(stored: Manifest) -> Manifest:
    """A stored manifest, with the default of every option that was added to fewpix after the run was made."""
    options = options_of(find_kind(stored.command).settings_class)
    if unknown := stored.settings.keys() - options.keys():
        raise FewpixError(f"The run has the setting {min(unknown)}, which this fewpix lacks. Upgrade fewpix.")
    defaults = {name: described(option.default) for name, option in options.items() if name not in stored.settings}
    shared = {name: value for name, value in defaults.items() if name not in LOADING and not options[name].grows}
    return replace(
        stored, settings=stored.settings | defaults, shared=shared | {"play": {"revision": 1}} | stored.shared
    )


def growing_lists(settings_class: type[Settings]) -> dict[str, Listed[object]]:
    """The options that list what contestants are made of. `extend` and `merge` add to them."""
    options = options_of(settings_class).items()
    return {name: own for name, own in options if isinstance(own, Listed) and own.grows and name != "policies"}


def _rebuilt(stored: Manifest, given: Mapping[str, object], grow: bool) -> Settings:
    """The stored settings, changed by the given ones, with their policies loaded."""
    settings_class = find_kind(stored.command).settings_class
    given = by_field(settings_class, given)
    values = stored.settings | given
    for name, option in growing_lists(settings_class).items():
        if name in given and (grow or name == "defence"):  # a resume may be given only the filters that have moved
            values[name] = with_more(option.items(stored.settings[name]), option.parse(given[name]))
    for name, value in values.items():
        if name != "assume":  # each policy's own options are checked as it is loaded
            _refuse_objects(name, value)
    loading = {name: given[name] for name in LOADING if name in given}
    if grow and "policies" in given:
        policies = _with_new_policies(stored, settings_class.restored(values), loading)
    elif grow and loading.keys() - {"weights"}:
        raise FewpixError("--game, --assume and --outputs describe new policies here. Add --policy.")
    elif stored.settings["policies"]:
        policies = _stored_policies(stored, Settings.of(loading | {"policies": values["policies"]}))
    else:
        policies = []  # the run analyses another one
    return settings_class.of(values | {"policies": policies, "game": None, "weights": (), "assume": {}})


def _stored_policies(stored: Manifest, where: Settings) -> list[Policy]:
    """Load a run's policies as they were played. `where` says where they and their weights are now."""
    if len(where.policies) != len(stored.policies):
        raise FewpixError(f"The run has {len(stored.policies)} policies, but {len(where.policies)} were given.")
    options = [old | new for old, new in zip(settled_options(stored), where.loading_options(), strict=True)]
    return list(map(_reloaded, where.policies, stored.policies, options))


def _reloaded(source: object, entry: PolicyEntry, options: dict[str, Any]) -> Policy:
    if isinstance(source, Policy):
        return source
    _refuse_objects("policies", [source, *options.values()])
    policy = load_policy(source, **options)
    return policy if policy.info.name == entry.name else load_policy(source, **options | {"name": entry.name})


def _with_new_policies(stored: Manifest, settings: Settings, loading: dict[str, object]) -> list[Policy]:
    """A run's policies, and then the new ones in `settings`. One that is given again replaces the stored one."""
    if not stored.clean_games:
        raise FewpixError("This run plays no games, so it takes no more policies.")
    given = POLICIES.parse(settings.policies)
    if not all(isinstance(policy, Policy) for policy in given):
        loading = _with_common_options(stored, loading)
    playing = {"policies": given, "environment": settings.environment, "serve": settings.serve}
    sources, added = list(POLICIES.parse(stored.settings["policies"])), []
    for agent in load_agents(Settings.of(loading | playing)):
        attacked = victim(settings, agent.policy)
        environment = environment_for(attacked, settings.environment, serve=settings.serve)
        entry = Agent(agent.label, attacked, environment).entry(())
        index = place_of(entry, stored.policies)
        if index is None:  # it may be a changed version of an object that must be passed again
            namesakes = (p for p, old in enumerate(stored.policies) if old.name == entry.name)
            index = next((p for p in namesakes if object_label(sources[p])), None)
        if index is None:
            added.append(agent.policy)
        else:
            sources[index] = agent.policy
    return _stored_policies(stored, Settings(policies=sources)) + added


def _with_common_options(stored: Manifest, loading: dict[str, object]) -> dict[str, object]:
    """New policies' loading options, with the game and the assumptions that were given for all of a run's policies."""
    settings = Settings.restored(stored.settings)
    game = settings.game if len(settings.game or ()) == 1 else None
    assume = {key: value for key, value in settings.assume.items() if ":" not in key}
    return {"game": game} | loading | {"assume": assume | dict(ASSUME.parse(loading.get("assume", {})))}


def _refuse_objects(name: str, value: object) -> None:
    """Refuse a stored setting, or a list, that holds only the label of a Python object."""
    for item in value if isinstance(value, list) else [value]:
        if label := object_label(item):
            raise FewpixError(
                f"This run's {name} came from Python ({label}). Pass it again: fewpix.resume(path, {name}=...), "
                "or the same to fewpix.extend."
            )


def _check_growth(stored: Manifest, settings: Settings, grow: bool) -> None:
    """Refuse changes to the settings that can grow, unless `extend` adds to them. Identities cover all the others."""
    options, now = options_of(type(settings)), settings.described()
    if not grow:
        for name, option in options.items():
            if option.grows and name != "policies" and stored.settings[name] != now[name]:
                raise FewpixError(
                    f"The run has {name}={stored.settings[name]}, not {now[name]}. `fewpix extend` adds to a run."
                )
    elif settings.episodes < stored.episodes:
        raise FewpixError(f"The run has {stored.episodes} episodes already. Their number can only be raised.")
    elif settings.episodes > stored.episodes and not options["episodes"].grows:
        raise FewpixError(f"A {stored.command} run takes no more episodes: what it does in each depends on how many.")
