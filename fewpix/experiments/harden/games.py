"""The games that `harden` has its workers play: those that it learns from, and those that test the filter."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...arrays import Floats, Frames
from ...errors import FewpixError
from ...filters.repair import Repaired, load_defence
from ...games.base import Start
from ...games.play import Game, Player, play
from ...games.starts import deal_start
from ...policy import Policy
from ...runs.folder import FailedUnit, Record
from ...runs.manifest import training_episodes
from ...runs.workers import Job, Runner, Task
from ...seeding import generator
from ..agents import Agent
from ..clean_games import player
from .settings import Hardening

RANDOM_SHARES = (0.01, 0.03, 0.1, 0.3)  # of the actions, by game. An attacked agent makes mistakes too
_MOST_AT_ONCE = 1000


def in_order(runner: Runner, tasks: Sequence[Task]) -> Iterator[Record]:
    """Yield the tasks' records in the order of the tasks, whichever finishes first. Raises if one fails."""
    jobs = [Job(str(number), "a game", partial(tasks.__getitem__, number)) for number in range(len(tasks))]
    done: dict[int, bytes] = {}
    due = 0
    for job, outcome in runner(jobs):
        if isinstance(outcome, FailedUnit):
            raise FewpixError(outcome.cause)
        done[int(job.name)] = outcome
        while due in done:
            yield Record.read(done.pop(due))
            due += 1


def training_games(settings: Hardening, agent: Agent, runner: Runner) -> Iterator[Iterator[Frames]]:
    """Yield the frames of each training game, until they are `settings.steps` in all.

    A game does not depend on the others, except that the last is cut short. So as many are played at once as the steps
    are likely to need, and the frames are the same with any number of workers.
    """
    left, played = settings.steps, 0
    while left:
        usual = (settings.steps - left) // played if played else settings.step_cap()
        numbers = range(played, played + min(max(left // usual, 1), _MOST_AT_ONCE))
        most = min(left, settings.step_cap())
        for record in in_order(runner, [partial(_training_game, settings, agent, n, most) for n in numbers]):
            screens, stacks = record.tables["screens"]["screen"], record.tables["steps"]["stack"][:left]
            if len(stacks):
                yield (screens[stack] for stack in stacks)
            left, played = left - len(stacks), played + 1


class _Erring(Player):
    """A player that replaces a share of another's actions by random ones."""

    def __init__(self, policy: Policy, chooser: Player, share: float, rng: np.random.Generator) -> None:
        super().__init__(policy)
        self._chooser, self._share, self._rng = chooser, share, rng

    def act(self, probabilities: Floats) -> int:
        if self._rng.random() < self._share:
            return int(self._rng.integers(len(probabilities)))
        return self._chooser.act(probabilities)


def _training_game(settings: Hardening, agent: Agent, number: int, steps: int) -> Record:
    """Play a training game. Its record has each distinct screen once, and for each step the numbers of its screens."""
    episode, share = training_episodes(number + 1)[-1], RANDOM_SHARES[number % len(RANDOM_SHARES)]
    game = Game(agent.environment, deal_start(agent.policy, agent.environment, settings.seed, episode))
    erring = _Erring(agent.policy, player(settings, agent, episode), share, generator(settings.seed, "err", episode))
    numbers: dict[bytes, int] = {}
    stacks = [
        [numbers.setdefault(screen.tobytes(), len(numbers)) for screen in turn.shown]
        for turn in play(erring, game, steps)
    ]
    if not stacks:
        raise FewpixError("The episode ended before the agent's first step.")
    screens = np.frombuffer(b"".join(numbers), np.uint8).reshape(-1, *agent.policy.info.input_shape[1:])
    return Record({}, {"screens": {"screen": screens}, "steps": {"stack": np.array(stacks)}})


def defended_game(settings: Hardening, agent: Agent, path: Path, episode: int, start: Start) -> Record:
    """Play a game behind the filter in this file. The facts are its `score`, `steps` and `altered` frames."""
    repair, game = load_defence(path), Game(agent.environment, start)
    victim = player(settings, replace(agent, policy=Repaired(agent.policy, repair)), episode)
    altered = [not np.array_equal(repair(turn.shown), turn.shown) for turn in play(victim, game, settings.step_cap())]
    return Record({"score": game.score, "steps": len(altered), "altered": sum(altered)}, {})
