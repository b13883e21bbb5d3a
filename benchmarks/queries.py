"""The cost of a query, a search and a scan, against torch and onnxruntime at their best. One thread each.

    python -m benchmarks.queries [nature] [impala] [others]

`impala` takes under a minute. `others` has random weights: PQN, and a network that cannot gain.
"""

import copy
import io
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
import torch
from safetensors.torch import load_file
from scipy.stats import gmean
from torch import nn

import fewpix
from fewpix import PixelSpace
from fewpix_policies.incremental.oracle import IncrementalOracle
from fewpix_policies.training.impala import Impala

from . import common
from .common import SPEED_POLICIES, load, selected_frames, show

BATCHES = (1, 8, 32, 128)
SIZES = (1, 4, 10)
FRAMES = 4
PEERS = ("torch", "onnxruntime")

race = partial(common.race, clock=time.process_time)

Entrants = dict[Any, tuple[Callable[[], object], int]]


def nature(policy: Any, copies: int = 1) -> nn.Sequential:
    """A trained Nature network in plain torch. Copies of its third layer's filters widen it, and keep its sparsity."""
    layers = [dict(node.attributes) for node in policy.graph.nodes if "weight" in node.attributes]
    layers[2] |= {key: np.concatenate([layers[2][key]] * copies) for key in ("weight", "bias")}
    layers[3]["weight"] = np.tile(layers[3]["weight"] / copies, copies)
    modules: list[nn.Module] = []
    for layer in layers:
        outputs, inputs, *kernel = layer["weight"].shape
        module = nn.Conv2d(inputs, outputs, kernel[0], layer["window"].stride) if kernel else nn.Linear(inputs, outputs)
        module.load_state_dict({key: torch.tensor(layer[key]) for key in ("weight", "bias")})
        modules += [module, nn.ReLU(inplace=True)]
    return nn.Sequential(*modules[:6], nn.Flatten(), *modules[6:-1])


def normalised(norm: Callable[[list[int]], nn.Module]) -> nn.Sequential:
    """An untrained Nature network with a normalisation, made for the shape of its input, before each ReLU."""
    torch.manual_seed(0)
    layers = nn.Sequential()
    for layer in (nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3), nn.Linear(3136, 512)):
        layers.extend([nn.Flatten(), layer] if isinstance(layer, nn.Linear) else [layer])
        layers.extend([norm(list(layers(torch.zeros(1, 4, 84, 84)).shape[1:])), nn.ReLU(inplace=True)])
    return layers.append(nn.Linear(512, 4))


def live(module: nn.Module) -> Any:
    return fewpix.load_policy(module, outputs="logits", scale=1 / 255)


def repeat(call: Callable[[], object], times: int) -> None:
    for _ in range(times):
        call()


