"""Random search: the nulls that every method must beat."""

from dataclasses import dataclass

import numpy as np

from fewpix.problem import Evaluations, Problem

from .stepwise import Steps, Stepwise


@dataclass
class Uniform(Stepwise):
    """Uniform positions and values."""

    extreme = False

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        while True:
            # Growing batches: little is computed past an early success, and little overhead is paid without one.
            for batch in np.split(problem.space.sample(problem.rng, 400, extreme=self.extreme), [8, 24, 56, 120, 248]):
                yield batch


class Extreme(Uniform):
    """Uniform positions, with values of 0 or 255."""

    extreme = True
