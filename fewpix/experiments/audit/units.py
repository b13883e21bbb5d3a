"""The work of `audit`: a game of `attack` or `stuck`, unless an earlier attack has already ruined that game.

A record's fact `lowest` is the lowest score of its own game and of those that it comes after. A game is `abandoned`
once it cannot end below them.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...attackers.scan import scan
from ...compiling import clock
from ...components.component import Component
from ...errors import FewpixError
from ...filters.defences import Defence, behind
from ...filters.repair import Repair
from ...games.atari import Atari
from ...games.base import Start
from ...games.names import NEVER_LOSES_POINTS
from ...games.play import Game, Turn
from ...games.scores import random_scores
from ...objectives import Discrepancy
from ...policy import Oracle
from ...problem import Optimizer
from ...runs.folder import Record
from ...seeding import generator
from ...space import PixelSpace
from ...threat import RANDOM_AGENT, check_exclusions
from ..agents import Agent
from ..attack.settings import Attack
from ..attack.timing import timings
from ..attack.units import play_attacked
from ..contestants import Contestant, Unit, pixel_searches
from ..stuck.settings import Stuck
from ..stuck.units import chosen_game, stuck_game
from .protocol import BUDGET, BY_NAME, RUINED_AT, STUCK
from .settings import Audit

RUINED = "the game was down to random play."
_INHERITED = ("environment", "seed", "sample", "serve", "device", "region")
_TRIAL_STEPS = 200


def _options(settings: Audit, defence: Component[Defence] | None) -> dict[str, object]:
    inherited = {name: getattr(settings, name) for name in _INHERITED}
    return inherited | {"max_steps": settings.step_cap(), "defence": defence and defence.given}


def defended(settings: Audit, defence: Component[Defence] | None, agent: Agent, *, try_out: bool = True) -> Agent:
    """The agent behind a defence, if there is one."""
    if defence is None:
        return agent
    return replace(agent, policy=behind(agent.policy, defence.make(), settings.seed, try_out=try_out))


def involves_chance(settings: Audit, agent: Agent) -> bool:
    """Whether the game, the agent or its defence is random, so that the lowest of several scores is partly luck."""
    environment = agent.environment
    if settings.sample or agent.policy.answers_vary:
        return True
    if isinstance(environment, Atari):
        return environment.preprocessing.sticky > 0
    actions = generator(0, "chance").integers(len(environment.action_names), size=_TRIAL_STEPS).tolist()
    histories = set()
    for seed in range(4):
        game = Game(environment, Start(seed=seed))
        with game.env:
            histories.add(tuple((frame.tobytes(), game.score) for frame in game.follow(actions)))
    return len(histories) > 1


def unattacked_game(settings: Audit, defence: Component[Defence] | None, unit: Unit) -> Record:
    """Play the game behind the defence, measure random play, and scan the frames that the clean game keeps."""
    began = clock()
    agent = defended(settings, defence, unit.agent, try_out=False)
    record = stuck_game(settings, None, 0, replace(unit, agent=agent))
    facts = record.facts | {
        "random_scores": random_scores(agent.environment, unit.clean.facts.start, settings.step_cap()),
        "chance": unit.trained(lambda: involves_chance(settings, agent)),
        "lowest": record.facts["score"],
        "attacked": 0,
    }
    if not agent.policy.answers_vary:
        space = PixelSpace.under(settings.threat, agent.policy.info, 1)
        is_fast = defence is None and agent.policy.oracle_kind(1) == "incremental"
        exact = is_fast and not space.colour  # or it takes hours
        safe = 0
        for index, frame in enumerate(unit.clean.frames):
            safe += not _is_flippable(agent.policy.bind(frame, state=unit.clean.state(index)), space, exact)
        facts |= {"scanned": len(unit.clean.frames), "safe": safe, "exact": exact}
    return Record(facts | {"seconds": clock() - began}, record.tables)


def _is_flippable(oracle: Oracle, space: PixelSpace, exact: bool) -> bool:
    """Whether one pixel changes the action. The extreme values are quick, so they are tried before all 256."""
    if scan(oracle, space, Discrepancy(), exact=False).flippable:
        return True
    return exact and scan(oracle, space, Discrepancy(), exact=True).flippable


def audited_game(settings: Audit, defence: Component[Defence] | None, attack: str, pixels: int, unit: Unit) -> Record:
    """Play one attack on one game, or say in the fact `skipped` why not."""
    unattacked = Record.read(unit.earlier[0], ["steps"])
    lowest = min(float(str(Record.read(earlier, []).facts["lowest"])) for earlier in unit.earlier)
    random = np.mean(np.array(unattacked.facts["random_scores"]))
    ruined = lowest <= random + RUINED_AT * max(unit.clean.facts.score - random, 0)
    if ruined and not unattacked.facts["chance"]:
        return Record({"skipped": RUINED, "lowest": lowest}, {})
    began = clock()
    agent = defended(settings, defence, unit.agent, try_out=False)
    recipe = BY_NAME[attack]
    options = _options(settings, defence) | {
        "optimizers": _optimizer(recipe.optimizer, defence),
        "pixels": pixels,
        **recipe.options,
    }
    if recipe is STUCK:
        record = _stuck(Stuck.of(options), replace(unit, agent=agent))
    else:
        space = PixelSpace.under(settings.threat, agent.policy.info, 1)
        options["budget"] = len(space.positions) * len(space.extremes) if recipe.optimizer == "scan" else BUDGET
        steps = unattacked.tables["steps"]
        clean = replace(unit.clean, actions=steps["action"], probabilities=steps["seen"])  # triggers calibrate on it
        rising = isinstance(agent.environment, Atari) and agent.environment.game in NEVER_LOSES_POINTS
        record = _attack(
            Attack.of(options),
            replace(unit, agent=agent, stored_game=clean.record().to_bytes(), training=()),
            lowest if rising and not unattacked.facts["chance"] else np.inf,
        )
    lowest = min(lowest, float(str(record.facts.get("score", lowest))))
    return Record(record.facts | {"lowest": lowest, "seconds": clock() - began}, record.tables)


def _optimizer(name: str, defence: Component[Defence] | None) -> object:
    """An optimizer that can use a repair filter's patches gets them, as anyone who watches the game could."""
    optimizer = Component[Optimizer].of("optimizer", name)
    if defence and optimizer.takes("defence") and isinstance(made := defence.make(), Repair):
        return optimizer.make(defence=made)
    return name


