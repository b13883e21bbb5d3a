"""How runs scale with workers and size, and a game's memory with its length. Run it on a quiet machine."""

import os
import subprocess
import sys
import tempfile
import time

import pandas as pd
import psutil

from .common import show

RUNS = {
    "default comparison, 2 workers": "compare-optimizers --workers 2",
    "10 x the episodes, 2 workers": "compare-optimizers --workers 2 --episodes 100",
    "long comparison, 1 worker": "compare-optimizers --workers 1 --frames 120",
    "long comparison, 2 workers": "compare-optimizers --workers 2 --frames 120",
    # Without serving, the attacked agent soon stalls, so that the game lasts until the cap.
    "2,000-step game": "attack --workers 1 --episodes 1 --trigger always --budget 10 --no-serve --max-steps 2000",
    "20,000-step game": "attack --workers 1 --episodes 1 --trigger always --budget 10 --no-serve --max-steps 20000",
    "default spectrum, 2 workers": "spectrum --workers 2",
}


def measure(arguments: str) -> dict[str, float]:
    """Wall time, and peak resident memory sampled five times a second."""
    with tempfile.TemporaryDirectory() as folder:
        began, driver, everything = time.perf_counter(), 0, 0
        command = [sys.executable, "-m", "fewpix", *arguments.split(), "--out", folder]
        uncached = os.environ | {"FEWPIX_CACHE_MB": "0"}  # or later runs would get the first one's clean games free
        process = psutil.Popen(command, env=uncached, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                sizes = [own.memory_info().rss for own in (process, *process.children(recursive=True))]
            except psutil.NoSuchProcess:
                continue
            driver, everything = max(driver, sizes[0]), max(everything, sum(sizes))
            time.sleep(0.2)
        if process.returncode:
            raise SystemExit(f"fewpix {arguments} failed")
    return {"seconds": time.perf_counter() - began, "driver, MB": driver / 1e6, "with workers, MB": everything / 1e6}


if __name__ == "__main__":
    chosen = [name for name in RUNS if not sys.argv[1:] or any(word in name for word in sys.argv[1:])]
    show("Scaling", pd.DataFrame({name: measure(RUNS[name]) for name in chosen}).T)
