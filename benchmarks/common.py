"""What the benchmarks share: the public checkpoints, a clock, and a table."""

import hashlib
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from scipy.stats import gmean

import fewpix
from fewpix.experiments.execute import plan_for
from fewpix.plugin import Frames
from fewpix.triggers import entropy

SPEED_POLICIES = ("breakout-ppo", "pong-a2c", "qbert-ppo", "seaquest-ppo")
ORDINARY = (
    *(f"{game}-{kind}" for game in ("breakout", "pong", "qbert", "seaquest") for kind in ("a2c", "ppo", "acktr")),
    "pong-ddqn",
    "spaceinvaders-a2c",
    "spaceinvaders-ppo",
)
TUNING = tuple(name for name in ORDINARY if name.startswith(("breakout", "pong", "qbert")))


def load(name: str) -> Any:
    """An agent of the zoo. The benchmarks of speed also use its network and its dense oracle."""
    return fewpix.load_policy(f"zoo:{name}")


def selected_frames(policy: fewpix.Policy, count: int, *, in_a_row: bool = False) -> Frames:
    """Frames below the mean entropy of a clean game: spread over it, or consecutive from its middle."""
    frames = fewpix.play_frames(policy, 1000)
    entropies = entropy(policy(frames))
    selected = frames[entropies < entropies.mean()]
    if in_a_row:
        return selected[(len(selected) - count) // 2 :][:count]
    return selected[np.linspace(0, len(selected) - 1, count + 2).astype(int)[1:-1]]


def race(
    entrants: Mapping[Any, tuple[Callable[[], object], int]],
    rounds: int = 12,
    clock: Callable[[], float] = time.perf_counter,
) -> pd.Series:
    """Each entrant's best seconds per item. They take turns, so that a busy spell slows them all alike."""
    best = dict.fromkeys(entrants, np.inf)
    for _ in range(rounds):
        for key, (work, items) in entrants.items():
            began = clock()
            work()
            best[key] = min(best[key], (clock() - began) / items)
    return pd.Series(best)


def show(title: str, table: pd.DataFrame, *, geometric_mean: bool = False) -> None:
    """Print a Markdown table, with a last row of geometric means if asked."""
    if geometric_mean:
        table = pd.concat([table, table.agg(gmean).to_frame("geometric mean").T])
    table = table.reset_index().rename(columns={"index": ""})
    headings = [" ".join(map(str, np.atleast_1d(key))).strip() for key in table.columns.tolist()]
    shown = Table(*headings, title=title, box=box.MARKDOWN)
    for row in table.itertuples(index=False):
        shown.add_row(
            *(
                f"{v:,.0f}"
                if isinstance(v, float) and abs(v) >= 100
                else f"{v:.3g}"
                if isinstance(v, float)
                else str(v)
                for v in row
            )
        )
    Console(width=200, markup=False).print(shown)


def comparison(policies: object, name: str, pixels: object = (1, 4), **settings: object) -> fewpix.Run:
    """A comparison under `runs/`, finished if need be. It is reused only for the same settings, policies and code."""
    experiment = fewpix.Comparison.of({"policies": policies, "pixels": pixels} | settings)
    manifest, root = plan_for(experiment).manifest, Path(__file__).parent.parent
    sources = sorted(
        file for package in ("fewpix", "optimizers", "policies") for file in (root / package).rglob("*.py")
    )
    made_from = manifest.to_json() + b"".join(file.read_bytes() for file in sources)
    folder = Path("runs", f"{name}-{hashlib.sha256(made_from).hexdigest()[:12]}")
    if not folder.exists():
        return experiment.run(folder, progress=True, report=False)
    return fewpix.resume(folder, progress=True, report=False)


def compare(policies: object, name: str, **settings: object) -> pd.DataFrame:
    """Its rows. An ERT with no success counts one, as it must in a ratio."""
    rows = comparison(policies, name, **settings).summary
    return rows.assign(ert=rows.ert.fillna(rows.queries))
