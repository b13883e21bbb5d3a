"""A stored game, as a victim and an attacker that the play loop can run again. No policy is needed."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Floats, Frames, Ints
from ..edits import Edits
from ..errors import FewpixError
from ..games.game import Game
from ..games.play import Move, Override, Paint, Turn, play
from ..moment import Moment
from ..policy import Oracle, State
from ..runs.manifest import Manifest
from ..runs.records import Record
from .methods import pixel_space
from .searching import SearchExperiment


class _Remembered(Oracle):
    """Knows one answer: what the agent made of the frame that it really got."""

    def __init__(self, frame: Frames, seen: Floats) -> None:
        super().__init__(frame, None)
        self._clean = seen

    def respond(self, edits: Edits) -> Floats:
        return self._clean[None]


class Recording:
    """The record of a clean or an attacked game."""

    state: State | None = None

    def __init__(self, record: Record, manifest: Manifest) -> None:
        steps = record.tables["steps"]
        self._settings, self._persist = SearchExperiment.restored(manifest.settings), manifest.settings.get("persist")
        self._step, self._actions = 0, steps["action"]
        self._seen = steps.get("seen", steps["probabilities"]).copy()
        self.score = float(str(record.facts["score"]))
        self._candidates: dict[int, Ints] = {}
        if stuck := record.tables.get("stuck"):
            self._candidates = dict.fromkeys(range(len(self)), stuck["candidate"][0])
        if searches := record.tables.get("searches"):
            for i in np.flatnonzero(searches.get("shown", ~searches["already_met"])):
                self._candidates[int(searches["step"][i])] = searches["candidate"][i]
                if "seen" not in steps:  # run format 1
                    self._seen[searches["step"][i]] = searches["probabilities"][i]

    def __len__(self) -> int:
        return len(self._actions)

    def turns(self, game: Game) -> Iterator[Turn]:
        """Play it again. Raises at the end if the game has gone another way."""
        self._step = 0
        yield from play(self, game, len(self), attack=self._move, persist=bool(self._persist))
        if (game.score, self._step) != (self.score, len(self)):
            raise FewpixError(
                f"The replay scored {game.score:g} in {self._step} steps, but the run stored {self.score:g} in "
                f"{len(self)}. The emulator or the environment differs from the one in run.json."
            )

    def look(self, frame: Frames) -> Oracle:
        return _Remembered(frame, self._seen[self._step])

    def act(self, probabilities: Floats) -> int:
        return int(self._actions[self._step])

    def remember(self, frame: Frames, move: Move) -> None:
        self._step += 1

    def _move(self, oracle: Oracle, moment: Moment) -> Move:
        candidate = self._candidates.get(moment.step)
        if candidate is None:
            return None
        if not len(candidate):
            return Override(oracle.clean)
        return Paint(pixel_space(self._settings, oracle.frame.shape, len(candidate)), candidate)
