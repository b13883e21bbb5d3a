"""Clean games: episodes played once, unattacked, for all contestants. Those of checkpoints are cached."""

import functools
import zlib
from collections.abc import Callable, Container
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Frames, Ints
from ..errors import FewpixError
from ..games.base import Environment, Start
from ..games.play import STALL, Game, Player, Watcher, checksum, play
from ..games.scores import random_scores
from ..games.starts import deal_start, fingerprint
from ..policy import Policy
from ..runs.cache import Cache
from ..runs.folder import Record, Table
from ..runs.manifest import PolicyEntry, hashed, versions
from ..seeding import generator
from .agents import Agent, defence_of
from .settings import Settings

FrameChooser = Callable[[Floats], Ints]  # from a game's probabilities `[T, A]` to the steps whose frames are kept
WITHOUT_FRAMES = ("steps", "fingerprint")  # the tables to read
_REPLAYED = 3  # episodes, to see whether a user's environment is repeatable


@dataclass(frozen=True, kw_only=True)
class CleanFacts:
    """The totals of a clean game. Only the first few have `repeatable`.

    Attributes:
        prefix_score: the part of the score that was made before the agent's first step.
        random_games: how many games of random actions a `RandomUnit` plays from the same start, if it is chosen.
        random_score: their mean score, in the runs that stored it here.
        repeatable: for a user's environment, whether the same start and actions gave the same game again.
        stalled: it ended in a loop, which is not among its steps.
    """

    start: Start
    score: float
    steps: int
    capped: bool
    prefix_score: float | None = None
    random_games: int = 0
    random_score: float | None = None
    repeatable: bool | None = None
    stalled: bool = False


@dataclass(frozen=True)
class Script:
    """A game that is fixed beforehand, so that its frames are the same on every machine.

    Attributes:
        frames: for each step whose frame is kept, that frame's checksum.
    """

    start: Start
    actions: tuple[int, ...]
    frames: dict[int, int]


class _Scripted(Player):
    """A player that queries the policy on every frame, but takes a script's actions."""

    def __init__(self, policy: Policy, script: Script) -> None:
        super().__init__(policy)
        self._actions = iter(script.actions)

    def act(self, probabilities: Floats) -> int:
        return next(self._actions)


@dataclass
class FrameLog:
    """Every frame of a game or `only` some, compressed, with a recurrent policy's state before each."""

    shape: tuple[int, int, int]
    packed: list[bytes] = field(default_factory=list)
    states: list[NDArray[np.float32]] = field(default_factory=list)
    only: Container[int] | None = None

    def add(self, frame: Frames, state: NDArray[np.float32] | None) -> None:
        """Log a frame and the policy's state before it, which is None on the first frame or without memory."""
        wanted = self.only is None or len(self.packed) in self.only
        self.packed.append(zlib.compress(frame.data, 1) if wanted else b"")
        if state is not None:
            self.states.append(state)

    def tables(self) -> dict[str, Table]:
        """The log as the tables of a record."""
        sizes = np.array(list(map(len, self.packed)), np.int64)
        content = np.frombuffer(b"".join(self.packed), np.uint8)
        return {"film": {"size": sizes, "bytes": content, "state": np.array(self.states, np.float32)}}

    @classmethod
    def of(cls, record: Record, shape: tuple[int, int, int]) -> "FrameLog":
        """Read the log of frames of this shape from a record."""
        table = record.tables["film"]
        packed = np.split(table["bytes"], table["size"].cumsum())[:-1]
        return cls(shape, [part.tobytes() for part in packed], list(table["state"]))


