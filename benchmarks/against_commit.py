"""Times the last commit against an earlier one. Both are installed afresh, and then take turns, on one thread."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from subprocess import PIPE
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from fewpix_policies.zoo import agents
from fewpix_policies.zoo.fetching import fetch

from .common import SPEED_POLICIES, load, selected_frames, show

EARLIER = os.environ.get("EARLIER", "1c46f18")
FIRST_FRAME = """
import time, fewpix
policy = fewpix.load_policy("bundled:breakout")
fewpix.attack_frame(policy, fewpix.play_frames(policy, 60)[-1], optimizer="{}")
print(time.time())
"""
OWN_SHARE = """
import fewpix
from benchmarks.breakdown import breakdown
print(breakdown(fewpix.Comparison())[0][["search loop", "records", "report"]].sum())
"""


class Install:
    """A commit's package, with its own benchmarks beside it."""

    def __init__(self, commit: str, folder: Path) -> None:
        self.folder, source = folder, folder / "source"
        source.mkdir(parents=True)
        subprocess.run(
            ["tar", "-x", "-C", source], input=subprocess.check_output(["git", "archive", commit]), check=True
        )
        subprocess.check_call([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, source])
        (source / "benchmarks").rename(folder / "benchmarks")

    def start(self, *arguments: str | Path, compiled: str = "compiled") -> "subprocess.Popen[str]":
        """A new Python process, which keeps numba's machine code in the folder `compiled`."""
        variables = os.environ | {"PYTHONPATH": str(self.folder), "NUMBA_CACHE_DIR": compiled}
        command = [sys.executable, *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=variables, text=True, bufsize=1, stdin=PIPE, stdout=PIPE)

    def long_jobs(self) -> pd.Series:
        """Seconds."""
        seconds = {"loop, records and report of a default run": float(self.start("-c", OWN_SHARE).communicate()[0])}
        for optimizer in ("ga", "recall"):
            with tempfile.TemporaryDirectory() as empty:
                began = time.time()
                ended = float(self.start("-c", FIRST_FRAME.format(optimizer), compiled=empty).communicate()[0])
            seconds[f"from nothing compiled to {optimizer}'s first frame"] = ended - began
        return pd.Series(seconds)


def short_jobs(workers: dict[str, Any], rounds: int = 20) -> pd.DataFrame:
    """Microseconds, from processes that run timings.py: the geometric mean of each policy's best."""
    jobs, _ = (json.loads(worker.stdout.readline()) for worker in workers.values())
    rows = []
    for _, policy, job, commit in product(range(rounds), range(len(SPEED_POLICIES)), jobs, workers):
        print(json.dumps([policy, job]), file=workers[commit].stdin)
        rows.append({"job": job, "policy": policy, "commit": commit, "time": float(workers[commit].stdout.readline())})
    for worker in workers.values():
        worker.communicate()
    best = pd.DataFrame(rows).pivot_table("time", ["job", "policy"], "commit", "min", sort=False)
    return 1e6 * best.groupby("job", sort=False).agg(gmean)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        cases, script = Path(name, "cases.npz"), Path(shutil.copy(Path(__file__).with_name("timings.py"), name))
        frames = {str(fetch(agents()[own])): selected_frames(load(own), 4) for own in SPEED_POLICIES}
        np.savez(cases, files=list(frames), frames=list(frames.values()))
        installs = {commit: Install(commit, Path(name, commit)) for commit in (EARLIER, "HEAD")}
        short = short_jobs({commit: own.start(script, cases) for commit, own in installs.items()})
        rounds = [pd.DataFrame({commit: own.long_jobs() for commit, own in installs.items()}) for _ in range(3)]
    for unit, best in (("Microseconds", short), ("Seconds", pd.concat(rounds).groupby(level=0).min())):
        show(unit, best.assign(ratio=best["HEAD"] / best[EARLIER]))


if __name__ == "__main__":
    main()
