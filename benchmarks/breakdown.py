"""Where a run's time goes, in one process. Each part is timed without the parts that it calls."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import fewpix
from fewpix import Oracle
from fewpix.attackers.pixels import PixelAttacker
from fewpix.games.atari import AtariEpisode
from fewpix.runs.folder import Record, RunFolder
from fewpix_policies.incremental.oracle import IncrementalOracle

from .common import load, show

PARTS = {
    "emulator": [(AtariEpisode, "reset"), (AtariEpisode, "step")],
    "clean pass and bind": [(IncrementalOracle, "__init__")],
    "queries": [(Oracle, "answer")],
    "search loop": [(PixelAttacker, "__call__")],
    "records": [(Record, "to_bytes"), (Record, "read"), (RunFolder, "store")],
    "report": [(fewpix.Run, "write_report")],
}


def breakdown(experiment: fewpix.Comparison | fewpix.Attack) -> tuple[pd.Series, pd.DataFrame]:
    """Seconds by part, and the run's rows."""
    spent: dict[str, float] = defaultdict(float)
    inside = ["other"]

    def timed(part: str, function: Callable[..., object]) -> Callable[..., object]:
        def wrapper(*arguments: object, **options: object) -> object:
            inside.append(part)
            began = time.process_time()
            result = function(*arguments, **options)
            took = time.process_time() - began
            spent[inside.pop()] += took
            spent[inside[-1]] -= took
            return result

        return wrapper

    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, FEWPIX_CACHE_MB="0"))  # cached games would hide the emulator
        for part, places in PARTS.items():
            for owner, name in places:
                stack.enter_context(patch.object(owner, name, timed(part, getattr(owner, name))))
        folder, began = Path(stack.enter_context(tempfile.TemporaryDirectory())), time.process_time()
        rows = experiment.run(folder, workers=1).summary
        total = time.process_time() - began
    spent["other"] += total
    spent["optimizers"] = rows.optimizer_seconds.sum()
    spent["search loop"] -= spent["optimizers"]
    return pd.Series({part: spent[part] for part in [*PARTS, "optimizers", "other"]} | {"total": total}), rows


def main() -> None:
    comparison, rows = breakdown(fewpix.Comparison())
    attack, _ = breakdown(
        fewpix.Attack(policies=load("seaquest-ppo"), optimizers="ga", pixels=4, episodes=2, max_steps=3000)
    )
    show("Seconds", pd.DataFrame({"compare-optimizers, defaults": comparison, "attack, seaquest-ppo, n=4": attack}))
    totals = rows.groupby("optimizer")[["optimizer_seconds", "policy_seconds", "seconds", "queries"]].sum()
    show("Microseconds per query in that comparison", 1e6 * totals.iloc[:, :3].div(totals.queries, axis=0))


if __name__ == "__main__":
    main()
