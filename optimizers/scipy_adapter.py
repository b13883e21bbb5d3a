"""SciPy's global optimizers, and the methods of its `minimize`.

Gradient methods, also inside `dual_annealing` and `basinhopping`, are scaled so that their first step is about a
quarter of a range, and so is `basinhopping`'s `stepsize`. `differential_evolution` is not polished, and `shgo` refines
with Powell. All see only the first of several objectives.
"""

import copy
import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from fewpix import FewpixError
from fewpix.plugin import Floats, Loss, OwnLoop, check_choice, check_number, unknown

GLOBAL = ("dual_annealing", "differential_evolution", "basinhopping", "direct", "shgo")
_GRADIENT_FREE = ("Nelder-Mead", "Powell", "COBYLA", "COBYQA")
LOCAL = (*_GRADIENT_FREE, "L-BFGS-B", "SLSQP", "TNC", "trust-constr", "BFGS", "CG")
_SET_HERE = ("func", "bounds", "x0", "args", "rng", "seed", "workers", "vectorized")


class Scipy(OwnLoop):
    """Any of SciPy's optimizers that need no gradient to be given, on real vectors that are rounded to be evaluated.

    Gradients are differences over `eps` pixels or grey levels, by default 1, since SciPy's 1e-8 rounds to nothing.

    Args:
        algorithm: a global optimizer such as dual_annealing, by name or as the function, or a method of `minimize`.
        samples: uniform candidates tried first, the best of which is `x0`. By default 10, or 0 if it takes no `x0`.
        patience: it is restarted after this many of its queries in a row were repeats; 0 for never.
        parameters: the function's own, or for a method of `minimize` its `options`.
    """

    def __init__(
        self,
        algorithm: object = "dual_annealing",
        *,
        samples: int | None = None,
        patience: int = 30,
        **parameters: object,
    ) -> None:
        name = str(getattr(algorithm, "__name__", algorithm))
        known = {known.lower(): known for known in GLOBAL + LOCAL}
        if name.lower() not in known:
            wrong = unknown("SciPy algorithm", name, known.values())
            raise FewpixError(f"{wrong} To run another, subclass fewpix.plugin.OwnLoop.")
        self.algorithm, self.parameters = known[name.lower()], parameters
        if not isinstance(algorithm, str) and algorithm is not self._function():
            raise FewpixError(
                f"This {name} is not SciPy's own. To run another function, subclass fewpix.plugin.OwnLoop."
            )
        # In revision 1, gradients were always 0.
        self.revision = 1 if self.algorithm in (*_GRADIENT_FREE, "direct") else 2
        self._takes = tuple(inspect.signature(self._function()).parameters)
        if samples is None:
            samples = 10 if "x0" in self._takes else 0
        self.samples, self.patience = samples, patience
        self.check_sizes(parameters)
        for key in parameters:
            if key in _SET_HERE:
                raise FewpixError(
                    f"SciPy's {key} cannot be chosen here: fewpix calls the function and seeds it. Leave it out."
                )
            if self.algorithm in GLOBAL:
                accepted = [taken for taken in self._takes if taken not in _SET_HERE]
                check_choice(f"{self.algorithm} hyper-parameter", key, ["samples", "patience", *accepted])
        if parameters.get("polish"):
            raise FewpixError("SciPy's polish takes steps of 1e-8, which cannot move on integers. Leave it out.")

    def _function(self) -> Callable[..., object]:
        return getattr(optimize, self.algorithm if self.algorithm in GLOBAL else "minimize")

    def minimize(self, f: Loss, bounds: Floats, x0: Floats) -> None:
        if self.algorithm == "shgo" and len(x0) > 6:
            raise FewpixError(
                "shgo triangulates the whole space first, which is out of reach beyond 2 pixels. Choose direct."
            )
        warnings.filterwarnings("error" if self.algorithm in LOCAL else "ignore", "Unknown solver options")
        parameters: dict[str, Any] = copy.deepcopy(self.parameters)  # SciPy changes some, and others may remember
        if self.algorithm in LOCAL:
            optimize.minimize(f, x0, **_local_search({"method": self.algorithm, "options": parameters}, bounds))
            return
        local = parameters.get("minimizer_kwargs") or {}
        if self.algorithm in ("dual_annealing", "basinhopping"):
            parameters["minimizer_kwargs"] = _local_search({"method": "L-BFGS-B"} | local, bounds)
        if self.algorithm == "basinhopping":
            parameters.setdefault("stepsize", np.median(np.ptp(bounds, axis=1)) / 4)  # SciPy's is half a pixel
        if self.algorithm == "differential_evolution":
            parameters["polish"] = False
        if self.algorithm == "shgo":  # it takes its local method only by name
            parameters["minimizer_kwargs"] = {"method": "Powell"} | local
            if _uses_gradient(parameters["minimizer_kwargs"]["method"]):
                raise FewpixError("shgo's gradient methods cannot move on integers. Choose Powell or COBYQA.")
        given = {name: value for name, value in (("bounds", bounds.tolist()), ("x0", x0)) if name in self._takes}
        self._function()(f, **given, **parameters)


