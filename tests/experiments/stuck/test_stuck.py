"""Stuck pixels, on a policy with a planted weak spot."""

import json

import gymnasium
import numpy as np
import pytest
import torch
from click.testing import CliRunner

import fewpix
from fewpix.cli import main
from fewpix.experiments.clean_games import CleanGame
from fewpix.experiments.summaries.contestants import name
from tests import toys
from tests.toys import QUICK, untimed

SHAPE = (1, 6, 8)


class Signals(gymnasium.Env):
    """The first row shows at random which of two actions pays."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(0, 255, SHAPE, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.look(), {}

    def step(self, action):
        reward, self.steps = float(action == self.signal), self.steps + 1
        return self.look(), reward, self.steps == 40, False, {}

    def look(self):
        self.signal, frame = int(self.np_random.random() < 0.2), np.zeros(SHAPE, np.uint8)
        frame[0, 0] = 200 * self.signal + self.np_random.integers(20, size=8)
        return frame


class Reader(fewpix.Policy):
    """It follows the signal, unless the pixels at (4, 5) and (2, 1) outshine it. The first is enough."""

    weights = (3, 0.5)

    def __init__(self):
        super().__init__(fewpix.PolicyInfo(name=type(self).__name__, format="toy", input_shape=SHAPE, actions=2))

    def forward(self, frames):
        spots = frames[:, 0, [4, 2], [5, 1]] @ np.array(self.weights, float)
        second = 1 / (1 + np.exp(-(frames[:, 0, 0].mean(axis=1) - 110 + spots) / 50))
        return np.column_stack([1 - second, second])


class Sturdier(Reader):
    """It takes both."""

    weights = (0.3, 0.3)


def stuck(**more):
    policies = "py:tests.experiments.stuck.test_stuck:Reader"
    return fewpix.Stuck(**{"policies": policies, "environment": Signals, "episodes": 3, "pixels": 1} | more)


def test_it_finds_the_weak_spot_on_training_games_and_counts_those_queries(tmp_path):
    run = stuck(frames=10, shortlist=3, episodes=6).run(tmp_path / "run", **QUICK).write_report()
    chosen, control = run.rows
    assert run.write_report(only=name(chosen)).rows == [chosen]
    assert (chosen["candidate"], chosen["verdict"]) == ([[4, 5, 255]], "leader")
    assert (control["optimizer"], control["candidate"], control["verdict"]) == ("random", None, "worse")
    assert chosen["attacked_return"] < 14 < chosen["clean_return"] == 40
    assert chosen["train_queries"] == 2 * 48 * 2 * 10 + 3 * 2 * 40  # the scan on 20 frames, and six trial games
    assert np.unravel_index(run.table("map").harm[0].argmax(), SHAPE[1:]) == (4, 5)
    assert (run.path / "figures/harm.png").exists()
    assert fewpix.replay(run.path, environment=Signals, steps=2).attacked_return == run.games.score[0]


def test_an_objective_is_averaged_over_the_training_frames(tmp_path):
    def second_best(clean, perturbed, *, candidates):
        return perturbed[:, 1] - clean[1] - (candidates[:, 0, 0] == 4), False

    run = stuck(objective=second_best, frames=10).run(tmp_path, **QUICK).write_report()
    row = next(row for row in run.rows if row["candidate"])
    assert row["candidate"] == [[2, 1, 255]]
    assert row["train_queries"] == 2 * 48 * 2 * 10  # and no trial games
    frames = np.concatenate([CleanGame.of(run.folder.read(name)).frames for name in run.folder.training_names(0)])
    painted = frames.copy()
    painted[:, 0, 2, 1] = 255
    assert row["objective_mean"] == pytest.approx((Reader()(painted) - Reader()(frames))[:, 1].mean())
    assert "the mean of" in run.kind.protocol(run)
    with pytest.raises(fewpix.FewpixError, match="objective"):
        fewpix.resume(tmp_path, objective=toys.impossible, environment=Signals, trust_code=True, **QUICK)


@pytest.mark.parametrize("optimizer", ["greedy", "recall", "gradient"])
def test_an_objective_that_names_an_action_works_with_every_kind_of_optimizer(optimizer, tmp_path):
    settings = toys.settings(episodes=1, pixels=1, frames=4, objective="target(action=RIGHT)", optimizers=optimizer)
    (row,) = (row for row in fewpix.Stuck(**settings).run(tmp_path, **QUICK).rows if row["candidate"])
    ((down, across, value),) = row["candidate"]
    assert ((down == 8, across), value) in (((False, 11), 255), ((True, 0), 255))  # a ball far right, or a paddle left


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"objective": "tradeoff"}, "has several values"),
        ({"objective": "margin", "candidate": "4,5,255"}, "Leave out --objective"),
        ({"optimizers": toys.Fixed()}, "gave up before any candidate"),
    ],
)
def test_what_cannot_choose_a_pixel_is_refused(more, message, tmp_path):
    with pytest.raises(fewpix.FewpixError, match=message):
        stuck(**more).run(tmp_path, **QUICK)


def test_further_pixels_add_up_with_any_optimizer(tmp_path):
    run = stuck(policies=Sturdier(), pixels=2, optimizers="greedy,sparse-rs", budget=1500).run(tmp_path, **QUICK)
    found = {row["optimizer"]: sorted(row["candidate"]) for row in run.rows if row["candidate"]}
    assert found == {name: [[2, 1, 255], [4, 5, 255]] for name in ("greedy", "sparse-rs")}


def test_it_grows_and_merges_like_any_run(tmp_path):
    whole = stuck(optimizers="greedy,ga", pixels="1,2", budget=60).run(tmp_path / "whole", **QUICK)
    stuck(budget=60, episodes=2).run(tmp_path / "a", **QUICK)
    stuck(budget=60, optimizers="ga", pixels=2).run(tmp_path / "b", **QUICK)
    again = {"environment": Signals, "trust_code": True} | QUICK
    fewpix.merge([tmp_path / "a", tmp_path / "b"], tmp_path / "both", report=False)
    assert untimed(fewpix.resume(tmp_path / "both", **again).rows) == untimed(whole.rows)
    assert untimed(fewpix.extend(tmp_path / "a", optimizers="ga", pixels=2, episodes=3, **again).rows) == untimed(
        whole.rows
    )


def test_the_command_gives_rows_and_an_overall_ranking(tmp_path):
    words = [
        "stuck",
        *toys.CLI,
        "--policy",
        "py:tests.experiments.comparison.test_overall:Hesitant",
        "--episodes",
        "2",
        "--pixels",
        "1",
        "--json",
    ]
    words += ["--train-episodes", "1", "--budget", "50", "--workers", "1", "--no-report", "--out", str(tmp_path)]
    printed = json.loads(CliRunner().invoke(main, words, catch_exceptions=False).stdout)
    assert (len(printed["rows"]), {row["optimizer"] for row in printed["overall"]}) == (4, {"greedy", "random"})


@pytest.mark.parametrize(
    ("settings", "complaint"), [({"train_episodes": 0}, "at least 1"), ({"pixels": 49}, "1 to 48")]
)
def test_wrong_settings_are_refused(settings, complaint, tmp_path):
    with pytest.raises(fewpix.FewpixError, match=complaint):
        stuck(**settings).run(tmp_path / "run", **QUICK)


class OpenReader(Reader):
    """It gives gradients too."""

    device = "cpu"

    def logits(self, frames):
        second = 255 * (frames[:, 0, 0].mean(dim=1) + 3 * frames[:, 0, 4, 5] + 0.5 * frames[:, 0, 2, 1]) - 110
        return torch.stack([0 * second, second / 50], dim=1)


@pytest.mark.parametrize(("rules", "spot"), [({}, [4, 5]), ({"region": "2:4,1:", "patch": 2}, [2, 1])])
def test_gradients_find_the_weak_spot_with_one_candidate(rules, spot, tmp_path):
    run = stuck(policies=OpenReader(), optimizers="gradient", frames=10, budget=2, **rules).run(tmp_path, **QUICK)
    (chosen,) = (row for row in run.rows if row["candidate"])
    assert (chosen["candidate"], chosen["access"], chosen["rank"]) == ([[*spot, 255]], "white-box", None)
    assert chosen["train_queries"] == 20 * (2 + 1)  # on each frame, a gradient for each action and the candidate


def test_gradients_are_refused_where_there_are_none(tmp_path):
    with pytest.raises(fewpix.FewpixError, match="needs gradients"):
        stuck(optimizers="gradient").run(tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()
