"""The settings of Q-learning, and the schedules that follow from them."""

import math
from dataclasses import dataclass, field, fields
from typing import TypeVar

from fewpix import FewpixError
from fewpix.plugin import check_flag, check_number

FIRST_RADIUS = 1e-4  # at one grey level, a plain agent's interval bounds are thousands of times its Q-values

_Number = TypeVar("_Number", int, float)


def _setting(default: _Number, meaning: str, low: float = 0, high: float = math.inf) -> _Number:
    return field(default=default, metadata={"help": meaning, "range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides a run's weights, besides the game, the teacher and the run that it starts from."""

    steps: int = _setting(300_000, "Agent steps, over all games.", 1)
    seed: int = _setting(0, "Seeds the first weights, the starts, exploration and the batches.")
    games: int = _setting(16, "Games played at once. One batch is learnt after one step of each.", 1)
    batch: int = _setting(64, "Steps in a batch.", 1)
    memory: int = _setting(200_000, "Frames in the replay memory, at 7 kB each.", 1)
    warm_up: int = _setting(4_000, "Frames in the memory before the first batch.")
    horizon: int = _setting(5, "Rewards that are summed before the target network's value is added.", 1)
    discount: float = _setting(0.99, "The discount per step.", 0, 1)
    target_period: int = _setting(100, "Batches between copies to the target network.", 1)
    learning_rate: float = _setting(3e-4, "Adam's learning rate.")
    anneal_steps: int = _setting(0, "Over this many last steps, the learning rate falls to zero.")
    exploration: float = _setting(0.01, "The final share of random actions.", 0, 1)
    explore_steps: int = _setting(40_000, "Over this many first steps, the share of random actions falls from 1.")
    teacher_steps: int = _setting(100_000, "Over this many first steps, the teacher's share of new games falls to 0.")
    teacher_exploration: float = _setting(0.2, "The learner's share of the actions in the teacher's games.", 0, 1)
    hinge_weight: float = _setting(0.0, "The weight of the state-adversarial hinge. Above 0, the agent is an SA-DDQN.")
    hinge_lead: float = _setting(0.5, "The lead of the best action, in Q, at which the hinge is content.", 1e-3)
    hinge_steps: int = _setting(60_000, "Over this many first steps, the hinge's radius grows to 1/255.")
    bfloat16: bool = field(default=False, metadata={"help": "Compute in bfloat16: faster, if the processor has it."})

    def __post_init__(self) -> None:
        check_flag("bfloat16", self.bfloat16)
        for setting in fields(self):
            if setting.type is not bool:
                low, high = setting.metadata["range"]
                check_number(setting.name, getattr(self, setting.name), low, high, whole=setting.type is int)
        least = self.games * (self.horizon + 16)  # each game's ring must hold a stack and a return
        if self.memory < least:
            raise FewpixError(f"memory must be at least {least} for {self.games} games, not {self.memory}.")

    def learning_rate_at(self, step: int) -> float:
        """Adam's learning rate."""
        return self.learning_rate * _ramp(max(0, self.steps - step), self.anneal_steps)

    def exploration_at(self, step: int) -> float:
        """The probability that the learner acts at random."""
        return max(self.exploration, 1 - _ramp(step, self.explore_steps))

    def guidance_at(self, step: int) -> float:
        """The probability that a new game is the teacher's."""
        return 1 - _ramp(step, self.teacher_steps)

    def radius_at(self, step: int) -> float:
        """The hinge's radius in grey levels. It grows geometrically, or the loose early bounds flatten the network."""
        return FIRST_RADIUS ** (1 - _ramp(step, self.hinge_steps))


def _ramp(step: int, length: int) -> float:
    return 1.0 if step >= length else step / length
