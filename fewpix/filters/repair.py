"""The repair filter: each value becomes the centre of the most similar patch that the game is known to show.

Atari screens are made of few distinct patches, and a painted pixel almost never turns one of them into another. So
the nearest known patch is usually the very one that was painted on, and the screen is restored exactly.

`harden` records the patches of games in which 1 to 30% of the actions are random, and keeps the commonest 2 ^ 20. Where
no patch is within four pixels, a value is clamped between its second lowest and second highest neighbour.
"""

import hashlib
import json
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import gymnasium
import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike

from ..arrays import Frames, Ints
from ..compiling import compiled
from ..errors import FewpixError, check_number, one_line
from ..files import PathLike, names_file
from ..painting import Edits
from ..policy import Policy, PolicyInfo
from ..preprocessing import Preprocessing
from ..threat import is_defence_file
from .base import Filtered, frozen
from .local import Table, padded
from .patches import (
    MOST_PATCHES,
    NO_PATCH,
    REACH,
    SIDE,
    Index,
    Words,
    indexed,
    mark,
    recognised,
    replace_screen,
    restored,
    rivals,
)

Env = TypeVar("Env", gymnasium.Env[Any, Any], gymnasium.vector.VectorEnv[Any, Any, Any])

_FORMAT, _FORMAT_WITHOUT_CHECKSUM = "fewpix-repair-2", "fewpix-repair-1"
_LEAVE_FRAMES_ALONE = ("sticky", "action_set", "noop_frames")  # of the fields of Preprocessing


def _purpose(info: PolicyInfo) -> dict[str, Any]:
    """What a filter's frames depend on: the game, the shape and the preprocessing."""
    made = {name: value for name, value in asdict(info.preprocessing).items() if name not in _LEAVE_FRAMES_ALONE}
    return {"game": info.game, "input_shape": list(info.input_shape)} | made


def _checksum(patches: Frames, trained_on: Ints, purpose: Mapping[str, Any]) -> int:
    return zlib.crc32(patches.tobytes() + trained_on.tobytes() + json.dumps(purpose).encode())


def serialised(patches: Frames, trained_on: Sequence[Ints], info: PolicyInfo) -> bytes:
    """The content of a filter's file. With one entry of metadata its bytes, and so its hash, are repeatable."""
    games = np.repeat(np.arange(len(trained_on)), list(map(len, trained_on)))
    rows, purpose = np.column_stack([games, np.concatenate(trained_on)]), _purpose(info)
    header = purpose | {"checksum": _checksum(patches, rows, purpose)}
    return safetensors.numpy.save({"patches": patches, "trained_on": rows}, {_FORMAT: json.dumps(header)})


def load_defence(path: PathLike) -> "Repair":
    """Read a repair filter that `harden` wrote, and refuse a damaged one. No code stored in the file is ever run.

    Example:
        >>> made = fewpix.harden("bundled:breakout", "filter.safetensors", steps=100, episodes=1, max_steps=50)
        >>> repair = fewpix.load_defence(made.path)
        >>> repair(fewpix.play_frames("bundled:breakout", 3)).shape
        (3, 4, 84, 84)
    """
    file = Path(path).expanduser()
    if not names_file(file):
        raise FewpixError(f"There is no defence file {file}. `fewpix harden` writes one.")
    try:
        return _read(file)
    except Exception as error:  # a header can make safetensors, json and numpy raise almost anything
        raise FewpixError(f"{file} is no filter that `fewpix harden` wrote: {one_line(error)}") from error


def _read(file: Path) -> "Repair":
    with safetensors.safe_open(file, "numpy") as opened:
        metadata = opened.metadata() or {}
        if not (header := metadata.get(_FORMAT) or metadata.get(_FORMAT_WITHOUT_CHECKSUM)):
            raise FewpixError("it holds something else, such as an agent's weights.")
        patches, trained_on = opened.get_tensor("patches"), opened.get_tensor("trained_on")
    purpose = json.loads(header)
    checksum = purpose.pop("checksum", None)
    if _FORMAT in metadata:
        damaged = checksum != _checksum(patches, trained_on, purpose)
    else:  # no patch is stored twice, so a zeroed stretch of the file shows all the same
        damaged = np.count_nonzero(~patches.any(axis=(1, 2))) > 1
    if damaged or trained_on.dtype != np.int64:
        raise FewpixError("it has been damaged since. Copy it again, or train a new one.")
    return Repair(patches, purpose, hashlib.sha256(file.read_bytes()).hexdigest(), file.name, trained_on)


def filter_hash(defence: object) -> str | None:
    """The SHA-256 by which a filter or its file is known; None for any other defence, and for an unreadable file."""
    if is_defence_file(defence) and names_file(str(defence)):
        with suppress(OSError):
            return hashlib.sha256(Path(str(defence)).read_bytes()).hexdigest()
    return defence.sha256 if isinstance(defence, Repair) else None


