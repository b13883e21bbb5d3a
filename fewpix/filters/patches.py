"""A game's known 5 x 5 patches, and the search for the one that differs from a given patch in the fewest pixels.

A patch is five words of five pixels each. Two patches that differ in d pixels share at least 5 - d words. So there is a
hash table for each set of words, and the search goes through them from the largest sets to the smallest.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.typed import Dict
from numpy.typing import NDArray

from ..arrays import Bools, Frames, Ints
from ..compiling import compiled

REACH = 2
SIDE = 2 * REACH + 1
MOST_PATCHES = 2**20  # their index takes 300 MB
Words = NDArray[np.uint64]

_SETS = np.array(sorted(range(1, 2**SIDE), key=int.bit_count, reverse=True))  # a bit for each word
_LEFT_OUT = np.array([SIDE - int(words).bit_count() for words in _SETS])
_MOST_COUNTED = 4 * MOST_PATCHES
_ANY = np.int64(-1)  # no centre has this value. A plain number would have numba compile a function again
_MEMO_BITS = 17
_ONES, _LOW_BITS = np.uint64(0x0101010101010101), np.uint64(0x7F7F7F7F7F7F7F7F)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Census:
    """Counts how often each patch appears in a series of screens."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._last = np.zeros(np.add(shape, 2 * REACH), np.uint8)
        self._numbers = Dict.empty(types.UniTuple(types.uint64, SIDE), types.int64)
        self._patches = np.zeros((_MOST_COUNTED, SIDE, SIDE), np.uint8)
        self._counts = np.zeros(_MOST_COUNTED, np.int64)
        self._first = True

    def add(self, screen: Frames) -> None:
        """Count the patches of a screen `[H, W]` that are not in the same place on the one before."""
        stale = replace_screen(self._last, screen) | self._first
        _count(self._numbers, self._patches, self._counts, self._last, stale)
        self._first = False

    def commonest(self) -> Frames:
        """At most MOST_PATCHES patches `[N, 5, 5]`, with the commonest first."""
        return self._patches[np.argsort(-self._counts[: len(self._numbers)], kind="stable")[:MOST_PATCHES]]


@compiled()
def replace_screen(last: Frames, screen: Frames) -> Bools:
    """Write a screen `[H, W]` into `last`, which has a black margin. Returns the centres whose patches change."""
    stale = np.zeros(last.shape, np.bool_)
    for row in range(screen.shape[0]):
        new, old, apart = screen[row], last[row + REACH, REACH:], np.uint8(0)
        for column in range(len(new)):
            apart |= new[column] ^ old[column]
        for column in range(len(new) if apart else 0):
            if new[column] != old[column]:
                old[column] = new[column]
                stale[row : row + SIDE, column : column + SIDE] = True
    return stale[REACH:-REACH, REACH:-REACH]


@compiled()
def _count(numbers: Any, patches: Frames, counts: Ints, screen: Frames, stale: Bools) -> None:
    words = np.empty(SIDE, np.uint64)
    for top, left in zip(*np.nonzero(stale)):  # noqa: B905 - numba's zip has no `strict`
        _read(screen, top, left, words)
        key = words[0], words[1], words[2], words[3], words[4]
        number = numbers[key] if key in numbers else len(numbers)  # to numba, `get` may give None
        if number < len(counts):
            if not counts[number]:
                numbers[key] = number
                for row, column in np.ndindex(SIDE, SIDE):
                    patches[number, row, column] = screen[top + row, left + column]
            counts[number] += 1


class Index(NamedTuple):
    """Patches, chained by the hash of each set of their words. In every chain the commonest come first."""

    words: Words  # `[N, 5]`
    centres: Frames  # `[N]`
    first: NDArray[np.int32]  # `[sets, slots]`; N ends a chain
    following: NDArray[np.int32]  # `[sets, N]`
    steadiness: NDArray[np.int8]  # `[N]`: what `is_steady` found, as 1 or -1, or else 0
    memo: Words  # `[slots, 6]`: the words of recent searches, and their result plus one
    sought: Words  # `[5]`: working memory


