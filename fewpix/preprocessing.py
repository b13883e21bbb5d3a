"""How an Atari screen becomes a policy's input. It must match training, or every number is meaningless."""

from dataclasses import dataclass

from .errors import check_choice, check_flag, check_number

ORDERS = ("max-grey-resize", "max-resize-grey", "grey-max-resize")


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """The defaults are those of OpenAI Baselines. The frame size and stack depth come from the network.

    Attributes:
        frame_skip: emulator frames per agent step.
        sticky: the probability that the emulator repeats the previous action.
        max_pool: take the maximum of a step's last two screens.
        order: "max-grey-resize" (Baselines, SB3), "max-resize-grey" (CleanRL) or
            "grey-max-resize" (gymnasium's AtariPreprocessing, with the emulator's own grey).
        first_stack: before the first step, older frames "repeat" the first or are "zeros".
        crop: SA-DQN's shift. Pads four columns a side and keeps 168 rows from row 21 + crop.
        transpose: swap rows and columns, as SA-DQN does.
        action_set: the game's "minimal" actions, the "first" few of those, or the "full" 18.
    """

    frame_skip: int = 4
    sticky: float = 0.0
    max_pool: bool = True
    order: str = "max-grey-resize"
    first_stack: str = "repeat"
    crop: int | None = None
    transpose: bool = False
    action_set: str = "minimal"

    def __post_init__(self) -> None:
        check_number("frame_skip", self.frame_skip, 1, whole=True)
        check_number("sticky", self.sticky, 0, 1)
        check_flag("max_pool", self.max_pool)
        check_flag("transpose", self.transpose)
        check_choice("order", self.order, ORDERS)
        check_choice("first_stack", self.first_stack, ("repeat", "zeros"))
        check_choice("action_set", self.action_set, ("minimal", "first", "full"))
        if self.crop is not None:
            check_number("crop", self.crop, -21, 21, whole=True)
