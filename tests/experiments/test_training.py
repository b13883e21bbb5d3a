"""`--train-episodes`: train, freeze, test."""

import threading

import numpy as np
import pytest

import fewpix
from fewpix.experiments.clean_games import CleanGame
from tests import toys
from tests.toys import QUICK, untimed

RAILS = {"policies": "py:tests.release.toys:Counter", "environment": "tests.release.toys:Drift", "max_steps": 24}


class Counting:
    """An initializer whose one start tells how many searches it has been through, and how many its history holds."""

    def __init__(self):
        self.searches = 0

    def __call__(self, problem, history, count):
        self.searches += 1
        return [[[0, 0, self.searches + 16 * len(history)]]]


class Locked(toys.Sampler):
    def start(self, problem, starts):
        super().start(problem, starts)
        self.lock = threading.Lock()


def comparison(**more):
    return fewpix.Comparison(**RAILS | {"episodes": 3, "frames": 3, "budget": 20, "train_episodes": 2} | more)


def test_every_test_episode_starts_from_its_own_copy_of_what_was_learnt(tmp_path):
    run = comparison(optimizers="random", initializers=Counting, budget=1).run(tmp_path / "run", **QUICK)
    for _, own in run.searches.groupby("episode"):
        assert [candidate[0, 2] for candidate in own.candidate] == [7 + 16 * 6, 8 + 16 * 7, 9 + 16 * 8]
    (row,) = run.rows
    assert (row["train_queries"], row["queries"], row["seen_in_training"]) == (6, 9, 0)


def test_the_test_games_are_those_of_an_untrained_run(tmp_path):
    trained, untrained = (
        comparison(optimizers="ga", initializers="random", train_episodes=count).run(tmp_path / str(count), **QUICK)
        for count in (2, 0)
    )
    assert trained.searches.queries.tolist() == untrained.searches.queries.tolist()  # ga remembers nothing


@pytest.mark.parametrize("kind", ["comparison", "shared history", "attack"])
def test_a_trained_run_resumes_grows_and_merges(kind, tmp_path):
    def settings(**more):
        if kind == "attack":
            return fewpix.Attack(**RAILS, budget=20, train_episodes=1, initializers="archive", **more)
        return comparison(initializers="archive", shared_history=kind == "shared history", **more)

    whole = settings(optimizers="recall,ga", episodes=3).run(tmp_path / "whole", **QUICK)
    part = settings(optimizers="recall", episodes=2).run(tmp_path / "part", **QUICK)
    part.folder.file(part.folder.training_names(0)[0]).unlink()
    assert fewpix.load_run(part.path).missing == 1
    toys.unit_file(part, episode=1).unlink()
    fewpix.extend(part.path, episodes=3, trust_code=True, **QUICK)
    other = settings(optimizers="ga", episodes=3).run(tmp_path / "other", **QUICK)
    merged = fewpix.merge([part.path, other.path], tmp_path / "merged", report=False)
    assert merged.missing == 0
    assert untimed(merged.rows) == untimed(whole.rows)
    assert all(row["train_queries"] > 0 for row in whole.rows)


def test_frames_that_occurred_in_training_are_left_out_and_counted(tmp_path):
    run = toys.comparison(train_episodes=2, frames=12, trigger="always", ceiling=True).run(tmp_path / "run", **QUICK)
    learnt = [CleanGame.of(run.folder.read(name)) for name in run.folder.training_names(0)]
    known = np.concatenate([game.checksums for game in learnt])
    fresh = [
        (episode, step)
        for episode in range(3)
        for game in [CleanGame.of(run.folder.read(toys.clean_file(run, episode).stem))]
        for step in game.kept
        if game.checksums[step] not in known
    ]
    assert 0 < len(fresh) < 36
    for table in (run.searches[run.searches.contestant == 0], run.table("ceiling")):
        assert list(zip(table.episode, table.step, strict=True)) == fresh
    assert {(row["searches"], row["seen_in_training"]) for row in run.rows} == {(len(fresh), 36 - len(fresh))}
    assert any("also occurred in training were not searched" in note for note in run.notes)
    assert not any("held only" in note for note in run.notes)


def test_an_attack_counts_the_frames_of_its_training_and_attacks_them_too(tmp_path):
    run = toys.attack(triggers="always", train_episodes=3, episodes=2, budget=1).run(tmp_path / "run", **QUICK)
    assert run.games.seen_in_training.sum() > 0
    assert (run.games.attacked == run.games.triggered).all()
    assert run.rows[0]["train_queries"] == 3 * 48
    options = {"environment": toys.Catch, "trigger": "always", "train_episodes": 3, "budget": 1}
    alone = fewpix.attack_game(fewpix.load_policy("py:tests.toys:Catcher", **toys.ASSUME), **options)
    assert (alone.attacked_return, alone.attacked_frames) == (run.games.score[0], run.games.attacked[0])


def test_an_optimizer_that_cannot_be_copied_is_named(tmp_path):
    with pytest.raises(fewpix.IncompleteRun, match=r"copy the optimizer.*pickle"):
        comparison(optimizers=Locked, initializers="random", episodes=1).run(tmp_path / "run", **QUICK)
