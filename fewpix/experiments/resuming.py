"""Rebuilds an experiment from its `run.json`, and checks that it is still the same one."""

import warnings

import numpy as np

from ..components.registry import trusting
from ..errors import FewpixError, unknown
from ..files import PathLike
from ..loading import load_policy
from ..policy import Policy
from ..runs.folder import RunFolder
from ..runs.manifest import Manifest
from .kind import find_kind
from .run import Run
from .running import execute, plan_for
from .settings import POLICIES, Execution, Settings


def resume(
    path: PathLike,
    *,
    trust_code: bool = False,
    workers: int | None = Execution.workers,
    scheduler: str | None = Execution.scheduler,
    progress: bool = False,
    report: bool = Execution.report,
    **again: object,
) -> Run:
    """Do a run's missing units. It ends with the rows of an unbroken run, timings aside.

    Args:
        trust_code: import the modules that the run names as `module:name`.
        again: the settings that were Python objects, such as `objective=my_function`, or `policies` that have moved.
    """
    execution, folder = Execution(workers=workers, scheduler=scheduler, report=report), RunFolder(path)
    with trusting(trust_code, again.values()):
        plan = plan_for(_rebuilt(folder.manifest, again))
    _check_same(folder.manifest, plan.manifest())
    return execute(plan, folder, execution, progress=progress)


def _rebuilt(stored: Manifest, again: dict[str, object]) -> Settings:
    for name in again.keys() - stored.settings.keys():
        raise unknown("setting", name, stored.settings)
    for name, value in stored.settings.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and "object" in item and name not in again:
                raise FewpixError(
                    f"This run's {name} came from Python ({item['object']}). "
                    f"Pass it again: fewpix.resume(path, {name}=...)."
                )
    values = stored.settings | again | {"game": None, "assume": {}}  # those are in each policy's options
    if given := POLICIES.parse(values["policies"]):
        if len(given) != len(stored.policies):
            raise FewpixError(f"The run has {len(stored.policies)} policies, but {len(given)} were given.")
        values["policies"] = [
            policy if isinstance(policy, Policy) else load_policy(policy, **{"name": entry.name} | entry.options)
            for policy, entry in zip(given, stored.policies, strict=True)
        ]
    return find_kind(stored.command).settings_class.of(values)


def _check_same(stored: Manifest, now: Manifest) -> None:
    for old, new in zip(stored.policies, now.policies, strict=True):
        same = all(getattr(old, key) == getattr(new, key) for key in ("sha256", "game", "preprocessing", "layers"))
        if not same or old.actions != new.actions or not np.allclose(old.probe, new.probe, atol=1e-4):
            raise FewpixError(
                f"The checkpoint of {old.label} has changed since the run began, so its results would not mix. "
                "Restore it (--policy gives its new place), or start a new run."
            )
    for name in stored.settings.keys() - {"policies", "game", "assume"}:
        if stored.settings[name] != now.settings[name]:
            raise FewpixError(f"The run has {name}={stored.settings[name]}, not {now.settings[name]}.")
    if stored.contestants != now.contestants:
        raise FewpixError("The run's contestants have changed since it began. Start a new run.")
    if changed := [name for name, version in stored.versions.items() if now.versions.get(name) != version]:
        warnings.warn(f"The run began with other versions of {', '.join(changed)}; results may differ.", stacklevel=3)
