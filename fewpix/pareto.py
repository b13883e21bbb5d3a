"""Several objectives at once: the candidates that no other beats on all of them, and one number for that front."""

import moocore
import numpy as np

from .arrays import Floats
from .errors import FewpixError
from .informed import Informed, declared
from .objectives import checked
from .problem import Evaluations, Problem


def front(evaluations: Evaluations) -> Evaluations:
    """Those that no other equals or beats on every objective, the best on the first objective first.

    Of several with the same values, the earliest is kept.
    """
    earliest = np.sort(np.unique(evaluations.all_values, axis=0, return_index=True)[1])
    kept = evaluations[earliest[moocore.is_nondominated(evaluations.all_values[earliest], maximise=True)]]
    return kept.best(len(kept))


def reference(problem: Problem) -> Floats:
    """The values `[m]` that a hypervolume is measured from. They depend on the frame, never on a contestant.

    Unless the objective has a `reference`, each is the worse of its values for two attacks that leave the
    probabilities as they are: one that changes nothing, and one that changes its pixels as much as any may.
    """
    objective, space, clean = problem.objective, problem.space, problem.clean
    corners = checked(objective(clean, clean[None]), 1)[0]
    if (own := declared(objective, "reference")) is not None:
        point = np.array(own, np.float64)
        if point.shape != corners.shape[1:] or not np.isfinite(point).all():
            raise FewpixError(f"The objective's reference must be {corners.shape[1]} finite numbers, not {own!r}.")
        return point
    if isinstance(objective, Informed):
        largest = np.zeros((1, space.pixels, space.shape[0]), np.int64)
        largest[:, :, space.painted_channels] = space.amplitude or 255
        glaring = objective.given(clean, clean[None], np.tile(space.high, (1, space.pixels, 1)), largest)
        corners = np.concatenate([corners, checked(glaring, 1)[0]])
    return corners.min(axis=0)


def hypervolume(values: Floats, point: Floats) -> float:
    """The volume that values `[k, m]` dominate above the reference point `[m]`."""
    return float(moocore.hypervolume(values, ref=point, maximise=True))