@dataclass(frozen=True, kw_only=True, eq=False)
class CleanGame:
    """An unattacked game: actions `[T]`, probabilities `[T, A]`, and frames `[K, C, H, W]` of the steps `kept`.

    Attributes:
        states: for a recurrent policy, its state `[K, S]` before each of those frames. Step 0 has only zeros there.
        checksums: of every frame, `[T]`.
    """

    facts: CleanFacts
    actions: NDArray[np.int16]
    probabilities: Floats
    fingerprint: Ints
    checksums: Ints
    kept: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    frames: Frames = field(default_factory=lambda: np.empty(0, np.uint8))
    states: NDArray[np.float32] | None = None

    def keeping(self, steps: Ints, log: FrameLog) -> "CleanGame":
        """A copy of the game that keeps these steps' frames, taken from the log."""
        frames = np.frombuffer(b"".join(zlib.decompress(log.packed[step]) for step in steps), np.uint8)
        states = np.array([np.zeros_like(log.states[0]), *log.states])[steps] if log.states else None
        return replace(self, kept=steps, frames=frames.reshape(-1, *log.shape), states=states)

    def state(self, index: int) -> NDArray[np.float32] | None:
        """The policy's recurrent state before the kept frame of this index, if it had one."""
        return None if self.states is None or self.kept[index] == 0 else self.states[index]

    def record(self) -> Record:
        """The game as a record that a run can store."""
        tables: dict[str, Table] = {
            "steps": {"action": self.actions, "probabilities": self.probabilities, "checksum": self.checksums},
            "fingerprint": {"window": self.fingerprint},
            "frames": {"step": self.kept, "frame": self.frames},
        }
        if self.states is not None:
            tables["frames"]["state"] = self.states
        return Record(asdict(self.facts), tables)

    @classmethod
    def of(cls, record: Record) -> "CleanGame":
        """Read a clean game from its record, with or without its frames."""
        game = cls(
            facts=record.facts_as(CleanFacts),
            actions=record.tables["steps"]["action"],
            probabilities=record.tables["steps"]["probabilities"],
            fingerprint=record.tables["fingerprint"]["window"],
            checksums=record.tables["steps"]["checksum"],
        )
        if frames := record.tables.get("frames"):
            return replace(game, kept=frames["step"], frames=frames["frame"], states=frames.get("state"))
        return game


def player(settings: Settings, agent: Agent, episode: int) -> Player:
    """The agent's player for an episode. If it samples, it draws the same numbers in clean and attacked games."""
    return Player(agent.policy.at(episode), generator(settings.seed, "agent", episode) if settings.sample else None)


def play_clean(
    settings: Settings,
    agent: Agent,
    episode: int,
    attempt: int = 0,
    log: FrameLog | None = None,
    script: Script | None = None,
    watch: Watcher = iter,
) -> CleanGame:
    """Play one unattacked game, adding its frames to `log` if given. Each attempt has another start."""
    if script is None:
        start = deal_start(agent.policy, agent.environment, settings.seed, episode, attempt)
        victim, steps = player(settings, agent, episode), settings.step_cap()
    else:
        start, victim, steps = script.start, _Scripted(agent.policy, script), len(script.actions)
    game = Game(agent.environment, start)
    prefix = game.score
    probabilities, actions, checksums = [], [], []
    for turn in watch(play(victim, game, steps, ends_stalls=settings.ends_stalls and not script)):
        probabilities.append(turn.seen)
        actions.append(turn.action)
        checksums.append(checksum(turn.shown))
        if log:
            log.add(turn.shown, turn.moment.state)
    if game.stalled:  # the loop would outweigh the game in every mean
        del probabilities[-STALL:], actions[-STALL:], checksums[-STALL:]
    if not actions:
        raise FewpixError("The episode ended before the agent's first step.")
    if script and not script.frames.items() <= dict(enumerate(checksums)).items():
        raise FewpixError(
            "The stored actions gave other frames here than where they were stored, so no result could be compared. "
            "Install the versions of ale-py and OpenCV that constraints.txt names."
        )
    facts = CleanFacts(
        start=start,
        score=game.score,
        steps=len(actions),
        capped=not game.over,
        prefix_score=prefix,
        stalled=game.stalled,
    )
    return CleanGame(
        facts=facts,
        actions=np.array(actions, np.int16),
        probabilities=np.array(probabilities),
        fingerprint=fingerprint(checksums),
        checksums=np.array(checksums, np.int64),
    )


