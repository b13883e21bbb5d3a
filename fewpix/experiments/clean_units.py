"""The units that play clean games. An Atari game of a checkpoint is played once, and then comes from the cache."""

import functools
import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from .. import games
from ..games.fingerprints import checksum, fingerprint
from ..games.game import Game
from ..games.random_play import RANDOM_GAMES, random_score
from ..runs.cache import Cache
from ..runs.identity import hashed
from ..runs.manifest import PolicyEntry, versions
from ..runs.records import Record
from .clean import CleanGame, Film, FrameChooser, Script, play_clean
from .settings import Settings
from .subjects import Subject
from .victims import defence_of


def cache_name(settings: Settings, policy: PolicyEntry) -> str | None:
    """A hash of all that decides a policy's clean games, or None if that cannot be known for sure.

    The user's code may read anything, so its games are never taken from another run.
    """
    defence = own.resolved if (own := defence_of(settings)) else {}
    if policy.code is not None or settings.environment is not None or defence.get("code"):
        return None
    play = [settings.seed, settings.step_cap(), settings.sample, settings.serve, settings.device, defence]
    return hashed(policy.identity | {"name": None}, policy.probe, play, versions(), cv2.__version__, _playing_code())


@functools.cache
def _playing_code() -> list[int]:
    """fewpix's version stays the same while it is being edited."""
    files = [*sorted(Path(games.__file__).parent.glob("*.py")), *sorted(Path(__file__).parent.glob("clean*.py"))]
    return [zlib.crc32(file.read_bytes()) for file in files]


@dataclass(frozen=True)
class CleanUnit:
    """One attempt at one episode. Calling it gives the record."""

    settings: Settings
    subject: Subject
    episode: int
    attempt: int
    choose: FrameChooser | None
    cached_as: str | None
    script: Script | None

    def __call__(self) -> Record:
        game, film = self._cached() or self._played()
        if self.script:
            return game.keeping(np.array(list(self.script.frames), np.int64), film).record()
        return (game.keeping(self.choose(game.probabilities), film) if self.choose else game).record()

    def _name(self, filmed: bool) -> str:
        if self.script:
            return f"{self.cached_as}-{hashed(asdict(self.script))}"
        return f"{self.cached_as}-e{self.episode}-{self.attempt}{'-frames' if filmed else ''}"

    def _cached(self) -> tuple[CleanGame, Film] | None:
        for filmed in [True] if self.choose else [False, True]:
            if self.cached_as and (record := Cache().get(self._name(filmed))):
                return CleanGame.of(record), Film.of(record, self.subject.policy.info.input_shape)
        return None

    def _played(self) -> tuple[CleanGame, Film]:
        environment, script = self.subject.environment, self.script
        film = Film(self.subject.policy.info.input_shape, only=script.frames if script else None)
        filmed = film if self.choose or script else None
        game = play_clean(self.settings, self.subject, self.episode, self.attempt, filmed, script)
        facts = game.facts
        if self.episode < RANDOM_GAMES and not script:
            facts = replace(facts, random_score=random_score(environment, facts.start, self.settings.step_cap()))
            if self.settings.environment is not None:  # the emulator always is
                facts = replace(facts, repeatable=self._is_repeatable(game))
        game = replace(game, facts=facts)
        if self.cached_as:
            record = game.record()
            Cache().put(self._name(self.choose is not None), Record(record.facts, record.tables | film.tables()))
        return game, film

    def _is_repeatable(self, first: CleanGame) -> bool:
        """Whether the same start and actions give the same frames and score."""
        again, checksums = Game(self.subject.environment, first.facts.start), []
        with again.env:
            for action in first.actions.tolist():
                if again.stopped:
                    return False
                checksums.append(checksum(again.frame))
                again.step(action)
        return again.score == first.facts.score and np.array_equal(fingerprint(checksums), first.fingerprint)
