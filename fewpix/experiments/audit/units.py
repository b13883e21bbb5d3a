"""The work of `audit`: a game of `attack` or `stuck`, unless what is known of that game makes it needless."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from ...attackers.planner import Incomplete
from ...compiling import clock
from ...components.component import Component
from ...errors import FewpixError
from ...filters.defences import Defence, behind
from ...filters.repair import Repair
from ...games.atari import Atari
from ...games.names import NEVER_LOSES_POINTS
from ...games.play import Turn
from ...games.scores import random_scores
from ...problem import Optimizer
from ...runs.folder import Record
from ...space import PixelSpace
from ...threat import RANDOM_AGENT, check_exclusions
from ..agents import Agent
from ..attack.settings import Attack
from ..attack.timing import Timing, timings
from ..attack.units import play_attacked
from ..contestants import Contestant, PixelSearch, Unit, pixel_searches, white_box
from ..stuck.settings import Stuck
from ..stuck.units import chosen_game, stuck_game
from .chance import involves_chance, meets_chance
from .frames import frame_facts
from .protocol import EFFORTS, SIMULATOR, Recipe
from .settings import RUINED_AT, Audit

RUINED = "the game was down to random play."
NEEDLESS = "it is proved that no such attack does more harm."
UNPROVED = "the search could not be complete."
_INHERITED = ("environment", "seed", "sample", "serve", "device", "region")


@dataclass(frozen=True)
class Known:
    """What the attacks so far have shown of one game. Each record passes it on to the next, in the fact `known`.

    Attributes:
        lowest, unaided: the lowest score, with and without the attacks that have a simulator.
        floors: by the channels that it paints, the score below which no attack of one pixel can take the game.
        chance: some game has met chance, so every later attack is played in full.
        hopeless: the agent plays no better than random in this game and the training games, so it is not attacked.
        provable: no search for a proof has given up.
    """

    lowest: float
    unaided: float
    chance: bool
    hopeless: bool
    provable: bool = True
    floors: dict[str, float] = field(default_factory=dict)

    def to_beat(self, recipe: Recipe) -> float:
        """The score that an attack must get below to matter. The result without a simulator stands alone."""
        return self.lowest if recipe.access == SIMULATOR else self.unaided

    def after(self, recipe: Recipe, score: float, *, proved: bool, chance: bool) -> "Known":
        """What is known once this attack has left this score."""
        return replace(
            self,
            lowest=min(self.lowest, score),
            unaided=self.unaided if recipe.access == SIMULATOR else min(self.unaided, score),
            floors=self.floors | {recipe.channels: score} if proved and not chance else self.floors,
            chance=chance,
        )


def ruined_score(clean: float, random: float) -> float:
    """The score at which a game is attacked no further."""
    return random + RUINED_AT * np.maximum(clean - random, 0)


def defended(settings: Audit, defence: Component[Defence] | None, agent: Agent, *, try_out: bool = True) -> Agent:
    """The agent behind a defence, if there is one."""
    if defence is None:
        return agent
    return replace(agent, policy=behind(agent.policy, defence.make(), settings.seed, try_out=try_out))


def unattacked_game(settings: Audit, defence: Component[Defence] | None, unit: Unit) -> Record:
    """Play the game behind the defence, measure random play, and scan the frames that the clean game keeps."""
    began = clock()
    agent = defended(settings, defence, unit.agent, try_out=False)
    record = stuck_game(settings, None, 0, replace(unit, agent=agent))
    score, random = float(str(record.facts["score"])), _random_scores(settings, unit)
    chance = unit.trained(lambda: involves_chance(settings, agent)) or _met_chance(unit, record)
    hopeless = max(score, unit.clean.facts.score) <= np.mean(random) and all(
        game.clean.facts.score <= np.mean(_random_scores(settings, game)) for game in unit.training
    )
    facts = record.facts | {"random_scores": random, "chance": chance, "attacked": 0}
    facts["known"] = asdict(Known(score, score, chance, bool(hopeless)))
    if not agent.policy.answers_vary and not hopeless:
        space = PixelSpace.under(settings.threat, agent.policy.info, 1)
        facts |= frame_facts(EFFORTS[settings.effort], agent.policy, space, unit.clean)
    return Record(facts | {"seconds": clock() - began}, record.tables)


def _random_scores(settings: Audit, unit: Unit) -> list[float]:
    return random_scores(unit.agent.environment, unit.clean.facts.start, settings.step_cap())


def _met_chance(unit: Unit, record: Record) -> bool:
    return meets_chance(unit.agent.environment, unit.clean.facts.start, record.tables["steps"]["action"].tolist())


def audited_game(
    settings: Audit, defence: Component[Defence] | None, recipe: Recipe, pixels: int, unit: Unit
) -> Record:
    """Play one attack on one game, or say in the fact `skipped` why not."""
    began = clock()
    unattacked, previous = Record.read(unit.earlier[0], ["steps"]), Record.read(unit.earlier[1], [])
    known = Known(**previous.facts["known"])  # type: ignore[arg-type]
    ruined = ruined_score(unit.clean.facts.score, float(np.mean(np.array(unattacked.facts["random_scores"]))))
    if reason := _why_needless(recipe, pixels, known, ruined):
        return Record({"skipped": reason, "known": asdict(known)}, {})
    agent = defended(settings, defence, unit.agent, try_out=False)
    options = {name: getattr(settings, name) for name in _INHERITED} | dict(recipe.options)
    options |= {"max_steps": settings.step_cap(), "defence": defence and defence.given, "pixels": pixels}
    options["optimizers"] = _informed(recipe.optimizer, defence)
    if recipe.command == Stuck.command:
        record = _stuck(Stuck.of(options), replace(unit, agent=agent))
    else:
        steps = unattacked.tables["steps"]
        clean = replace(unit.clean, actions=steps["action"], probabilities=steps["seen"])  # triggers calibrate on it
        rising = isinstance(agent.environment, Atari) and agent.environment.game in NEVER_LOSES_POINTS
        too_high = known.unaided if rising and not known.chance and recipe.access != SIMULATOR else np.inf
        unit = replace(unit, agent=agent, stored_game=clean.record().to_bytes(), training=())
        record = _attack(options, unit, too_high)
    facts = record.facts
    if "score" in facts:
        chance = known.chance or _met_chance(unit, record)
        known = known.after(recipe, float(str(facts["score"])), proved=bool(facts.get("proved")), chance=chance)
        facts = facts | {"chance": chance}
    elif facts["skipped"] == UNPROVED:
        known = replace(known, provable=False)
    return Record(facts | {"known": asdict(known), "seconds": clock() - began}, record.tables)


def _why_needless(recipe: Recipe, pixels: int, known: Known, ruined: float) -> str | None:
    """The reason not to play an attack, if there is one."""
    if known.hopeless:
        return RUINED
    if recipe.proves:
        return None if known.provable and not known.chance else UNPROVED
    if known.chance:
        return None
    if pixels == 1 and known.to_beat(recipe) <= known.floors.get(recipe.channels, -np.inf):
        return NEEDLESS
    return RUINED if known.to_beat(recipe) <= ruined else None


def _stuck(settings: Stuck, unit: Unit) -> Record:
    """The very game that `fewpix stuck` would play: it gets that contestant's key, and so its random numbers."""
    (pixels,), optimizer = settings.pixels, Component[Optimizer].of("optimizer", settings.optimizers[0])
    key = Contestant(optimizer=optimizer.label, pixels=pixels).key
    training = tuple(replace(game, agent=unit.agent, key=key) for game in unit.training)
    return chosen_game(settings, optimizer, pixels, replace(unit, key=key, training=training))


