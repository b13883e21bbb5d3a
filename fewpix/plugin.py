"""Base classes, array types and helpers for writing an optimizer, an objective or a policy."""

from .adapters.base import Adapter, Loss, OwnLoop, Steps, Stepwise, gene_bounds
from .adapters.global_rng import PrivateRandom, reseeded_copy
from .arrays import Bools, Floats, Frames, Ints, check_frames, safe_log, softmax
from .compiling import compiled
from .components.registry import import_object, registered
from .devices import full_precision
from .errors import check_choice, check_flag, check_number, one_line, unknown
from .games.atari import Atari
from .games.base import Start
from .games.names import game_name
from .objectives import best_other, evaluate, lead, rate_actions, score_candidates
from .painting import Edits
from .policy import DenseOracle, State, checked_softmax
from .preprocessing import SCREEN_SIZES
