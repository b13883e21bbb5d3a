"""Random search: the baselines that every method must beat."""

from dataclasses import dataclass

from fewpix import Evaluations, Problem
from fewpix.plugin import Steps, Stepwise


@dataclass
class Uniform(Stepwise):
    """Random search with uniform positions and values."""

    extreme = False

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        batch = 8
        while True:
            yield problem.space.sample(problem.rng, batch, extreme=self.extreme)
            batch = min(2 * batch, 128)  # little is computed past an early success, and a long search has few batches


class Extreme(Uniform):
    """Random search with uniform positions, and extreme values: black and white, or the pure colours."""

    extreme = True
