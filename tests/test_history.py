"""What initializers and objectives are told of a game, and what a run keeps of the starts."""

import numpy as np
import pytest
import scipy.optimize

import fewpix
from fewpix import FewpixError
from fewpix.search import LOG_BYTES
from tests import toys


@pytest.fixture
def two_frames(catcher):
    return fewpix.play_frames(catcher, 3, environment=toys.Catch)[1:]


def test_an_initializer_reads_the_scored_queries_of_a_given_history(catcher, two_frames):
    first = fewpix.attack_frame(catcher, two_frames[0], optimizer="random", budget=30, early_stop=False)
    assert len(first.evaluations) == 30 and not first.evaluations.success.all()
    assert np.allclose(catcher.bind(two_frames[0])(first.evaluations.candidates), first.evaluations.probabilities)

    def worst(problem, history, count):
        (past,) = history
        assert (past.step, problem.step) == (0, 1)
        return past.evaluations.candidates[[past.evaluations.values.argmin()]]

    second = fewpix.attack_frame(catcher, two_frames[1], init=worst, history=[first])
    assert np.array_equal(second.starts.candidates[0], first.evaluations.candidates[first.evaluations.values.argmin()])
    with pytest.raises(FewpixError, match="searches with 2 pixels"):
        fewpix.attack_frame(catcher, two_frames[1], pixels=2, history=[first])


def test_the_scored_queries_keep_to_their_bound_and_show_nothing_uncharged(catcher, two_frames):
    long = fewpix.attack_frame(catcher, two_frames[0], optimizer="random", budget=5000, early_stop=False).evaluations
    arrays = long.candidates, long.values, long.probabilities, long.success
    assert 0.9 * LOG_BYTES < sum(array.nbytes for array in arrays) <= LOG_BYTES
    short = fewpix.attack_frame(catcher, two_frames[0], optimizer="random")
    assert short.success and len(short.evaluations) == short.queries and short.evaluations.values.base is None


def test_a_run_stores_every_start_with_its_value_and_its_source(tmp_path):
    run = toys.comparison(optimizers="random", initializers="archive", episodes=1, frames=8).run(tmp_path, **toys.QUICK)
    starts, searches, game = run.table("starts"), run.searches.set_index("step"), run.clean_game(0, 0, frames=True)
    assert set(starts.step) == set(searches.index[1:]) and not starts.charged.all()
    for start in starts.itertuples():
        oracle = toys.load().bind(game.frames[list(game.kept).index(start.step)])
        values, success = fewpix.objectives.Discrepancy()(oracle.clean, oracle(start.candidate[None]))
        assert (start.value, start.success) == (pytest.approx(values[0], abs=1e-6), success[0])
        assert start.distance == 0
        assert np.array_equal(searches.candidate[start.step - start.age][:, :2], start.candidate[:, :2])
    winners = starts[starts.success & starts.charged]
    assert winners.set_index("step").position.to_dict() == searches.first_success[searches.start_succeeded].to_dict()


def test_an_objective_may_ask_for_the_step(tmp_path):
    def on_even_steps(clean, perturbed, *, step):
        values, flipped = fewpix.objectives.Margin()(clean, perturbed)
        return values, flipped & (step % 2 == 0)

    settings = toys.comparison(objective=on_even_steps, optimizers="random", trigger="always", episodes=1, ceiling=True)
    run = settings.run(tmp_path, **toys.QUICK)
    assert run.searches.success.tolist() == run.table("ceiling").flippable.tolist() == list(run.searches.step % 2 == 0)


def test_a_keyword_with_a_default_is_not_silently_left_unfilled(catcher, two_frames):
    def objective(clean, perturbed, *, candidates=None):
        return perturbed[:, 0], False

    with pytest.raises(FewpixError, match="'candidates' has a default"):
        fewpix.attack_frame(catcher, two_frames[0], objective=objective)


def test_problems_are_plain_functions_that_count(catcher, two_frames):
    for f, frame in zip(fewpix.problems(catcher, two_frames, pixels=2, region="1:8,:"), two_frames, strict=True):
        assert f.bounds.shape == (6, 2) and f.best is None
        found = scipy.optimize.differential_evolution(f, f.bounds, maxiter=2, popsize=3, rng=0, polish=False)
        assert (f.queries, f.best_value) == (found.nfev, found.fun)
        assert 0 < f.first_success <= f.queries and f.best[:, 0].min() >= 1
        before, after = catcher(np.stack([frame, f.problem.space.apply(frame, f.best[None])[0]])).argmax(axis=1)
        assert before != after
        with pytest.raises(FewpixError, match=r"Expected \[6\]"):
            f(np.zeros((6, 4)))


def test_problems_of_a_suite_are_its_frames():
    from fewpix.experiments.comparison.suites import Suite
    from fewpix.games.play import checksum

    f = next(fewpix.problems("quick", pixels=4, policies="bundled:pong"))
    step, stored = next(iter(Suite.named("quick").agent("bundled:pong").episodes[0].frames.items()))
    assert (f.problem.step, checksum(f.problem.frame), f.bounds.shape, f.budget) == (step, stored, (12, 2), 400)


@pytest.mark.parametrize(
    "settings",
    [
        toys.comparison(optimizers="ga", initializers="archive", episodes=1, train_episodes=1, trigger="always"),
        toys.comparison(optimizers="ga", initializers="archive", episodes=1, shared_history=True, pixels=2),
        toys.attack(optimizers="ga", initializers="archive", episodes=1, train_episodes=1, max_steps=12),
    ],
)
def test_a_copied_start_lies_on_its_source_wherever_the_history_came_from(settings, tmp_path):
    starts = settings.run(tmp_path, **toys.QUICK).table("starts")
    assert (starts.distance == 0).all()
    first_search = starts[starts.search == 0]
    assert len(first_search) > 0 if settings.train_episodes else starts.age.min() > 0
    assert first_search.age.isna().all()


def test_the_age_of_a_start_is_that_of_the_shared_historys_search(tmp_path):
    settings = toys.comparison(optimizers="ga", initializers="random,archive", episodes=1, shared_history=True)
    run = settings.run(tmp_path, **toys.QUICK)
    winners = run.searches[run.searches.init == "random"].set_index("step").candidate
    for start in run.table("starts").itertuples():
        assert np.array_equal(winners[start.step - start.age][:, :2], start.candidate[:, :2])


def test_a_frame_function_counts_no_success_where_none_was_needed(catcher, two_frames):
    objective = f"target(action={catcher(two_frames[:1]).argmax()})"
    (function,) = fewpix.problems(catcher, two_frames[:1], objective=objective)
    assert function([0, 0, int(two_frames[0][0, 0, 0])]) < 0
    assert (function.already_met, function.first_success) == (True, 0)
    assert function(np.zeros((0, 3))).shape == (0,)
    assert function.queries == 1
