"""The figures of docs/results/recall.md and initialization.md: `python -m benchmarks.recall PART...`.

Runs are kept under runs/, so a part that was interrupted carries on.
"""

import sys

import pandas as pd
from scipy.stats import gmean

import fewpix

from .common import ORDINARY, compare, load, show

ABLATIONS = {
    False: ("recall", "recall(replay=false)", "recall(ranking=false)", "recall(extreme=false)", "recall(log=false)"),
    True: ("recall", "recall(ranking=false)", "recall(ranking=false,extreme=false)"),
}


def policies() -> list[fewpix.Policy]:
    return [load(name) for name in ORDINARY]


def ceiling() -> None:
    settings = {"optimizers": "recall,ga,random-extreme,sparse-rs", "initializers": "random,previous", "pixels": 1}
    rows = compare(policies(), "ceiling", episodes=2, frames=100, ceiling="extreme", **settings)
    rows["flipped"] = rows.success_on_flippable * rows.flippable
    totals = rows.groupby(["optimizer", "init"])[["flipped", "flippable", "searches"]].sum()
    show("Frames flipped, pooled", totals.assign(percent=100 * totals.flipped / totals.flippable))
    show(
        "recall",
        rows.query("optimizer == 'recall' and init == 'random'").set_index("policy")[
            ["flippable_rate", "success_on_flippable"]
        ],
    )
    exact = {"episodes": 2, "frames": 10, "stride": 5, "ceiling": "exact", "early_stop": False}
    rows = compare(load("pong-a2c"), "ceiling-exact", **exact | settings | {"initializers": "random"})
    show("Against the exact optimum", rows.set_index("optimizer")[["flippable", "success_on_flippable", "optimum_gap"]])


def ablation() -> None:
    parts = [
        compare(
            policies(),
            f"ablation-forget{forget}",
            optimizers=names,
            forget=forget,
            initializers="random",
            episodes=2,
            frames=100,
        ).assign(memory=not forget)
        for forget, names in ABLATIONS.items()
    ]
    show("ERT, geometric mean", pd.concat(parts).pivot_table("ert", ["memory", "optimizer"], "pixels", gmean))


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (ceiling, ablation)}
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