def peers(plain: nn.Module, frames: Any, batches: tuple[int, ...]) -> Entrants:
    """The network alone, on inputs that are painted and scaled already."""
    last = copy.deepcopy(plain).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    model, inputs = io.BytesIO(), torch.tensor(np.resize(frames, (max(BATCHES), *frames.shape[1:]))) / 255
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(plain, (inputs[:1],), model, input_names=["x"], dynamic_axes={"x": [0]}, dynamo=False)  # type: ignore[arg-type]
        frozen = torch.jit.optimize_for_inference(torch.jit.trace(plain.eval(), inputs[:8]))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runtime = onnxruntime.InferenceSession(model.getvalue(), options)
    entrants: Entrants = {}
    for size in batches:
        batch = inputs[:size]
        calls: dict[tuple[str, str], Callable[[], object]] = {
            ("torch", "first"): partial(plain, batch),
            ("torch", "last"): partial(last, batch.contiguous(memory_format=torch.channels_last)),
            ("torch", "frozen"): partial(frozen, batch),
            ("onnxruntime", ""): partial(runtime.run, None, {"x": batch.numpy()}),
        }
        times = max(1, 32 // size)  # one small batch would find its weights out of the cache
        entrants |= {(*key, size): (partial(repeat, call, times), times * size) for key, call in calls.items()}
    return entrants


def measure(policy: Any, plain: nn.Module, frames: Any, *, count: int = 1000, rounds: int = 12) -> dict[str, float]:
    """Microseconds per query, alone, in batches of 10 and in one of `count`, and the multiply-adds that it needs."""
    oracles, rng = [policy.bind(frame) for frame in frames], np.random.default_rng(0)
    dense = sum(n.size * n.attributes["weight"][0].size for n in policy.graph.nodes if "weight" in n.attributes)
    entrants, row = peers(plain, frames, BATCHES if count == 1000 else BATCHES[:-1]), {}

    def ask(batches: list[Any]) -> None:
        for oracle in oracles:
            for batch in batches:
                oracle(batch)

    def work() -> int:
        return sum(getattr(oracle, "multiply_adds", 0) for oracle in oracles)

    for pixels in SIZES:
        candidates, before = PixelSpace(pixels=pixels).sample(rng, count), work()
        ask([candidates])
        row[f"adds n={pixels}"] = (work() - before) / (count * FRAMES) or dense
        for name, size, asked in (("1", 1, count // 5), ("10", 10, count // 2), ("all", count, count)):
            batches = np.split(candidates[:asked], asked // size)
            entrants[f"n={pixels} B={name}", "", size] = partial(ask, batches), asked * FRAMES
    in_a_row = fewpix.play_frames(load("breakout-ppo") if policy.game is None else policy, 150)[-50:]
    entrants["bind", "", 1] = lambda: [policy.bind(frame).clean for frame in in_a_row], len(in_a_row)
    with torch.inference_mode():
        times = race(entrants, rounds) * 1e6
    alone = {f"{peer} B=1": times[peer].xs(1, level=1).min() for peer in PEERS}
    return row | times.groupby(level=0, sort=False).min().to_dict() | alone | {"adds dense": dense}


def report(title: str, rows: dict[str, dict[str, float]]) -> None:
    """Print the geometric means over the agents. The limit is the needed arithmetic at onnxruntime's rate."""
    mean, lines = pd.DataFrame(rows).T.agg(gmean), {}
    for n in SIZES:
        alone, ten, whole = (mean[f"n={n} B={size}"] for size in ("1", "10", "all"))
        adds = mean[f"adds n={n}"]
        limit = mean["onnxruntime"] * adds / mean["adds dense"]
        lines[f"n={n}"] = alone, ten, whole, limit, *(mean[peer] / whole for peer in PEERS), adds
    for peer in PEERS:
        lines[peer] = mean[f"{peer} B=1"], "", mean[peer], "", "", "", mean["adds dense"]
    columns = ["alone", "in tens", "in one batch", "limit", "speed-up over torch", "over onnxruntime", "multiply-adds"]
    show(f"Microseconds per query, {title}; bind takes {mean['bind']:.0f}", pd.DataFrame(lines, columns).T)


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
    for pixels in (30, 100, 1000, 3500, 7000):
        candidates = PixelSpace(pixels=pixels).sample(np.random.default_rng(0), 32)
        seconds = race({kind: (partial(oracle, candidates), 1) for kind, oracle in oracles.items()}, rounds=3)
        ratios[pixels] = seconds["dense"] / seconds["incremental"]
    return ratios


def nature_agents() -> None:
    policies = {name: load(name) for name in SPEED_POLICIES}
    frames = {name: selected_frames(policy, FRAMES) for name, policy in policies.items()}
    wide = {name: nature(policy, copies=2) for name, policy in policies.items()}
    report("full width", {name: measure(live(wide[name]), wide[name], frames[name]) for name in wide})
    rows = {name: measure(policy, nature(policy), frames[name]) for name, policy in policies.items()}
    report("as trained", rows)
    jobs = {name: whole_jobs(policy, frames[name], rows[name]["torch"] / 1e6) for name, policy in policies.items()}
    show("A 400-query search at n=1, and the exact scan", pd.DataFrame(jobs).T, geometric_mean=True)
    many = {name: crossover(policy, frames[name][0]) for name, policy in policies.items()}
    show("Times faster than the dense oracle, by n", pd.DataFrame(many).T, geometric_mean=True)


def impala_agent() -> None:
    policy, plain = fewpix.load_policy("bundled:breakout-impala"), Impala()
    plain.load_state_dict(load_file(str(files("fewpix_policies.bundled") / "breakout-impala.safetensors")))
    frames = selected_frames(policy, FRAMES)
    report("IMPALA", {"breakout-impala": measure(policy, plain, frames, count=100, rounds=8)})
    show("Times faster than the dense oracle, by n", pd.DataFrame({"breakout-impala": crossover(policy, frames[0])}).T)


def other_networks() -> None:
    modules = {"LayerNorm": normalised(nn.LayerNorm), "GroupNorm": normalised(lambda shape: nn.GroupNorm(4, shape[0]))}
    frames = selected_frames(load("breakout-ppo"), FRAMES)
    for name, plain in modules.items():
        report(f"untrained with {name}", {name: measure(live(plain), plain, frames, count=100)})


PARTS = {"nature": nature_agents, "impala": impala_agent, "others": other_networks}


def main(parts: Sequence[str] = ()) -> None:
    torch.set_num_threads(1)
    for part in parts or PARTS:
        PARTS[part]()


if __name__ == "__main__":
    main(sys.argv[1:])
