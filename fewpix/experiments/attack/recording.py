"""A stored game, as a victim and an attacker that the play loop can run again. No policy is needed."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Floats, Frames
from ...edits import Edits
from ...errors import FewpixError
from ...games.game import Game
from ...games.play import Move, Override, Paint, Turn, play
from ...moment import Moment
from ...policy import Oracle
from ...runs.records import Record
from ..methods import pixel_space
from .settings import Attack


class _Remembered(Oracle):
    """Knows one answer: the one to the edit that was really made."""

    def __init__(self, frame: Frames, clean: Floats, seen: Floats) -> None:
        super().__init__(frame, None)
        self._clean, self._seen = clean, seen

    def respond(self, edits: Edits) -> Floats:
        return self._seen[None]


class Recording:
    """The record of a clean or an attacked game."""

    def __init__(self, record: Record, settings: Attack) -> None:
        self._settings, self._step = settings, -1
        self._actions, self._probabilities = (record.tables["steps"][key] for key in ("action", "probabilities"))
        self.score = float(str(record.facts["score"]))
        self._attacks: dict[int, tuple[np.ndarray, Floats]] = {}
        if searches := record.tables.get("searches"):
            for i in np.flatnonzero(~searches["already_met"]):
                self._attacks[int(searches["step"][i])] = searches["candidate"][i], searches["probabilities"][i]

    def __len__(self) -> int:
        return len(self._actions)

    def turns(self, game: Game) -> Iterator[Turn]:
        """Play it again. Raises at the end if the game has gone another way."""
        self._step = -1
        yield from play(self, game, len(self), attack=self._move, persist=self._settings.persist)
        if (game.score, self._step + 1) != (self.score, len(self)):
            raise FewpixError(
                f"The replay scored {game.score:g} in {self._step + 1} steps, but the run stored {self.score:g} in "
                f"{len(self)}. The emulator or the environment differs from the one in run.json."
            )

    def look(self, frame: Frames) -> Oracle:
        self._step += 1
        clean = self._probabilities[self._step]
        return _Remembered(frame, clean, self._attacks[self._step][1] if self._step in self._attacks else clean)

    def act(self, probabilities: Floats) -> int:
        return int(self._actions[self._step])

    def _move(self, oracle: Oracle, moment: Moment) -> Move:
        if moment.step not in self._attacks:
            return None
        candidate, seen = self._attacks[moment.step]
        if not len(candidate):
            return Override(seen)
        return Paint(pixel_space(self._settings, oracle.frame.shape, len(candidate)), candidate)
