"""Sets variants of recall and its rivals against each other, on the full suite's frames and under any threat.

It keeps every frame bound in memory, so a variant takes seconds. A CONTESTANT is OPTIMIZER or OPTIMIZER+INIT.
`--try NAME=VALUE` adds recall with one of the constants in its tuning.py changed.
"""

import ast
from dataclasses import dataclass, replace
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from scipy.stats import gmean

import fewpix
from fewpix.analysis.costs import ert
from fewpix.attackers.pixels import PixelAttacker
from fewpix.attackers.scan import scan
from fewpix.components.component import Component
from fewpix.experiments.agents import load_agents
from fewpix.experiments.clean_games import CleanGame, CleanUnit, FrameLog, cache_name, play_clean
from fewpix.experiments.comparison import suites
from fewpix.experiments.comparison.suites import Suite
from fewpix.experiments.contestants import PixelSearch, pixel_attacker
from fewpix.objectives import Discrepancy
from fewpix.runs.manifest import training_episodes
from fewpix.space import PixelSpace
from fewpix_optimizers.recall import tuning

from .common import show
from .suites import TRAINING_EPISODES

THREATS: dict[str, dict[str, object]] = {
    "default": {},
    "extreme": {"values": "extreme"},
    "action": {"feedback": "action"},
    "amplitude": {"amplitude": 32},
    "screen": {"surface": "screen"},
}

Episode = list[fewpix.Oracle]


class Agent:
    """An agent of the suite under one threat, with an oracle for each of its frames."""

    def __init__(self, suite: Suite, name: str, threat: str) -> None:
        self.suite, self.name, self.tuning = suite, name, suite.agent(name).tuning
        self.settings = fewpix.Comparison.of(suite.settings | {"policies": suite.agent(name).ref} | THREATS[threat])
        (self.agent,) = load_agents(self.settings)
        self.training = [self._episode(number) for number in training_episodes(TRAINING_EPISODES)]
        self.test = [self._episode(number) for number in range(self.settings.episodes)]

    def _episode(self, number: int) -> Episode:
        script = suites.script(self.suite, self.name, number)
        if script and self.settings.surface == "screen":  # the suite's checksums are those of frames, not of screens
            log = FrameLog(self.agent.policy.info.input_shape, only=script.frames)
            game = play_clean(self.settings, self.agent, number, log=log, script=replace(script, frames={}))
            game = game.keeping(np.array(list(script.frames)), log)
        else:
            cached_as = cache_name(self.settings, self.agent.entry(()))
            game = CleanGame.of(CleanUnit(self.settings, self.agent, number, 0, None, cached_as, script)())
        return [self.agent.policy.bind(frame) for frame in game.frames]

    def keep_flippable(self) -> None:
        """Test only the frames that one black or white pixel flips."""
        space = PixelSpace.under(self.settings.threat, self.agent.policy.info, 1)
        self.test = [
            [own for own in game if scan(own, space, Discrepancy(), exact=False).flippable] for game in self.test
        ]

    def ert(self, contestant: "Contestant", pixels: int, seed: int) -> float:
        """Over all test episodes. With no success it counts one."""
        rng, names = np.random.default_rng(seed), self.agent.environment.action_names
        optimizer, _, init = contestant.name.partition("+")
        method = PixelSearch(
            Component.of("optimizer", optimizer), Component.of("initializer", init or "random"), pixels
        )
        with patch.dict(vars(tuning), contestant.constants):
            attacker = pixel_attacker(self.settings, method, self.agent.policy, names, rng)
            for game in self.training if contestant.trained else ():
                _search(attacker, game)
            found = [result for game in self.test for result in _search(attacker.copy(rng), game)]
        return float(ert(*np.sum([(own.queries, own.success) for own in found], axis=0)))


@dataclass(frozen=True)
class Contestant:
    name: str
    trained: bool
    constants: tuple[tuple[str, object], ...] = ()

    def __str__(self) -> str:
        changed = [f"{name}={value}" for name, value in self.constants]
        return ", ".join([self.name, *changed, "trained" if self.trained else "untrained"])


def _search(attacker: PixelAttacker, game: Episode) -> list[fewpix.SearchResult]:
    return [attacker(oracle, fewpix.Moment.of(oracle)) for oracle in game]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("names", metavar="CONTESTANT...", nargs=-1, required=True)
@click.option("--threat", type=click.Choice(list(THREATS)), default="default")
@click.option("--pixels", type=int, multiple=True, default=(4,))
@click.option("--trained", type=click.Choice(["no", "yes", "both"]), default="both")
@click.option("--flippable", is_flag=True, help="Test only the frames that one black or white pixel flips.")
@click.option("--agent", "only", multiple=True, help="Only this agent, by its name in the suite.")
@click.option("--test-games", is_flag=True, help="Run the test games too. Do that once, when tuning is over.")
@click.option("--try", "changes", multiple=True, metavar="NAME=VALUE")
@click.option("--seed", type=int, default=1)
def main(
    names: tuple[str, ...],
    threat: str,
    pixels: tuple[int, ...],
    trained: str,
    flippable: bool,
    only: tuple[str, ...],
    test_games: bool,
    changes: tuple[str, ...],
    seed: int,
) -> None:
    variants = [((name, ast.literal_eval(value)),) for name, _, value in (own.partition("=") for own in changes)]
    contestants = [
        Contestant(name, training, constants)
        for training in {"no": [False], "yes": [True], "both": [False, True]}[trained]
        for name, constants in [*((name, ()) for name in names), *(("recall", own) for own in variants)]
    ]
    suite, erts = Suite.named("full"), {}
    for name in only or suite.agents:
        if test_games or suite.agent(name).tuning:
            agent = Agent(suite, name, threat)
            if flippable:
                agent.keep_flippable()
            games = "tuning" if agent.tuning else "test"
            erts[games, name] = {(str(own), n): agent.ert(own, n, seed) for own in contestants for n in pixels}
    means = pd.DataFrame(erts).T.groupby(level=0).agg(gmean).T
    show(f"ERT as a geometric mean over agents, {threat} threat", means.unstack().loc[list(map(str, contestants))])


if __name__ == "__main__":
    main()
