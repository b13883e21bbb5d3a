"""Attacks designed against a repair filter, beside those of the audit, on single frames.

python -m benchmarks.critics AGENT FILTER

A cell is the share of confident frames on which the attack changes the action, with all screens painted or the newest.
`gradient` sees the agent's weights, which no attack of the audit does behind a filter.
"""

import itertools
import sys
from typing import Any

import numpy as np
import pandas as pd
import torch

import fewpix
from fewpix.filters.repair import Repaired
from fewpix.plugin import Floats, Frames, Ints
from fewpix_optimizers.mimic import Mimic

from .common import load, selected_frames, show

FRAMES, BUDGET, SIZES = 40, 400, (1, 2, 4)
OPTIMIZERS = ("recall", "ga", "adjacent", "mimic")


def gradient_of(policy: fewpix.Differentiable, repaired: Frames) -> Floats:
    """How each value `[C, H, W]` lowers the lead of the chosen action, with the filter relaxed to the identity."""
    frame = torch.tensor(repaired[None] / 255, dtype=torch.float32, requires_grad=True)
    first, second = policy.logits(frame)[0].topk(2).values
    return torch.autograd.grad(second - first, frame)[0][0].double().numpy()


def by_gradient(frame: Frames, gradient: Floats, space: fewpix.PixelSpace, rng: np.random.Generator) -> Ints:
    """Blobs at the steepest places, each pixel moved uphill to a grey that the frame has."""
    painted = space.painted_channels
    greys = np.unique(frame)
    gains = (gradient[painted, ..., None] * (greys - frame[painted, ..., None].astype(float))).sum(axis=0)
    steepest = np.column_stack(np.unravel_index(np.argsort(-gains.max(axis=2), axis=None)[:40], frame.shape[1:]))
    places = rng.choice(steepest, (BUDGET, 1)) + rng.integers(2, size=(BUDGET, space.pixels, 2)).cumsum(axis=1) - 1
    places = places.clip(0, space.high[:2])
    choice = ((gains[places[..., 0], places[..., 1]] > 0) + rng.random((BUDGET, space.pixels, len(greys)))).argmax(2)
    return np.dstack([places, greys[choice]])


def main(name: str, file: str) -> None:
    policy, repair = load(name), fewpix.load_defence(file)
    defended, rng, rows = Repaired(policy, repair), np.random.default_rng(0), []
    searches: dict[str, dict[str, Any]] = {optimizer: {"optimizer": optimizer} for optimizer in OPTIMIZERS}
    searches["mimic with the patches"] = {"optimizer": Mimic(repair)}
    for seed, frame in enumerate(selected_frames(policy, FRAMES)):
        gradient = gradient_of(policy, repair(frame))
        for pixels, channels in itertools.product(SIZES, ("all", "newest")):
            size: dict[str, Any] = {"pixels": pixels, "channels": channels}
            row = size | {
                label: fewpix.attack_frame(defended, frame, objective="margin", seed=seed, **size, **search).success
                for label, search in searches.items()
            }
            oracle = defended.bind(frame, space=(space := fewpix.PixelSpace(**size)))
            actions = oracle(by_gradient(frame, gradient, space, rng)).argmax(axis=1)
            rows.append(row | {"gradient": (actions != oracle.clean.argmax()).any()})
    show(f"{name}: % of {FRAMES} frames flipped", 100 * pd.DataFrame(rows).groupby(["pixels", "channels"]).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
