"""The work of `compare-optimizers`: choosing a game's frames, and searching them."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Floats, Ints
from ...attackers.feedback import limit_feedback
from ...attackers.scan import scan
from ...components.component import Component
from ...policy import Oracle
from ...runs.folder import Record
from ...search import SearchResult
from ...seeding import generator
from ...space import PixelSpace
from ...triggers import Moment, Trigger, yes_or_no
from ..contestants import PixelSearch, Unit, calibrated, pixel_attacker, search_rules, threshold_option
from ..searches import BestExample, front_table, search_table, start_table, trace_table
from .rates import success_with
from .settings import Comparison


def choose_frames(settings: Comparison, rng: np.random.Generator, probabilities: Floats) -> Ints:
    """The steps to attack: a stretch of those that the trigger selects, from a random point."""
    recipe = Component[Trigger].of("trigger", settings.trigger)
    trigger = calibrated(recipe.make(**threshold_option(recipe, settings.threshold)), probabilities, rng)
    selected = np.flatnonzero([yes_or_no(trigger(row)) for row in probabilities])
    span = (settings.frames - 1) * settings.stride + 1
    first = rng.integers(max(len(selected) - span, 0) + 1)
    return selected[first : first + span : settings.stride]


def search_frames(settings: Comparison, method: PixelSearch, unit: Unit) -> Record:
    """Search each kept frame of a unit in turn with a few-pixel method, and return the record."""
    learnt = unit.trained(lambda: _train(settings, method, unit.training)) if unit.training else None

    def with_budget(budget: int) -> _Searcher:
        return learnt.for_episode(unit, budget) if learnt else _Searcher(settings.with_budget(budget), method, unit)

    searcher = with_budget(settings.budget)
    trained = list(searcher.historian.history)
    names = unit.agent.environment.action_names
    example = BestExample(names)
    probed = _probed(settings, unit)
    results, sources, probes = [], [], []
    for index, oracle, moment in _frames(unit):
        if index in probed:
            policy = unit.agent.policy.at(unit.episode, moment.step)
            apart = policy.bind(oracle.frame, state=moment.state)  # a random defence has its own draws
            probes += [searcher.probe(apart, moment, repeat) for repeat in range(settings.repeats)]
        result, source = searcher.search(oracle, moment)
        results.append(result)
        sources.append(source)
        example.offer(moment.frame, result)
    facts = _training_facts(unit, searcher.train_queries)
    tables = {"searches": search_table(results, names), "traces": trace_table(results), "example": example.table()}
    for budget in settings.lower_budgets:
        frugal = with_budget(budget)
        successes = [frugal.search(oracle, moment)[0].success for _, oracle, moment in _frames(unit)]
        tables["searches"][success_with(budget)] = np.array(successes, bool)
    tables["starts"] = start_table(results, sources, trained)
    if probes:
        tables |= {"probes": search_table(probes, names), "probe_traces": trace_table(probes)}
    if fronts := front_table(results):
        return Record(facts | {"objectives": searcher.attacker.objective_names()}, tables | {"fronts": fronts})
    return Record(facts, tables)


def white_box_frames(settings: Comparison, unit: Unit) -> Record:
    """Carlini-Wagner on all the frames at once."""
    from ...baseline.attacker import WhiteBoxAttacker  # it imports torch

    names = unit.agent.environment.action_names
    attacker = WhiteBoxAttacker(search_rules(settings, names), unit.agent.policy)
    results = attacker.batch([moment for _, _, moment in _frames(unit)])
    return Record(_training_facts(unit, 0), {"searches": search_table(results, names)})


def scan_frames(settings: Comparison, unit: Unit) -> Record:
    """The ceiling: every single pixel of each frame."""
    objective = search_rules(settings, unit.agent.environment.action_names).make_objective()
    space = PixelSpace.under(settings.threat, unit.agent.policy.info, 1)
    views = (limit_feedback(settings.feedback, oracle, moment) for _, oracle, moment in _frames(unit))
    exact = settings.ceiling == "exact"
    scans = (scan(oracle, space, objective, exact=exact, step=moment.step) for oracle, moment in views)
    outcomes = [(found.values[tuple(found.best[0, :2])], found.success.sum()) for found in scans]
    optimum, positions = np.reshape(outcomes, (-1, 2)).T
    ceiling = {"step": unit.clean.kept[_unseen(unit)], "optimum": optimum, "positions": positions.astype(np.int64)}
    return Record({}, {"ceiling": ceiling | {"flippable": positions > 0}})


class _Searcher:
    """A contestant's `attacker` on one episode, and the `historian` whose searches its initializer draws on.

    With --shared-history the historian is the same optimizer without starts. Otherwise it is the attacker itself.
    """

    def __init__(self, settings: Comparison, method: PixelSearch, unit: Unit) -> None:
        self._settings, self._unit = settings, unit
        self._without_starts = replace(method, init=Component.of("initializer", "random"))
        self.train_queries = 0
        policy, names = unit.agent.policy, unit.agent.environment.action_names
        self.attacker = self.historian = pixel_attacker(settings, method, policy, names, unit.own_generator())
        if settings.shared_history:
            self.historian = pixel_attacker(settings, self._without_starts, policy, names, self._historians_rng())

    def for_episode(self, unit: Unit, budget: int) -> "_Searcher":
        """A copy of the searcher, with all that it has learnt, for another episode with this budget."""
        copied = copy.copy(self)
        copied._unit = unit
        copied.attacker = copied.historian = self.attacker.copy(unit.own_generator(), budget)
        if self._settings.shared_history:
            copied.historian = self.historian.copy(copied._historians_rng(), budget)
        return copied

    def probe(self, oracle: Oracle, moment: Moment, repeat: int) -> SearchResult:
        self.attacker.history = self.historian.history
        return self.attacker.probe(oracle, moment, self._generator(moment.step, repeat))

    def search(self, oracle: Oracle, moment: Moment) -> tuple[SearchResult, SearchResult]:
        """The contestant's search of a frame, and the search that joins the history."""
        if self._settings.common_seeds:
            for attacker in {self.attacker, self.historian}:
                attacker.rng = self._generator(moment.step, "optimizer")
                attacker.starts_rng = self._generator(moment.step, "initializer")
        if self.historian is self.attacker:
            result = self.attacker(oracle, moment)
            return result, result
        self.attacker.history = self.historian.history
        return self.attacker.search(oracle, moment), self.historian(oracle, moment)

    def _historians_rng(self) -> np.random.Generator:
        return replace(self._unit, key=self._without_starts.contestant.key).own_generator()

    def _generator(self, *name: object) -> np.random.Generator:
        unit = self._unit
        if self._settings.suite:  # the numbers of its stored results. A suite names its agents itself
            return generator(unit.seed, unit.agent.policy.info.name, unit.episode, "common", *name)
        return unit.generator(*name) if self._settings.common_seeds else unit.own_generator(*name)


