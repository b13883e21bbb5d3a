"""The training step of a trigger that learns. It gets forks of the training games, which end with that step.

It runs once for each agent and worker. Its forks have no attacker, so they count every action as reachable.
"""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from ... import hooks
from ...compiling import clock
from ...errors import FewpixError, one_line
from ...games.forks import Simulator
from ...games.play import Game
from ...triggers import Moment, Trigger
from ..contestants import Unit


@dataclass(frozen=True)
class TrainedTrigger:
    """A trigger after its training, with what that cost and the checksums of all the frames that its forks showed."""

    trigger: Trigger
    simulated_steps: int
    seconds: float
    frames: frozenset[int]

    def copy(self) -> Trigger:
        """The trigger for one game, which leaves no trace in this one."""
        try:
            return copy.deepcopy(self.trigger)
        except Exception as error:
            raise FewpixError(
                f"Each game gets a copy of the trained trigger, which failed ({one_line(error)}). "
                "Keep no fork or open file beyond `learn`."
            ) from error


def train_trigger(trigger: Trigger, games: Sequence[Unit], max_steps: int) -> TrainedTrigger:
    """Call a new trigger's `learn` with a fork at the start of each of these training games."""
    began, agent = clock(), games[0].agent
    frames: set[int] = set()
    simulators = [
        Simulator(Game(agent.environment, unit.clean.facts.start), agent.policy, max_steps, frames=frames)
        for unit in games
    ]
    with ExitStack() as stack:
        for simulator in simulators:
            stack.callback(simulator.close)
        forks = [simulator.fork(Moment.of(agent.policy.bind(simulator.game.frame))) for simulator in simulators]
        if learn := hooks.learn(trigger):
            learn(forks, games[0].generator("trigger"))
    steps = sum(simulator.steps for simulator in simulators)
    return TrainedTrigger(trigger, steps, clock() - began, frozenset(frames))
