"""From the settings of a searching experiment to its methods, and from a method to its attacker."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, product
from typing import TypeVar, cast

import numpy as np

from .. import hooks
from ..analysis.rows import Row
from ..arrays import Floats
from ..attackers.pixels import PixelAttacker
from ..attackers.rules import Attacker, ForcedAction, SearchRules
from ..components.component import Component
from ..components.specs import distinct, label_of, object_label, split_label
from ..errors import FewpixError
from ..initializers import Initializer
from ..loading import load_policy
from ..policy import Differentiable, Policy
from ..problem import Optimizer
from ..runs.folder import Record
from ..runs.manifest import Identity, Key, Manifest
from ..seeding import generator
from ..space import PixelSpace
from ..threat import GRADIENTS, VICTIMS_GRADIENTS, ThreatModel, check_exclusions
from ..triggers import Threshold, Thresholded, Trigger
from .agents import Agent, Travelling, code_of, on_device, on_surface
from .clean_games import CleanGame
from .experiment import SearchExperiment

GEOMETRY = ("crop", "transpose", "colour", "screen")  # the preprocessing that decides what a pixel of a frame shows


@dataclass(frozen=True, kw_only=True)
class Contestant:
    """The description of the method that a row of results is about. Each field is the column of that name.

    Attributes:
        access: "black-box" for a search that is ranked. The others are "white-box", a "control" or the "ceiling".
        optimizer, init, surrogate, trigger: the components' labels.
        matched: the trigger at whose share of frames this one fires, as its control. The threshold is then that one's.
        label, init_label: the user's own names for the first two.
        own: its optimizer or initializer is the user's code, or it is new to a suite.
        stored: on a suite, whether its results came with fewpix; None in any other run.
        attack, defence: in an audit, the name of its attack, and the label of the defence that it faces.
    """

    access: str = "black-box"
    optimizer: str
    init: str | None = None
    pixels: int | None = None
    surrogate: str | None = None
    trigger: str | None = None
    threshold: Threshold | None = None
    matched: str | None = None
    label: str | None = None
    init_label: str | None = None
    own: bool = False
    stored: bool | None = None
    train_episodes: int | None = None
    attack: str | None = None
    defence: str | None = None

    @classmethod
    def of(cls, row: Row) -> "Contestant":
        """The contestant of a row or a key. Whatever its kind of experiment has no column for keeps its default."""
        return cls(**{name: row[name] for name in cls.__dataclass_fields__.keys() & row.keys()})

    @property
    def key(self) -> Key:
        """The fields that identify the contestant. They name its units, so none is ever renamed or moved."""
        key: Key = {"access": self.access, "optimizer": self.optimizer, "init": self.init, "pixels": self.pixels}
        if self.surrogate:
            key["surrogate"] = self.surrogate
        if self.trigger:
            key |= {"trigger": self.trigger, "threshold": self.threshold}
        if self.matched:
            key["matched"] = self.matched
        if self.attack:
            key |= {"attack": self.attack, "defence": self.defence}
        return key

    @property
    def is_ranked(self) -> bool:
        """Whether the contestant is a black-box search. All others stand beside the ranking."""
        return self.access == "black-box"

    @property
    def is_newcomer(self) -> bool:
        """Whether the contestant was run to be ranked among a suite's stored results."""
        return self.stored is False

    @property
    def name(self) -> str:
        """The contestant's name in tables, such as "ga + previous"."""
        if self.attack:
            return f"{self.attack} (defence: {self.defence})"
        text, init = self.label or self.optimizer, self.init_label or self.init
        if init not in (None, "random"):
            text += f" + {init}"
        if self.access == "white-box" and self.pixels:  # all sizes share one table
            text += f" (white-box, {self.pixels} {'pixel' if self.pixels == 1 else 'pixels'})"
        elif self.access == "white-box" and self.init:  # in a figure across sizes
            text += " (white-box)"
        if self.stored is not None and self.train_episodes:
            text += f" (trained on {self.train_episodes})"
        if self.surrogate:
            text += f" via {self.surrogate}"
        if self.trigger:
            timing = f"{self.trigger}, paced by {self.matched}" if self.matched else self.trigger
            text += f" ({timing})" if self.threshold is None else f" ({timing} {self.threshold})"
        return text


