"""Atari play with a policy's own preprocessing. Scores are unclipped, and an episode is a whole game."""

import copy
import functools
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import ale_py
import cv2
import gymnasium
import numpy as np

from ..arrays import Frames
from ..components.registry import import_object
from ..errors import FewpixError, one_line
from ..preprocessing import ACTIONS, Preprocessing
from ..seeding import generator
from .base import Start
from .names import rom_id
from .shrinking import Shrinker

MAX_EMULATOR_FRAMES = 108_000  # the standard half hour
_WARM_UP_FRAMES = 3

_Loaded = tuple[ale_py.ALEInterface, ale_py.ALEState]  # an emulator, and its state just after loading


@dataclass(frozen=True, kw_only=True)
class Atari:
    """One game as one policy sees it.

    Attributes:
        shape: the policy's input, `(stacked frames, height, width)`.
        actions: how many actions the policy has; None takes the whole action set.
        serve: press FIRE after a lost life. It is always pressed at the start, in games that have it.
        screen: the function that `preprocessing.screen` names, where it cannot be imported.
    """

    game: str
    shape: tuple[int, int, int] = (4, 84, 84)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    actions: int | None = None
    serve: bool = True
    screen: Callable[[Frames], object] | None = None

    @functools.cached_property
    def action_names(self) -> tuple[str, ...]:
        """One name per action of the policy."""
        mode = self.preprocessing.action_set
        if isinstance(mode, tuple):
            if self.actions not in (None, len(mode)):
                raise FewpixError(f"The policy has {self.actions} actions, but action_set lists {len(mode)}.")
            return mode
        if mode == "full" and self.actions == len(ACTIONS):
            return ACTIONS  # even in a game that allows fewer
        cartridge = game_facts(self.game)
        names = cartridge.legal_actions if mode == "full" else cartridge.actions
        if self.actions in (None, len(names)) or (mode == "first" and self.actions < len(names)):
            return names[: self.actions]
        fix = "list its actions in order, as in --assume action_set=NOOP,FIRE,RIGHT,LEFT,RIGHTFIRE,LEFTFIRE"
        if self.actions in (len(ACTIONS), len(cartridge.legal_actions)):
            fix = f"--assume action_set=full if it was trained with all {self.actions}"
        raise FewpixError(
            f"The policy has {self.actions} actions, but {self.game} has {len(names)}. Check --game, or {fix}."
        )

    @property
    def screen_size(self) -> tuple[int, int]:
        """The rows and columns of the emulator's screen."""
        return game_facts(self.game).screen

    @property
    def openings(self) -> int | None:
        """How many different games no-op starts give, one per phase of the frame skip; None with sticky actions."""
        how = self.preprocessing
        return None if how.sticky else how.frame_skip // math.gcd(how.frame_skip, how.noop_frames)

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


@functools.lru_cache(maxsize=4)
def _idle(rom: str) -> list[_Loaded]:
    """The emulators of a ROM that no game is using."""
    return []


class Cartridge(NamedTuple):
    """A game's minimal actions, those of gymnasium's `full_action_space`, and the rows and columns of its screen."""

    actions: tuple[str, ...]
    legal_actions: tuple[str, ...]
    screen: tuple[int, int]


@functools.cache
def game_facts(game: str) -> Cartridge:
    """Ask the emulator about a game."""
    ale = _emulator(rom_id(game))
    rows, columns = ale.getScreenDims()
    _idle(rom_id(game)).append((ale, ale.cloneState()))
    minimal = tuple(action.name for action in ale.getMinimalActionSet())
    legal = tuple(action.name for action in ale.getLegalActionSet())
    return Cartridge(minimal, legal, (rows, columns))


@dataclass
class _Spare:
    """The emulator that a game's forks share, and a weak reference to the fork whose state it holds."""

    ale: ale_py.ALEInterface
    holder: Callable[[], "AtariEpisode | None"] = lambda: None