class _Repairs(threading.local):
    """How often this thread has called any repair filter. It gives away one that is hidden in an environment."""

    count = 0


REPAIRS = _Repairs()


class Repair:
    """A trained filter, as a function of uint8 frames. `load_defence` makes one.

    Attributes:
        shape: of its frames, `(C, H, W)`.
        patches: the known ones, `[N, 5, 5]`, with the commonest first.
        reach: how many pixels away from a change its output can differ.
        sha256: of its file.
        trained_on: the training games' fingerprints, as rows of a game's number and a hash. Runs avoid those games.
    """

    reach = REACH

    def __init__(
        self, patches: Frames, purpose: Mapping[str, Any], sha256: str, name: str, trained_on: ArrayLike = ()
    ) -> None:
        if patches.dtype != np.uint8 or patches.shape[1:] != (SIDE, SIDE) or not 0 < len(patches) <= MOST_PATCHES:
            raise ValueError(f"its patches are {patches.dtype} of shape {list(patches.shape)}")
        self.patches, self._purpose = patches, dict(purpose)
        self.sha256, self.__name__ = sha256, name
        self.trained_on: Ints = np.asarray(trained_on, np.int64).reshape(-1, 2)
        depth, rows, columns = purpose["input_shape"]
        self.shape: tuple[int, int, int] = depth, rows, columns
        for size in self.shape:
            check_number("Each size of its frames", size, 1, whole=True)

    def __reduce__(self) -> tuple[object, ...]:
        return Repair, (self.patches, self._purpose, self.sha256, self.__name__, self.trained_on)  # no working memory

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Repair) and other.sha256 == self.sha256

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __repr__(self) -> str:
        return f"<Repair {self.__name__}: {self._purpose.get('game') or 'a custom environment'}, {self.shape}>"

    def __call__(self, frames: ArrayLike) -> Frames:
        """Repaired copies of one stack of screens or of a batch, with the channels first or last."""
        REPAIRS.count += 1
        try:
            array = np.asarray(frames)
        except ValueError:
            raise FewpixError(
                f"{self.__name__} takes frames of one shape. Of what `reset` or `step` returns, pass only the first."
            ) from None
        depth, *size = self.shape
        if array.dtype == np.uint8:
            if array.shape[-3:] == self.shape or array.shape[-4:] == (*self.shape, 1):
                repaired = [self.repaired(frame) for frame in array.reshape(-1, *self.shape)]
                return np.array(repaired, np.uint8).reshape(array.shape)
            if array.shape[-3:] == (*size, depth):
                return np.ascontiguousarray(np.moveaxis(self(np.moveaxis(array, -1, -3)), -3, -1))
        raise FewpixError(
            f"{self.__name__} takes uint8 frames of shape {list(self.shape)} or {[*size, depth]}, not {array.dtype} of "
            f"shape {list(array.shape)}. Apply it after the screens are stacked, and before they are scaled."
        )

    def wrap(self, env: Env) -> Env:
        """A gymnasium environment, single or vector, with its observations repaired. They must be stacked already."""
        if not isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
            raise FewpixError(f"{type(env).__name__} is no gymnasium environment. Call the filter on its observations.")
        self(np.zeros(env.observation_space.shape or (), env.observation_space.dtype))
        if isinstance(env, gymnasium.vector.VectorEnv):
            return gymnasium.wrappers.vector.TransformObservation(env, self)
        return gymnasium.wrappers.TransformObservation(env, self, env.observation_space)

    def check(self, info: PolicyInfo) -> None:
        """Refuse a policy with another game or other frames than this filter was trained on."""
        trained = asdict(Preprocessing()) | self._purpose  # a file may be older than one of the fields
        for name, value in _purpose(info).items():
            if value != trained.get(name):
                raise FewpixError(
                    f"The defence {self.__name__} was trained with {name}={trained.get(name)}, but {info.name} "
                    f"has {name}={value}. Train one for it with `fewpix harden`."
                )

    def passing(self, frame: Frames, filtered: Frames) -> Callable[[Edits], Edits]:
        """A function that turns edits of `frame` `[C, H, W]` into those of its repaired copy `filtered`."""
        screens = np.zeros(np.add(frame.shape, (0, 2 * REACH, 2 * REACH)), np.uint8)
        screens[:, REACH:-REACH, REACH:-REACH] = frame
        nearest, threats = np.empty(frame.shape, np.int64), np.zeros(frame.shape, np.uint64)
        arguments = self._index, screens, screens.copy(), nearest, threats, frozen(filtered)
        return lambda edits: Edits(_repair_edits(*arguments, edits.table))

    def rivals(self, patch: Frames, differing: int, count: int) -> Frames:
        """Up to `count` known patches `[K, 5, 5]` that the filter could take for a painted copy of `patch` `[5, 5]`.

        They have another centre, and differ from it in at most `differing` pixels. Those whose centres differ most come
        first, and of those the commonest.
        """
        if patch.shape != (SIDE, SIDE) or patch.dtype != np.uint8 or count < 1:
            raise FewpixError(f"rivals takes a uint8 patch of shape [{SIDE}, {SIDE}], and a count of at least 1.")
        return self.patches[rivals(self._index, frozen(patch), differing, count)]

    def repaired(self, frame: Frames) -> Frames:
        """A repaired copy of any number of screens `[C, H, W]`, which are not checked."""
        return _repair(self._index, *self._last, frozen(frame))

    @cached_property
    def _index(self) -> Index:
        return _index_of(self)

    @cached_property
    def _last(self) -> tuple[Frames, Frames]:
        """The screen that was repaired last, and its result. Threads can share them, as the kernel holds the GIL."""
        black = np.zeros(np.add(self.shape[1:], 2 * REACH), np.uint8)
        return black, np.full(self.shape[1:], restored(self._index, black, 0, 0, NO_PATCH), np.uint8)


