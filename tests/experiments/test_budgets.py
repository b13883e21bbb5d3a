"""Train richly and test cheaply: `--train-budget`, `--budget 0`, and optimizers that give up."""

import numpy as np
import pytest

import fewpix
from fewpix.plugin import Stepwise
from tests import toys
from tests.release.toys import CounterWithOracle, Drift, OwnOracle
from tests.toys import QUICK

DRIFT = {"policies": "py:tests.release.toys:Counter", "environment": "tests.release.toys:Drift", "max_steps": 24}
FRAME = np.zeros(toys.SHAPE, np.uint8)
FLIPS, FAILS = [[0, 0, 255]], [[0, 0, 1]]  # on the Catcher's black frame


class Fixed(Stepwise):
    """Proposes its candidates one by one, and then gives up."""

    def __init__(self, *candidates):
        self.candidates = candidates

    def run(self, problem, starts):
        for candidate in self.candidates:
            yield np.array([candidate])


class AimsAtLeft:
    names_actions = True

    def __call__(self, probabilities):
        return {1} if probabilities.argmax() != 1 else set()


@pytest.mark.parametrize("kind", [fewpix.Comparison, fewpix.Attack])
def test_training_and_test_each_spend_their_own_budget(kind, tmp_path):
    frames = {"frames": 24, "trigger": "always"} if kind is fewpix.Comparison else {"triggers": "always"}
    never = {"objective": toys.impossible, "optimizers": "random", "initializers": "random", "episodes": 2}
    run = kind(**DRIFT, **frames, **never, train_episodes=2, train_budget=7, budget=3).run(tmp_path, **QUICK)
    assert run.rows[0]["train_queries"] == 2 * 24 * 7
    assert set(run.searches.queries) == {3}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train_budget": 9}, "Give --train-episodes too"),
        ({"train_episodes": 1, "budget": 0}, "Give --train-budget"),
        ({"train_episodes": 1, "train_budget": 0}, "train_budget"),
        ({"triggers": "plan", "budget": 0}, "plan makes queries"),
    ],
)
def test_budgets_that_make_no_sense_are_refused(settings, message, tmp_path):
    with pytest.raises(fewpix.FewpixError, match=message):
        toys.attack(**settings).run(tmp_path / "run", **QUICK)


@pytest.mark.parametrize(("start", "success"), [(FLIPS, True), (FAILS, False)])
def test_with_no_budget_the_first_start_is_painted_and_the_victim_decides(start, success):
    other = FAILS if success else FLIPS
    result = fewpix.attack_frame(toys.load(), FRAME, budget=0, init=lambda *_: [start, other], optimizer=Fixed(other))
    assert (result.candidate.tolist(), result.queries, result.first_success) == (start, 0, 0)
    assert result.success == result.flipped == result.start_succeeded == success


def test_with_no_budget_and_no_start_the_optimizers_first_candidate_is_painted():
    result = fewpix.attack_frame(toys.load(), FRAME, budget=0, optimizer=Fixed(FLIPS, FAILS))
    assert (result.candidate.tolist(), result.success, result.start_succeeded) == (FLIPS, True, False)


def test_with_no_budget_the_attacker_learns_nothing_and_paints_every_frame(monkeypatch):
    seen = []

    class Spy(toys.Sampler):
        def tell(self, evaluations):
            seen.append(evaluations)

    def start(problem, history, count):
        seen.extend(history)
        return []

    asked, respond = [], OwnOracle.respond
    monkeypatch.setattr(
        OwnOracle, "respond", lambda self, edits: asked.append(len(edits.apply(self.frame))) or respond(self, edits)
    )
    game = fewpix.attack_game(
        CounterWithOracle(), environment=Drift, max_steps=20, budget=0, optimizer=Spy, init=start, trigger=AimsAtLeft()
    )
    assert not seen
    assert game.attacked_frames == game.triggered_frames > sum(search.success for search in game.searches) > 0
    assert game.queries == 0
    assert asked == [1] * (2 * game.attacked_frames)  # the judge's and the victim's own


def test_with_no_budget_the_default_start_is_the_one_that_caused_the_aim_in_training():
    def successes(**settings):
        trained = {"train_episodes": 2, "train_budget": 100, "budget": 0, "max_steps": 30, "trigger": AimsAtLeft()}
        game = fewpix.attack_game(
            CounterWithOracle(), environment=Drift, optimizer="random-extreme", **trained, **settings
        )
        assert all(search.success == (search.action == 1) for search in game.searches)
        return np.mean([search.success for search in game.searches])

    assert successes() > 2 * successes(init="random")


@pytest.mark.parametrize("spent", [0, 2])
def test_an_optimizer_that_gives_up_is_charged_what_it_spent(spent):
    result = fewpix.attack_frame(toys.load(), FRAME, optimizer=Fixed(*[FAILS] * spent))
    assert (result.queries, result.gave_up, result.success, result.already_met) == (spent, True, False, False)
    assert (result.candidate is None) == (spent == 0)


@pytest.mark.parametrize("more", [{}, {"budget": 0}, {"surrogates": "py:tests.toys:Mirrored"}])
def test_a_frame_that_is_given_up_before_any_candidate_is_not_attacked(more, tmp_path):
    run = fewpix.Attack(**DRIFT, optimizers=Fixed(), triggers="always", episodes=1, **more).run(tmp_path, **QUICK)
    (row,) = run.rows
    assert (row["triggered_frames"], row["attacked_frames"], row["success_rate"], row["queries"]) == (24, 0, 0, 0)
    assert row["attacked_return"] == row["clean_return"]
