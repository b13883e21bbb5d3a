"""What against_commit.py runs in each install. It uses only what every release has.

It prints the names of its jobs. Then, for each line with a policy's number and a job, it prints that job's seconds.
"""

import json
import sys
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import fewpix


def jobs(policy: fewpix.Policy, frames: Any) -> dict[str, tuple[Callable[[], object], int]]:
    """Each with the number of items that it does for a frame."""
    oracles = [policy.bind(frame) for frame in frames]

    def queries(pixels: int, batch: int) -> tuple[Callable[[], object], int]:
        count = max(batch, 200)
        batches = np.split(fewpix.PixelSpace(pixels=pixels).sample(np.random.default_rng(0), count), count // batch)
        return lambda: [oracle(own) for oracle in oracles for own in batches], count

    return {
        **{f"a query, n={n}, batch of {batch}": queries(n, batch) for batch in (1, 10, 1000) for n in (1, 4)},
        "bind": (lambda: [policy.bind(frame) for frame in frames], 1),
        "a 400-query ga search": (
            lambda: [fewpix.attack_frame(policy, own, optimizer="ga", early_stop=False) for own in frames],
            1,
        ),
    }


if __name__ == "__main__":
    cases = np.load(sys.argv[1])
    files, frames = cases["files"].tolist(), cases["frames"]
    by_policy = [jobs(fewpix.load_policy(file), own) for file, own in zip(files, frames, strict=True)]
    print(json.dumps(list(by_policy[0])), flush=True)
    for policy, job in map(json.loads, sys.stdin):
        work, items = by_policy[policy][job]
        print(min(timeit.repeat(work, number=1, repeat=2)) / (items * len(frames[policy])), flush=True)
