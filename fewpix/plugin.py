"""The tools of a plug-in's author. fewpix's own plug-ins use these, the names in `fewpix`, and no more."""

from .adapters.base import Adapter, Loss, OwnLoop, Steps, Stepwise
from .adapters.global_rng import PrivateRandom
from .arrays import Bools, Floats, Frames, Ints, check_frames, safe_log, softmax
from .compiling import compiled
from .components.registry import import_object, registered
from .errors import check_choice, check_flag, check_number, one_line, unknown
from .games.atari import Atari
from .games.base import Start
from .games.names import game_name
from .objectives import best_other, evaluate, lead, rate_actions
from .painting import Edits
from .policy import DenseOracle, State, checked_softmax

__all__ = [
    "Adapter",
    "Atari",
    "Bools",
    "DenseOracle",
    "Edits",
    "Floats",
    "Frames",
    "Ints",
    "Loss",
    "OwnLoop",
    "PrivateRandom",
    "Start",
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
    "game_name",
    "import_object",
    "lead",
    "one_line",
    "rate_actions",
    "registered",
    "safe_log",
    "softmax",
    "unknown",
]
