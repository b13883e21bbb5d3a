"""A game's known 5 x 5 patches, and the search for the one that differs from a given patch in the fewest pixels.

A patch is five words of five pixels each. Two patches that differ in d pixels share at least 5 - d words. So there is a
hash table for each set of words, and the search goes through them from the largest sets to the smallest. Buckets
of plain background are long, so each entry has a sketch of its patch, which rules most out without reading them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from ..arrays import Bools, Frames, Ints
from ..compiling import compiled

REACH = 2
SIDE = 2 * REACH + 1
_NUMBER_BITS = 20
MOST_PATCHES = 2**_NUMBER_BITS  # their index takes 350 MB
Words = NDArray[np.uint64]

_SETS = np.array(sorted(range(1, 2**SIDE), key=int.bit_count, reverse=True))  # for each table, a bit for each word
_LEFT_OUT = np.array([SIDE - int(words).bit_count() for words in _SETS])
_FIRST_WORD = np.array([min(word for word in range(SIDE) if words >> word & 1) for words in _SETS])
_CODE_BITS = 2 * SIDE  # of a word: two for each pixel
_MOST_COUNTED = 4 * MOST_PATCHES
NO_PATCH, _TOO_FAR = np.int64(-1), np.int64(SIDE)  # a plain number would have numba compile a function again
_CENTRE_WORD, _CENTRE_SHIFT = 3, np.uint64(16)  # where `_read` puts a patch's centre
_ANY_CENTRE, _WORKED_OUT, _EVERY_PIXEL = np.uint64(2**62), np.uint64(2**63), np.uint64(2**64 - 1)  # in sets of threats
_MEMO_BITS = 17
_BYTE, _ONES, _LOW_BITS = np.uint64(255), np.uint64(0x0101010101010101), np.uint64(0x7F7F7F7F7F7F7F7F)
_NUMBER, _SKETCH_PIXELS = MOST_PATCHES - 1, 0x5555555555555555 & -MOST_PATCHES  # in `Index.members`
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Census:
    """Counts how often each patch appears in a series of screens."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._last = np.zeros(np.add(shape, 2 * REACH), np.uint8)
        self._slots = np.zeros(2 * _MOST_COUNTED, np.int32)  # a hash table of the patches' numbers plus one
        self._patches = np.zeros((_MOST_COUNTED, SIDE, SIDE), np.uint8)
        self._counts = np.zeros(_MOST_COUNTED, np.int64)
        self._known = 0

    def add(self, screen: Frames) -> None:
        """Count the patches of a screen `[H, W]` that are not in the same place on the one before."""
        stale = replace_screen(self._last, screen)
        if not self._known:
            stale[:] = True
        self._known = _count(self._slots, self._patches, self._counts, self._known, self._last, stale)

    def commonest(self) -> Frames:
        """At most MOST_PATCHES patches `[N, 5, 5]`, with the commonest first."""
        return self._patches[np.argsort(-self._counts[: self._known], kind="stable")[:MOST_PATCHES]]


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
def _count(slots: NDArray[np.int32], patches: Frames, counts: Ints, known: int, screen: Frames, stale: Bools) -> int:
    """Count the patches at the stale centres, and add new ones while there is room. Returns how many are known then."""
    words = np.empty(SIDE, np.uint64)
    for top in range(stale.shape[0]):
        for left in range(stale.shape[1]):
            if not stale[top, left]:
                continue
            _read(screen, top, left, words)
            slot = np.int64(_slot(words, 2**SIDE - 1, len(slots)))
            while slots[slot] and not _shows(screen, top, left, patches[slots[slot] - 1]):
                slot = (slot + 1) % len(slots)
            if not slots[slot] and known < len(counts):
                for row, column in np.ndindex(SIDE, SIDE):
                    patches[known, row, column] = screen[top + row, left + column]
                known += 1
                slots[slot] = known
            if slots[slot]:
                counts[slots[slot] - 1] += 1
    return known


@compiled(_nrt=False, forceinline=True)
def _shows(screen: Frames, top: int, left: int, patch: Frames) -> bool:
    """Whether the screen has this patch at this corner."""
    apart = np.uint8(0)
    for row in range(SIDE):
        for column in range(SIDE):
            apart |= screen[np.uint64(top + row), np.uint64(left + column)] ^ patch[row, column]
    return not apart


