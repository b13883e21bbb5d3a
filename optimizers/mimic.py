"""A search among pixels that look like the game's own, made to pass filters that repair implausible ones."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fewpix import Evaluations, Problem, Repair, load_defence
from fewpix.plugin import Frames, Ints, Steps, Stepwise

_BATCH = 50
_PARENTS = 5
_PLACES, _RIVALS = 24, 8  # on each frame, and at each of those
_STEPS = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


@dataclass
class Mimic(Stepwise):
    """Copies a few touching pixels of a moving object onto an object, beside one, or anywhere.

    A copy from another screen of the stack erases the object, and one in the open is a decoy, such as a second ball.
    After a quarter of the budget, half of the candidates vary the best ones. The best of a frame opens the next.

    Attributes:
        defence: a repair filter or its file. Half of the new candidates then paint towards one of its patches that has
            another centre, until the filter takes that one for the original.
    """

    defence: Repair | str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self._repair = load_defence(self.defence) if isinstance(self.defence, str) else self.defence
        self._best: Ints | None = None

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        space, rng = problem.space, problem.rng
        screens = _as_values(problem)
        moving = np.argwhere(screens != np.median(screens, axis=0))
        if not len(moving):
            moving = np.argwhere(np.ones(screens.shape))
        forged = _forgeries(problem, moving, self._repair) if self._repair and not space.colour else None
        best = starts
        for asked in itertools.count(0, _BATCH):
            batch = _copies(problem, screens, moving)
            if forged is not None and len(forged):
                batch[::2] = rng.choice(forged, _BATCH // 2)
            if len(best) and 4 * asked >= problem.budget:
                parents = rng.choice(best.candidates, _BATCH // 2)
                batch[: len(parents)] = _varied(parents, batch[: len(parents)], rng)
            if not asked and self._best is not None and self._best.shape == batch.shape[1:]:
                batch[0] = self._best
            best = Evaluations.join([best, (yield space.round(batch))]).best(_PARENTS)
            self._best = best.candidates[0]


def _as_values(problem: Problem) -> Ints:
    """The stack's screens `[S, H, W]`, in the values of candidates: greys, or colours with the bits RRRGGGBB."""
    frame = problem.frame.astype(np.int64)
    return frame[0::3] & 224 | frame[1::3] >> 5 << 2 | frame[2::3] >> 6 if problem.space.colour else frame


def _copies(problem: Problem, screens: Ints, moving: Ints) -> Ints:
    """A batch of candidates. `moving` lists the screens, rows and columns that differ from the other screens."""
    space, rng = problem.space, problem.rng
    walks = space.patch * _STEPS[rng.integers(4, size=(_BATCH, space.pixels))].cumsum(axis=1)
    walks -= walks[:, :1]
    sources = rng.choice(moving, _BATCH)
    beside = rng.choice(moving, _BATCH)[:, 1:] + rng.integers(-3, 4, (_BATCH, 2))
    kinds = rng.choice(3, _BATCH, p=[0.3, 0.45, 0.25])
    targets = np.choose(kinds[:, None], [sources[:, 1:], beside, rng.choice(space.positions, _BATCH)])
    screen = np.where(kinds == 0, rng.integers(len(screens), size=_BATCH), sources[:, 0])
    rows, columns = np.moveaxis((sources[:, None, 1:] + walks).clip(0, np.subtract(screens.shape[1:], 1)), 2, 0)
    copies = space.round(np.dstack([targets[:, None] + walks, screens[screen[:, None], rows, columns]]))
    idle = ~space.edits(problem.frame, copies).changes(problem.frame).any(axis=(1, 2))
    copies[idle, :, 2] = rng.choice(space.extremes, (idle.sum(), 1))  # rather than a query that changes nothing
    return copies


def _forgeries(problem: Problem, moving: Ints, repair: Repair) -> Ints:
    """Candidates at a few moving pixels of the screens that may be painted, or near them on the newest."""
    space, rng, reach = problem.space, problem.rng, repair.reach
    side, found = 2 * reach + 1, [np.empty((0, space.pixels, 3), np.int64)]
    padded = np.pad(problem.frame, [(0, 0), (reach, reach), (reach, reach)])
    paintable = moving[moving[:, 0] >= space.painted_channels.start]
    for screen, row, column in rng.choice(paintable if len(paintable) else moving, _PLACES):
        if rng.random() < 0.5:
            screen = len(padded) - 1
            row, column = np.add((row, column), rng.integers(-5, 6, 2)).clip(0, space.high[:2])
        patch = padded[screen, row : row + side, column : column + side].ravel()
        others = _rivals(repair)(patch.tobytes(), space.pixels)
        contrast = np.abs(others / 255 - patch / 255)
        order = np.argsort(2 * (others == patch) + rng.random(others.shape) - contrast, axis=1)
        cells = order[:, np.arange(space.pixels) % side**2]
        values = np.take_along_axis(others, cells, axis=1)
        found.append(np.dstack([row - reach + cells // side, column - reach + cells % side, values]))
    return np.concatenate(found)


@functools.lru_cache(maxsize=1)  # one memory for all games behind the same filter
def _rivals(repair: Repair) -> Callable[[bytes, int], Frames]:
    """A function from a patch to the known ones `[K, 25]` that so many pixels can bring nearer than itself."""
    side = 2 * repair.reach + 1

    @functools.lru_cache(maxsize=50_000)
    def of(patch: bytes, pixels: int) -> Frames:
        square = np.frombuffer(patch, np.uint8).reshape(side, side)
        return repair.rivals(square, 2 * pixels - 1, _RIVALS).reshape(-1, side**2)

    return of


def _varied(parents: Ints, donors: Ints, rng: np.random.Generator) -> Ints:
    """Each parent is moved whole, or has one pixel moved, or one pixel takes a donor's value."""
    count, pixels, _ = parents.shape
    kinds, one = rng.integers(3, size=(count, 1)), np.arange(pixels) == rng.integers(pixels, size=(count, 1))
    moves = rng.integers(-2, 3, (count, 1, 2)) * ((kinds == 0) | (kinds == 1) & one)[..., None]
    return np.dstack([parents[..., :2] + moves, np.where((kinds == 2) & one, donors[..., 2], parents[..., 2])])
