"""Train richly and test cheaply: `--train-budget`, `--budget 0`, and optimizers that give up."""

import numpy as np
import pandas as pd
import pytest

import fewpix
from fewpix import compiling
from fewpix.experiments.comparison.rates import IN_STEP, with_times
from fewpix.plugin import Stepwise
from fewpix.testing import check_optimizer
from tests import toys
from tests.release.toys import CounterWithOracle, Drift, OwnOracle
from tests.toys import QUICK, Fixed, untimed

DRIFT = {"policies": "py:tests.release.toys:Counter", "environment": "tests.release.toys:Drift", "max_steps": 24}
FRAME = np.zeros(toys.SHAPE, np.uint8)
FLIPS, FAILS = [[0, 0, 255]], [[0, 0, 1]]  # on the Catcher's black frame


class AimsAtLeft:
    names_actions = True

    def __call__(self, probabilities):
        return {1} if probabilities.argmax() != 1 else set()


@pytest.mark.parametrize("kind", [fewpix.Comparison, fewpix.Attack])
def test_training_and_test_each_spend_their_own_budget(kind, tmp_path):
    frames = {"frames": 24, "trigger": "always"} if kind is fewpix.Comparison else {"triggers": "always"}
    never = {"objective": toys.impossible, "optimizers": "random", "initializers": "random", "episodes": 2}
    two = DRIFT | {"policies": [DRIFT["policies"], "py:tests.toys:Mirrored"]}
    run = kind(**two, **frames, **never, train_episodes=2, train_budget=7, budget=3).run(tmp_path, **QUICK)
    assert run.rows[0]["train_queries"] == 2 * 24 * 7
    assert set(run.searches.queries) == {3}
    total = str(336 * run.overall[0]["agents"])
    assert [table.rows[0]["training queries"] for table in run.text_tables] == [total, "336", "336"]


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


def test_an_optimizer_that_gives_up_on_a_flat_objective_fails_only_the_strict_contract():
    class Impatient(Stepwise):
        def run(self, problem, starts):
            while np.ptp((yield problem.space.sample(problem.rng, 20)).values):
                pass

    check_optimizer(Impatient, steers=False, repeats=1)
    with pytest.raises(AssertionError, match="gave up"):
        check_optimizer(Impatient, steers=False, strict=True, repeats=1)


class Picky(Stepwise):
    """Gives up at once on two frames in three, and searches the third at random."""

    def run(self, problem, starts):
        while problem.step % 3 == 0:
            yield problem.space.sample(problem.rng, 1, extreme=True)


def comparison(**more):
    defaults = {"trigger": "always", "frames": 6, "episodes": 3, "budget": 20, "initializers": "random"}
    return fewpix.Comparison(**DRIFT | defaults | more)


def test_frames_that_were_given_up_count_as_failures_in_every_statistic(tmp_path):
    run = comparison(optimizers=[Picky, Fixed()], early_stop=False).run(tmp_path, workers=1)
    (picky, never), own = run.rows, run.searches[run.searches.contestant == 0]
    won = own[own.success]
    assert (picky["searches"], picky["gave_up"], picky["queries"]) == (18, 12, 6 * 20)
    assert picky["success_rate"] == len(won) / 18 > 0
    assert picky["ert"] == pytest.approx((won.first_success.sum() + 20 * (6 - len(won))) / len(won))
    assert picky["area"] == pytest.approx((1 - np.log(won.first_success) / np.log(21)).sum() / 18)
    assert (never["rank"], never["ert"], never["area"], never["queries"]) == (2, None, 0, 0)
    assert never["best_at_1"] == pytest.approx(never["best_at_budget"])
    assert any("gave up on some frames" in note for note in run.notes)
    exported = [path.read_text().count("raw_y") for path in sorted(tmp_path.glob("iohprofiler/*/*/*.dat"))]
    assert exported == [18, 18]


def test_a_frame_that_was_given_up_has_no_hypervolume_rather_than_none(tmp_path):
    run = comparison(optimizers=Picky, objective="tradeoff").run(tmp_path, **QUICK)
    assert run.rows[0]["hypervolume"] == pytest.approx(run.searches.hypervolume[~run.searches.gave_up].sum() / 18)


@pytest.mark.parametrize("more", [{}, {"train_episodes": 1, "train_budget": 40, "shared_history": True}])
def test_a_lower_budget_is_the_test_that_a_run_with_that_budget_makes(more, tmp_path):
    more = more | {"optimizers": "recall", "initializers": "reliable"}
    run = comparison(lower_budgets="3,0", **more).run(tmp_path / "run", **QUICK)
    alone, frugal = (comparison(budget=n, **more).run(tmp_path / str(n), **QUICK) for n in (20, 3))
    assert run.searches.success_with_3.tolist() == frugal.searches.success.tolist()
    for end in "", "_low", "_high":
        assert run.rows[0][f"success_with_3{end}"] == pytest.approx(frugal.rows[0][f"success_rate{end}"])
    assert untimed(alone.rows)[0].items() <= run.rows[0].items()
    assert run.rows[0]["success_with_0"] > 0


@pytest.mark.parametrize(("more", "message"), [({"budget": 0}, "--lower-budgets 0"), ({"lower_budgets": 20}, "below")])
def test_a_comparison_needs_a_budget_above_its_lower_ones(more, message):
    with pytest.raises(fewpix.FewpixError, match=message):
        comparison(**more)


def test_success_in_a_step_goes_by_the_time_of_the_first_success(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(compiling, "perf_counter", lambda: now[0])

    class Ponders(Stepwise):
        def run(self, problem, starts):
            while True:
                now[0] += 0.02
                yield problem.space.sample(problem.rng, 1, extreme=True)

    run = comparison(optimizers=Ponders, early_stop=False, lower_budgets=0).run(tmp_path, workers=1)
    in_time = run.searches.first_success.between(1, 3)
    assert 0 < run.rows[0][IN_STEP] == pytest.approx(in_time.mean()) != run.rows[0]["success_rate"]
    assert {"success_vs_time.png", "success_vs_budget.png"} <= {path.name for path in tmp_path.glob("figures/*")}
    assert "in 66 ms" in run.text_tables[0].rows[0]


def test_only_times_that_were_recorded_count():
    searches = pd.DataFrame(
        [
            ("ended at its success", 5, 5, 0.01),
            ("ended at its success", 9, 9, 0.07),
            ("ended at its success", 0, 20, 0.01),
            ("went on", 5, 20, 0.01),
            ("went on", 0, 20, 0.01),
            ("stored in a suite", 0, 20, np.nan),
        ],
        columns=["contestant", "first_success", "queries", "seconds"],
    )
    timed = with_times(searches.assign(success=searches.first_success > 0, policy="p", pixels=1))
    np.testing.assert_array_equal(timed[IN_STEP].astype(float), [1, 0, 0, np.nan, np.nan, np.nan])
