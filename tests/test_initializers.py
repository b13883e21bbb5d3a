from dataclasses import replace

import numpy as np
import pytest

import fewpix
from fewpix import Evaluations, PastSearch, PixelSpace, Problem
from fewpix.initializers import HISTORY, Archive, Motion, Previous, Reliable, SensitivityMap, Similar
from fewpix.objectives import AnyOf, Discrepancy
from fewpix.testing import check_initializer
from fewpix.triggers import Moment
from tests import toys


def grey(level):
    return np.full((4, 84, 84), level, np.uint8)


def past(row, level=0, action=0, success=True):
    candidate = np.array([[row, 40, 255]])
    return PastSearch(
        step=row, frame=grey(level), clean=np.eye(2)[action], candidate=candidate, value=0, success=success
    )


def rows(initializer, history, count=10, frame=None):
    frame, rng = grey(100) if frame is None else frame, np.random.default_rng(0)
    problem = Problem(frame=frame, clean=np.eye(2)[0], space=PixelSpace(), objective=Discrepancy(), budget=9, rng=rng)
    return [candidate[0][0] for candidate in initializer(problem, history, count)]


def test_previous_is_the_last_best_whether_or_not_it_won():
    assert rows(Previous(), [past(1), past(2, success=False)]) == [2]


def test_the_archive_puts_new_winners_against_the_same_action_first():
    history = [past(1), past(2), past(1), past(3, action=1), past(4, success=False)]
    assert rows(Archive(), history) == [1, 2, 3]
    assert rows(Archive(), history, count=1) == [1]


def test_similar_goes_by_the_frames():
    assert rows(Similar(), [past(1, level=90), past(2, level=250), past(3, level=101), past(4, level=0)], 3) == [
        3,
        1,
        4,
    ]


def test_reliable_goes_by_what_each_winner_did_on_every_frame_and_by_the_aim():
    clean, left, right = np.array([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]])

    def searched(answers):  # the last query won
        candidates, count = np.array([[[row, 40, 255]] for row in answers]), len(answers)
        told = Evaluations(candidates, np.zeros(count), np.array(list(answers.values())), np.arange(count) == count - 1)
        return replace(past(list(answers)[-1]), clean=clean, evaluations=told)

    # Row 1 caused LEFT in two of five tries, row 2 in two of two, and row 3 caused RIGHT in its only try.
    history = [{1: left}, {1: left}, {1: clean, 2: left}, {1: clean, 2: left}, {1: clean, 3: right}]
    for aims, expected in ({1}, [2, 1, 3]), ({2}, [3, 2, 1]), ({1, 2}, [2, 3, 1]):
        problem = Problem(frame=grey(0), clean=clean, space=PixelSpace(), objective=AnyOf(aims), budget=0, rng=None)
        assert [start[0, 0] for start in Reliable()(problem, list(map(searched, history)), 10)] == expected


def test_the_map_samples_near_winners():
    drawn = np.array(rows(SensitivityMap(), [past(10), past(70), past(40, success=False)], 200))
    assert (np.minimum(abs(drawn - 10), abs(drawn - 70)) <= 4).all()
    assert 0.3 < (drawn < 40).mean() < 0.7
    assert len(set(drawn)) > 4


def test_motion_samples_where_the_stack_differs():
    frame = grey(0)
    assert rows(Motion(), [], frame=frame) == []
    frame[1, 60, 20] = 200
    assert all(abs(row - 60) <= 6 for row in rows(Motion(), [], 50, frame))


@pytest.mark.parametrize("name", fewpix.available()["initializers"])
def test_contract(name):
    check_initializer(name, strict=True)


def test_every_initializer_works_with_every_optimizer(catcher):
    oracles = [catcher.bind(frame) for frame in fewpix.play_frames(catcher, 3, environment=toys.Catch)[1:]]
    threats = [{}, {"values": "extreme", "paint": "add"}, {"region": "2:,3:", "patch": 2}]
    spaces = [PixelSpace(pixels=2, shape=toys.SHAPE, **threat) for threat in threats]
    for i, optimizer in enumerate(name for name in fewpix.available()["optimizers"] if name != "gradient"):
        for j, init in enumerate(fewpix.available()["initializers"]):
            space = spaces[(i + j) % len(spaces)]  # so that each optimizer and each initializer meets every space
            attacker = toys.attacker(optimizer, init, space=space, objective=toys.impossible, budget=24, starts=4)
            assert [attacker(oracle, Moment.of(oracle)).queries for oracle in oracles] == [24, 24]


def test_the_contracts_history_holds_scored_queries_that_agree_with_each_search():
    seen = []
    check_initializer(lambda problem, history, count: seen.extend(history) or [])
    assert {search.success for search in seen} == {False, True}
    for search in seen:
        told = search.evaluations
        assert np.array_equal(told.success, told.probabilities.argmax(axis=1) != search.clean.argmax())
        assert np.array_equal(told.best(1).candidates[0], search.candidate)
        assert (told.values.max(), told.success.any()) == (search.value, search.success)


def last_winner(problem, history, count):
    return [[search.candidate for search in history if search.success][-1]] if history else []


def corner(problem, history, count):
    return np.zeros((1, problem.space.pixels, 3), int)


def test_a_failure_of_the_contract_names_its_case():
    with pytest.raises(IndexError, match="a history of 0 successful and 1 failed searches"):
        check_initializer(last_winner)
    check_initializer(corner)
    with pytest.raises(fewpix.FewpixError, match=r"outside the region.*region=9:12,14:17.*an empty history"):
        check_initializer(corner, strict=True)


def test_the_history_is_bounded(catcher):
    attacker = toys.attacker("random", "previous", space=PixelSpace(shape=toys.SHAPE), budget=1)
    oracle = catcher.bind(np.zeros(toys.SHAPE, np.uint8))
    for step in range(HISTORY + 5):
        attacker(oracle, Moment.of(oracle, step))
    assert [search.step for search in attacker.history] == list(range(5, HISTORY + 5))
