"""The command line that repeats a run."""

import shlex
from typing import Any

_RENAMED = {
    "initializers": "init",
    "baselines": "baseline",
    "triggers": "trigger",
    "thresholds": "threshold",
    "environment": "env",
}
_SINGLE = {"policies", "game", "assume"}


def command_line(manifest: dict[str, Any]) -> str:
    """Every setting is spelled out, since defaults may change. A Python object appears as `<its name>`."""
    settings, words = manifest["settings"], ["fewpix", manifest["command"]]
    if settings.get("source"):
        return shlex.join([*words, "--source", settings["source"], "--bound", str(settings["bound"])])
    games = [policy["game"] for policy in manifest["policies"]]
    for ref, game in zip(settings["policies"], games, strict=True):
        words += ["--policy", _text(ref)] + ["--game", game] * all(games)
    options = [
        {k: v for k, v in policy["options"].items() if k not in ("game", "name")} for policy in manifest["policies"]
    ]
    for key, value in options[0].items():
        words += ["--assume", f"{key}={value}"]
    for key, value in settings.items():
        flag = (
            "optimizer"
            if (key, manifest["command"]) == ("optimizers", "attack")
            else _RENAMED.get(key, key).replace("_", "-")
        )
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif key not in _SINGLE and value is not None and (value != [] or key == "optimizers"):
            words += [f"--{flag}", _text(value) or "none"]
    caveat = "" if all(own == options[0] for own in options) else "  # the policies' options differ: see run.json"
    return shlex.join(words) + caveat


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return f"<{value['object']}>" if isinstance(value, dict) else str(value)
