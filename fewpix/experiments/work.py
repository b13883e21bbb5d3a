"""The half of a kind of experiment that says what is to be done: its contestants, and the frames that they need."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..runs.manifest import Key
from ..runs.records import Record
from ..seeding import generator
from .clean import CleanGame, FrameChooser
from .subjects import Subject


@dataclass(frozen=True, eq=False)
class Unit:
    """One contestant on one episode of one policy."""

    subject: Subject
    episode: int
    key: Key
    clean: CleanGame
    seed: int

    def generator(self, *name: object) -> np.random.Generator:
        """The unit's own random numbers or, given a `name`, a further stream of them."""
        return generator(self.seed, self.subject.policy.info.name, self.episode, self.key, *name)


@dataclass(frozen=True)
class Contestant:
    """One row of the results for each policy.

    Attributes:
        key: what tells it from the others. It seeds the units, so a field is never added, renamed or moved.
        work: does one unit. It is pickled to reach the workers.
    """

    key: Key
    work: Callable[[Unit], Record]


class Work(ABC):
    """What a plan needs to know."""

    @abstractmethod
    def contestants(self) -> list[Contestant]:
        """The same for every policy."""

    def check(self, subjects: Sequence[Subject]) -> None:  # noqa: B027
        """Raise for anything that would otherwise fail only once work has begun."""

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> FrameChooser | None:
        """What picks the frames that a clean game keeps, if contestants need any."""
        return None

    def frames_from(self, policy: int) -> int:
        """Whose clean games a policy's contestants receive."""
        return policy

    def name(self, key: Key) -> str:
        """A contestant in words."""
        return " ".join(map(str, key.values()))
