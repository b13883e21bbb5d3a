"""Time and queries per flipped frame at n=4 against torchattacks and ART: same frames, same budget, one thread.

A peer is stopped at its first flip or its 400th query, whichever comes first, so it pays for nothing that it does
not need. Each of its settings runs on every frame, and the best per policy counts. Peers may give each channel of
a pixel its own value, which is a wider threat than fewpix's.
"""

import contextlib
import copy
import io
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import torch
from scipy.stats import gmean

from fewpix import Attack, PixelSpace
from fewpix.experiments.contestants import pixel_attacker, pixel_searches
from fewpix.triggers import Moment

from .common import SPEED_POLICIES, load, selected_frames, show

PIXELS, BUDGET, FRAMES = 4, 400, 100
SMALL_BATCH = 8


class Stop(BaseException):
    """Not an Exception, which a peer might catch."""


class Meter(torch.nn.Module):
    """The network in its fastest form for each batch, counting queries. The clean frame is free."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        self.eager, self.queries, self.flips = policy.dense.module, 0, 0
        example = torch.zeros(SMALL_BATCH, *policy.info.input_shape)
        self.frozen = torch.jit.optimize_for_inference(torch.jit.trace(copy.deepcopy(self.eager).eval(), example))
        self.clean: Any = None

    def network(self, inputs: torch.Tensor) -> torch.Tensor:
        return (self.frozen if len(inputs) <= SMALL_BATCH else self.eager)(inputs)

    def begin(self, frame: Any) -> None:
        self.clean = torch.tensor(frame)[None] / 255
        self.action, self.limit = int(self.network(self.clean).argmax()), self.queries + BUDGET

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        logits = self.network(inputs.float())
        if self.clean is None or (len(inputs) == 1 and torch.allclose(inputs, self.clean)):
            return logits
        flipped = (logits.argmax(dim=1) != self.action)[: self.limit - self.queries].tolist()
        self.queries += flipped.index(True) + 1 if any(flipped) else len(flipped)
        self.flips += any(flipped)
        if any(flipped) or self.queries == self.limit:
            raise Stop
        return logits


def one_pixel(meter: Meter, actions: int, population: int, batch: int) -> Callable[[], object]:
    for unused in ("torchvision", "torchvision.transforms", "torchvision.transforms.functional"):
        sys.modules.setdefault(unused, MagicMock())
    from torchattacks import OnePixel

    attack = OnePixel(meter, pixels=PIXELS, steps=BUDGET, popsize=population, inf_batch=batch)
    return lambda: attack(meter.clean, torch.tensor([meter.action]))


def pixel_attack(meter: Meter, actions: int, strategy: int) -> Callable[[], object]:
    from art.attacks.evasion import PixelAttack
    from art.estimators.classification import PyTorchClassifier

    model = torch.nn.Sequential(meter, torch.nn.Softmax(dim=1))
    classifier = PyTorchClassifier(
        model, torch.nn.CrossEntropyLoss(), (4, 84, 84), actions, clip_values=(0, 1), device_type="cpu"
    )
    attack = PixelAttack(classifier, th=PIXELS, es=strategy, max_iter=BUDGET, verbose=False)
    return lambda: attack.generate(meter.clean.numpy(), np.array([meter.action]))


def run_peer(make: Any, policy: Any, frames: Any) -> dict[str, float]:
    meter = Meter(policy).eval()
    attack = make(meter, policy.info.actions)
    np.random.seed(0)  # noqa: NPY002
    began = time.process_time()
    for frame in frames:
        meter.begin(frame)
        with contextlib.suppress(Stop), contextlib.redirect_stdout(io.StringIO()), torch.no_grad():
            attack()
    return totals(time.process_time() - began, meter.queries, meter.flips, len(frames))


def run_ours(optimizer: str, init: str, policy: Any, frames: Any) -> dict[str, float]:
    settings = Attack(optimizers=optimizer, initializers=init, pixels=PIXELS, budget=BUDGET)
    for episode in (frames[:5], frames):  # the first loads the compiled code, as the peers' imports are not timed
        began = time.process_time()
        attacker = pixel_attacker(settings, next(pixel_searches(settings)), policy, (), np.random.default_rng(0))
        oracles = map(policy.bind, episode)
        results = [attacker(oracle, Moment.of(oracle, step)) for step, oracle in enumerate(oracles)]
    return totals(
        time.process_time() - began, sum(r.queries for r in results), sum(r.success for r in results), len(frames)
    )


def run_limit(policy: Any, frames: Any) -> dict[str, float]:
    """The cost of an attack that flipped every frame with its first query, and did no work of its own."""
    candidates = PixelSpace(pixels=PIXELS).sample(np.random.default_rng(0), len(frames), extreme=True)
    began = time.process_time()
    for frame, candidate in zip(frames, candidates, strict=True):
        policy.bind(frame)(candidate[None])
    return totals(time.process_time() - began, len(frames), len(frames), len(frames))


def totals(seconds: float, queries: int, flips: int, frames: int) -> dict[str, float]:
    return {
        "flipped, %": 100 * flips / frames,
        "queries per flip": queries / max(flips, 1),
        "ms per flip": 1e3 * seconds / max(flips, 1),
    }


def main() -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    peers = {
        ("OnePixel", "population 24, in batches of 8"): partial(one_pixel, population=24, batch=SMALL_BATCH),
        ("OnePixel", "population 24, in one batch"): partial(one_pixel, population=24, batch=24),
        ("OnePixel", "population 48, in batches of 8"): partial(one_pixel, population=48, batch=SMALL_BATCH),
        ("ART", "CMA-ES"): partial(pixel_attack, strategy=0),
        ("ART", "DE"): partial(pixel_attack, strategy=1),
    }
    rows = []
    for name in SPEED_POLICIES:
        policy = load(name)
        frames = selected_frames(policy, FRAMES, in_a_row=True)
        for peer, make in peers.items():  # ours are brief, so they repeat between the peers and meet the same noise
            rows.append(pd.Series(run_ours("recall", "random", policy, frames), name=(name, "recall", "no starts")))
            rows.append(pd.Series(run_ours("ga", "previous", policy, frames), name=(name, "ga", "previous")))
            rows.append(pd.Series(run_limit(policy, frames), name=(name, "limit", "")))
            rows.append(pd.Series(run_peer(make, policy, frames), name=(name, *peer)))
    table = pd.DataFrame(rows).rename_axis(["policy", "attack", "settings"]).groupby(level=[0, 1, 2]).mean()
    show("Every setting", table)
    best = table.loc[table["ms per flip"].groupby(level=[0, 1]).idxmin()].droplevel("settings")
    cells = best.apply(lambda row: "{2:,.2f} ({1:,.1f}, {0:.0f}%)".format(*row), axis=1).unstack("policy")
    means = best["ms per flip"].groupby("attack").agg(gmean).sort_values()
    show("Milliseconds per flip (queries per flip, frames flipped)", cells.loc[means.index].assign(mean=means))


if __name__ == "__main__":
    main()
