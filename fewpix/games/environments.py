"""The environment that a policy plays: its Atari game, or the user's own gymnasium environment."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import gymnasium
import numpy as np

from ..arrays import Frames, check_frames
from ..components.registry import import_object
from ..errors import FewpixError, one_line
from ..policy import Policy
from .atari import Atari
from .base import Environment, Episode, Start
from .names import game_name

_DONE_BY_FEWPIX = "Give game= (--game) instead, and fewpix applies the policy's own preprocessing."


@dataclass(frozen=True, kw_only=True)
class Custom:
    """Episodes from a function that makes a gymnasium environment, for a policy of this input and action count."""

    factory: Callable[[], Episode]
    shape: tuple[int, int, int]
    actions: int
    frame_skip: int
    openings: None = None

    def make(self, start: Start) -> Episode:
        """The environment, with observations turned channels first."""
        space = gymnasium.spaces.Box(0, 255, self.shape, np.uint8)
        return gymnasium.wrappers.TransformObservation(self.factory(), self._as_frame, space)

    def _as_frame(self, observation: object) -> Frames:
        frame = np.asarray(observation)
        if frame.shape != self.shape:
            if frame.shape[:2] == (210, 160):
                raise FewpixError(f"The environment gives raw Atari screens, not {self.shape}. {_DONE_BY_FEWPIX}")
            if (1, *frame.shape) == self.shape or frame.shape == (*self.shape, 1):
                frame = frame.reshape(self.shape)
            elif frame.shape == (*self.shape[1:], self.shape[0]):
                frame = np.moveaxis(frame, -1, 0)
        return check_frames(frame, self.shape, batched=False)

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        """The environment's `get_action_meanings()`, or numbers. Asking checks that it fits the policy."""
        try:
            env = self.make(Start())
        except Exception as error:
            raise FewpixError(f"Making a gymnasium environment failed: {one_line(error)}") from error
        with env:
            if not isinstance(env.action_space, gymnasium.spaces.Discrete) or env.action_space.start != 0:
                raise FewpixError(f"The environment's actions are {env.action_space}; fewpix needs Discrete(n).")
            if env.action_space.n != self.actions:
                raise FewpixError(
                    f"The policy has {self.actions} actions, but the environment has {env.action_space.n}."
                )
            env.reset(seed=0)
            self._check_step(env)
            meanings = getattr(env.unwrapped, "get_action_meanings", lambda: ())()
        return tuple(map(str, meanings if len(meanings) == self.actions else range(self.actions)))

    def _check_step(self, env: Episode) -> None:
        """Take one step, and refuse an environment that fails or skips other frames than the policy expects."""
        ale = getattr(env.unwrapped, "ale", None)
        before = ale.getEpisodeFrameNumber() if ale else 0
        try:
            env.step(0)
        except Exception as error:
            raise FewpixError(
                f"The environment's first step failed ({one_line(error)}). It must return gymnasium's five values."
            ) from error
        if ale and (skipped := ale.getEpisodeFrameNumber() - before) != self.frame_skip:
            raise FewpixError(
                f"The environment skips {skipped} frames a step, but the policy expects {self.frame_skip}. "
                f"ALE/...-v5 already skips 4: make it with frameskip=1 under a wrapper that skips."
            )


def environment_for(policy: Policy, custom: object = None, *, serve: bool = True) -> Environment:
    """The policy's Atari game or, if given, `custom`: a function that makes one, or `module:name` of it."""
    info = policy.info
    environment: Environment
    if custom is not None:
        environment = custom_environment(custom, info.input_shape, info.actions, info.preprocessing.frame_skip)
    elif info.game is None:
        raise FewpixError(f"{info.name} does not say which game it plays. Add --game (game= in load_policy).")
    else:
        screen = info.options.get("screen")
        environment = Atari(
            game=game_name(info.game),
            shape=info.input_shape,
            preprocessing=info.preprocessing,
            actions=info.actions,
            serve=serve,
            screen=screen if callable(screen) else None,
        )
    try:
        _ = environment.action_names
    except FewpixError as error:
        raise FewpixError(f"{info.name}: {error}") from error
    return environment


def custom_environment(maker: object, shape: tuple[int, int, int], actions: int, frame_skip: int) -> Custom:
    """Wrap a user's environment: a function that makes a gymnasium one, its `module:name`, or a registered id."""
    if isinstance(maker, str):
        maker = import_object(maker) if ":" in maker else functools.partial(gymnasium.make, maker)
    if not callable(maker):
        raise FewpixError("Every episode needs its own environment: pass a function that makes one, not an instance.")
    return Custom(factory=maker, shape=shape, actions=actions, frame_skip=frame_skip)
