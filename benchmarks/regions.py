"""How many of the frames that a scan can flip each optimizer flips, within a region and with a patch.

`python -m benchmarks.regions [AGENT...]` gives the table of docs/results/recall.md.
"""

import sys
from typing import Any

import pandas as pd

import fewpix
from fewpix.plugin import Frames

from .common import load, selected_frames, show

AGENTS = ("pong-dqn", "seaquest-ppo")
OPTIMIZERS = ("recall", "ga", "sparse-rs")
RULES: dict[str, dict[str, Any]] = {"top ten rows": {"region": "0:10,0:84"}, "3 x 3 patch": {"patch": 3}}
FRAMES = 50
BUDGET = 400


def is_flippable(policy: fewpix.Policy, frame: Frames, rules: dict[str, Any]) -> bool:
    """The verdict of the exact scan for a pixel, and of the black and white one for a patch, which costs far more."""
    return fewpix.vulnerability_map(policy, frame, exact="patch" not in rules, **rules).flippable


def counts(policy: fewpix.Policy, rules: dict[str, Any]) -> dict[str, int]:
    """The number of flippable frames, and of those that each optimizer flips, with no memory of other frames."""
    frames = [frame for frame in selected_frames(policy, FRAMES) if is_flippable(policy, frame, rules)]
    row = {"flippable": len(frames)}
    for optimizer in OPTIMIZERS:
        options: dict[str, Any] = {"pixels": 1, "optimizer": optimizer, "init": "random", "budget": BUDGET, **rules}
        results = [fewpix.attack_frame(policy, frame, seed=seed, **options) for seed, frame in enumerate(frames)]
        row[optimizer] = sum(result.success for result in results)
    return row


if __name__ == "__main__":
    rows = {
        (agent, name): counts(load(agent), rules) for agent in sys.argv[1:] or AGENTS for name, rules in RULES.items()
    }
    show(f"Frames flipped, of {FRAMES}", pd.DataFrame(rows).T.rename_axis(["agent", "constraint"]))