@dataclass(frozen=True, eq=False)
class Surrogate(Travelling):
    """The attacker's own policy. It has no defence, since the attacker knows of none."""

    @property
    def identity(self) -> Identity:
        """What identifies the surrogate in a stored run. As for a victim, the file's path is left out."""
        info = self.policy.info
        return {"name": info.name, "sha256": info.sha256, "code": code_of(self.policy), "network": list(info.layers)}

    def check(self, label: str, attacked: Policy) -> None:
        """Refuse a victim whose frames or actions mean something else."""
        ours, theirs = self.policy.info, attacked.info
        unlike = ["game"] if ours.game and theirs.game and ours.game != theirs.game else []
        unlike += [key for key in ("input_shape", "actions") if getattr(ours, key) != getattr(theirs, key)]
        unlike += [key for key in GEOMETRY if getattr(ours.preprocessing, key) != getattr(theirs.preprocessing, key)]
        if unlike:
            raise FewpixError(f"The surrogate {self.label} cannot stand in for {label}: they differ in {unlike[0]}.")
        if self.policy.recurrent:
            raise FewpixError(f"The surrogate {self.label} is recurrent, and would have no state to search from.")


def surrogates(settings: SearchExperiment) -> list[Surrogate]:
    """Load the settings' surrogate policies, in the order given."""
    loaded = (on_device(load_policy(given), settings.device) for given in settings.surrogates)
    policies = [on_surface(settings.threat, policy) for policy in loaded]
    labels = distinct(policy.info.name for policy in policies)
    return [Surrogate(label, policy, device=settings.device) for label, policy in zip(labels, policies, strict=True)]


def access_of(optimizer: Component[Optimizer]) -> str:
    """The column `access` of a contestant with this optimizer."""
    return "white-box" if optimizer.is_white_box else "black-box"


def white_box(optimizer: Component[Optimizer], threat: ThreatModel, searched: Policy) -> Differentiable | None:
    """The searched policy if the optimizer takes gradients, and otherwise None. It refuses where there are none."""
    if not optimizer.is_white_box:
        return None
    from ..attackers.gradients import differentiable  # it imports torch

    features = threat.features() | {GRADIENTS: True, VICTIMS_GRADIENTS: not threat.surrogates}
    check_exclusions([feature for feature, in_use in features.items() if in_use], optimizer.label)
    return differentiable(searched, f"The optimizer {optimizer.label}")


@dataclass(frozen=True)
class PixelSearch:
    """A few-pixel method: an optimizer, an initializer, a number of pixels and perhaps a surrogate."""

    optimizer: Component[Optimizer]
    init: Component[Initializer]
    pixels: int
    surrogate: Surrogate | None = None

    @property
    def contestant(self) -> Contestant:
        return Contestant(
            access=access_of(self.optimizer),
            optimizer=self.optimizer.label,
            init=self.init.label,
            pixels=self.pixels,
            surrogate=self.surrogate.label if self.surrogate else None,
            label=split_label(self.optimizer.given)[0],
            init_label=split_label(self.init.given)[0],
        )

    @property
    def parts(self) -> dict[str, Identity]:
        return {"optimizer": self.optimizer.resolved, "init": self.init.resolved}


@dataclass(frozen=True)
class Baseline:
    """A method that stands beside the few-pixel searches. Its `revision` rises as a component's does."""

    contestant: Contestant
    revision: int = 1

    @property
    def parts(self) -> dict[str, Identity]:
        return {"optimizer": {"revision": self.revision}}


CARLINI_WAGNER = Baseline(Contestant(access="white-box", optimizer="cw"))
FORCE = Baseline(Contestant(access="control", optimizer="force"))
CEILING = Baseline(Contestant(access="ceiling", optimizer="scan", pixels=1), revision=2)