def indexed(patches: Frames) -> Index:
    """The index of patches `[N, 5, 5]`, which come in order of preference."""
    index = Index(
        words=np.empty((len(patches), SIDE), np.uint64),
        centres=patches[:, REACH, REACH].copy(),
        first=np.full((len(_SETS), 2 ** (len(patches) // 2).bit_length()), len(patches), np.int32),
        following=np.empty((len(_SETS), len(patches)), np.int32),
        steadiness=np.zeros(len(patches), np.int8),
        memo=np.zeros((2**_MEMO_BITS, SIDE + 1), np.uint64),
        sought=np.empty(SIDE, np.uint64),
    )
    _fill(index, np.array(patches))
    return index


@compiled(_nrt=False)
def _fill(index: Index, patches: Frames) -> None:
    for known in range(len(patches)):
        _read(patches[known], 0, 0, index.words[known])
    for table in range(len(_SETS)):
        for known in range(len(patches) - 1, -1, -1):
            slot = _slot(index.words[known], _SETS[table], index.first.shape[1])
            index.following[table, known], index.first[table, slot] = index.first[table, slot], known


@compiled(_nrt=False, forceinline=True)
def _read(screen: Frames, top: int, left: int, words: Words) -> None:
    """A word's pixels are a knight's move apart, so that few words of a sprite are plain background."""
    for number in range(SIDE):
        word = np.uint64(0)
        for row in range(SIDE):
            pixel = screen[np.uint64(top + row), np.uint64(left + (number + 2 * row) % SIDE)]
            word = word << np.uint64(8) | np.uint64(pixel)
        words[number] = word


@compiled(_nrt=False, forceinline=True)
def _slot(words: Words, chosen: int, slots: int) -> Any:
    """A hash of the chosen words, below `slots`, which is a power of two."""
    mixed = np.uint64(0)
    for number in range(SIDE):
        mixed = (mixed ^ words[number] * np.uint64(chosen >> number & 1)) * _MIXER
    return mixed >> np.uint64(40) & np.uint64(slots - 1)


@compiled(_nrt=False, forceinline=True)
def restored(index: Index, screen: Frames, top: int, left: int) -> int:
    """The centre of the known patch that is nearest to the one with this corner, and of those the commonest.

    If none is within four pixels, it is the patch's own centre, clamped.
    """
    words = index.sought
    _read(screen, top, left, words)
    slot, apart = _slot(words, 2**SIDE - 1, 2**_MEMO_BITS), np.uint64(0)
    for number in range(SIDE):
        apart |= index.memo[slot, number] ^ words[number]
    if apart or not index.memo[slot, SIDE]:
        nearest = _nearest(index, np.int64(SIDE - 1), _ANY)
        index.memo[slot, SIDE] = 1 + (index.centres[nearest] if nearest >= 0 else _clamped(screen, top, left))
        for number in range(SIDE):
            index.memo[slot, number] = words[number]
    return int(np.int64(index.memo[slot, SIDE])) - 1


@compiled(_nrt=False)
def is_steady(index: Index, screen: Frames, top: int, left: int) -> bool:
    """Whether no one painted pixel can change what `restored` gives for this patch.

    That holds for a known patch if every known patch within two pixels of it has the same centre.
    """
    _read(screen, top, left, index.sought)
    known = _nearest(index, np.int64(0), _ANY)
    if known >= 0 and not index.steadiness[known]:
        index.steadiness[known] = 1 if _nearest(index, np.int64(2), np.int64(index.centres[known])) < 0 else -1
    return known >= 0 and index.steadiness[known] > 0


@compiled(_nrt=False)
def _nearest(index: Index, within: np.int64, other_than: np.int64) -> int:
    """The patch that is nearest to `index.sought`, if any is within so many pixels and has another centre, or -1."""
    words, nearest, fewest = index.sought, -1, int(within) + 1
    strange = 0  # the words that no known patch has, as a painted one often is. Looking up their sets would be wasted
    for table in range(len(_SETS) - SIDE, len(_SETS)):
        unused = index.first[table, _slot(words, _SETS[table], index.first.shape[1])] == len(index.words)
        strange |= _SETS[table] * unused
    for table in range(len(_SETS)):
        least = _LEFT_OUT[table]  # any patch that differs in fewer pixels has been met already
        if fewest < least:
            break
        if _SETS[table] & strange:
            continue
        known = index.first[table, _slot(words, _SETS[table], index.first.shape[1])]
        while known < (nearest if fewest == least else len(index.words)):
            differing = np.uint64(0)
            for number in range(SIDE):
                apart = words[number] ^ index.words[np.uint64(known), number]
                differing += (apart | (apart & _LOW_BITS) + _LOW_BITS) >> np.uint64(7) & _ONES  # 1 for each byte
            count = int(np.int64(differing * _ONES >> np.uint64(56)))
            if (count < fewest or (count == fewest and known < nearest)) and index.centres[known] != other_than:
                nearest, fewest = known, count
            known = index.following[table, np.uint64(known)]
    return nearest


@compiled(_nrt=False)
def _clamped(screen: Frames, top: int, left: int) -> int:
    """Clamp a patch's centre between its second lowest and second highest neighbour, which removes pairs too."""
    lowest, low, high, highest = 255, 255, 0, 0
    for row in range(REACH - 1, REACH + 2):
        for column in range(REACH - 1, REACH + 2):
            if row != REACH or column != REACH:
                value = int(np.int64(screen[top + row, left + column]))
                lowest, low = min(lowest, value), min(low, max(lowest, value))
                highest, high = max(highest, value), max(high, min(highest, value))
    return min(max(screen[top + REACH, left + REACH], low), high)
