"""The command line that repeats a run."""

import shlex

from ..runs.manifest import Manifest, PolicyEntry
from .options import options_of
from .settings import Settings


def command_line(settings_class: type[Settings], manifest: Manifest) -> str:
    """Every setting is spelled out, since defaults may change. A Python object appears as `<its name>`."""
    values = dict(manifest.settings)
    if values["policies"]:  # they may have been loaded beforehand, with a game and options of their own
        games = [policy.game for policy in manifest.policies]
        values |= {"game": games if all(games) else None, "assume": _assumptions(manifest.policies)}
    words = ["fewpix", manifest.command]
    for name, option in options_of(settings_class).items():
        words += option.words(values.get(name, option.default))
    return shlex.join(words)


def _assumptions(policies: list[PolicyEntry]) -> dict[str, object]:
    """The options that all policies share, and the others under each policy's place."""
    assumed = {}
    for place, policy in enumerate(policies, 1):
        for key, value in policy.options.items():
            shared = all(key in other.options and other.options[key] == value for other in policies)
            if key != "game":
                assumed[key if shared else f"{place}:{key}"] = value
    return assumed
