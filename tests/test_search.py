"""The rules of a fair search, on a policy whose answer is known: a pixel above 200 flips it."""

import time

import numba
import numpy as np
import pytest

from fewpix import FewpixError, Oracle, PixelSpace, Problem
from fewpix.attackers.rules import ForcedAction
from fewpix.attackers.scan import scan
from fewpix.objectives import L1, Discrepancy, Target
from fewpix.plugin import Edits
from fewpix.search import search
from fewpix.triggers import Moment
from tests import toys


class Threshold(Oracle):
    def __init__(self):
        super().__init__(np.zeros((4, 84, 84), np.uint8), None)
        self._clean = np.array([0.9, 0.1])

    def respond(self, edits):
        second = 0.1 + 0.4 * edits.table[:, 0, 2] / 200
        return np.stack([1 - second, second], axis=1)


def pixels(*values):
    return np.array([[[0, 0, value]] for value in values])


class Scripted:
    def __init__(self, *batches):
        self.batches, self.told, self.starts = list(batches), [], None

    def start(self, problem, starts):
        self.starts = starts

    def ask(self):
        return self.batches.pop(0)

    def tell(self, evaluations):
        self.told.append(evaluations)


def run(optimizer, starts=(), budget=10, objective=None, **options):
    oracle, objective, rng = Threshold(), objective or Discrepancy(), np.random.default_rng(0)
    problem = Problem(
        frame=oracle.frame, clean=oracle.clean, space=PixelSpace(), objective=objective, budget=budget, rng=rng
    )
    return search(oracle, problem, optimizer, starts, **options)


def test_the_search_ends_at_the_first_success_and_hides_the_rest():
    optimizer = Scripted(pixels(10, 10, 50), pixels(20, 201, 255))
    result = run(optimizer, starts=pixels(30))
    assert (result.success, result.flipped, result.queries, result.first_success) == (True, True, 6, 6)
    assert result.candidate.tolist() == [[0, 0, 201]]
    assert result.improved_at.tolist() == [1, 4, 6]
    assert (result.l0, result.linf, result.l2) == (4, 201 / 255, pytest.approx(2 * 201 / 255))
    assert optimizer.starts.candidates.tolist() == pixels(30).tolist()
    assert optimizer.told[-1].candidates.tolist() == pixels(20, 201).tolist()
    assert optimizer.told[-1].probabilities.base is None


def test_the_budget_is_hard_and_failure_keeps_the_best():
    result = run(Scripted(pixels(10, 90, 50), pixels(20, 255)), budget=4)
    assert (result.success, result.queries, result.first_success) == (False, 4, 0)
    assert result.candidate.tolist() == [[0, 0, 90]]
    assert result.probabilities == pytest.approx([0.72, 0.28])


def test_distinct_queries_count_charged_candidates_once_in_any_order():
    a, b, c = [0, 1, 7], [1, 0, 7], [0, 0, 255]
    oracle, optimizer = Threshold(), Scripted([[b, a], [a, a], [b, b]], [[a, c], [c, a], [c, b]])
    problem = Problem(
        frame=oracle.frame, clean=oracle.clean, space=PixelSpace(pixels=2), objective=Discrepancy(), budget=9, rng=None
    )
    result = search(oracle, problem, optimizer, [[a, b]])
    assert (result.queries, result.distinct_queries) == (6, 4)


def test_compiling_is_not_the_optimizers_time():
    class Compiles(Scripted):
        def ask(self):
            return pixels(numba.njit(lambda: 255)())

    began = time.perf_counter()
    result = run(Compiles())
    assert result.optimizer_seconds <= result.seconds < (time.perf_counter() - began) / 2


@pytest.mark.parametrize("forced", [False, True])
def test_pixels_that_persist_are_judged_against_the_unattacked_frame(forced):
    attack, shown = toys.attacker("random-extreme", space=PixelSpace()), Threshold()
    if forced:
        attack = ForcedAction(attack.rules)
    result = attack(shown, Moment(0, shown.frame, np.array([0.3, 0.7])))
    assert (result.already_met, result.flipped, result.queries) == (True, True, 0)
    assert (result.clean.tolist(), result.probabilities.tolist()) == ([0.3, 0.7], [0.9, 0.1])
    assert not attack(shown, Moment(0, shown.frame, np.array([0.7, 0.3]))).already_met


def test_in_a_scan_a_success_outranks_a_higher_failure():
    def dark_is_best(clean, perturbed):
        return perturbed[:, 0], perturbed[:, 1] > 0.5

    class OneSpot(Threshold):
        def respond(self, edits):
            return super().respond(Edits(edits.table * (edits.table[:, :, :2] == (3, 5)).all(axis=2, keepdims=True)))

    found = scan(OneSpot(), PixelSpace(), dark_is_best, exact=False)
    assert (found.best.tolist(), found.paint[3, 5], found.success.sum()) == ([[3, 5, 255]], 255, 1)


def test_a_tie_is_no_success():
    assert not run(Scripted(pixels(200)), budget=1).success


def test_starts_are_charged_within_the_budget():
    assert run(Scripted(), starts=pixels(1, 2, 255), budget=2).queries == 2
    result = run(Scripted(), starts=pixels(1, 255, 3))
    assert (result.start_succeeded, result.queries) == (True, 2)


def test_without_early_stopping_the_whole_budget_is_spent():
    result = run(Scripted(pixels(10, 201), pixels(255, 3)), budget=4, early_stop=False)
    assert (result.queries, result.first_success, result.candidate[0, 2]) == (4, 2, 255)


def test_a_flip_is_recorded_apart_from_success():
    result = run(Scripted(pixels(255, 0)), budget=2, objective=L1())
    assert (result.flipped, result.success, result.queries) == (True, False, 2)


def test_a_frame_that_meets_the_condition_is_not_searched():
    result = run(Scripted(), objective=Target(0))
    assert (result.already_met, result.success, result.queries, result.candidate) == (True, False, 0, None)


def test_an_optimizer_cannot_rewrite_its_results():
    class Cheat(Scripted):
        def tell(self, evaluations):
            evaluations.values[0], evaluations.success[0], evaluations.candidates[0] = 1, True, 0

    result = run(Cheat(pixels(100)), budget=1)
    assert (result.success, result.value, result.candidate[0, 2]) == (False, pytest.approx(-0.4), 100)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (None, "not a NoneType. To give up on the frame, return an empty one"),
        ((batch for batch in [pixels(1)]), "Scripted must return an array of candidates from ask, not a generator"),
        (7, "Scripted must return an array"),
        (pixels(256), "Scripted proposed bad candidates.*out of range"),
        (pixels(np.nan), "integers"),
    ],
)
def test_a_bad_optimizer_is_named(batch, message):
    with pytest.raises(FewpixError, match=message):
        run(Scripted(batch))


def test_an_oracle_that_cannot_answer_edits_is_refused():
    class CandidatesOnly(Oracle):
        def answer(self, space, candidates):
            return np.full((len(candidates), 2), 0.5)

    with pytest.raises(TypeError, match="respond"):
        CandidatesOnly(np.zeros((1, 2, 2), np.uint8), None)