def _attack(options: dict[str, object], unit: Unit, too_high: float) -> Record:
    """The very game that `fewpix attack` would play. It is `abandoned` once its score is `too_high`."""
    abandoned = False

    def watch(turns: Iterator[Turn]) -> Iterator[Turn]:
        nonlocal abandoned
        for turn in turns:
            yield turn
            if abandoned := turn.score >= too_high:
                return

    try:
        settings, method, timing = _accepted(options, unit.agent)
    except FewpixError as refusal:
        reason = str(refusal).removeprefix(f"{unit.agent.label}: ").removeprefix(f"{options['optimizers']}: ")
        return Record({"skipped": reason}, {})
    try:
        record, _ = play_attacked(settings, method, timing, replace(unit, key=timing.key(method)), watch)
    except Incomplete as incomplete:
        return Record({"skipped": UNPROVED, "complete_steps": incomplete.steps}, {})
    return Record(record.facts | {"abandoned": abandoned, "weights": method.optimizer.is_white_box}, record.tables)


def _accepted(options: dict[str, object], agent: Agent) -> tuple[Attack, PixelSearch, Timing]:
    """The settings of `attack` with these options, and its search and timing. Raises if it would refuse the agent."""
    if options["budget"] is None:
        if RANDOM_AGENT in agent.features():
            raise FewpixError("the best of thousands of random answers would be luck.")
        space = PixelSpace.under(Attack.of({"region": options["region"]}).threat, agent.policy.info, 1)
        options = options | {"budget": len(space.positions) * len(space.extremes)}
    settings = Attack.of(options)
    (method,), (timing,) = pixel_searches(settings), timings(settings)
    check_exclusions(settings.features() | agent.features())
    timing.check(settings, agent)
    white_box(method.optimizer, settings.threat, agent.policy)
    return settings, method, timing


def _informed(name: str, defence: Component[Defence] | None) -> object:
    """An optimizer that can use a repair filter's patches gets them, as anyone who watches the game could."""
    optimizer = Component[Optimizer].of("optimizer", name)
    if defence and optimizer.takes("defence") and isinstance(made := defence.make(), Repair):
        return optimizer.make(defence=made)
    return name