def _train(settings: Comparison, method: PixelSearch, training: Sequence[Unit]) -> _Searcher:
    searcher = _Searcher(settings, method, training[0])
    for training_game in training:
        searcher = searcher.for_episode(training_game, settings.for_training().budget)
        for _, oracle, moment in _frames(training_game):
            searcher.train_queries += searcher.search(oracle, moment)[0].queries
    return searcher


def _unseen(unit: Unit) -> Ints:
    """The indices of the kept frames that occur nowhere in the training games."""
    if not unit.training:
        return np.arange(len(unit.clean.kept))
    seen = np.concatenate([training_game.clean.checksums for training_game in unit.training])
    return np.flatnonzero(~np.isin(unit.clean.checksums[unit.clean.kept], seen))


def _training_facts(unit: Unit, queries: int) -> dict[str, object]:
    if not unit.training:
        return {}
    return {"train_queries": queries, "seen_in_training": len(unit.clean.kept) - len(_unseen(unit))}


def _frames(unit: Unit) -> Iterator[tuple[int, Oracle, Moment]]:
    """Yield each kept frame that training did not see: its index among the kept ones, its oracle and its moment."""
    for index in _unseen(unit).tolist():
        step, state = int(unit.clean.kept[index]), unit.clean.state(index)
        oracle = unit.agent.policy.at(unit.episode, step).bind(unit.clean.frames[index], state=state)
        yield index, oracle, Moment.of(oracle, step, state)


def _probed(settings: Comparison, unit: Unit) -> set[int]:
    """The indices of the frames to probe. Random ones avoid the first, which has no history, while others remain."""
    later = generator(settings.seed, "probes", unit.episode).permutation(np.arange(1, len(unit.clean.kept)))
    return set(settings.probe_frames or [*later.tolist(), 0][: settings.probes])
