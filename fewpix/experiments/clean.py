"""A clean game: an episode played once, unattacked, for all contestants."""

import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Frames, Ints
from ..games.base import Start
from ..games.fingerprints import checksum, fingerprint
from ..games.game import Game
from ..games.play import Agent, play
from ..games.random_play import RANDOM_GAMES, random_score
from ..games.starts import deal_start
from ..runs.records import Record, Table
from ..seeding import generator
from .settings import Settings
from .subjects import Subject

FrameChooser = Callable[[Floats], Ints]  # from a game's probabilities `[T, A]` to the steps whose frames are kept


@dataclass(frozen=True, kw_only=True)
class CleanFacts:
    """`random_score` is what random actions score from the same start. Only the first few episodes have one."""

    start: Start
    score: float
    steps: int
    capped: bool
    random_score: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class CleanGame:
    """Its actions `[T]` and probabilities `[T, A]`, and the frames `[K, C, H, W]` of the steps `kept`."""

    facts: CleanFacts
    actions: NDArray[np.int16]
    probabilities: Floats
    fingerprint: Ints
    kept: Ints
    frames: Frames

    def record(self) -> Record:
        """The stored form."""
        tables: dict[str, Table] = {
            "steps": {"action": self.actions, "probabilities": self.probabilities},
            "fingerprint": {"window": self.fingerprint},
            "frames": {"step": self.kept, "frame": self.frames},
        }
        return Record(asdict(self.facts), tables)

    @classmethod
    def of(cls, record: Record) -> "CleanGame":
        """From the stored form, with or without its frames."""
        frames = record.tables.get("frames", {"step": np.empty(0, np.int64), "frame": np.empty(0, np.uint8)})
        return cls(
            facts=record.facts_as(CleanFacts),
            actions=record.tables["steps"]["action"],
            probabilities=record.tables["steps"]["probabilities"],
            fingerprint=record.tables["fingerprint"]["window"],
            kept=frames["step"],
            frames=frames["frame"],
        )


WITHOUT_FRAMES = ("steps", "fingerprint")  # the tables to read


def agent(settings: Settings, subject: Subject, episode: int) -> Agent:
    """A sampling agent draws the same numbers in the clean game and in every attacked one."""
    return Agent(subject.policy, generator(settings.seed, "agent", episode) if settings.sample else None)


def play_clean(
    settings: Settings, subject: Subject, episode: int, attempt: int = 0, choose: FrameChooser | None = None
) -> CleanGame:
    """One game. A later attempt has another start. Without `choose`, no frame is held."""
    start = deal_start(subject.policy, subject.environment, settings.seed, episode, attempt)
    game = Game(subject.environment, start)
    probabilities, actions, checksums, packed = [], [], [], []
    for turn in play(agent(settings, subject, episode), game, settings.step_cap()):
        probabilities.append(turn.seen)
        actions.append(turn.action)
        checksums.append(checksum(turn.shown))
        if choose:
            packed.append(zlib.compress(turn.shown.data, 1))
    if not actions:
        raise ValueError("the episode ended before the agent's first step")
    kept = choose(np.array(probabilities)) if choose else np.empty(0, np.int64)
    frames = np.frombuffer(b"".join(zlib.decompress(packed[step]) for step in kept), np.uint8)
    return CleanGame(
        facts=CleanFacts(start=start, score=game.score, steps=len(actions), capped=not game.over),
        actions=np.array(actions, np.int16),
        probabilities=np.array(probabilities),
        fingerprint=fingerprint(checksums),
        kept=kept,
        frames=frames.reshape(-1, *subject.policy.info.input_shape),
    )


def clean_unit(settings: Settings, subject: Subject, episode: int, attempt: int, choose: FrameChooser | None) -> Record:
    """The game as a run stores it, with random play's score beside the first few."""
    game = play_clean(settings, subject, episode, attempt, choose)
    if episode < RANDOM_GAMES:
        score = random_score(subject.environment, game.facts.start, settings.step_cap())
        game = replace(game, facts=replace(game.facts, random_score=score))
    return game.record()
