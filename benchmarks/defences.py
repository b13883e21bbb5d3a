"""The cost of a query behind each defence, in plain queries. The filter is one that `fewpix harden` wrote.

python -m benchmarks.defences AGENT FILTER
"""

import itertools
import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import fewpix
from fewpix.experiments.agents import defence_component
from fewpix.filters.defences import behind

from .common import load, race, selected_frames, show

CASES = {"1 pixel, batches of 1,000": (1, 1000), "4 pixels, batches of 1,000": (4, 1000), "1 pixel, singly": (1, 1)}
FRAMES, ROUNDS = 5, 3


def querying(oracles: list[fewpix.Oracle], pixels: int, batch: int) -> Callable[[], None]:
    """Work that asks 1,000 random candidates of each oracle. They are new each time, since a filter may remember."""
    space, seeds = fewpix.PixelSpace(pixels=pixels), itertools.count()

    def work() -> None:
        rng = np.random.default_rng(next(seeds))
        for oracle in oracles:
            for candidates in space.sample(rng, 1000).reshape(-1, batch, pixels, 3):
                oracle.answer(space, candidates)

    return work


def main(name: str, file: str) -> None:
    policy = load(name)
    victims = {"plain": policy}
    for defence in ("median", "despeckle", file):
        victims[defence] = behind(policy, defence_component(defence).make(), 0)
    frames = selected_frames(policy, FRAMES)
    entrants = {
        (case, label): (querying([victim.bind(frame) for frame in frames], *size), 1000 * FRAMES)
        for case, size in CASES.items()
        for label, victim in victims.items()
    }
    seconds: pd.DataFrame = race(entrants, ROUNDS, time.process_time).unstack()[list(victims)]
    show(
        name, seconds.div(seconds.plain, axis="index").assign(plain=1e6 * seconds.plain).rename(columns={"plain": "µs"})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