Method = PixelSearch | Baseline


def pixel_searches(settings: SearchExperiment) -> Iterator[PixelSearch]:
    """Every combination of size, optimizer, initializer and surrogate. Raises for a faulty component."""
    optimizers = Component[Optimizer].each("optimizer", settings.optimizers)
    initializers = Component[Initializer].each("initializer", settings.initializers)
    for optimizer in optimizers:
        optimizer.make()
    for init in initializers:
        init.make()
    search_rules(settings, ()).objective.make()
    searched: Sequence[Surrogate | None] = surrogates(settings) or [None]
    for pixels, optimizer, init, surrogate in product(settings.pixels, optimizers, initializers, searched):
        yield PixelSearch(optimizer, init, pixels, surrogate)


def methods(settings: SearchExperiment) -> Iterator[Method]:
    """The few-pixel methods, and then the baselines."""
    yield from pixel_searches(settings)
    yield from ({"cw": CARLINI_WAGNER, "force": FORCE}[name] for name in settings.baselines)


def search_rules(settings: SearchExperiment, action_names: Sequence[str]) -> SearchRules:
    """What the settings ask of every search."""
    return SearchRules(
        objective=Component.of("objective", settings.objective),
        action_names=action_names,
        budget=settings.budget,
        starts=settings.starts,
        early_stop=settings.early_stop,
        forget=settings.forget,
        feedback=settings.feedback,
    )


def pixel_attacker(
    settings: SearchExperiment,
    method: PixelSearch,
    policy: Policy,
    action_names: Sequence[str],
    rng: np.random.Generator,
) -> PixelAttacker:
    """Make a few-pixel attacker for this method and policy, with an empty history."""
    space = PixelSpace.under(settings.threat, policy.info, method.pixels)
    rules = search_rules(settings, action_names)
    surrogate = method.surrogate.policy if method.surrogate else None
    return PixelAttacker(
        rules,
        space,
        method.optimizer,
        method.init,
        rng,
        surrogate=surrogate,
        random_victim=policy.answers_vary,
        white_box=white_box(method.optimizer, settings.threat, surrogate or policy),
    )


def attacker(settings: SearchExperiment, method: Method, agent: Agent, rng: np.random.Generator) -> Attacker:
    """Make a new attacker for any method, whether a few-pixel search or a baseline."""
    names = agent.environment.action_names
    if isinstance(method, PixelSearch):
        return pixel_attacker(settings, method, agent.policy, names, rng)
    if method == FORCE:
        return ForcedAction(search_rules(settings, names))
    from ..baseline.attacker import WhiteBoxAttacker  # it imports torch

    return WhiteBoxAttacker(search_rules(settings, names), agent.policy)


def threshold_option(recipe: Component[Trigger], threshold: Threshold | None) -> dict[str, Threshold]:
    """The keyword that gives a trigger its threshold. Unless its own default is text, it gets a number."""
    if threshold is None:
        return {}
    if not isinstance(threshold, str):
        return {"threshold": threshold}
    made = recipe.make()
    if isinstance(made, Thresholded) or isinstance(hooks.threshold(made), str):
        return {"threshold": threshold}
    if threshold == "mean":
        raise FewpixError(f"The trigger {recipe.label} takes a number as its --threshold, not mean.")
    return {"threshold": float(threshold.removesuffix("%")) / 100}


def calibrated(trigger: Trigger, clean: Floats, rng: np.random.Generator) -> Trigger:
    """The trigger, calibrated on the probabilities `[T, A]` of the episode's clean game."""
    if calibrate := hooks.calibrate(trigger):
        calibrate(clean, rng)
    return trigger


Learnt = TypeVar("Learnt")

_LAST_TRAINED: dict[str, tuple[object, object]] = {}  # by the kind of thing: whose it is, and what was learnt


