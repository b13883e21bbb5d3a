"""fewpix finds the few pixels, on the few frames, that make a trained policy fail.

The names here and `fewpix.testing` are the public interface. Each is imported when it is first used.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api import (
        GameResult,
        attack_frame,
        attack_game,
        fewest_pixels,
        play_frames,
        to_frame,
        vulnerability_map,
    )
    from .attackers.scan import VulnerabilityMap
    from .baseline.carlini_wagner import Perturbations, carlini_wagner
    from .components.registry import available
    from .errors import FewpixError
    from .experiments.attack import Attack
    from .experiments.comparison import Comparison
    from .experiments.spectrum import Spectrum
    from .initializers import Initializer, PastSearch
    from .inspection import Inspection, inspect_policy
    from .loading import load_policy
    from .objectives import Objective
    from .policy import Differentiable, Oracle, Policy, PolicyInfo
    from .preprocessing import Preprocessing
    from .problem import Evaluations, Optimizer, Problem
    from .replaying import Replay, replay
    from .runs.driver import IncompleteRun
    from .runs.reader import Run, load_run
    from .runs.resume import resume
    from .search import SearchResult
    from .space import PixelSpace
    from .triggers import Trigger

_HOMES = {
    "api": "GameResult attack_frame attack_game fewest_pixels play_frames to_frame vulnerability_map",
    "baseline.carlini_wagner": "Perturbations carlini_wagner",
    "attackers.scan": "VulnerabilityMap",
    "preprocessing": "Preprocessing",
    "errors": "FewpixError",
    "experiments.attack": "Attack",
    "experiments.comparison": "Comparison",
    "experiments.spectrum": "Spectrum",
    "initializers": "Initializer PastSearch",
    "inspection": "Inspection inspect_policy",
    "loading": "load_policy",
    "objectives": "Objective",
    "components.registry": "available",
    "policy": "Differentiable Oracle Policy PolicyInfo",
    "problem": "Evaluations Optimizer Problem",
    "replaying": "Replay replay",
    "runs.driver": "IncompleteRun",
    "runs.reader": "Run load_run",
    "runs.resume": "resume",
    "search": "SearchResult",
    "space": "PixelSpace",
    "triggers": "Trigger",
}

__all__ = [
    "Attack",
    "Comparison",
    "Differentiable",
    "Evaluations",
    "FewpixError",
    "GameResult",
    "IncompleteRun",
    "Initializer",
    "Inspection",
    "Objective",
    "Optimizer",
    "Oracle",
    "PastSearch",
    "Perturbations",
    "PixelSpace",
    "Policy",
    "PolicyInfo",
    "Preprocessing",
    "Problem",
    "Replay",
    "Run",
    "SearchResult",
    "Spectrum",
    "Trigger",
    "VulnerabilityMap",
    "attack_frame",
    "attack_game",
    "available",
    "carlini_wagner",
    "fewest_pixels",
    "inspect_policy",
    "load_policy",
    "load_run",
    "play_frames",
    "replay",
    "resume",
    "to_frame",
    "vulnerability_map",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(importlib.import_module(f".{module}", __name__), name)
        raise AttributeError(f"module 'fewpix' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
