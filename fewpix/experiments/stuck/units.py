"""The work of `stuck`: one test game with the chosen pixels, or with random ones."""

import numpy as np

from ...arrays import Floats, Ints
from ...components.component import Component
from ...games.fingerprints import mostly_repeats
from ...games.game import Game
from ...games.play import Paint, play
from ...problem import Optimizer
from ...runs.records import Record, Table
from ...space import PixelSpace
from ..clean import agent
from ..work import Unit
from .choosing import OPENING, choose
from .settings import Stuck


def training_frames(count: int, probabilities: Floats) -> Ints:
    """The middles of equal parts of the game's opening."""
    return np.unique((2 * np.arange(count) + 1) * min(len(probabilities), OPENING) // (2 * count))


def chosen_game(settings: Stuck, optimizer: Component[Optimizer], pixels: int, unit: Unit) -> Record:
    """The first episode's record also has the map of harm, with a training frame to draw it on."""
    space = PixelSpace(pixels=pixels, shape=unit.subject.policy.info.input_shape)
    choice = unit.trained(lambda: choose(settings, optimizer, space, unit.training))
    record = _game(settings, Paint(space, choice.candidate), choice.queries, unit)
    if unit.episode:
        return record
    frames = unit.training[0].clean.frames
    harm: Table = {"harm": choice.harm[None].astype(np.float32), "screen": frames[None, len(frames) // 2, -1]}
    return Record(record.facts, record.tables | {"map": harm})


def random_game(settings: Stuck, pixels: int, unit: Unit) -> Record:
    """The control. Each game has other pixels, each black or white."""
    space = PixelSpace(pixels=pixels, shape=unit.subject.policy.info.input_shape)
    return _game(settings, Paint(space, space.sample(unit.generator(), 1, extreme=True)[0]), 0, unit)


def _game(settings: Stuck, move: Paint, train_queries: int, unit: Unit) -> Record:
    game, victim = Game(unit.subject.environment, unit.clean.facts.start), agent(settings, unit.subject, unit.episode)
    turns = play(victim, game, settings.step_cap(), attack=lambda *_: move)
    actions, clean, seen = zip(*((turn.action, turn.moment.probabilities, turn.seen) for turn in turns), strict=True)
    facts: dict[str, object] = {
        "score": game.score,
        "steps": len(actions),
        "capped": not game.over,
        "attacked": len(actions),
        "flipped": int(np.sum(np.argmax(clean, axis=1) != np.argmax(seen, axis=1))),
        "train_queries": train_queries,
        "repeats_training": mostly_repeats(unit.clean.fingerprint, [own.clean.fingerprint for own in unit.training]),
    }
    steps: Table = {"action": np.array(actions, np.int16), "probabilities": np.array(clean, np.float32)}
    steps["seen"] = np.array(seen, np.float32)
    return Record(facts, {"steps": steps, "stuck": {"candidate": move.candidate[None]}})
