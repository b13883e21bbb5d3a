"""What all experiments have in common: policies, episodes, a seed, and how to run."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ..arrays import Floats, Ints
from ..components.component import Component
from ..components.specs import split_list
from ..errors import FewpixError, check_choice, check_flag, check_number

if TYPE_CHECKING:
    from ..runs.driver import Plan
    from ..runs.reader import Run
    from ..runs.records import Record
    from .clean import Subject

COMPONENT_FIELDS = ("optimizers", "initializers", "objective", "triggers", "trigger")


@dataclass(frozen=True)
class Contestant:
    """One row of the results for each policy.

    Attributes:
        key: what tells it from the others. With the policy's name and the episode, it seeds the unit.
        work: does the unit, given the subject, the episode's number, its clean record and a generator.
    """

    key: dict[str, Any]
    work: Callable[["Subject", int, "Record", np.random.Generator], "Record"]


@dataclass(frozen=True, kw_only=True)
class Experiment(ABC):
    """Settings shared by `Comparison`, `Attack` and `Spectrum`. A list may be given as one item or as "a,b".

    Attributes:
        policies: references for `load_policy`, or policies that it has returned.
        game: one for all the references, or one each.
        assume: `load_policy` options for all the references.
        environment: a function that makes a gymnasium environment, or its `module:name`, in place of Atari.
        max_steps: the cap on the agent's steps in a game.
        sample: the agent draws its actions instead of acting greedily.
        serve: press FIRE after a lost life.
        device: where torch runs the dense oracle and C&W.
    """

    policies: Any = ("bundled:breakout",)
    game: str | Sequence[str] | None = None
    assume: Mapping[str, Any] = field(default_factory=dict)
    environment: Any = None
    episodes: int = 10
    max_steps: int | None = None
    seed: int = 0
    sample: bool = False
    serve: bool = True
    device: str = "cpu"

    command: ClassVar[str]
    presets: ClassVar[dict[str, dict[str, Any]]] = {}

    def __post_init__(self) -> None:
        for name in (spec.name for spec in fields(self)):
            if isinstance(value := getattr(self, name), np.generic):
                self._set(name, value.item())
        self._set("policies", (self.policies,) if isinstance(self.policies, str) else as_tuple(self.policies))
        self._set("game", None if self.game is None else as_tuple(self.game) or None)
        check_number("episodes", self.episodes, 1, whole=True)
        check_number("seed", self.seed, 0, whole=True)
        check_flag("sample", self.sample)
        check_flag("serve", self.serve)
        if self.max_steps is not None:
            check_number("max_steps", self.max_steps, 1, whole=True)

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    @classmethod
    def preset(cls, name: str, **settings: Any) -> Self:
        """The settings of one of the first paper's figures, with any changes."""
        check_choice("preset", name, cls.presets)
        return cls(**cls.presets[name] | settings)

    def run(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: bool = False,
    ) -> "Run":
        """Check everything, do the work, and write the report. Raises `IncompleteRun` if a unit failed.

        Args:
            out: a new or empty folder; by default a uniquely named one under `runs/`.
            workers: local processes, one per core by default. With 1, all work is done in this process.
            scheduler: the address of a Dask scheduler to use instead.
            progress: show it on stderr.
        """
        from ..runs.driver import execute
        from ..runs.folder import check_unused

        check_unused(out)
        return execute(self.plan(), out, workers=workers, scheduler=scheduler, progress=progress)

    # The rest is for the driver.

    def plan(self) -> "Plan":
        """Load the policies and check every setting against them."""
        from .plan import EpisodePlan

        return EpisodePlan(self)

    @abstractmethod
    def step_cap(self) -> int:
        """`max_steps`, or this kind of experiment's default."""

    @abstractmethod
    def contestants(self) -> list[Contestant]:
        """The same for every policy."""

    @abstractmethod
    def check(self, subjects: Sequence["Subject"]) -> None:
        """Raise for anything that would otherwise fail only once work has begun."""

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> Callable[[Floats], Ints] | None:
        """What picks the frames that a clean unit keeps, if contestants need any."""
        return None

    def frames_from(self, policy: int) -> int:
        """Whose clean games a policy's contestants receive."""
        return policy

    def described(self) -> dict[str, Any]:
        """The settings as JSON. A Python object becomes `{"object": its label}`."""
        return {spec.name: _describe(getattr(self, spec.name)) for spec in fields(self)} | {
            "max_steps": self.step_cap()
        }


def as_tuple(value: Any) -> tuple[Any, ...]:
    """A list setting, from "a,b", one item or any list."""
    if isinstance(value, str):
        return tuple(split_list(value))
    if isinstance(value, Iterable) and not callable(value):
        return tuple(item.item() if isinstance(item, np.generic) else item for item in value)
    return () if value is None else (value,)


def whole_numbers(name: str, value: Any, low: int) -> tuple[int, ...]:
    """A list of distinct whole numbers. Text may hold ranges, as in "1,4" or "1..10"."""
    numbers: list[Any] = []
    for item in as_tuple(value):
        first, dots, last = item.partition("..") if isinstance(item, str) else ("", "", "")
        if first.isdecimal() and (not dots or (last.isdecimal() and int(first) <= int(last))):
            numbers += range(int(first), int(last or first) + 1)
        else:
            numbers.append(item)
    for number in numbers:
        check_number(name, number, low, whole=True)
    return tuple(dict.fromkeys(numbers))


def check_listed(name: str, items: Sequence[Any]) -> None:
    """Refuse an empty list."""
    if not items:
        raise FewpixError(f"{name} is empty: name at least one.")


def _describe(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_describe(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _describe(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return {"object": Component.of("", value).label}