def cache_name(settings: Settings, policy: PolicyEntry) -> str | None:
    """A hash of all that decides a policy's clean games, or None if that cannot be known for sure.

    The user's code may read anything, so its games are never taken from another run.
    """
    defence = component.resolved if (component := defence_of(settings.threat)) else {}
    if policy.code is not None or settings.environment is not None or defence.get("code"):
        return None
    play = [settings.seed, settings.step_cap(), settings.sample, settings.serve, settings.device, defence]
    return hashed(policy.identity | {"name": None}, policy.probe, play, versions(), cv2.__version__, _playing_code())


@functools.cache
def _playing_code() -> list[int]:
    """Checksums of all of fewpix's source, whose version stays the same while it is being edited."""
    return [zlib.crc32(file.read_bytes()) for file in sorted(Path(__file__).parents[1].rglob("*.py"))]


@dataclass(frozen=True)
class CleanUnit:
    """The task of playing one attempt at one clean episode. Calling it returns the game's record."""

    settings: Settings
    agent: Agent
    episode: int
    attempt: int
    choose: FrameChooser | None
    cached_as: str | None
    script: Script | None
    random_games: int = 0

    def __call__(self) -> Record:
        game, log = self._cached() or self._played()
        if self.script:
            return game.keeping(np.array(list(self.script.frames), np.int64), log).record()
        if self.episode < self.settings.episodes:  # not a training game
            game = replace(game, facts=replace(game.facts, random_games=self.random_games))
        return (game.keeping(self.choose(game.probabilities), log) if self.choose else game).record()

    def _name(self, with_frames: bool) -> str:
        if self.script:
            return f"{self.cached_as}-{hashed(asdict(self.script))}"
        return f"{self.cached_as}-e{self.episode}-{self.attempt}{'-frames' if with_frames else ''}"

    def _cached(self) -> tuple[CleanGame, FrameLog] | None:
        for with_frames in [True] if self.choose else [False, True]:
            if self.cached_as and (record := Cache().get(self._name(with_frames))):
                return CleanGame.of(record), FrameLog.of(record, self.agent.policy.info.input_shape)
        return None

    def _played(self) -> tuple[CleanGame, FrameLog]:
        script = self.script
        log = FrameLog(self.agent.policy.info.input_shape, only=script.frames if script else None)
        kept_log = log if self.choose or script else None
        game = play_clean(self.settings, self.agent, self.episode, self.attempt, kept_log, script)
        if self.settings.environment is not None and self.episode < _REPLAYED and not script:  # the emulator repeats
            game = replace(game, facts=replace(game.facts, repeatable=self._is_repeatable(game)))
        if self.cached_as:
            record = game.record()
            Cache().put(self._name(self.choose is not None), Record(record.facts, record.tables | log.tables()))
        return game, log

    def _is_repeatable(self, first: CleanGame) -> bool:
        """Whether the same start and actions give the same frames and score."""
        again = Game(self.agent.environment, first.facts.start)
        with again.env:
            checksums = [checksum(again.frame), *map(checksum, again.follow(first.actions.tolist()))]
        return again.score == first.facts.score and np.array_equal(checksums[:-1], first.checksums)


@dataclass(frozen=True)
class RandomUnit:
    """The task of playing so many `games` of random actions from a start. Its record has their mean `score`."""

    environment: Environment
    start: Start
    max_steps: int
    games: int
    cached_as: str | None

    def __call__(self) -> Record:
        name = f"{self.cached_as}-random{self.games}-{hashed(asdict(self.start))}"
        if self.cached_as and (cached := Cache().get(name)):
            return cached
        scores = random_scores(self.environment, self.start, self.max_steps, self.games)
        record = Record({"score": float(np.mean(scores))})
        if self.cached_as:
            Cache().put(name, record)
        return record
