"""Atari play with a policy's own preprocessing. Scores are unclipped, and an episode is a whole game."""

import functools
from dataclasses import dataclass, field

import ale_py
import cv2
import gymnasium
import numpy as np

from ..arrays import Frames
from ..errors import FewpixError
from ..preprocessing import Preprocessing
from .base import Start
from .names import rom_id

MAX_EMULATOR_FRAMES = 108_000  # the standard half hour


@dataclass(frozen=True, kw_only=True)
class Atari:
    """One game as one policy sees it.

    Attributes:
        shape: the policy's input, `(stacked frames, height, width)`.
        actions: how many actions the policy has; None takes the whole action set.
        serve: press FIRE after a lost life. It is always pressed at the start, in games that have it.
    """

    game: str
    shape: tuple[int, int, int] = (4, 84, 84)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    actions: int | None = None
    serve: bool = True

    @functools.cached_property
    def action_names(self) -> tuple[str, ...]:
        """One name per action of the policy."""
        mode = self.preprocessing.action_set
        names = tuple(ale_py.Action.__members__) if mode == "full" else _minimal_actions(rom_id(self.game))
        if self.actions in (None, len(names)) or (mode == "first" and self.actions < len(names)):
            return names[: self.actions]
        full = ", or --assume action_set=full if it was trained with all 18" if self.actions == 18 else ""
        raise FewpixError(
            f"The policy has {self.actions} actions, but {self.game} has {len(names)}. Check --game{full}."
        )

    @property
    def openings(self) -> int | None:
        """Without sticky actions, no-ops only choose which emulator frames the agent's steps fall on."""
        return None if self.preprocessing.sticky else self.preprocessing.frame_skip

    def make(self, start: Start) -> "AtariEpisode":
        """A gymnasium environment that begins with the start's no-ops."""
        return AtariEpisode(self, start.noops)


def _emulator(rom: str, seed: int = 0, sticky: float = 0.0) -> ale_py.ALEInterface:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.setInt("random_seed", seed)
    ale.setFloat("repeat_action_probability", sticky)
    ale.setInt("max_num_frames_per_episode", MAX_EMULATOR_FRAMES)
    path = str(ale_py.roms.get_rom_path(rom))
    if ale.isSupportedROM(path) is None:  # loading it would end the process
        raise FewpixError(f"The emulator has no single-player mode for {rom}.")
    ale.loadROM(path)
    return ale


@functools.cache
def _minimal_actions(rom: str) -> tuple[str, ...]:
    return tuple(action.name for action in _emulator(rom).getMinimalActionSet())


class AtariEpisode(gymnasium.Env[Frames, int]):
    """Drives the emulator directly, so that only the screens that the policy will see are fetched."""

    def __init__(self, atari: Atari, noops: int) -> None:
        self._atari, self._how, self._noops = atari, atari.preprocessing, noops
        self._actions = [ale_py.Action.__members__[name] for name in atari.action_names]
        self._fire = "FIRE" in atari.action_names
        self.observation_space = gymnasium.spaces.Box(0, 255, atari.shape, np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(self._actions))  # type: ignore[assignment]

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Frames, dict[str, int]]:
        # A new emulator each time: a reset alone keeps state, and games would depend on what ran before.
        self.ale = _emulator(rom_id(self._atari.game), seed or 0, self._how.sticky)
        self.ale.reset_game()
        self._unpaid = float(sum(self.ale.act(ale_py.Action.NOOP) for _ in range(self._noops)))
        self._stack = np.zeros(self._atari.shape, np.uint8)
        self._stack[-1 if self._how.first_stack == "zeros" else slice(None)] = self._shrink(self._screen())
        if self._fire:
            self._unpaid += self._advance(ale_py.Action.FIRE)
        self._lives = self.ale.lives()
        return self._stack, {"lives": self._lives}

    def step(self, action: int) -> tuple[Frames, float, bool, bool, dict[str, int]]:
        reward, self._unpaid = self._unpaid + self._advance(self._actions[action]), 0.0
        serve = self._atari.serve and self._fire and self.ale.lives() < self._lives and not self.ale.game_over()
        if serve:
            reward += self._advance(ale_py.Action.FIRE)
        self._lives = self.ale.lives()
        over = self.ale.game_over(with_truncation=False)
        info = {"pushed": 2 if serve else 1, "lives": self._lives}
        return self._stack, reward, over, self.ale.game_truncated(), info

    def _advance(self, action: ale_py.Action) -> float:
        """Hold an action for one agent step, and push the frame that results."""
        skip, reward, earlier = self._how.frame_skip, 0.0, None
        for tick in range(skip):
            if tick == skip - 1 > 0 and self._how.max_pool:
                earlier = self._screen()
            reward += self.ale.act(action)
        screen = self._screen() if earlier is None else np.maximum(earlier, self._screen())
        self._stack = np.concatenate([self._stack[1:], self._shrink(screen)[None]])
        return reward

    def _screen(self) -> Frames:
        return self.ale.getScreenGrayscale() if self._how.order == "grey-max-resize" else self.ale.getScreenRGB()

    def _shrink(self, screen: np.ndarray) -> Frames:
        how, (_, height, width) = self._how, self._atari.shape
        if how.order == "max-grey-resize":
            screen = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
        if how.crop is not None:
            screen = cv2.copyMakeBorder(screen[21 + how.crop : 189 + how.crop], 0, 0, 4, 4, cv2.BORDER_CONSTANT)
        size = (height, width) if how.transpose else (width, height)
        screen = cv2.resize(screen, size, interpolation=cv2.INTER_AREA)
        if how.order == "max-resize-grey":
            screen = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
        return screen.T if how.transpose else screen