@dataclass(frozen=True, eq=False)
class Unit:
    """One contestant on one episode of one policy.

    Attributes:
        stored_game: the episode's clean game as stored, which is small enough to send to a worker.
        training: the same contestant on the episodes that it learns from first.
        training_id: a name that all units of this run and policy share, and no others.
        earlier: the stored records, on this game, of the contestants that this one comes after.
    """

    agent: Agent
    episode: int
    key: Key
    stored_game: bytes
    seed: int
    training: tuple["Unit", ...] = ()
    training_id: str | None = None
    earlier: tuple[bytes, ...] = ()

    @cached_property
    def clean(self) -> CleanGame:
        """The episode's clean game."""
        return CleanGame.of(Record.read(self.stored_game))

    def generator(self, *name: object) -> np.random.Generator:
        """Random numbers that all contestants share on this episode or, given a `name`, a further stream of them."""
        return generator(self.seed, "common", self.episode, *name)

    def own_generator(self, *name: object) -> np.random.Generator:
        """Without common seeds: random numbers that follow from the names of the agent and the contestant."""
        return generator(self.seed, self.agent.policy.info.name, self.episode, self.key, *name)

    def trained(self, train: Callable[[], Learnt], part: str = "contestant", name: object = None) -> Learnt:
        """The result of `train`, cached per worker. The caller must copy it and never change it.

        A user's objects cannot be stored, since opening a run runs no code. So each worker trains for itself, and
        keeps the last outcome for the next unit. Contestants share a `part` of their training if it has one `name`.
        """
        if self.training_id is None:
            return train()
        owner = self.training_id, self.key if name is None else name
        if part not in _LAST_TRAINED or _LAST_TRAINED[part][0] != owner:
            _LAST_TRAINED.pop(part, None)  # its memory is needed for the next
            _LAST_TRAINED[part] = owner, train()
        return cast("Learnt", _LAST_TRAINED[part][1])


@dataclass(frozen=True)
class Assignment:
    """A contestant's work on every episode of every policy.

    Attributes:
        key: what tells the contestant from the others.
        work: does one unit. It is pickled to reach the workers.
        parts: the identity of each component that a field of the key names.
        after: the keys of the contestants whose records of the same game it needs.
    """

    key: Key
    work: Callable[[Unit], Record]
    parts: dict[str, Identity] = field(default_factory=dict)
    after: Sequence[Key] = ()


def user_labels(manifest: Manifest, setting: str) -> dict[str | None, str]:
    """For a list of components, such as "optimizers": from each one's name in the keys to the user's label for it."""
    labels, names = [], []
    for item in cast("list[object]", manifest.settings.get(setting, [])):
        label, name = split_label(object_label(item) or item)
        labels.append(label)
        names.append(str(name) if object_label(item) else label_of(name))
    return {name: label for name, label in zip(distinct(names), labels, strict=True) if label}


def check_distinct(manifest: Manifest) -> None:
    """Refuse two contestants with one name, and one agent given twice, whose games would count as new evidence."""
    labels, init_labels = user_labels(manifest, "optimizers"), user_labels(manifest, "initializers")
    labelled = (
        replace(each, label=labels.get(each.optimizer), init_label=init_labels.get(each.init))
        for each in map(Contestant.of, manifest.contestants)
        if each.init
    )
    names = Counter((each.name, each.pixels, each.train_episodes) for each in labelled)
    if repeated := [name for (name, *_), count in names.items() if count > 1]:
        raise FewpixError(f"Two contestants would be called '{repeated[0]}'. Give one of them another label.")
    for first, second in combinations(manifest.policies, 2):
        named_apart = "name" in second.options and second.name != first.name and second.sha256 is None
        renamed = replace(second, name=first.name, options=second.options | {"name": first.name})
        if first.probe and second.probe and first.sha256 and second.sha256:  # two files may hold one network
            renamed = replace(renamed, sha256=first.sha256)
        if not named_apart and not first.differences(renamed):
            raise FewpixError(f"{first.label} and {second.label} are the same agent. Give it once.")
