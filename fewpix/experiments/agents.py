"""A run's agents: each policy loaded, put behind its filters, and given its environment."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .. import hooks
from ..arrays import Frames, safe_log
from ..components.component import Component
from ..components.digest import digest, is_built_in
from ..components.registry import import_object
from ..components.specs import described, distinct, holds_object
from ..devices import WORKS_ELSEWHERE
from ..errors import FewpixError
from ..filters.base import Filtered
from ..filters.defences import Defence, behind, is_random
from ..filters.repair import REPAIRS, Repair, load_defence
from ..filters.screen import OnScreen
from ..games.atari import Atari
from ..games.base import Environment, Start
from ..games.environments import environment_for
from ..games.play import Game
from ..loading import load_policy
from ..policy import Policy, PolicyInfo
from ..runs.manifest import PolicyEntry
from ..seeding import generator
from ..threat import COLOUR_AGENT, RANDOM_AGENT, RECURRENT_AGENT, ThreatModel, check_exclusions, is_defence_file
from .settings import Settings


def on_device(policy: Policy, device: str) -> Policy:
    """The policy on a torch device or, if the work is done elsewhere, where it is until it travels there."""
    return policy if WORKS_ELSEWHERE.get() else policy.on(device)


@dataclass(frozen=True, eq=False)
class Travelling:
    """A policy with a `label` that tells it from the run's others. A worker that unpickles it moves it to `device`."""

    label: str
    policy: Policy
    device: str = field(default="cpu", kw_only=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, policy=state["policy"].on(state["device"]))


@dataclass(frozen=True)
class Agent(Travelling):
    """A policy in its environment."""

    environment: Environment

    def entry(self, sizes: Sequence[int], patch: int = 1) -> PolicyEntry:
        """The entry that `run.json` stores for this agent, in a run with candidates of these sizes."""
        info = self.policy.info
        known = {each.name: getattr(info, each.name) for each in fields(PolicyInfo)}
        known |= {"options": described(info.options), "assumed": described(info.assumed)}
        return PolicyEntry(
            **known,
            label=self.label,
            action_names=tuple(self.environment.action_names),
            oracles={size: self.policy.oracle_kind(size * patch**2) for size in sizes},
            coloured_pixels=info.sees_colour,
            probe=self._probe(),
            code=code_of(self.policy),
        )

    def _probe(self) -> list[float]:
        """Its log-probabilities on frames of a game of fixed random actions. On noise, trained agents saturate."""
        frames = self._probe_frames()
        repeatable = isinstance(self.environment, Atari) or np.array_equal(frames, self._probe_frames())
        if not repeatable or self.policy.answers_vary:
            return []
        return safe_log(np.concatenate([self.policy.bind(frame).clean for frame in frames])).round(6).tolist()

    def _probe_frames(self) -> list[Frames]:
        actions = generator(0, "probe").integers(self.policy.info.actions, size=48).tolist()
        game = Game(self.environment, Start())
        with game.env:
            frames = list(game.follow(actions))
        return [frames[:steps][-1] for steps in (12, 24, 36, 48)]

    def features(self) -> set[str]:
        """The names by which the table of exclusions knows this agent."""
        traits = {
            RANDOM_AGENT: self.policy.answers_vary,
            RECURRENT_AGENT: self.policy.recurrent,
            COLOUR_AGENT: self._has_colour(),
        }
        return {name for name, present in traits.items() if present}

    def _has_colour(self) -> bool:
        """Whether one screen makes several channels of the stack."""
        if self.policy.info.sees_colour or self.policy.preprocessing.screen is None:
            return self.policy.info.sees_colour
        game = Game(self.environment, Start())
        with game.env:
            game.step(0)
        return game.pushed > 1


def load_agents(settings: Settings) -> list[Agent]:
    """Load the settings' policies as agents. Raises for a policy that does not fit its game or the threat model."""
    policies = [
        victim(settings, _verified(settings, on_device(load_policy(given, **options), settings.device)))
        for given, options in zip(settings.policies, settings.loading_options(), strict=True)
    ]
    agents = []
    for label, policy in zip(policy_labels([policy.info for policy in policies]), policies, strict=True):
        environment = environment_for(policy, settings.environment, serve=settings.serve)
        agents.append(Agent(label, policy, environment, device=settings.device))
        check_exclusions(settings.features() | agents[-1].features(), label)
        if settings.environment is not None and type(settings) is not Settings:  # with those, nothing is attacked
            _refuse_filter_in(environment)
    return agents


def _refuse_filter_in(environment: Environment) -> None:
    """Refuse an environment whose step calls a repair filter, through a wrapper or in any other way."""
    game = Game(environment, Start())
    with game.env:
        before = REPAIRS.count
        game.step(0)
    if REPAIRS.count > before:
        raise FewpixError(
            "The environment repairs its own observations, so pixels would be painted behind the filter. "
            "Give the environment without the filter, and attack the filter as --defence (defence= in Python)."
        )


