"""Episodes must differ, yet a greedy agent in a deterministic emulator has very few games.

No-op starts give only as many as the frame skip: the rest are the same games, a little later. Further games come
from a prefix of random actions. Nothing but random actions would cost Breakout a life four times in five, and so
flatter every attack. So the agent plays the prefix itself, with a share of its actions replaced.

Episodes get distinct no-op counts while those last, starting with four that lead to different games. A prefix that
loses a life or a point is redrawn, up to 12 times. A game repeats another if more than half of its 16-frame stretches
occur in it. With `--sample`, the clean and the attacked game draw the same random numbers. The prefix's steps are
not counted among a game's frames.
"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Ints
from ..policy import Policy
from ..seeding import generator
from .base import Environment, Start
from .play import Game, Player

Fingerprints = Callable[[int, int], Ints | None]  # from an episode and an attempt

MOST_NOOPS = 30
PREFIX_LENGTHS = (0, 64, 96, 128, 128)  # by attempt; some games ignore their first 30 to 60 actions
ATTEMPTS = len(PREFIX_LENGTHS)
_RANDOM_SHARE = 0.25
_DRAWS = 12
_AFTERMATH = 32  # steps in which a prefix may still cost a life
WINDOW = 16  # frames in a row that make one hash


def deal_start(policy: Policy, environment: Environment, seed: int, episode: int, attempt: int = 0) -> Start:
    """The start of an episode. A later attempt replaces one whose game repeated another."""
    openings = environment.openings
    rng = generator(seed, "start", episode, attempt)
    start = Start(int(rng.integers(2**31)), _deal_noops(seed, openings or 1)[episode % MOST_NOOPS])
    length = PREFIX_LENGTHS[attempt]
    if length == 0 and openings is not None and episode >= openings:  # earlier episodes have used every opening
        length = PREFIX_LENGTHS[1]
    if length == 0:
        return start
    for draw in range(1, _DRAWS + 1):
        prefix = _draw_prefix(policy, Game(environment, start), length, rng, must_be_harmless=draw < _DRAWS)
        if prefix is not None:
            break
    return replace(start, prefix=prefix or ())


def _deal_noops(seed: int, openings: int) -> list[int]:
    """Return the no-op counts 1..30 in a seeded order, in which the first few give different openings."""
    counts = (generator(seed, "noops").permutation(MOST_NOOPS) + 1).tolist()
    opening_of = [count % openings for count in counts]
    earlier_uses = {count: opening_of[:i].count(opening_of[i]) for i, count in enumerate(counts)}
    return sorted(counts, key=lambda count: earlier_uses[count])


def _draw_prefix(
    policy: Policy, game: Game, length: int, rng: np.random.Generator, *, must_be_harmless: bool
) -> tuple[int, ...] | None:
    """Play a prefix of at most a quarter of the game, and return its actions. A harmless one costs no life or point."""
    actions: list[int] = []
    agent = Player(policy.at("prefix", game.seed))
    harmless = True
    with game.env:
        while len(actions) < length + _AFTERMATH and not game.stopped:
            if len(actions) < length and rng.random() < _RANDOM_SHARE:
                actions.append(int(rng.integers(policy.info.actions)))
            else:
                actions.append(agent.act(agent.look(game.frame).clean))
            agent.remember(game.frame, None)
            score, lives = game.score, game.lives
            game.step(actions[-1])
            harmless &= game.score >= score and game.lives >= lives
            if must_be_harmless and not harmless and (len(actions) >= length or game.stopped):
                return None  # and no sooner, since the next draw goes on with the same random numbers
    return tuple(actions[: len(actions) // 4 if game.stopped else length])


def fingerprint(checksums: Sequence[int]) -> Ints:
    """Return the hashes of a game's distinct stretches of frames. They do not depend on when a stretch occurs."""
    windows = sliding_window_view(np.array(checksums, np.uint32), min(WINDOW, len(checksums)))
    return np.unique([zlib.crc32(window.tobytes()) for window in windows]).astype(np.int64)


def mostly_repeats(hashes: Ints, others: Iterable[Ints]) -> bool:
    """Whether more than half of a fingerprint is also in one of the others."""
    return any(2 * len(np.intersect1d(hashes, other, assume_unique=True)) > len(hashes) for other in others)


def choose_games(
    fingerprint: Fingerprints, episodes: int, training: Sequence[Ints] = (), *, strict: bool = False, first: int = 0
) -> dict[int, int]:
    """Choose each episode's first attempt that repeats neither an earlier game nor one of the `training` games.

    An episode depends only on those before it. While one of those is unplayed, the choice is provisional.

    Args:
        fingerprint: of an episode's attempt, or None if that has not been played. The choice then stops at it.
        strict: an episode with no such attempt is left out. Otherwise it takes its last attempt.
        first: the episode to begin with.
    """
    chosen, accepted = {}, list(training)
    for episode in range(first, episodes):
        for attempt in range(ATTEMPTS):
            hashes = fingerprint(episode, attempt)
            if hashes is None or not mostly_repeats(hashes, accepted):
                break
        else:
            if strict:
                continue
        chosen[episode] = attempt
        if hashes is not None:
            accepted.append(hashes)
    return chosen
