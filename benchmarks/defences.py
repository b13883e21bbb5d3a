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
from fewpix.components.component import Component
from fewpix.filters.defences import Defence, Despeckle, Median, behind
from fewpix.plugin import Frames, Ints

from .common import load, race, selected_frames, show

CASES = {"1 pixel, batches of 1,000": (1, 1000), "4 pixels, batches of 1,000": (4, 1000), "1 pixel, singly": (1, 1)}
FRAMES, ROUNDS = 10, 3


def querying(oracles: list[fewpix.Oracle], pixels: int, batch: int) -> Callable[[], None]:
    """Work that asks 1,000 random candidates of each oracle. They are new each time, since a filter may remember."""
    space, seeds = fewpix.PixelSpace(pixels=pixels), itertools.count()

    def work() -> None:
        rng = np.random.default_rng(next(seeds))
        for oracle in oracles:
            for candidates in space.sample(rng, 1000).reshape(-1, batch, pixels, 3):
                oracle.answer(space, candidates)

    return work


def mimicked(policy: fewpix.Policy, repair: fewpix.Repair, frame: Frames) -> Ints:
    """The candidates of a whole four-pixel search by `mimic`, which are the dearest for the repair filter."""
    mimic = Component[fewpix.Optimizer].of("optimizer", "mimic").make(defence=repair)
    found = fewpix.attack_frame(
        behind(policy, repair, 0), frame, optimizer=mimic, objective="damage", pixels=4, early_stop=False
    )
    assert found.evaluations is not None
    return found.evaluations.candidates


def replaying(victim: fewpix.Policy, frames: Frames, searches: list[Ints], repair: fewpix.Repair) -> Callable[[], None]:
    """Work that asks each frame's candidates in batches of 50, once the filter has forgotten them."""
    space, oracles = fewpix.PixelSpace(pixels=4), [victim.bind(frame) for frame in frames]

    def work() -> None:
        repair._index.memo.fill(0)
        for oracle, candidates in zip(oracles, searches, strict=True):
            for batch in candidates.reshape(-1, 50, 4, 3):
                oracle.answer(space, batch)

    return work


def main(name: str, file: str) -> None:
    policy = load(name)
    repair = fewpix.load_defence(file)
    defences: dict[str, Defence] = {"median": Median(), "despeckle": Despeckle(), "repair": repair}
    victims = {"plain": policy} | {label: behind(policy, defence, 0) for label, defence in defences.items()}
    frames = selected_frames(policy, FRAMES)
    entrants = {
        (case, label): (querying([victim.bind(frame) for frame in frames], *size), 1000 * FRAMES)
        for case, size in CASES.items()
        for label, victim in victims.items()
    }
    searches = [mimicked(policy, repair, frame) for frame in frames]
    for label, victim in victims.items():
        entrants["4 pixels from mimic", label] = replaying(victim, frames, searches, repair), sum(map(len, searches))
    seconds: pd.DataFrame = race(entrants, ROUNDS, time.process_time).unstack()[list(victims)]
    show(
        name, seconds.div(seconds.plain, axis="index").assign(plain=1e6 * seconds.plain).rename(columns={"plain": "µs"})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
