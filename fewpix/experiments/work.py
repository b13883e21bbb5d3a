"""The half of a kind of experiment that says what is to be done: its contestants, and the frames that they need."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar, cast

import numpy as np

from ..components.digest import digest
from ..components.labels import label_of
from ..components.registry import import_object
from ..runs.identity import Identity
from ..runs.manifest import Key
from ..runs.records import Record
from ..seeding import generator
from .clean import CleanGame, FrameChooser, Script
from .options import options_of
from .settings import Settings
from .subjects import Subject
from .victims import defence_of

OwnSettings = TypeVar("OwnSettings", bound=Settings)
Learnt = TypeVar("Learnt")

_LAST_TRAINED: dict[str, object] = {}


@dataclass(frozen=True, eq=False)
class Unit:
    """One contestant on one episode of one policy.

    Attributes:
        training: the same contestant on the episodes that it learns from first.
        course: a name that all units with this training share, and no others.
    """

    subject: Subject
    episode: int
    key: Key
    clean: CleanGame
    seed: int
    training: tuple["Unit", ...] = ()
    course: str | None = None

    def generator(self, *name: object) -> np.random.Generator:
        """The unit's own random numbers or, given a `name`, a further stream of them."""
        return generator(self.seed, self.subject.policy.info.name, self.episode, self.key, *name)

    def common_generator(self, *name: object) -> np.random.Generator:
        """Random numbers that are the same for every contestant on this episode."""
        return generator(self.seed, self.subject.policy.info.name, self.episode, "common", *name)

    def trained(self, train: Callable[[], Learnt]) -> Learnt:
        """What `train` gives, which the caller must copy and never change.

        A user's objects cannot be stored, since opening a run runs no code. So each worker trains for itself, and
        keeps the last outcome for the next unit.
        """
        if self.course is None:
            return train()
        if self.course not in _LAST_TRAINED:
            _LAST_TRAINED.clear()
            _LAST_TRAINED[self.course] = train()
        return cast("Learnt", _LAST_TRAINED[self.course])


@dataclass(frozen=True)
class Contestant:
    """One row of the results for each policy.

    Attributes:
        key: what tells it from the others. It seeds the units, so a field is never added, renamed or moved.
        work: does one unit. It is pickled to reach the workers.
        parts: the identity of each component that a field of the key names.
    """

    key: Key
    work: Callable[[Unit], Record]
    parts: dict[str, Identity] = field(default_factory=dict)


class Work(ABC, Generic[OwnSettings]):
    """What a plan needs to know.

    Attributes:
        settings: without the policies. They travel with every unit, which needs one policy at most.
        activity: what the contestants do, for the progress bar.
    """

    activity = "Attacking"

    def __init__(self, settings: OwnSettings) -> None:
        self.settings = settings.for_workers()

    @abstractmethod
    def contestants(self) -> list[Contestant]:
        """The same for every policy."""

    def check(self, subjects: Sequence[Subject]) -> None:
        """Raise for anything that would otherwise fail only once work has begun."""

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> FrameChooser | None:
        """What picks the frames that a clean game keeps, if contestants need any."""
        return None

    def script(self, subject: Subject, episode: int) -> Script | None:
        """The episode's clean game, if it is fixed beforehand. It then says which frames to keep."""
        return None

    def attachments(self) -> dict[str, Callable[[], Record]]:
        """What makes each record that belongs to the whole run, by its name."""
        return {}

    def frames_from(self) -> int | None:
        """The place of the policy whose clean games all contestants get; None if each policy's get its own."""
        return None

    def revision(self) -> int:
        """Raise it when a correction changes what the units compute. Stored runs then do them again."""
        return 1

    def shared(self) -> Identity:
        """What every unit depends on: the settings that cannot grow. A kind resolves those that name components."""
        options, environment = options_of(type(self.settings)), self.settings.environment
        shared = {name: value for name, value in self.settings.described().items() if not options[name].grows}
        del shared["game"], shared["assume"]  # they are in each policy's identity
        if isinstance(environment, str) and ":" in environment:
            code = digest(import_object(environment), package=environment.partition(":")[0])
            shared["environment"] = {"name": environment, "code": code}
        elif callable(environment):
            shared["environment"] = {"name": label_of(environment), "code": digest(environment, used_in_place=True)}
        if defence := defence_of(self.settings):
            shared["defence"] = defence.resolved
        return shared | {"experiment": {"revision": self.revision()}}

    def name(self, key: Key) -> str:
        """A contestant in words."""
        return " ".join(map(str, key.values()))
