"""The cost of a query, a search and a scan, against torch and onnxruntime at their best. One thread each."""

import copy
import io
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
import torch

import fewpix
from fewpix import PixelSpace
from fewpix_policies.incremental.oracle import IncrementalOracle
from fewpix_policies.network_policy import NetworkPolicy

from . import common
from .common import SPEED_POLICIES, load, selected_frames, show

BATCHES = (1, 8, 32, 128)
SIZES = (1, 4, 10)
FRAMES = 4

race = partial(common.race, clock=time.process_time)

Entrants = dict[Any, tuple[Callable[[], object], int]]


def widened(policy: Any) -> Any:
    """The full-width Nature network, with a trained network's sparsity: every third-layer filter, twice."""
    first, second, third, dense, head = policy.network.layers
    third = replace(third, weight=np.concatenate([third.weight] * 2), bias=np.tile(third.bias, 2))
    dense = replace(dense, weight=np.tile(dense.weight / 2, 2))
    return NetworkPolicy(policy.info, replace(policy.network, layers=(first, second, third, dense, head)))


def peers(policy: Any, frames: Any) -> Entrants:
    """The network alone, on inputs that are painted and scaled already."""
    plain = policy.dense.module.layers
    last = copy.deepcopy(plain).to(memory_format=torch.channels_last)
    model, inputs = io.BytesIO(), torch.tensor(np.resize(frames, (max(BATCHES), *frames.shape[1:]))) / 255
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(plain, (inputs[:1],), model, input_names=["x"], dynamic_axes={"x": [0]}, dynamo=False)  # type: ignore[arg-type]
        frozen = torch.jit.optimize_for_inference(torch.jit.trace(plain.eval(), inputs[:8]))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runtime = onnxruntime.InferenceSession(model.getvalue(), options)
    entrants: Entrants = {}
    for size in BATCHES:
        batch = inputs[:size]
        entrants["torch", "first", size] = partial(plain, batch), size
        entrants["torch", "last", size] = partial(last, batch.contiguous(memory_format=torch.channels_last)), size
        entrants["torch", "frozen", size] = partial(frozen, batch), size
        entrants["onnxruntime", "", size] = partial(runtime.run, None, {"x": batch.numpy()}), size
    return entrants


def measure(policy: Any, frames: Any) -> dict[str, float]:
    """Microseconds per query."""
    oracles, rng, entrants, row = (
        [policy.bind(frame) for frame in frames],
        np.random.default_rng(0),
        peers(policy, frames),
        {},
    )

    def ask(batches: list[Any]) -> None:
        for oracle in oracles:
            for batch in batches:
                oracle(batch)

    for pixels in SIZES:
        candidates, before = PixelSpace(pixels=pixels).sample(rng, 1000), sum(o.multiply_adds for o in oracles)
        ask([candidates])
        row[f"adds n={pixels}"] = (sum(o.multiply_adds for o in oracles) - before) / (1000 * FRAMES)
        for size, count in ((1, 200), (10, 500), (1000, 1000)):
            entrants[f"n={pixels} B={size}", "", size] = (
                partial(ask, np.split(candidates[:count], count // size)),
                count * FRAMES,
            )
    with torch.inference_mode():
        return (
            row
            | (race(entrants).groupby(level=0, sort=False).min() * 1e6).to_dict()
            | {"adds dense": policy.network.multiply_adds}
        )


def whole_jobs(policy: Any, frames: Any, torch_query: float) -> dict[str, float]:
    def searches(own: Any) -> list[Any]:
        return [fewpix.attack_frame(own, frame, optimizer="ga", early_stop=False) for frame in frames]

    seconds = race(
        {"fast": (partial(searches, policy), FRAMES), "dense": (partial(searches, policy.dense), FRAMES)}, rounds=5
    )
    scan = race(
        {i: (partial(fewpix.vulnerability_map, policy, frames[i], exact=True), 1) for i in (1, 2)}, rounds=1
    ).mean()
    return {
        "ga, ms": 1e3 * seconds["fast"],
        "ga on the dense oracle, ms": 1e3 * seconds["dense"],
        "ratio": seconds["dense"] / seconds["fast"],
        "exact scan, s": scan,
        "in torch queries": scan / torch_query,
    }


def crossover(policy: Any, frame: Any) -> dict[int, float]:
    """The dense oracle's time over the incremental one's, for many pixels."""
    oracles = {"dense": policy.dense.bind(frame), "incremental": IncrementalOracle(policy.evaluator, frame)}
    ratios = {}
    for pixels in (100, 1000, 3500, 7000):
        candidates = PixelSpace(pixels=pixels).sample(np.random.default_rng(0), 32)
        seconds = race({kind: (partial(oracle, candidates), 1) for kind, oracle in oracles.items()}, rounds=3)
        ratios[pixels] = seconds["dense"] / seconds["incremental"]
    return ratios


def main() -> None:
    torch.set_num_threads(1)
    policies = {name: load(name) for name in SPEED_POLICIES}
    frames = {name: selected_frames(policy, FRAMES) for name, policy in policies.items()}
    for title, change in (("full width", widened), ("as trained", lambda policy: policy)):
        table = pd.DataFrame({name: measure(change(policy), frames[name]) for name, policy in policies.items()}).T
        show(f"Microseconds per query, {title}", table.drop(columns=table.filter(like="adds")), geometric_mean=True)
        ratios = {
            f"{peer} n={n}": table[peer] / table[f"n={n} B=1000"] for peer in ("torch", "onnxruntime") for n in SIZES
        }
        show(f"Times faster than, {title}", pd.DataFrame(ratios), geometric_mean=True)
        rates = {f"G/s n={n}": table[f"adds n={n}"] / table[f"n={n} B=1000"] / 1e3 for n in SIZES}
        rates["G/s onnxruntime"] = table["adds dense"] / table["onnxruntime"] / 1e3
        show(
            f"Multiply-adds needed, and the rate, {title}",
            table.filter(like="adds").assign(**rates),
            geometric_mean=True,
        )
    jobs = {name: whole_jobs(policy, frames[name], table["torch"][name] / 1e6) for name, policy in policies.items()}
    show("A 400-query search at n=1, and the exact scan", pd.DataFrame(jobs).T, geometric_mean=True)
    many = {name: crossover(policy, frames[name][0]) for name, policy in policies.items()}
    show("Times faster than the dense oracle, by n", pd.DataFrame(many).T, geometric_mean=True)


if __name__ == "__main__":
    main()
