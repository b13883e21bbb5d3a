"""Looking ahead: it finds the frames that matter, and leaves no trace."""

import threading

import gymnasium
import numpy as np
import pytest

import fewpix
from fewpix.games.base import Start
from fewpix.games.environments import environment_for
from fewpix.games.play import Game
from tests import toys
from tests.toys import QUICK


class Bridge(gymnasium.Env):
    """Every tenth step is a bridge, from which `falls_after` steps to the LEFT in a row cost a life."""

    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Box(0, 255, (1, 4, 4), np.uint8)
    falls_after = 1

    def get_action_meanings(self):
        return ["NOOP", "LEFT", "RIGHT"]

    def reset(self, *, seed=None, options=None):
        self.steps, self.lives, self.lefts = 0, 3, 0
        return np.zeros((1, 4, 4), np.uint8), {"lives": 3}

    def step(self, action):
        self.steps, self.lefts = self.steps + 1, self.lefts + 1 if action == 1 else 0
        self.lives -= self.steps % 10 == 0 and self.lefts >= self.falls_after
        return np.zeros((1, 4, 4), np.uint8), 1.0, self.lives == 0, self.steps == 50, {"lives": self.lives}


class WideBridge(Bridge):
    falls_after = 3


class Locked(Bridge):
    def __init__(self):
        self.lock = threading.Lock()


class Forgetful(toys.Catch):
    def __deepcopy__(self, memo):
        copied = Forgetful()
        copied.reset(seed=99)
        return copied


def walker(frames, reach=1):
    """A bright pixel in the first row sends it LEFT, and one in any other row RIGHT."""
    left, right = frames[:, 0, 0].max(axis=1) / 100, frames[:, 0, 1:].max(axis=(1, 2)) / 100
    return np.column_stack([np.ones(len(frames)), reach * left, right + 0.5])


def stubborn(frames):
    return walker(frames, reach=0)


def attacked(tmp_path, policy=walker, **more):
    settings = {"environment": Bridge, "triggers": "lookahead", "thresholds": "100%", "episodes": 1} | more
    loaded = fewpix.load_policy(policy, input_shape=(1, 4, 4), outputs="logits")
    return fewpix.Attack(policies=loaded, optimizers="random", **settings).run(tmp_path / "run", **QUICK)


def test_it_attacks_only_where_it_costs_a_life_and_aims_at_the_action_that_does(tmp_path):
    run = attacked(tmp_path, baselines="force")
    for row, (_, searches) in zip(run.rows, run.searches.groupby("contestant"), strict=True):
        assert (searches.step.tolist(), searches.action.tolist()) == ([9, 19, 29], [1, 1, 1])
        assert (row["clean_return"], row["attacked_return"], row["attacked_frames"]) == (50, 30, 3)
        assert row["simulator"]
    assert any("has a simulator" in note for note in run.notes)


def test_simulated_steps_are_counted(tmp_path):
    run = attacked(tmp_path, triggers="lookahead(horizon=2)", max_steps=5)
    assert run.rows[0]["simulated_steps"] == 5 * 2 * 3  # frames, wrong directions, and steps of a fork


@pytest.mark.parametrize(("burst", "steps"), [(2, []), (4, [7, 8, 9, 17, 18, 19, 27, 28, 29])])
def test_a_burst_does_what_one_step_cannot(burst, steps, tmp_path):
    run = attacked(tmp_path, environment=WideBridge, triggers=f"lookahead(burst={burst})")
    assert run.searches.step.tolist() == steps
    assert run.rows[0]["attacked_return"] == (30 if steps else 50)


def test_a_failed_search_paints_nothing_and_replays_so(tmp_path):
    run = attacked(tmp_path, stubborn, budget=20)
    row = run.rows[0]
    assert (row["triggered_frames"], row["attacked_frames"], row["flipped_frames"], row["queries"]) == (5, 0, 0, 100)
    assert fewpix.replay(run.path, environment=Bridge, steps=1).attacked_return == 50


@pytest.mark.parametrize("sticky", [0, 0.25])
def test_forks_of_the_emulator_leave_no_trace_and_foresee_a_game_without_chance(sticky):
    policy = fewpix.load_policy("bundled:breakout", sticky=sticky)
    looking, plain = (Game(environment_for(policy), Start(seed=3)) for _ in range(2))
    for action in np.random.default_rng(0).integers(4, size=60).tolist():
        astray = looking.fork()
        astray.step(3 - action)
        astray.step(2)
        foreseen = looking.fork()
        for game in (foreseen, looking, plain):
            game.step(action)
        np.testing.assert_array_equal(looking.frame, plain.frame)
        assert sticky or (np.array_equal(foreseen.frame, plain.frame) and foreseen.lives == plain.lives)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"environment": Locked}, "cannot pickle.* give it a __deepcopy__"),
        ({"objective": "margin"}, "Leave out --objective"),
        ({"persist": True}, "cannot go with --persist"),
        ({"defence": "noise"}, "cannot go with a random defence"),
        ({"feedback": "action"}, "cannot go with --feedback action"),
    ],
)
def test_what_cannot_look_ahead_is_refused_before_the_run(settings, complaint, tmp_path):
    with pytest.raises(fewpix.FewpixError, match=complaint):
        attacked(tmp_path, **settings)
    assert not (tmp_path / "run").exists()


def test_a_copy_that_starts_afresh_and_a_comparison_are_refused(tmp_path):
    with pytest.raises(fewpix.FewpixError, match="does not go on as the original"):
        toys.attack(environment=Forgetful, triggers="lookahead").run(tmp_path / "run", **QUICK)
    with pytest.raises(fewpix.FewpixError, match="needs a game in progress"):
        toys.comparison(trigger="lookahead").run(tmp_path / "run", **QUICK)
