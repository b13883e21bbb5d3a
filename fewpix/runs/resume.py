"""Rebuilds an experiment from its `run.json`, and checks that it is still the same one."""

import warnings
from typing import Any

import numpy as np

from ..components.specs import parse_spec
from ..errors import FewpixError, unknown
from ..experiments.attack import Attack
from ..experiments.comparison import Comparison
from ..experiments.experiment import COMPONENT_FIELDS, Experiment
from ..experiments.spectrum import Spectrum
from ..loading import load_policy
from .driver import execute
from .folder import PathLike, RunFolder
from .reader import Run

_EXPERIMENTS: dict[str, type[Experiment]] = {kind.command: kind for kind in (Comparison, Attack, Spectrum)}


def resume(
    path: PathLike,
    *,
    trust_code: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **again: Any,
) -> Run:
    """Do a run's missing units. It ends with the rows of an unbroken run, timings aside.

    Args:
        trust_code: import the modules that the run names as `module:name`.
        again: the settings that were Python objects, such as `objective=my_function`, or `policies` that have moved.
    """
    folder = RunFolder(path)
    stored = folder.manifest
    settings = dict(stored["settings"])
    for key in again.keys() - settings.keys():
        raise unknown("setting", key, settings)
    for key in ("policies", "environment", *COMPONENT_FIELDS):
        if key in settings and key not in again:
            _check_rebuildable(key, settings[key], trust_code)
    settings |= again
    if settings.get("source") is None:
        given = settings["policies"] if isinstance(settings["policies"], list | tuple) else [settings["policies"]]
        if len(given) != len(stored["policies"]):
            raise FewpixError(f"The run has {len(stored['policies'])} policies, but {len(given)} were given.")
        settings["policies"] = [
            load_policy(source, **{"name": entry["name"]} | entry["options"]) if not hasattr(source, "bind") else source
            for source, entry in zip(given, stored["policies"], strict=True)
        ]
    settings.update(game=None, assume={})  # they are in each policy's options by now
    plan = _EXPERIMENTS[stored["command"]](**settings).plan()
    _check_same(stored, plan.manifest())
    return execute(plan, folder, workers=workers, scheduler=scheduler, progress=progress)


def _check_rebuildable(key: str, value: Any, trust_code: bool) -> None:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            raise FewpixError(
                f"This run's {key} came from Python ({item['object']}). Pass it again: fewpix.resume(path, {key}=...)."
            )
        if item is None or trust_code:
            continue
        imports = item.startswith("py:") if key == "policies" else key == "environment" or ":" in parse_spec(item)[0]
        if imports:
            raise FewpixError(f"Resuming would import and run {item}. If you trust it, add --trust-code.")


def _check_same(stored: dict[str, Any], now: dict[str, Any]) -> None:
    for old, new in zip(stored["policies"], now["policies"], strict=True):
        same = old["sha256"] == new["sha256"] and all(
            old[key] == new[key] for key in ("game", "preprocessing", "layers")
        )
        if not same or old["actions"] != new["actions"] or not np.allclose(old["probe"], new["probe"], atol=1e-4):
            raise FewpixError(
                f"The checkpoint of {old['label']} has changed since the run began, so its results would not mix. "
                "Restore it (--policy gives its new place), or start a new run."
            )
    for key in stored["settings"].keys() - {"policies", "game", "assume"}:
        if stored["settings"][key] != now["settings"][key]:
            raise FewpixError(f"The run has {key}={stored['settings'][key]}, not {now['settings'][key]}.")
    if stored["contestants"] != now["contestants"]:
        raise FewpixError("The run's contestants have changed since it began. Start a new run.")
    if changed := [name for name, version in stored["versions"].items() if now["versions"].get(name) != version]:
        warnings.warn(f"The run began with other versions of {', '.join(changed)}; results may differ.", stacklevel=3)
