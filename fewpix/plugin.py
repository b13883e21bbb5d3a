"""Base classes, array types and helpers for writing an optimizer, an objective or a policy."""

from .adapters.base import Adapter, Loss, OwnLoop, Steps, Stepwise
from .adapters.global_rng import PrivateRandom
from .arrays import Bools, Floats, Frames, Ints, check_frames, safe_log, softmax
from .compiling import compiled
from .errors import check_choice, check_flag, check_number
from .objectives import best_other, evaluate, lead, rate_actions
from .painting import Edits
from .policy import DenseOracle, State, checked_softmax

__all__ = [
    "Adapter",
    "Bools",
    "DenseOracle",
    "Edits",
    "Floats",
    "Frames",
    "Ints",
    "Loss",
    "OwnLoop",
    "PrivateRandom",
    "State",
    "Steps",
    "Stepwise",
    "best_other",
    "check_choice",
    "check_flag",
    "check_frames",
    "check_number",
    "checked_softmax",
    "compiled",
    "evaluate",
    "lead",
    "rate_actions",
    "safe_log",
    "softmax",
]
