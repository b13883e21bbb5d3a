"""What an attacker can change. A Threat is the only place where a candidate becomes pixels."""

from typing import TYPE_CHECKING, Protocol

from .arrays import Floats, Frames, Ints

if TYPE_CHECKING:
    from .edits import Edits

PAINTS = ("replace", "add")
CHANNELS = ("all", "newest")
VALUES = ("any", "extreme")
SURFACES = ("frame", "screen")
FEEDBACKS = ("probabilities", "action")


class Threat(Protocol):
    """Frames are contiguous uint8 `[C, H, W]`, and candidates are known to lie in the space."""

    def edits(self, frame: Frames, candidates: Ints) -> "Edits":
        """What the candidates `[B, n, 3]` do to the frame."""

    def contrast(self, frame: Frames) -> Floats:
        """How much the values 0 and 255 change each position, `[H, W, 2]`, in 0..1."""
