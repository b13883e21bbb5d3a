"""A GPU against one thread of the processor: `python -m benchmarks.cuda [POLICY ...]`. Each must have a fast path."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

import fewpix
from fewpix import Oracle, PixelSpace
from fewpix.plugin import Frames, Ints

from .common import race, selected_frames, show

POLICIES = ("zoo:breakout-ppo", "bundled:pong")
QUERIES = {1: 100, 10: 200, 1000: 1000}  # by the size of a batch
FRAMES, STATES = 4, 32


def ask(oracles: list[Oracle], batches: list[Ints]) -> None:
    """Answers come back as numpy arrays, so the clock waits for the GPU."""
    for oracle in oracles:
        for batch in batches:
            oracle(batch)


def queries(policy: Any, frames: Frames, pixels: int) -> pd.DataFrame:
    """Microseconds per query, and how far the answers are from the dense network's on the processor."""
    ways = {"incremental": policy, "dense": policy.dense, "cuda": policy.on("cuda").dense}
    oracles = {way: [asked.bind(frame) for frame in frames] for way, asked in ways.items()}
    candidates = PixelSpace(pixels=pixels).sample(np.random.default_rng(0), max(QUERIES.values()))
    answers = {way: np.array([oracle(candidates) for oracle in bound]) for way, bound in oracles.items()}
    entrants = {
        (way, f"B={size}"): (partial(ask, bound, np.split(candidates[:count], count // size)), count * len(frames))
        for way, bound in oracles.items()
        for size, count in QUERIES.items()
    }
    errors = pd.Series({way: np.abs(found - answers["dense"]).max() for way, found in answers.items()})
    return (1e6 * race(entrants, rounds=3)).unstack().assign(error=errors)


def white_box(policy: Any, frames: Frames) -> pd.DataFrame:
    rows = {}
    for device in ("cpu", "cuda"):
        moved = policy.on(device)
        found = min((fewpix.carlini_wagner(moved, frames) for _ in range(3)), key=lambda found: found.seconds)
        rows[device] = {
            "ms per state": 1e3 * found.seconds / len(frames),
            "flipped, %": 100 * found.success.mean(),
            "median L2 x 1000": 1e3 * np.median(np.where(found.success, found.l2, np.inf)),
        }
    return pd.DataFrame(rows).T


def main(refs: Sequence[str] = POLICIES) -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA GPU, and torch finds none.")
    torch.set_num_threads(1)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    for ref in refs:
        policy = fewpix.load_policy(ref)
        frames = selected_frames(policy, STATES)
        tables = {f"n={pixels}": queries(policy, frames[:: STATES // FRAMES], pixels) for pixels in (1, 10)}
        show(f"Microseconds per query, {policy.info.name}", pd.concat(tables, names=["pixels", "oracle"]))
        show(f"C&W on {STATES} states, {policy.info.name}", white_box(policy, frames))


if __name__ == "__main__":
    main(sys.argv[1:] or POLICIES)