def _stuck(settings: Stuck, unit: Unit) -> Record:
    """The very game that `fewpix stuck` would play: it gets that contestant's key, and so its random numbers."""
    (pixels,), optimizer = settings.pixels, Component[Optimizer].of("optimizer", settings.optimizers[0])
    key = Contestant(optimizer=optimizer.label, pixels=pixels).key
    training = tuple(replace(game, agent=unit.agent, key=key) for game in unit.training)
    return chosen_game(settings, optimizer, pixels, replace(unit, key=key, training=training))


def _attack(settings: Attack, unit: Unit, too_high: float) -> Record:
    """The very game that `fewpix attack` would play, if it accepts this agent, until the score is `too_high`."""
    (method,), (timing,) = pixel_searches(settings), timings(settings)
    if method.optimizer.label == "scan" and RANDOM_AGENT in unit.agent.features():
        return Record({"skipped": "the best of thousands of random answers would be luck."}, {})
    try:
        check_exclusions(settings.features() | unit.agent.features())
        timing.check(settings, unit.agent)
    except FewpixError as refusal:
        return Record({"skipped": str(refusal).removeprefix(f"{unit.agent.label}: ")}, {})
    abandoned = False

    def watch(turns: Iterator[Turn]) -> Iterator[Turn]:
        nonlocal abandoned
        for turn in turns:
            yield turn
            if abandoned := turn.score >= too_high:
                return

    record, _ = play_attacked(settings, method, timing, replace(unit, key=timing.key(method)), watch)
    return Record(record.facts | {"abandoned": abandoned}, record.tables)