def _uses_gradient(method: object) -> bool:
    return isinstance(method, str) and method.lower() not in map(str.lower, _GRADIENT_FREE)


def _local_search(arguments: dict[str, Any], bounds: Floats) -> dict[str, Any]:
    """Return these arguments of `minimize`, with the bounds, and with a method that can move on integers."""
    arguments = {"bounds": bounds.tolist()} | arguments
    if not _uses_gradient(arguments["method"]):
        return arguments
    options = dict(arguments.pop("options", {}))
    if "finite_diff_rel_step" in options or arguments.keys() & {"jac", "hess", "hessp", "constraints", "callback"}:
        raise FewpixError("A gradient method takes only bounds, tol and options here. Set its step in pixels with eps.")
    step = options.pop("eps", 1)
    check_number("eps, in pixels and grey levels,", step, 1, 255)
    return {"method": functools.partial(_descend, arguments | {"options": options}, round(step))}


def _descend(
    arguments: dict[str, Any], step: int, f: Callable[[Floats], float], x0: Floats, **_: object
) -> optimize.OptimizeResult:
    """Run a gradient method on the unit cube, with the loss scaled so that its first gradient is 0.25 long.

    These methods begin with a step as long as the gradient, which would otherwise round to nothing.
    """
    lower, upper = np.array(arguments["bounds"], float).T
    width = upper - lower
    values: dict[tuple[float, ...], float] = {}

    def nearest(unit: Floats) -> tuple[float, ...]:
        return tuple(np.rint(lower + np.clip(np.nan_to_num(unit), 0, 1) * width))

    def loss(unit: Floats) -> float:
        point = nearest(unit)
        values[point] = f(np.array(point))
        return values[point]

    @functools.lru_cache(maxsize=1)  # a line search stays at one integer point for many calls
    def gradient(point: tuple[float, ...]) -> Floats:
        here = values[point] if point in values else f(np.array(point))
        steps = np.where(np.add(point, step) <= upper, step, -step)
        return np.array([f(moved) - here for moved in np.add(point, np.diag(steps))]) / steps * width

    start = np.clip((x0 - lower) / width, 0, 1)
    first = loss(start)
    scale = 4 * np.linalg.norm(gradient(nearest(start))) or 1.0
    result = optimize.minimize(
        lambda unit: (first if np.array_equal(unit, start) else loss(unit)) / scale,
        start,
        jac=lambda unit: gradient(nearest(unit)) / scale,
        **arguments | {"bounds": [(0, 1)] * len(x0)},
    )
    return optimize.OptimizeResult(x=np.array(nearest(result.x)), fun=result.fun * scale, success=result.success)
