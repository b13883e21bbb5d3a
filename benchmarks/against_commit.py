"""Times the last commit against an earlier one. Both are installed afresh, and work side by side, on one thread each.

All times are processor time, so that a busy machine changes their ratios little.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from subprocess import PIPE
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from .common import load, selected_frames, show

EARLIER = os.environ.get("EARLIER", "38febf9")
POLICIES = ("breakout-ppo", "pong-ppo", "seaquest-ppo")
EXAMPLE = """
import fewpix
policy = fewpix.load_policy("bundled:breakout")
fewpix.attack_frame(policy, fewpix.play_frames(policy, 60)[-1], pixels=1, optimizer="recall")
"""
PROGRAMS = {  # in this order, so that the first finds nothing compiled
    "the README's example, first run": ["-c", EXAMPLE],
    "the README's example, again": ["-c", EXAMPLE],
    "compare-optimizers": ["-m", "fewpix", "compare-optimizers", "--workers", "1"],
}


class Install:
    """A commit's package."""

    def __init__(self, commit: str, folder: Path) -> None:
        self.folder, source = folder, folder / "source"
        source.mkdir(parents=True)
        subprocess.run(
            ["tar", "-x", "-C", source], input=subprocess.check_output(["git", "archive", commit]), check=True
        )
        subprocess.check_call([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, source])

    def start(self, *arguments: str | Path) -> "subprocess.Popen[str]":
        """A new Python process, with no cache of games."""
        variables = os.environ | {"PYTHONPATH": str(self.folder), "NUMBA_CACHE_DIR": "compiled", "FEWPIX_CACHE_MB": "0"}
        command = [sys.executable, *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=variables, text=True, bufsize=1, stdin=PIPE, stdout=PIPE)


def programs(installs: dict[str, Install]) -> pd.DataFrame:
    """The seconds and the peak memory of whole programs."""
    table = {}
    for name, arguments in PROGRAMS.items():
        processes = {commit: install.start(*arguments) for commit, install in installs.items()}
        for commit, process in processes.items():
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise SystemExit(f"{name} failed at {commit}")
            table[f"{name}, s", commit] = usage.ru_utime + usage.ru_stime
            table[f"{name}, MB", commit] = usage.ru_maxrss / 1024
    return pd.Series(table).unstack(sort=False)


def short_jobs(workers: dict[str, Any], rounds: int = 8) -> pd.DataFrame:
    """Each policy's best microseconds, from processes that run timings.py. The long look-ahead has two rounds."""
    jobs, _ = (json.loads(worker.stdout.readline()) for worker in workers.values())
    rows = []
    for turn, policy, job in product(range(rounds), range(len(POLICIES)), jobs):
        if turn < 2 or "look-ahead" not in job:
            for worker in workers.values():
                print(json.dumps([policy, job]), file=worker.stdin)
            rows += [(job, POLICIES[policy], commit, float(workers[commit].stdout.readline())) for commit in workers]
    for worker in workers.values():
        worker.communicate()
    times = pd.DataFrame(rows, columns=["job", "policy", "commit", "time"])
    return 1e6 * times.pivot_table("time", ["job", "policy"], "commit", "min", sort=False)


def compare(title: str, table: pd.DataFrame) -> None:
    """Print a table with a column for each commit, and their ratio."""
    show(title, table.assign(ratio=table["HEAD"] / table[EARLIER]))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        cases, script = Path(name, "cases.npz"), Path(shutil.copy(Path(__file__).with_name("timings.py"), name))
        installs = {commit: Install(commit, Path(name, commit)) for commit in (EARLIER, "HEAD")}
        compare("Programs", programs(installs))  # before this process grows: a child's peak begins at its parent's
        frames = {f"zoo:{policy}": selected_frames(load(policy), 4) for policy in POLICIES}
        np.savez(cases, refs=list(frames), frames=list(frames.values()))
        short = short_jobs({commit: install.start(script, cases) for commit, install in installs.items()})
    compare("Microseconds", short)
    compare("Their geometric means", short.groupby("job", sort=False).agg(gmean))
    steps = short.xs("a step of a clean game") / short.xs("the bare emulator's four frames")
    show("A step of a clean game, over the bare emulator", pd.DataFrame(steps), geometric_mean=True)


if __name__ == "__main__":
    main()