class Repaired(Filtered):
    """A policy behind a repair filter."""

    reach = REACH

    def __init__(self, inner: Policy, repair: Repair) -> None:
        super().__init__(inner, inner.info)
        repair.check(inner.info)
        self._repair = self.screen_filter = repair

    def filter(self, frame: Frames) -> Frames:
        return self._repair.repaired(frame)

    def passing(self, frame: Frames, filtered: Frames) -> Callable[[Edits], Edits]:
        return self._repair.passing(frame, filtered)


@lru_cache(maxsize=1)  # a worker gets a new copy of the filter with each game
def _index_of(repair: Repair) -> Index:
    return indexed(repair.patches)


@compiled()
def _repair(index: Index, last: Frames, last_repaired: Frames, frame: Frames) -> Frames:
    """Repair each screen where it differs from the `last` one, which has a black margin and is kept up to date."""
    repaired = np.empty(frame.shape, np.uint8)
    for channel in range(len(frame)):
        stale = replace_screen(last, frame[channel])
        for row in range(frame.shape[1]):
            for column in range(frame.shape[2]):
                if stale[row, column]:
                    last_repaired[row, column] = restored(index, last, row, column, NO_PATCH)
                repaired[channel, row, column] = last_repaired[row, column]
    return repaired


@compiled()
def _repair_edits(
    index: Index, clean: Frames, screens: Frames, nearest: Ints, threats: Words, filtered: Frames, table: Table
) -> Table:
    """Repair the surroundings of each edit.

    Args:
        clean, screens: the frame with a black margin, and a copy of that to paint on.
        nearest, threats: what is `recognised` at each value of the frame. `threats` is 0 until that is needed.
    """
    depth, rows, columns = filtered.shape
    found = np.empty((len(table), table.shape[1] * SIDE**2, 2 + depth), np.int32)
    counts = np.zeros(len(table), np.int64)
    for b, edits in enumerate(table):
        for i in range(len(edits)):
            for channel in range(depth):
                screens[channel, edits[i, 0] + REACH, edits[i, 1] + REACH] = edits[i, 2 + channel]
        for i in range(len(edits)):
            y, x = edits[i, 0], edits[i, 1]
            for row in range(max(y - REACH, 0), min(y + REACH + 1, rows)):
                for column in range(max(x - REACH, 0), min(x + REACH + 1, columns)):
                    within_reach, last = 0, i
                    for other in range(len(edits)):
                        if abs(edits[other, 0] - row) <= REACH and abs(edits[other, 1] - column) <= REACH:
                            within_reach, last = within_reach + 1, other
                    if last > i:
                        continue
                    at, differs = counts[b], False
                    for channel in range(depth):
                        cell, painted = (channel, row, column), np.int64(edits[i, 2 + channel])
                        value = filtered[cell]
                        if not threats[cell]:
                            nearest[cell], threats[cell] = recognised(index, clean[channel], row, column)
                        if within_reach > 1 or threats[cell] & mark(y - row + REACH, x - column + REACH, painted):
                            value = restored(index, screens[channel], row, column, nearest[cell])
                        found[b, at, 2 + channel] = value
                        differs |= value != filtered[cell]
                    found[b, at, 0], found[b, at, 1] = row, column
                    counts[b] += differs
        for i in range(len(edits)):
            y, x = edits[i, 0] + REACH, edits[i, 1] + REACH
            for channel in range(depth):
                screens[channel, y, x] = clean[channel, y, x]
    return padded(found, counts)