class Index(NamedTuple):
    """Patches in buckets, by the hash of each set of their words. In every bucket the commonest come first."""

    words: Words  # `[N, 5]`
    centres: Frames  # `[N]`
    codes: Frames  # `[256]`: two bits for each value
    members: Ints  # `[sets, N]`: the patches' `_sketch` and number, bucket after bucket
    starts: NDArray[np.int32]  # `[sets, slots + 1]`: where each bucket begins in `members`
    threats: Words  # `[N]`: what `_threats` found, or else 0
    memo: Words  # `[slots, 6]`: the words of recently restored patches, and their centre plus one
    sought: Words  # `[5]`: working memory, like `buckets`
    buckets: Ints  # `[sets, 4]`: a table, a bucket's range in it, and its first member


def indexed(patches: Frames) -> Index:
    """The index of patches `[N, 5, 5]`, which come in order of preference."""
    index = Index(
        words=np.empty((len(patches), SIDE), np.uint64),
        centres=patches[:, REACH, REACH].copy(),
        codes=_codes(patches),
        members=np.empty((len(_SETS), len(patches)), np.int64),
        starts=np.zeros((len(_SETS), 2 ** (len(patches) // 8).bit_length() + 1), np.int32),
        threats=np.zeros(len(patches), np.uint64),
        memo=np.zeros((2**_MEMO_BITS, SIDE + 1), np.uint64),
        sought=np.empty(SIDE, np.uint64),
        buckets=np.empty((len(_SETS), 4), np.int64),
    )
    _fill(index, np.array(patches))
    return index


def _codes(patches: Frames) -> Frames:
    """Sort the 256 values into four groups that are about equally common."""
    counts = np.bincount(patches[:, REACH, REACH], minlength=256)
    codes, totals = np.empty(256, np.uint8), np.zeros(4, np.int64)
    for value in np.argsort(-counts):
        codes[value] = totals.argmin()
        totals[codes[value]] += counts[value]
    return codes


@compiled()
def _fill(index: Index, patches: Frames) -> None:
    coded = np.empty(len(patches), np.int64)
    for known in range(len(patches)):
        _read(patches[known], 0, 0, index.words[known])
        coded[known] = _coded(index, index.words[known])
    for table in range(len(_SETS)):
        starts, slots = index.starts[table], index.starts.shape[1] - 1
        for known in range(len(patches)):
            starts[_slot(index.words[known], _SETS[table], slots)] += 1
        for slot in range(slots):
            starts[slot + 1] += starts[slot]
        for known in range(len(patches) - 1, -1, -1):
            slot = _slot(index.words[known], _SETS[table], slots)
            starts[slot] -= 1
            index.members[table, starts[slot]] = _sketch(coded[known], table) | known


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
def _coded(index: Index, words: Words) -> np.int64:
    """The codes of a patch's pixels, with those of the first word lowest. Where codes differ, so do the pixels."""
    coded = np.int64(0)
    for number in range(SIDE):
        for row in range(SIDE):
            coded |= np.int64(index.codes[words[number] >> np.uint64(8 * row) & _BYTE]) << 2 * (SIDE * number + row)
    return coded


@compiled(_nrt=False, forceinline=True)
def _sketch(coded: np.int64, table: int) -> np.int64:
    """The codes without those of one word that the table matches anyway, which makes room for a patch's number."""
    start = _CODE_BITS * _FIRST_WORD[table]
    before, after = coded & ((1 << start) - 1), coded >> (start + _CODE_BITS)
    return (after << start | before) << _NUMBER_BITS


@compiled(_nrt=False, forceinline=True)
def _least_distance(member: np.int64, sketch: np.int64) -> int:
    """In how many pixels, at least, a member of a table differs from the patch with this sketch."""
    unlike = member ^ sketch
    return _ones((unlike | unlike >> 1) & _SKETCH_PIXELS)


@cast("Callable[..., Callable[[int], int]]", intrinsic)
def _ones(_: Any, bits: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(*arguments)


@compiled(_nrt=False, forceinline=True)
def _bucket(index: Index, table: int) -> tuple[int, int]:
    """The range of `index.members[table]` whose patches share that table's words with `index.sought`, or its hash."""
    slot = np.int64(_slot(index.sought, _SETS[table], index.starts.shape[1] - 1))
    return index.starts[table, slot], index.starts[table, slot + 1]


@compiled(_nrt=False)
def restored(index: Index, screen: Frames, top: int, left: int, guess: np.int64) -> int:
    """The centre of the known patch that is nearest to the one with this corner, and of those the commonest.

    If none is within four pixels, it is the patch's own centre, clamped. A good `guess` at that patch saves time.
    """
    _read(screen, top, left, index.sought)
    apart = _distance(index, guess) if guess >= 0 else _TOO_FAR
    if not apart:
        return index.centres[guess]
    slot, differs = _slot(index.sought, 2**SIDE - 1, 2**_MEMO_BITS), np.uint64(0)
    for number in range(SIDE):
        differs |= index.memo[slot, number] ^ index.sought[number]
        index.memo[slot, number] = index.sought[number]
    if differs or not index.memo[slot, SIDE]:
        known = _like_nearest(index, guess, apart)
        index.memo[slot, SIDE] = 1 + (index.centres[known] if known >= 0 else _clamped(screen, top, left))
    return int(np.int64(index.memo[slot, SIDE])) - 1


@compiled(_nrt=False)
def recognised(index: Index, screen: Frames, top: int, left: int) -> tuple[np.int64, np.uint64]:
    """The nearest known patch, and the threats: a set that has the `mark` of each single pixel that may change it."""
    _read(screen, top, left, index.sought)
    known = _like_nearest(index, NO_PATCH, _TOO_FAR)
    if known < 0 or _distance(index, known):
        return known, _EVERY_PIXEL
    if not index.threats[known]:
        index.threats[known] = _threats(index, known)
    return known, index.threats[known]


@compiled(_nrt=False, forceinline=True)
def mark(row: int, column: int, value: np.int64) -> np.uint64:
    """The bits that stand for painting this pixel of a patch. Several pixels share a bit."""
    bit = np.uint64(1) << (np.uint64((value * SIDE + row) * SIDE + column) * _MIXER >> np.uint64(32)) % np.uint64(62)
    return bit | _ANY_CENTRE if row == column == REACH else bit


@compiled(_nrt=False)
def _threats(index: Index, known: np.int64) -> np.uint64:
    """One pixel can only lead to another centre through a patch that is one pixel away, or commoner and two away."""
    threats = _WORKED_OUT
    for table in range(len(_SETS)):
        if _LEFT_OUT[table] <= 2 and not _has_centre(table):
            threats |= _threats_in(index, known, table)
    return threats


@compiled(_nrt=False)
def _threats_in(index: Index, known: np.int64, table: int) -> np.uint64:
    """The threats to a known patch, which is `index.sought`, from its bucket in one table."""
    threats = np.uint64(0)
    start, stop = _bucket(index, table)
    for member in index.members[table, start:stop]:
        rival = member & _NUMBER
        commoner = rival < known
        if not commoner and _LEFT_OUT[table] == 2:  # nor are the rest, and those one pixel away are in another table
            break
        if index.centres[rival] == index.centres[known]:
            continue
        apart = _distance(index, rival)
        if apart == 1 or (apart == 2 and commoner):
            threats |= _marks_towards(index, rival)
        if apart == 1 and commoner:  # any third value at the centre makes a tie, which the commoner patch wins
            threats |= _ANY_CENTRE
    return threats


@compiled(_nrt=False)
def _marks_towards(index: Index, rival: np.int64) -> np.uint64:
    """The marks of the pixels in which a known patch differs from `index.sought`."""
    marks = np.uint64(0)
    for number in range(SIDE):
        for row in range(SIDE):
            shift = np.uint64(8 * (SIDE - 1 - row))
            if (index.words[rival, number] ^ index.sought[number]) >> shift & _BYTE:
                marks |= mark(row, (number + 2 * row) % SIDE, np.int64(index.words[rival, number] >> shift & _BYTE))
    return marks & ~_ANY_CENTRE


@compiled(_nrt=False)
def _like_nearest(index: Index, guess: np.int64, apart: np.int64) -> np.int64:
    """The patch that is nearest to `index.sought`, or a `guess` with the same centre. NO_PATCH if all are too far."""
    if apart >= _TOO_FAR:
        same = _search(index, np.int64(MOST_PATCHES), np.int64(0), np.bool_(False))  # most are known, so try that first
        if same < MOST_PATCHES:
            return same
        guess, apart = NO_PATCH, _TOO_FAR
    elif index.centres[guess] == _centre(index):
        rival = _search(index, guess, apart, np.bool_(True))
        if rival == guess:
            return guess
        guess, apart = rival, _distance(index, rival)
    return _search(index, guess, apart, np.bool_(False))


@compiled(_nrt=False)
def _search(index: Index, nearest: np.int64, fewest: np.int64, rivals_only: np.bool_) -> np.int64:
    """The best of the patches that beat `nearest`, which is `fewest` pixels from `index.sought`, or else that one.

    With `rivals_only`, patches that have the centre of the one sought are passed over.
    """
    centre, coded = _centre(index) if rivals_only else -1, _coded(index, index.sought)
    for at in range(_fetch_buckets(index, fewest, rivals_only)):
        table, start, stop = index.buckets[at, 0], index.buckets[at, 1], index.buckets[at, 2]
        least, sketch = _LEFT_OUT[table], _sketch(coded, table)  # any patch that differs in fewer has been met already
        if fewest < least:
            break
        for member in index.members[table, start:stop]:
            known = member & _NUMBER
            if fewest == least and known >= nearest:
                break
            limit = fewest + (known < nearest)
            if _least_distance(member, sketch) < limit and index.centres[known] != centre:
                apart = _distance(index, known)
                if apart < limit:
                    nearest, fewest = known, apart
    return nearest


@compiled(_nrt=False, forceinline=True)
def _fetch_buckets(index: Index, fewest: np.int64, rivals_only: np.bool_) -> int:
    """List in `index.buckets` those that a search must read, and count them. Their cache misses overlap this way."""
    barred = rivals_only << _CENTRE_WORD  # and the words that no known patch has, as a painted one often is
    for table in range(len(_SETS) - SIDE, len(_SETS) if fewest > 1 + rivals_only else 0):
        start, stop = _bucket(index, table)
        barred |= _SETS[table] * (start == stop)
    buckets, count = index.buckets, 0
    for table in range(len(_SETS)):
        if _LEFT_OUT[table] <= fewest and not _SETS[table] & barred:
            buckets[count, 0] = table
            buckets[count, 1], buckets[count, 2] = _bucket(index, table)
            count += 1
    for at in range(count):  # a prefetch: storing the first member keeps the compiler from dropping the load
        buckets[at, 3] = index.members[buckets[at, 0], min(buckets[at, 1], len(index.words) - 1)]
    return count


@compiled()
def rivals(index: Index, patch: Frames, most: int, count: int) -> Ints:
    """Up to `count` known patches that have another centre than `patch` `[5, 5]`, and are within `most` pixels of it.

    Those whose centres differ most come first, and of those the commonest.
    """
    _read(patch, 0, 0, index.sought)
    centre, coded = _centre(index), _coded(index, index.sought)
    ranks = np.zeros(count, np.int64)  # in order: a patch's number, less MOST_PATCHES times its centre's difference
    for table in range(len(_SETS)):
        if most >= SIDE and table == 0:  # such a patch need not share any word, so all are read
            start, stop = 0, len(index.words)
        elif _LEFT_OUT[table] == most and not _has_centre(table):
            start, stop = _bucket(index, table)
        else:
            continue
        for known in _not_ruled_out(index.members[table, start:stop], _sketch(coded, table), most):
            rank = known - MOST_PATCHES * abs(index.centres[known] - centre)
            if rank < ranks[-1] and _distance(index, known) <= most:
                _insert(ranks, rank)
    return ranks[ranks < 0] & _NUMBER


@compiled()
def _not_ruled_out(members: Ints, sketch: np.int64, most: int) -> NDArray[np.int32]:
    """The numbers of the members that may be within `most` pixels of the patch with this sketch."""
    numbers, count = np.empty(len(members), np.int32), 0
    for member in members:
        numbers[count] = member & _NUMBER
        count += _least_distance(member, sketch) <= most  # an `if` is mispredicted so often that it takes twice as long
    return numbers[:count]


@compiled(_nrt=False)
def _insert(ranks: Ints, rank: np.int64) -> None:
    """Put a rank into its place in a rising array, unless it is there. The last one drops out."""
    for place in range(len(ranks)):
        if rank == ranks[place]:
            return
        if rank < ranks[place]:
            ranks[place], rank = rank, ranks[place]


@compiled(_nrt=False, forceinline=True)
def _has_centre(table: int) -> bool:
    """Whether the patches in a bucket of this table share the word that holds their centre."""
    return bool(_SETS[table] >> _CENTRE_WORD & 1)


@compiled(_nrt=False, forceinline=True)
def _centre(index: Index) -> np.int64:
    return np.int64(index.sought[_CENTRE_WORD] >> _CENTRE_SHIFT & _BYTE)


@compiled(_nrt=False, forceinline=True)
def _distance(index: Index, known: np.int64) -> np.int64:
    """In how many pixels a known patch differs from `index.sought`."""
    differing = np.uint64(0)
    for number in range(SIDE):
        apart = index.sought[number] ^ index.words[np.uint64(known), number]
        differing += (apart | (apart & _LOW_BITS) + _LOW_BITS) >> np.uint64(7) & _ONES  # 1 for each byte
    return np.int64(differing * _ONES >> np.uint64(56))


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
