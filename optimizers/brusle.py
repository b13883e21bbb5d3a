"""BruSLeAttack (Vo, Abbasnejad and Ranasinghe, ICLR 2024), with the run's objective as its loss."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewpix import Evaluations, Problem
from fewpix.plugin import Floats, Steps, Stepwise, check_number

_PRIOR = 0.01


@dataclass
class BruSLe(Stepwise):
    """BruSLeAttack: copy pixels from one random extreme image, and keep those whose removal has hurt.

    Attributes:
        rate: lambda, the share of pixels swapped at first. At least one always is.
        samples: random solutions tried before the search. Starts count among them.
    """

    rate: float = 0.3
    samples: int = 10

    def __post_init__(self) -> None:
        check_number("rate", self.rate, 0, 1)
        check_number("samples", self.samples, 1, 100_000, whole=True)

    def swaps(self, pixels: int, queries: int) -> int:
        """Return the number of pixels to swap at this point of the search."""
        return max(1, int(pixels * self.rate * ((queries + 1) ** -0.24 + 0.997 ** (queries + 1)) / 2))

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        rng, space = problem.rng, problem.space
        pixels, size = space.pixels, len(space.positions)
        places = np.flatnonzero(space.allowed)  # in the frame, row by row. A position is an index into these
        extreme = rng.integers(0, len(space.extremes), size)
        source = np.stack([*space.positions.T, space.extremes[extreme]], axis=1)
        dissimilarity = space.contrast(problem.frame).take(places * len(space.extremes) + extreme)
        dissimilarity += 1e-4  # never zero, so that a blank frame cannot stall the search

        tried = [starts]
        if missing := max(self.samples - len(starts), 0):
            tried.append((yield source[[rng.choice(size, pixels, replace=False) for _ in range(missing)]]))
        candidates = np.concatenate([batch.candidates for batch in tried])
        values = np.concatenate([batch.values for batch in tried])
        positions = places.searchsorted(candidates[..., 0] * space.shape[2] + candidates[..., 1])
        current, value = positions[values.argmax()].tolist(), values.max()
        source[current] = candidates[values.argmax()]  # a start brings its own values
        visits, misses = Counter(positions.ravel().tolist()), Counter[int]()

        def weight(position: int) -> float:
            return (misses.get(position, 0) + _PRIOR) / (visits.get(position, 0) + _PRIOR)

        offers = _offers(rng, dissimilarity)
        # A region's positions are soon all visited many times, and their weights are then too small for rejection.
        patience = size if size < space.allowed.size else np.inf
        for queries in range(len(values), problem.budget):
            swaps = self.swaps(pixels, queries)
            # Sorting by exponential over weight samples without replacement, in proportion to the weight.
            keys = [
                draw / weight(position) for draw, position in zip(rng.exponential(size=pixels), current, strict=True)
            ]
            ranked = [position for _, position in sorted(zip(keys, current, strict=True))]
            candidate, dropped = ranked[: pixels - swaps], ranked[pixels - swaps :]
            taken, rejected = set(current), 0
            while len(candidate) < pixels:  # weights are at most 1, so rejection gives weight x dissimilarity
                position, chance = next(offers)
                if rejected > patience:
                    chances = dissimilarity * [weight(other) for other in range(size)]
                    if len(taken) < size:
                        chances[list(taken)] = 0
                    position, chance = int(rng.choice(size, p=chances / chances.sum())), 0
                if (position not in taken or len(taken) == size) and chance < weight(position):
                    candidate.append(position)
                    taken.add(position)
                else:
                    rejected += 1
            told = yield source[[candidate]]
            if told.values[0] > value:
                current, value = candidate, told.values[0]
            else:
                misses.update(dropped)
            visits.update(dropped + candidate)


def _offers(rng: np.random.Generator, dissimilarity: Floats) -> Iterator[tuple[int, float]]:
    """Yield positions drawn in proportion to their dissimilarity, each with a uniform number for rejection sampling."""
    cumulative = np.cumsum(dissimilarity)
    while True:
        positions = np.searchsorted(cumulative, rng.random(128) * cumulative[-1])
        yield from zip(positions.tolist(), rng.random(128).tolist(), strict=True)
