"""SciPy's global optimizers, and the methods of its `minimize`."""

import inspect
import warnings
from collections.abc import Callable

from scipy import optimize

from fewpix import FewpixError
from fewpix.errors import unknown
from fewpix.plugin import Floats, Loss, OwnLoop, check_choice

GLOBAL = ("dual_annealing", "differential_evolution", "basinhopping", "direct", "shgo")
LOCAL = ("Nelder-Mead", "Powell", "COBYLA", "COBYQA", "L-BFGS-B", "SLSQP", "TNC", "trust-constr", "BFGS", "CG")
_SET_HERE = ("func", "bounds", "x0", "args", "rng", "seed", "workers", "vectorized")


class Scipy(OwnLoop):
    """Any of SciPy's optimizers that need no gradient to be given, on real vectors that are rounded to be evaluated.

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
            raise unknown("SciPy algorithm", name, known.values())
        self.algorithm, self.parameters = known[name.lower()], parameters
        self._takes = tuple(inspect.signature(self._function()).parameters)
        if samples is None:
            samples = 10 if "x0" in self._takes else 0
        self.samples, self.patience = samples, patience
        self.check_sizes(parameters)
        for key in parameters:
            if key in _SET_HERE:
                raise FewpixError(f"SciPy's {key} cannot be chosen here: fewpix calls the function and seeds it.")
            if self.algorithm in GLOBAL:
                accepted = [taken for taken in self._takes if taken not in _SET_HERE]
                check_choice(f"{self.algorithm} hyper-parameter", key, ["samples", "patience", *accepted])

    def _function(self) -> Callable[..., object]:
        return getattr(optimize, self.algorithm if self.algorithm in GLOBAL else "minimize")

    def minimize(self, f: Loss, bounds: Floats, x0: Floats) -> None:
        if self.algorithm == "shgo" and len(x0) > 6:
            raise FewpixError("shgo triangulates the whole space first, which is out of reach beyond 2 pixels.")
        given: dict[str, object] = {"bounds": bounds.tolist(), "x0": x0}
        given = {name: value for name, value in given.items() if name in self._takes}
        if self.algorithm in GLOBAL:
            self._function()(f, **given, **self.parameters)
        else:
            warnings.filterwarnings("error", "Unknown solver options")
            self._function()(f, **given, method=self.algorithm, options=dict(self.parameters))
