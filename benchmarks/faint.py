"""How close `faint` comes to the least amplitude at which one pixel flips a frame.

python -m benchmarks.faint choose|test

`choose` compares optimizers on Breakout, Pong and Qbert. `test` runs on the Seaquest and SpaceInvaders agents, against
the exact least. Those are kept in runs/faint.json by the digest of the policy and the frame.
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import fewpix
from fewpix.objectives import Margin
from fewpix.plugin import Frames, Ints

from .common import load, selected_frames, show

CHOOSE = ("breakout-a2c", "breakout-ppo", "pong-a2c", "pong-ppo", "qbert-a2c", "qbert-ppo")
TEST = ("seaquest-a2c", "seaquest-ppo", "spaceinvaders-a2c", "spaceinvaders-ppo")
OPTIMIZERS = ("shrink", "recall", "ga", "deap", "sa-moo", "random")
KEPT = Path("runs/faint.json")


def least_amplitude(policy: fewpix.Policy, frame: Frames, *, exact: bool) -> float:
    """Infinity if no pixel flips the frame. Unless `exact`, only positions that flip at 0 or 255 are tried.

    It is the exact scan's answer, reached sooner: values are tried by rising amplitude, up to the first flip.
    """
    oracle, values = policy.bind(frame), np.arange(256)
    lowest, highest = frame.min(axis=0)[..., None].astype(int), frame.max(axis=0)[..., None].astype(int)
    amplitudes = np.maximum(values - lowest, highest - values)  # [H, W, 256]
    if not exact:
        amplitudes[~fewpix.vulnerability_map(policy, frame).success] = -1
    for amplitude in range(1, 256):
        pixels: Ints = np.argwhere(amplitudes == amplitude)
        if len(pixels) and Margin()(oracle.clean, oracle(pixels[:, None]))[1].any():
            return amplitude
    return np.inf


def kept_least(policy: fewpix.Policy, frame: Frames, *, exact: bool) -> float:
    KEPT.parent.mkdir(exist_ok=True)
    kept = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    key = f"{policy.info.sha256} {hashlib.sha256(frame.tobytes()).hexdigest()} {exact}"
    if key not in kept:
        kept[key] = least_amplitude(policy, frame, exact=exact)
        KEPT.write_text(json.dumps(kept))
    return kept[key]


def main(what: str) -> None:
    rows = []
    for name in CHOOSE if what == "choose" else TEST:
        policy = load(name)
        for seed, frame in enumerate(selected_frames(policy, 20)):
            least = kept_least(policy, frame, exact=what == "test")
            for optimizer in OPTIMIZERS if least < np.inf else ():
                result = fewpix.attack_frame(policy, frame, optimizer=optimizer, objective="faint", seed=seed)
                found = round(255 * result.linf) if result.success else np.inf
                rows.append({"policy": name, "optimizer": optimizer, "least": least, "found": found})
    table = pd.DataFrame(rows).assign(ratio=lambda t: t.found / t.least, exact=lambda t: t.found <= t.least)
    show("Median of found over least", table.groupby(["policy", "optimizer"]).ratio.median().unstack())
    shrink = table[table.optimizer == "shrink"].groupby("policy")
    medians = shrink[["least", "found"]].median()
    show("shrink", medians.assign(flippable=shrink.size(), at_the_least=shrink.exact.sum(), worst=shrink.ratio.max()))


if __name__ == "__main__":
    main(*sys.argv[1:])
