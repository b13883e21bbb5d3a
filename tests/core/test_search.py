"""The rules of a fair search, on a policy whose answer is known: a pixel above 200 flips it."""

import numpy as np
import pytest

from fewpix import FewpixError, Oracle, PixelSpace, Problem
from fewpix.objectives import L1, Discrepancy, Target
from fewpix.search import search


class Threshold(Oracle):
    def __init__(self):
        super().__init__(np.zeros((4, 84, 84), np.uint8), None)
        self._clean = np.array([0.9, 0.1])

    def answer(self, space, candidates):
        second = 0.1 + 0.4 * candidates[:, 0, 2] / 200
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
        (None, "proposed no candidates"),
        ([], "proposed no candidates"),
        (pixels(256), "Scripted proposed bad candidates.*out of range"),
        (pixels(np.nan), "integers"),
    ],
)
def test_a_bad_optimizer_is_named(batch, message):
    with pytest.raises(FewpixError, match=message):
        run(Scripted(batch))
