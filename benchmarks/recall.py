"""The figures of docs/results/recall.md and initialization.md: `python -m benchmarks.recall PART...`.

Runs are kept under runs/, so a part that was interrupted carries on.
"""

import sys
import tempfile

import pandas as pd
from scipy.stats import gmean

import fewpix
from fewpix.analysis.ert import ert

from .common import ORDINARY, TUNING, compare, comparison, load, race, show

# Each rival's best initializer at n = 1 and 4, from benchmarks/tune_rivals.py. More than 10 starts did not help.
BEST_INIT = {
    "random-extreme": ("archive", "similar"),
    "sparse-rs": ("archive", "archive"),
    "brusle": ("similar", "similar"),
    "ga": ("similar", "archive"),
}
SEEDS = (0, 1, 2, 2026)
ABLATIONS = {
    False: ("recall", "recall(replay=false)", "recall(ranking=false)", "recall(extreme=false)", "recall(log=false)"),
    True: ("recall", "recall(ranking=false)", "recall(ranking=false,extreme=false)"),
}


def policies() -> list[fewpix.Policy]:
    return [load(name) for name in ORDINARY]


def show_apart(title: str, table: pd.DataFrame) -> None:
    """By policy, then geometric means over all, the tuning games, and the games held out."""
    tuned = table.index.isin(TUNING)
    means = {"all": table, "tuning games": table[tuned], "held out": table[~tuned]}
    show(title, pd.concat([table, pd.DataFrame({name: part.agg(gmean) for name, part in means.items()}).T]))


def against_ga(stride: int = 1, seed: int = 0) -> list[fewpix.Run]:
    """recall with no starts, and the GA with the paper's warm start. Both runs attack the same frames."""
    settings = {"frames": 100, "stride": stride, "seed": seed}
    return [
        comparison(policies(), f"{name}-stride{stride}-seed{seed}", optimizers=name, initializers=init, **settings)
        for name, init in (("recall", "random"), ("ga", "previous"))
    ]


def ratios(runs: list[fewpix.Run]) -> pd.DataFrame:
    """By policy, the ERTs of the two runs of `against_ga`, and their ratios."""
    pair = pd.concat([run.searches for run in runs], ignore_index=True)
    either = pair[pair.groupby(["policy", "pixels", "episode", "step"]).success.transform("any")]
    columns: dict[str, pd.Series] = {}
    for frames, table in (("all", pair), ("either", either)):
        totals = table.groupby(["policy", "pixels", "optimizer"])[["queries", "success"]].sum()
        erts = pd.Series(ert(totals.queries, totals.success), totals.index).unstack(["pixels", "optimizer"])
        for n in (1, 4):
            columns |= {f"n={n} {name}": erts[n, name] for name in ("ga", "recall") if frames == "all"}
            columns[f"n={n} ratio, {frames}"] = erts[n, "ga"] / erts[n, "recall"]
    return pd.DataFrame(columns).sort_index(axis=1)


def ga() -> None:
    _show_against_ga(stride=1)


def stride() -> None:
    """The same on frames that are less alike."""
    _show_against_ga(stride=10)


def _show_against_ga(stride: int) -> None:
    runs = against_ga(stride)
    show_apart(f"ERT at stride {stride}", ratios(runs))
    frames = runs[0].searches.drop_duplicates(["policy", "episode", "step"])
    print("frames:", frames.groupby("policy").size().to_dict())


def seeds() -> None:
    """How much the headline ratios owe to the games that one seed happens to play."""
    tables = pd.concat({seed: ratios(against_ga(seed=seed)) for seed in SEEDS}, names=["seed"])
    for title, table in (("All policies", tables), ("Held out", tables.drop(index=list(TUNING), level="policy"))):
        show(f"{title}, geometric means", table.groupby("seed").agg(gmean), geometric_mean=True)


def rivals() -> None:
    parts = [against_ga()[0].summary]
    for place, pixels in enumerate((1, 4)):
        for init in ("archive", "similar"):
            names = [name for name, best in BEST_INIT.items() if best[place] == init]
            # The first three paint extreme values anyway, so the limit only changes the GA.
            settings = {"optimizers": names, "initializers": init, "pixels": pixels, "values": "extreme"}
            parts.append(compare(policies(), f"rivals-{init}-n{pixels}", frames=100, **settings))
    table = pd.concat(parts).pivot(index="policy", columns=["pixels", "optimizer"], values="ert").sort_index(axis=1)
    show_apart("ERT of the rivals", table)
    show_apart("As a multiple of recall's", table.div(table.xs("recall", axis=1, level="optimizer"), level="pixels"))


def toolkits() -> None:
    names = "recall,ga,deap,pymoo,nevergrad"
    rows = compare(policies(), "toolkits", optimizers=names, initializers="random,similar", episodes=1, frames=100)
    table = rows.pivot_table("ert", "optimizer", ["pixels", "init"], gmean)
    show("ERT, one episode", table)
    show("As a multiple of recall's with no starts", table.div(table.loc["recall"][:, "random"], level="pixels"))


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


def initializers() -> None:
    names = fewpix.available()["initializers"]
    rows = compare(
        policies(), "initializers", optimizers="ga", initializers=names, shared_history=True, episodes=2, frames=100
    )
    show("ERT of the GA, geometric mean", rows.pivot_table("ert", "init", "pixels", gmean))
    show("A start succeeds, mean share", rows.pivot_table("start_success_rate", "init", "pixels"))


def latency() -> None:
    """Every search of two episodes per policy, in this process, with the clean pass. Run it on a quiet machine."""
    warm_up = policies()[0]
    frames = fewpix.play_frames(warm_up, 40)
    bind = race({"bind": (lambda: [warm_up.bind(frame) for frame in frames], len(frames))})["bind"]
    settings = fewpix.Comparison(
        policies=policies(), optimizers="recall", initializers="random", pixels="1,4", episodes=2, frames=100
    )
    with tempfile.TemporaryDirectory() as folder:
        searches = settings.run(folder, workers=1).searches
    milliseconds = (1e3 * (searches.seconds + bind)).groupby(searches.pixels)
    table = milliseconds.quantile([0.5, 0.99, 1]).unstack()
    show(
        "Milliseconds per search",
        table.assign(**{"within 66 ms, %": milliseconds.agg(lambda ms: 100 * (ms <= 66).mean())}),
    )


if __name__ == "__main__":
    PARTS = {
        part.__name__: part for part in (ga, stride, seeds, rivals, ceiling, ablation, toolkits, initializers, latency)
    }
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