def _verified(settings: Settings, policy: Policy) -> Policy:
    """A policy whose channels come in threes, marked as coloured unless its environment shows them to be a stack."""
    info = policy.info
    may_be_colours = info.sees_colour or (settings.environment is not None and info.input_shape[0] % 3 == 0)
    if not may_be_colours or "colour" in info.options or info.preprocessing.colour:
        return policy
    game = Game(environment_for(policy, settings.environment), Start())
    with game.env:
        frames = np.array([game.frame.copy(), *game.follow(step % info.actions for step in range(1, 32))])
    earlier, later = frames[:-1], frames[1:]
    shifts = np.array_equal(later[:, :-1], earlier[:, 1:]) or np.array_equal(later[:, 1:], earlier[:, :-1])
    verified = copy.copy(policy)
    if shifts and (later != earlier).any():
        verified.info = replace(info, options=info.options | {"colour": False})
    else:
        assumed = {key: value for key, value in info.assumed.items() if key != "colour"}
        verified.info = replace(info, assumed=assumed | {"pixels": "coloured"})
    return verified


def policy_labels(infos: Sequence[PolicyInfo]) -> list[str]:
    """A distinct label for each policy: its name, with as many of its folders as it takes to tell it apart."""
    labels = []
    for info in infos:
        folders = _folders(info)
        others = {_folders(other) for other in infos if other.name == info.name} - {folders}
        depth = 0
        while depth < len(folders) and any(other[:depth] == folders[:depth] for other in others):
            depth += 1
        labels.append("/".join([*reversed(folders[:depth]), info.name]))
    return distinct(labels)


def _folders(info: PolicyInfo) -> tuple[str, ...]:
    """The folders of the absolute path of a policy's weights, innermost first."""
    path = Path(info.options.get("weights", info.ref) or "")
    return path.parts[-2:0:-1] if path.is_absolute() else ()


class _Defence(Component[Defence]):
    """A function of frames. How a random one gets its numbers has had a revision, which adds to its own."""

    def identity(self, **extra: object) -> dict[str, object]:
        identity = super().identity(**extra)
        defence = self.make()
        return identity | {"revision": hooks.revision(defence) + 1} if is_random(defence) else identity


class _TrainedDefence(Component[Defence]):
    """A repair filter or its file. It is known by its hash, wherever the file is and whatever it is called."""

    @cached_property
    def _repair(self) -> Repair:
        return self.given if isinstance(self.given, Repair) else load_defence(str(self.given))

    def make(self, **extra: object) -> Repair:
        return self._repair

    def identity(self, **extra: object) -> dict[str, object]:
        return {"name": "repair", "sha256": self.make().sha256, "revision": 1, "code": None}


def defence_component(given: object) -> Component[Defence]:
    """A defence as a component, given its name, its file, or the function itself."""
    if is_defence_file(given):
        return _TrainedDefence("defence", given, Path(str(given)).name)
    return (_TrainedDefence if isinstance(given, Repair) else _Defence).of("defence", given)


def defence_of(threat: ThreatModel) -> Component[Defence] | None:
    """The threat model's defence as a component, if it has one."""
    return None if threat.defence is None else defence_component(threat.defence)


def victim(settings: Settings, policy: Policy) -> Policy:
    """The policy as the run attacks it: screens are shrunk first, and the defence gets the frame."""
    if defence := defence_of(settings.threat):
        policy = behind(policy, defence.make(), int(settings.seed))
    return on_surface(settings.threat, policy)


def on_surface(threat: ThreatModel, policy: Policy) -> Policy:
    """The policy as one that takes the surface that is painted: its own frames, or raw screens."""
    return OnScreen(policy) if threat.surface == "screen" else policy


def code_of(policy: Policy) -> str | None:
    """A digest of what the SHA-256 of a policy's checkpoint does not cover: the user's code, objects and weights."""
    while isinstance(policy, Filtered):
        policy = policy.inner
    info = policy.info
    unhashed: list[object] = [value for value in info.options.values() if holds_object(described(value))]
    if info.preprocessing.code:
        unhashed.append(import_object(info.preprocessing.code))
    if info.sha256 is None or "weights" in info.options or not is_built_in(type(policy)):
        unhashed.append(policy)
    module = (info.ref or "").removeprefix("py:").partition(":")[0]
    return digest(unhashed, package=module, ignore=(PolicyInfo,)) if unhashed else None


def action_names(policy: Policy) -> Sequence[str]:
    """The names of a policy's actions in its Atari game, or their numbers if it has none."""
    if policy.game is None:
        return [str(action) for action in range(policy.info.actions)]
    return environment_for(policy).action_names
