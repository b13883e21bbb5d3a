"""The outcome of a search with several objectives: its Pareto front, and the volume that the front dominates."""

import moocore
import numpy as np

from . import hooks
from .arrays import Floats
from .errors import FewpixError
from .objectives import FrameObjective, check_values
from .problem import Evaluations, Problem


def pareto_front(evaluations: Evaluations) -> Evaluations:
    """The evaluations that no other equals or beats on every objective, best first on the first objective.

    Of several with the same values, the earliest is kept.
    """
    earliest = np.sort(np.unique(evaluations.all_values, axis=0, return_index=True)[1])
    kept = evaluations[earliest[moocore.is_nondominated(evaluations.all_values[earliest], maximise=True)]]
    return kept.best(len(kept))


def reference_point(problem: Problem) -> Floats:
    """The values `[m]` that a hypervolume is measured from. They depend on the frame, never on a contestant.

    Unless the objective has a `reference`, each coordinate is the worse of its values for two attacks that leave the
    probabilities as they are: one that changes nothing, and one that changes its pixels as much as any may.
    """
    objective, space, clean = problem.objective, problem.space, problem.clean
    point = check_values(objective(clean, clean[None]), 1)[0][0]
    if (declared := hooks.reference(objective)) is not None:
        count = len(point)
        point = np.array(declared, np.float64)
        if point.shape != (count,) or not np.isfinite(point).all():
            raise FewpixError(f"The objective's reference must be {count} finite numbers, not {declared!r}.")
    elif isinstance(objective, FrameObjective):
        largest = np.zeros((1, space.cells, space.shape[0]), np.int64)
        largest[:, :, space.painted_channels] = space.amplitude or 255
        glaring = objective.given(clean, clean[None], np.tile(space.high, (1, space.pixels, 1)), largest)
        point = np.minimum(point, check_values(glaring, 1)[0][0])
    return point


def hypervolume(values: Floats, point: Floats) -> float:
    """The volume that values `[k, m]` dominate above the reference point `[m]`."""
    return float(moocore.hypervolume(values, ref=point, maximise=True))
