"""Clean units: each episode is played once, unattacked, for all contestants. Episodes must differ."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Floats, Ints
from ..games.base import Environment, Start
from ..games.game import Game
from ..games.play import Agent, play
from ..policy import Policy
from ..runs.records import Record, Table
from ..seeding import generator

_WINDOW = 16  # frames in a row that make one fingerprint


@dataclass(frozen=True)
class Subject:
    """A policy in its environment. `label` tells it from the run's other policies."""

    label: str
    policy: Policy
    environment: Environment


def stored_start(clean: Record) -> Start:
    """The start that a clean unit played from."""
    start = clean.facts["start"]
    return Start(start["seed"], start["noops"], tuple(start["prefix"]))


def play_clean(
    subject: Subject,
    start: Start,
    max_steps: int,
    sample: np.random.Generator | None = None,
    choose: Callable[[Floats], Ints] | None = None,
) -> Record:
    """One game. `choose` picks the frames to keep from its probabilities `[T, A]`; without it none is held."""
    game = Game(subject.environment, start)
    probabilities, actions, checksums, packed = [], [], [], []
    for turn in play(Agent(subject.policy, sample), game, max_steps):
        probabilities.append(turn.moment.probabilities)
        actions.append(turn.action)
        checksums.append(zlib.crc32(turn.shown.data))
        if choose:
            packed.append(zlib.compress(turn.shown.data, 1))
    if not actions:
        raise ValueError("the episode ended before the agent's first step")
    tables: dict[str, Table] = {
        "steps": {"action": np.array(actions, np.int16), "probabilities": np.array(probabilities)},
        "fingerprint": {"window": _fingerprint(checksums)},
    }
    if choose:
        steps = choose(tables["steps"]["probabilities"])
        frames = np.frombuffer(b"".join(zlib.decompress(packed[step]) for step in steps), np.uint8)
        tables["frames"] = {"step": steps, "frame": frames.reshape(-1, *subject.policy.info.input_shape)}
    return Record({"start": asdict(start), "score": game.score, "steps": len(actions), "capped": not game.over}, tables)


def random_score(environment: Environment, start: Start, max_steps: int) -> float:
    """What uniformly random actions score from this start."""
    game, rng = Game(environment, start), generator(start.seed, "random agent")
    with game.env:
        for _ in range(max_steps):
            if game.stopped:
                break
            game.step(int(rng.integers(len(environment.action_names))))
    return game.score


def no_better_than_random(scores: Sequence[float], random_scores: Sequence[float]) -> bool:
    """Whether a policy's mean score is within what random play reaches."""
    return bool(np.mean(scores) <= max(random_scores))


def _fingerprint(checksums: list[int]) -> Ints:
    """The game's distinct stretches of frames, as hashes. It is blind to when they occur."""
    windows = sliding_window_view(np.array(checksums, np.uint32), min(_WINDOW, len(checksums)))
    return np.unique([zlib.crc32(window.tobytes()) for window in windows]).astype(np.int64)


def repeats(fingerprint: Ints, others: Sequence[Ints]) -> bool:
    """Whether most of a game is also in one of the others."""
    return any(2 * len(np.intersect1d(fingerprint, other, assume_unique=True)) > len(fingerprint) for other in others)
