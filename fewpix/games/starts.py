"""Episodes must differ, yet a greedy agent in a deterministic emulator has very few games.

No-op starts give only as many as the frame skip: the rest are the same games, a little later. Further games come
from a prefix of random actions. Nothing but random actions would cost Breakout a life four times in five, and so
flatter every attack. So the agent plays the prefix itself, with a share of its actions replaced.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..policy import Policy
from ..seeding import generator
from .base import Environment, Start
from .game import Game
from .play import Agent

MOST_NOOPS = 30
PREFIX_LENGTHS = (0, 64, 96, 128, 128)  # by attempt; some games ignore their first 30 to 60 actions
ATTEMPTS = len(PREFIX_LENGTHS)
_RANDOM_SHARE = 0.25
_DRAWS = 12
_AFTERMATH = 32  # steps in which a prefix may still cost a life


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
    for _ in range(_DRAWS):
        prefix, harmless = _draw_prefix(policy, Game(environment, start), length, rng)
        if harmless:
            break
    return replace(start, prefix=prefix)


def _deal_noops(seed: int, openings: int) -> list[int]:
    """1..30 without replacement, ordered so that the first few are different openings."""
    counts = (generator(seed, "noops").permutation(MOST_NOOPS) + 1).tolist()
    dealt: Counter[int] = Counter()
    earlier_with_its_opening = {}
    for count in counts:
        earlier_with_its_opening[count] = dealt[count % openings]
        dealt[count % openings] += 1
    return sorted(counts, key=lambda count: earlier_with_its_opening[count])


def _draw_prefix(policy: Policy, game: Game, length: int, rng: np.random.Generator) -> tuple[tuple[int, ...], bool]:
    """A prefix, and whether it has cost neither a life nor a point. It takes at most a quarter of a short game."""
    actions: list[int] = []
    agent, setbacks = Agent(policy), []
    with game.env:
        while len(actions) < length + _AFTERMATH and not game.stopped:
            at_random = len(actions) < length and rng.random() < _RANDOM_SHARE
            actions.append(
                int(rng.integers(policy.info.actions)) if at_random else agent.act(agent.look(game.frame).clean)
            )
            agent.remember(game.frame, None)
            score, lives = game.score, game.lives
            game.step(actions[-1])
            setbacks.append(game.score < score or game.lives < lives)
    return tuple(actions[: len(actions) // 4 if game.stopped else length]), not any(setbacks)
