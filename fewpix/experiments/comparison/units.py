"""The work of `compare-optimizers`: choosing a game's frames, and searching them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...arrays import Floats, Ints
from ...attackers.feedback import gate
from ...attackers.pixels import PixelAttacker
from ...attackers.scan import scan
from ...components.component import Component
from ...games.play import bind
from ...moment import Moment
from ...policy import Oracle
from ...runs.records import Record
from ...seeding import generator
from ...triggers import fires
from ..methods import PixelSearch, make_trigger, pixel_attacker, pixel_space, search_rules
from ..search_records import BestExample, front_table, search_table, trace_table
from ..work import Unit
from .settings import Comparison


def choose_frames(settings: Comparison, rng: np.random.Generator, probabilities: Floats) -> Ints:
    """The steps to attack: a stretch of those that the trigger selects, from a random point."""
    trigger = make_trigger(Component.of("trigger", settings.trigger), settings.threshold, probabilities, rng)
    selected = np.flatnonzero([fires(trigger, row) for row in probabilities])
    span = (settings.frames - 1) * settings.stride + 1
    first = rng.integers(max(len(selected) - span, 0) + 1)
    return selected[first : first + span : settings.stride]


def search_frames(settings: Comparison, method: PixelSearch, unit: Unit) -> Record:
    """A few-pixel method on each frame in turn."""
    attacker, historian = _attacker(settings, method, unit), None
    if settings.shared_history:
        without_starts = replace(method, init=Component.of("initializer", "random"))
        historian = _attacker(settings, without_starts, replace(unit, key=without_starts.key))
        attacker.history = historian.history
    names = unit.subject.environment.action_names
    results, probes, example, probed = [], [], BestExample(names), _probed(settings, unit)
    for place, (oracle, moment) in enumerate(_frames(unit)):
        if place in probed:
            for repeat in range(settings.repeats):
                probes.append(attacker.probe(oracle, moment, unit.generator(moment.step, repeat)))
        if historian is None:
            results.append(attacker(oracle, moment))
        else:
            results.append(attacker.search(oracle, moment))
            historian(oracle, moment)
        example.offer(moment.frame, results[-1])
    tables = {
        "searches": search_table(results, names),
        "traces": trace_table(results),
        "example": example.table(),
    }
    if probes:
        tables |= {"probes": search_table(probes, names), "probe_traces": trace_table(probes)}
    if fronts := front_table(results):
        return Record({"objectives": attacker.objective_names()}, tables | {"fronts": fronts})
    return Record({}, tables)


def white_box_frames(settings: Comparison, unit: Unit) -> Record:
    """Carlini-Wagner on all the frames at once."""
    from ...baseline.attacker import WhiteBoxAttacker  # it imports torch

    names = unit.subject.environment.action_names
    attacker = WhiteBoxAttacker(search_rules(settings, names), unit.subject.policy)
    return Record({}, {"searches": search_table(attacker.batch([moment for _, moment in _frames(unit)]), names)})


def scan_frames(settings: Comparison, unit: Unit) -> Record:
    """The ceiling: every single pixel of each frame."""
    objective = search_rules(settings, unit.subject.environment.action_names).make_objective()
    space, exact = pixel_space(settings, unit.subject.policy.info.input_shape, 1), settings.ceiling == "exact"
    maps = (scan(gate(settings.feedback, *own)[0], space, objective, exact=exact) for own in _frames(unit))
    optimum, positions = (
        np.array([(own.values[tuple(own.best[0, :2])], own.success.sum()) for own in maps]).reshape(-1, 2).T
    )
    ceiling = {"step": unit.clean.kept, "optimum": optimum, "positions": positions.astype(np.int64)}
    return Record({}, {"ceiling": ceiling | {"flippable": positions > 0}})


def _frames(unit: Unit) -> Iterator[tuple[Oracle, Moment]]:
    for place, step in enumerate(unit.clean.kept.tolist()):
        state = unit.clean.state(place)
        oracle = bind(unit.subject.policy, unit.clean.frames[place], state)
        yield oracle, Moment.of(oracle, step, state)


def _attacker(settings: Comparison, method: PixelSearch, unit: Unit) -> PixelAttacker:
    subject = unit.subject
    return pixel_attacker(settings, method, subject.policy, subject.environment.action_names, unit.generator())


def _probed(settings: Comparison, unit: Unit) -> set[int]:
    """Random probes avoid the first frame, which has no history, unless there are too few others."""
    later = generator(settings.seed, "probes", unit.episode).permutation(np.arange(1, len(unit.clean.kept)))
    return set(settings.probe_frames or [*later.tolist(), 0][: settings.probes])
