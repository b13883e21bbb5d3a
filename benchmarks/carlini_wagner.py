"""Our C&W against Foolbox's, on the same states and in the same time: `make benchmark ARGS=carlini_wagner`."""

import itertools
import time

import foolbox
import numpy as np
import pandas as pd
import torch

import fewpix
from fewpix.plugin import Bools, Floats

from .common import load, show

STATES = 24


def main() -> None:
    torch.set_num_threads(1)
    policy = load("pong-ppo")
    frames = fewpix.play_frames(policy, 1000)[np.random.default_rng(0).choice(1000, STATES, replace=False)]
    inputs, model = torch.tensor(frames) / 255, foolbox.PyTorchModel(policy.dense.module.eval(), bounds=(0, 1))
    actions = policy.logits(inputs).argmax(dim=1)

    def theirs(rounds: int, steps: int, rate: float, c: float) -> dict[str, float]:
        attack = foolbox.attacks.L2CarliniWagnerAttack(rounds, steps, rate, initial_const=c, abort_early=False)
        began = time.perf_counter()
        found, _, success = attack(model, inputs, actions, epsilons=None)
        return row((found - inputs).flatten(1).norm(dim=1).numpy(), success.numpy(), time.perf_counter() - began)

    fewpix.carlini_wagner(policy, frames, rounds=1, steps=2)
    ours = fewpix.carlini_wagner(policy, frames)
    rows = {"fewpix": row(ours.l2, ours.success, ours.seconds)}
    theirs(1, 2, 1e-3, 1)
    total = int(1.5 * ours.seconds / (theirs(1, 40, 1e-3, 1)["seconds"] / 40))  # with room for noise in the timing
    for rounds, rate, c in itertools.product((1, 3), (5e-5, 1e-4, 3e-4), (0.0005, 0.001, 0.003)):
        rows[f"Foolbox: {rounds} x {-(-total // rounds)} steps of {rate}, c={c}"] = theirs(
            rounds, -(-total // rounds), rate, c
        )
    show("C&W on pong-ppo", pd.DataFrame(rows).T.sort_values("median L2 x 1000").head(10))


def row(l2: Floats, success: Bools, seconds: float) -> dict[str, float]:
    """A failure counts as infinitely far."""
    return {
        "flipped, %": 100 * success.mean(),
        "median L2 x 1000": 1e3 * np.median(np.where(success, l2, np.inf)),
        "seconds": seconds,
    }
