"""The environment that a policy plays: its Atari game, or the user's own gymnasium environment.

If the user's gives different games for the same seed and actions, a run cannot be repeated, but its returns are still
unbiased.
"""

import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from ..arrays import Frames
from ..components.registry import import_object
from ..errors import FewpixError, one_line
from ..policy import Policy
from ..preprocessing import SCREEN_SIZES
from .atari import Atari
from .base import Environment, Episode, Start
from .names import game_name

_DONE_BY_FEWPIX = "Give game= (--game) instead, and fewpix applies the policy's own preprocessing."


class _Scorekeeper(gymnasium.Wrapper[Frames, int, Frames, int]):
    """Sits directly on an Atari environment, and adds up the rewards that no one has collected yet."""

    unpaid = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Frames, dict[str, Any]]:
        self.unpaid = 0.0
        return super().reset(seed=seed, options=options)

    def step(self, action: int) -> tuple[Frames, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = super().step(action)
        self.unpaid += float(outcome[1])
        return outcome


class _WholeGame(gymnasium.Wrapper[Frames, int, Frames, int]):
    """Gives the game's own rewards, whatever training wrappers make of them, and refuses episodes of one life."""

    def __init__(self, env: gymnasium.Wrapper[Frames, int, Frames, int]) -> None:
        super().__init__(env)
        innermost = env
        while isinstance(innermost.env, gymnasium.Wrapper):
            innermost = innermost.env
        innermost.env = self._scorekeeper = _Scorekeeper(innermost.env)

    def step(self, action: int) -> tuple[Frames, SupportsFloat, bool, bool, dict[str, Any]]:
        ale = self.get_wrapper_attr("ale")
        lives = ale.lives()
        frame, _, over, cut_off, info = super().step(action)
        if over and ale.lives() < lives and not ale.game_over():
            raise FewpixError(
                "The environment ends an episode at a lost life, so its return is not the game's score. "
                "Make it with terminal_on_life_loss=False, or without EpisodicLifeEnv."
            )
        reward = self._scorekeeper.unpaid
        self._scorekeeper.unpaid = 0.0
        return frame, reward, over, cut_off, info


@dataclass(frozen=True, kw_only=True)
class Custom:
    """Episodes from a function that makes a gymnasium environment, for a policy of this input and action count."""

    factory: Callable[[], Episode]
    shape: tuple[int, int, int]
    actions: int
    frame_skip: int
    openings: None = None

    def make(self, start: Start) -> Episode:
        """The environment, with observations turned channels first and, if it is an Atari game, its true score."""
        env = self.factory()
        if not isinstance(env, gymnasium.Env):
            fix = "Return one, and wrap an environment of the old gym package with shimmy."
            if hasattr(env, "num_envs"):
                fix = "Return a single environment, without the vector wrapper."
            raise FewpixError(f"The environment's function returned {type(env).__name__}, not a gymnasium.Env. {fix}")
        if isinstance(env, gymnasium.Wrapper) and hasattr(env.unwrapped, "ale"):
            env = _WholeGame(env)
        space = gymnasium.spaces.Box(0, 255, self.shape, np.uint8)
        return gymnasium.wrappers.TransformObservation(env, self._as_frame, space)

    def _as_frame(self, observation: object) -> Frames:
        if isinstance(observation, Mapping | tuple):
            kind = f"dict ({', '.join(map(str, observation))})" if isinstance(observation, Mapping) else "tuple"
            raise FewpixError(
                f"The environment's observations are a {kind}, not an image. "
                "Select the image with gymnasium.wrappers.TransformObservation."
            )
        frame = np.asarray(observation)
        if frame.shape != self.shape:
            frame = self._rearranged(frame)
        if frame.dtype.kind not in "iu":
            raise FewpixError(
                f"The environment's observations are {frame.dtype}, but fewpix paints uint8 pixels in 0..255. Remove "
                "the wrapper that scales them, or wrap the environment in gymnasium.wrappers.TransformObservation to "
                "undo it. --assume scale= then gives the policy its usual range."
            )
        if frame.dtype != np.uint8 and not 0 <= frame.min() <= frame.max() <= 255:
            raise FewpixError(
                f"The environment's observations run from {frame.min()} to {frame.max()}, but fewpix paints pixels in "
                "0..255. Rescale them with gymnasium.wrappers.TransformObservation."
            )
        return np.ascontiguousarray(frame, np.uint8)

    def _rearranged(self, frame: np.ndarray) -> np.ndarray:
        """Return an observation in the policy's shape, if it differs only in its layout."""
        if (1, *frame.shape) == self.shape or frame.shape == (*self.shape, 1):
            return frame.reshape(self.shape)
        if frame.shape == (*self.shape[1:], self.shape[0]):
            return np.moveaxis(frame, -1, 0)
        mismatch = (
            f"The environment's observations have shape {list(frame.shape)}, but the policy takes {list(self.shape)}."
        )
        if frame.shape[:2] in SCREEN_SIZES and frame.shape[:2] != self.shape[1:]:
            raise FewpixError(f"{mismatch} They are raw Atari screens. {_DONE_BY_FEWPIX}")
        if frame.ndim < 2:
            raise FewpixError(f"{mismatch} They are no images. Use the environment's pixel observations.")
        if frame.shape in (self.shape[1:], (*self.shape[1:], 1)):
            raise FewpixError(f"{mismatch} Stack {self.shape[0]} with gymnasium.wrappers.FrameStackObservation.")
        if frame.ndim == 4 and frame[0].size == math.prod(self.shape):
            raise FewpixError(
                f"{mismatch} They stack {len(frame)} frames, and it takes one. Remove FrameStackObservation."
            )
        if frame.ndim == 4 and frame.size == math.prod(self.shape):
            raise FewpixError(
                f"{mismatch} Join the stack's frames along the channels, in the order used in training, "
                "with gymnasium.wrappers.TransformObservation."
            )
        raise FewpixError(f"{mismatch} Add the wrappers that it was trained with, or give --assume input_shape=.")

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        """The environment's `get_action_meanings()`, or numbers. Asking checks that it fits the policy."""
        with _explained("Making a gymnasium environment", "Give a registered id, or a function without arguments."):
            env = self.make(Start())
        with env:
            if not isinstance(env.action_space, gymnasium.spaces.Discrete) or env.action_space.start != 0:
                raise FewpixError(
                    f"The environment's actions are {env.action_space}; fewpix needs Discrete(n), counted from 0. If "
                    "the policy picks one of n actions, map its number with gymnasium.wrappers.TransformAction."
                )
            if env.action_space.n != self.actions:
                raise FewpixError(
                    f"The policy has {self.actions} actions, but the environment has {env.action_space.n}. Use the "
                    "environment and the action set that it was trained with (on Atari, see full_action_space)."
                )
            with _explained(
                "The environment's reset", "It must take seed and options, and return (observation, info)."
            ):
                env.reset(seed=0)[1].get("lives")
            self._check_step(env)
            meanings = getattr(env.unwrapped, "get_action_meanings", lambda: ())()
        return tuple(map(str, meanings if len(meanings) == self.actions else range(self.actions)))

    def _check_step(self, env: Episode) -> None:
        """Take one step, and refuse an environment that fails or skips other frames than the policy expects."""
        ale = getattr(env.unwrapped, "ale", None)
        before = ale.getEpisodeFrameNumber() if ale else 0
        fix = "It must return gymnasium's five values: an observation, one number, two booleans and a dict."
        with _explained("The environment's first step", fix):
            _, reward, _, _, info = env.step(0)
            math.isfinite(reward)  # as a game reads them
            info.get("lives")
        if ale and (skipped := ale.getEpisodeFrameNumber() - before) != self.frame_skip:
            raise FewpixError(
                f"The environment skips {skipped} frames a step, but the policy expects {self.frame_skip}. "
                f"ALE/...-v5 already skips 4: make it with frameskip=1 under a wrapper that skips."
            )


@contextmanager
def _explained(what: str, fix: str) -> Iterator[None]:
    """Turn a failure of the user's environment into a refusal that names the usual fix."""
    try:
        yield
    except FewpixError:
        raise
    except Exception as error:
        raise FewpixError(f"{what} failed ({one_line(error)}). {fix}") from error


def environment_for(policy: Policy, custom: object = None, *, serve: bool = True) -> Environment:
    """The policy's Atari game or, if given, `custom`: a function that makes one, or `module:name` of it."""
    info = policy.info
    environment: Environment
    if custom is not None:
        if "preprocessing" in info.options:
            raise FewpixError("Your own environment makes the frames, so preprocessing= has no effect. Leave it out.")
        environment = custom_environment(custom, info.input_shape, info.actions, info.preprocessing.frame_skip)
    elif info.game is None:
        raise FewpixError(f"{info.name} does not say which game it plays. Add --game (game= in load_policy).")
    elif info.assumed.get("colour") is False and info.input_shape[0] % 3 == 0:
        raise FewpixError(
            f"{info.name} takes {info.input_shape[0]} channels, which may be colours or grey screens. "
            "Give --assume colour=true or colour=false (colour= in Python)."
        )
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
        if re.search(r":[^:]*-v\d+$", maker):
            raise FewpixError(f"'{maker}' names no function. Give one that imports the module and makes this id.")
        maker = import_object(maker) if ":" in maker else functools.partial(gymnasium.make, maker)
    if not callable(maker):
        raise FewpixError("Every episode needs its own environment: pass a function that makes one, not an instance.")
    return Custom(factory=maker, shape=shape, actions=actions, frame_skip=frame_skip)