class AtariEpisode(gymnasium.Env[Frames, int]):
    """Drives the emulator directly, so that only the screens that the policy will see are fetched."""

    def __init__(self, atari: Atari, noops: int) -> None:
        self._atari = atari
        self._how = atari.preprocessing
        self._rom = rom_id(atari.game)
        self._borrowed: list[_Loaded] = []
        self._spare: _Spare | None = None
        self._shrinker = _shrinker(atari)
        self._pair: dict[int, Frames] = {}
        self._noops = noops * self._how.noop_frames
        self._actions = [ale_py.Action.__members__[name] for name in atari.action_names]
        self._screen_function = _screen_function(atari)
        # Breakout waits for FIRE for ever, so it is served even to an agent that only moves.
        self._fire = "FIRE" in atari.action_names or self._rom == "breakout"
        self.observation_space = gymnasium.spaces.Box(0, 255, atari.shape, np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(self._actions))  # type: ignore[assignment]

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Frames, dict[str, int]]:
        self.close()
        if self._how.sticky:  # only a new emulator takes a seed, and only sticky actions draw on it
            self.ale = _emulator(self._rom, seed or 0, self._how.sticky)
        else:
            self.ale = self._borrow()
        self.ale.reset_game()
        self._is_fork, self.is_sticky = False, self._how.sticky > 0
        self._saved: ale_py.ALEState | None = None  # the emulator's state, once it has been asked for
        self._fork_rng = generator(seed or 0, "forks")
        self._held = ale_py.Action.NOOP
        self._unpaid = float(sum(self.ale.act(ale_py.Action.NOOP) for _ in range(self._noops)))
        first = self._newest(pooled=False)
        self._channels = len(first)
        self._stack = np.concatenate([first] * (self._atari.shape[0] // self._channels))
        if self._how.first_stack == "zeros":
            self._stack[: -self._channels] = 0
        self._stack = np.ascontiguousarray(self._stack)
        if self._fire:
            self._unpaid += self._advance(ale_py.Action.FIRE)
        self._lives = self.ale.lives()
        return self._stack, {"lives": self._lives}

    def step(self, action: int) -> tuple[Frames, float, bool, bool, dict[str, int]]:
        if self._is_fork:
            self._take_over()
        self._saved = None
        reward = self._unpaid + self._advance(self._actions[action])
        self._unpaid = 0.0
        serve = self._atari.serve and self._fire and self.ale.lives() < self._lives and not self.ale.game_over()
        if serve:
            reward += self._advance(ale_py.Action.FIRE)
        self._lives = self.ale.lives()
        over = self.ale.game_over(with_truncation=False)
        info = {"pushed": self._channels * (2 if serve else 1), "lives": self._lives}
        return self._stack, reward, over, self.ale.game_truncated(), info

    def fork(self) -> "AtariEpisode":
        """Return a copy of the game on a second emulator, which all copies use in turn.

        The real emulator is only read, since restoring a state does not restore its screen. Nor does it restore the
        action that sticks, so a fork draws its sticky actions itself, starting from the real game's last action. Its
        random numbers are its own: it does not know which of the real game's actions will stick.
        """
        if self._spare is None:
            self._spare = _Spare(self._borrow())
            for _ in range(_WARM_UP_FRAMES):  # Qbert and Tetris load in mid-frame, and a restored state keeps that flag
                self._spare.ale.act(ale_py.Action.NOOP)
        self._save()
        forked = copy.copy(self)
        forked.ale = self._spare.ale
        forked._borrowed = []
        forked._is_fork = True
        return forked

    def state(self) -> tuple[object, ...]:
        """Return all that decides how the game goes on, apart from its frames and any sticky actions."""
        return self._save().serialize(), self._lives, self._unpaid

    def _save(self) -> ale_py.ALEState:
        if self._saved is None:
            self._saved = self.ale.cloneState()
        return self._saved

    def _take_over(self) -> None:
        """Put this fork's state into the shared emulator, once the fork that was there has saved its own."""
        spare = cast("_Spare", self._spare)
        if (holder := spare.holder()) is not self:
            if holder is not None:
                holder._save()
            self.ale.restoreState(self._save())
            spare.holder = weakref.ref(self)

    def close(self) -> None:
        """Leave the emulators to later games. Neither this game nor its forks may be played on."""
        _idle(self._rom).extend(self._borrowed)
        self._borrowed, self._spare = [], None
        vars(self).pop("ale", None)

    def _borrow(self) -> ale_py.ALEInterface:
        """An emulator without sticky actions, as it was just after loading. A new one takes 0.1 s."""
        try:
            ale, state = _idle(self._rom).pop()
            ale.restoreState(state)  # a reset alone keeps state, and games would depend on what ran before
        except IndexError:
            ale = _emulator(self._rom)
            state = ale.cloneState()
        self._borrowed.append((ale, state))
        return ale

    def _act(self, action: ale_py.Action) -> float:
        """Play one emulator frame, and return its reward."""
        if not (self._is_fork and self._how.sticky and self._fork_rng.random() < self._how.sticky):
            self._held = action
        return self.ale.act(self._held)

    def _advance(self, action: ale_py.Action) -> float:
        """Hold an action for one agent step, and push the frame that results."""
        reward = float(sum(self._act(action) for _ in range(self._how.frame_skip - 1)))
        if pooled := self._how.max_pool and self._how.frame_skip > 1:
            self._look(0)
        reward += self._act(action)
        newest = self._newest(pooled)
        self._stack = np.ascontiguousarray(np.concatenate([self._stack[len(newest) :], newest]))
        return reward

    def _look(self, slot: int) -> None:
        """Take the emulator's screen as the earlier (0) or the later (1) of the pair that makes a frame."""
        if self._shrinker is not None:
            self._shrinker.read(self.ale, slot)
        else:
            self._pair[slot] = self._screen()

    def _newest(self, pooled: bool) -> Frames:
        """The channels `[1 or more, H, W]` that the screen adds to the stack, alone or `pooled` with the earlier."""
        self._look(1)
        if self._shrinker is not None:
            if not pooled:
                self._look(0)
            return self._shrinker.shrink()
        if not pooled:
            return self._shrink(self._pair[1])
        if self._how.order == "grey-resize-max":
            return np.maximum(self._shrink(self._pair[0]), self._shrink(self._pair[1]))
        return self._shrink(np.maximum(self._pair[0], self._pair[1]))

    def _screen(self) -> Frames:
        return self.ale.getScreenGrayscale() if self._how.order.startswith("grey") else self.ale.getScreenRGB()

    def _shrink(self, screen: Frames) -> Frames:
        """The channels `[1 or more, H, W]` that one screen adds to the stack."""
        if self._screen_function is None:
            return _usual_channels(screen, self._how, self._atari.shape)
        return _custom_channels(screen, self._screen_function, self._atari.shape)


def _shrinker(atari: Atari) -> Shrinker | None:
    """The quick way to the policy's frames, if they are the whole grey screen, as it is or at the usual size."""
    how, screen = atari.preprocessing, atari.screen_size
    if atari.screen is not None or how.unlike_shrinking() or atari.shape[1:] not in ((84, 84), screen):
        return None
    return Shrinker(screen, atari.shape[1:], how.order.startswith("grey"))


def _usual_channels(screen: np.ndarray, how: Preprocessing, shape: tuple[int, int, int]) -> np.ndarray:
    depth, height, width = shape
    if how.colour and depth % 3:
        raise FewpixError(f"Colour screens have 3 channels each, which do not fill the policy's {depth}.")
    if how.order == "max-grey-resize" and not how.colour:
        screen = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
    if how.crop is not None:
        screen = cv2.copyMakeBorder(screen[21 + how.crop : 189 + how.crop], 0, 0, 4, 4, cv2.BORDER_CONSTANT)
    size = (height, width) if how.transpose else (width, height)
    interpolation = cv2.INTER_AREA if how.interpolation == "area" else cv2.INTER_LINEAR
    screen = cv2.resize(screen, size, interpolation=interpolation)
    if how.order == "max-resize-grey" and not how.colour:
        screen = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
    channels = np.moveaxis(screen, -1, 0) if how.colour else screen[None]
    return channels.swapaxes(1, 2) if how.transpose else channels


def _screen_function(atari: Atari) -> Callable[[Frames], object] | None:
    how = atari.preprocessing
    if atari.screen is not None or how.screen is None:
        return atari.screen
    if how.code is None:
        raise FewpixError(f"The screen function {how.screen} cannot be imported. Give it as screen=module:name.")
    function = import_object(how.code)
    if not callable(function):
        raise FewpixError(f"{how.code} is not a function of a screen.")
    return function


def _custom_channels(screen: Frames, function: Callable[[Frames], object], shape: tuple[int, int, int]) -> Frames:
    try:
        given = np.asarray(function(screen))
    except Exception as error:
        raise FewpixError(f"The screen function failed: {one_line(error)}") from error
    if given.dtype != np.uint8:
        raise FewpixError(f"The screen function must give uint8 in 0..255, not {given.dtype}. fewpix scales it later.")
    channels = given[None] if given.ndim == 2 else given
    if channels.shape[1:] != shape[1:] or len(channels) == 0 or shape[0] % len(channels):
        raise FewpixError(
            f"The screen function gave shape {list(given.shape)}, which does not stack to the policy's {list(shape)}. "
            "It must give [height, width] or [channels, height, width]."
        )
    return channels
