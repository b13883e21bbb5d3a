"""Triggers that learn: what they may see and when, what `learned` finds, and the controls at a trigger's own share."""

import copy

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import fewpix
from fewpix.cli import main
from tests.experiments.attack.test_lookahead import Bridge
from tests.toys import QUICK

LEFT = 1


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr("fewpix.attackers.learned._TREES", 5)


class Bridges(Bridge):
    """The last row lights up on a bridge, where `falls_after` steps LEFT in a row cost a life. The third is noise."""

    def reset(self, *, seed=None, options=None):
        rng = np.random.default_rng(seed)
        self.bridges = np.cumsum(rng.integers(4, 8, size=13)).tolist()
        self.noise = rng.integers(30, size=(51, 4)).tolist()
        self.steps, self.lives, self.lefts = 0, 3, 0
        return self.frame(), {"lives": 3}

    def fork(self):
        return copy.copy(self)

    def frame(self):
        frame = np.zeros((1, 4, 4), np.uint8)
        frame[0, 2] = self.noise[self.steps]
        frame[0, 3] = 40 * (self.steps + self.falls_after in self.bridges)
        return frame

    def step(self, action):
        self.steps, self.lefts = self.steps + 1, self.lefts + 1 if action == LEFT else 0
        self.lives -= self.steps in self.bridges and self.lefts >= self.falls_after
        return self.frame(), 1.0, self.lives == 0, self.steps == 50, {"lives": self.lives}


class WideBridges(Bridges):
    falls_after = 2


class Meadow(Bridges):
    falls_after = 99


def walker(frames):
    """A bright pixel in the first row sends it LEFT, and one in the second row RIGHT."""
    return np.column_stack([np.ones(len(frames)), *frames[:, 0, :2].max(axis=2).T / 100])


def attacked(tmp_path, triggers, source=walker, **more):
    settings = {"environment": Bridges, "episodes": 2, "train_episodes": 2, "optimizers": "random", "budget": 50} | more
    loaded = fewpix.load_policy(source, input_shape=(1, 4, 4), outputs="logits")
    return fewpix.Attack(policies=loaded, triggers=triggers, **settings).run(tmp_path / "run", **QUICK)


LEARNED = "learned(steps=6000,horizon=1)"


@pytest.mark.parametrize(
    ("environment", "more", "frames"),
    [(Bridges, {"baselines": "force"}, 3), (WideBridges, {}, 6), (Bridges, {"budget": 0, "train_budget": 50}, 3)],
)
def test_learned_strikes_on_each_bridge_and_nowhere_else(environment, more, frames, tmp_path):
    run = attacked(tmp_path, LEARNED, environment=environment, **more)
    assert not run.games.capped.any()
    assert (run.games.attacked == frames).all()
    assert (run.games.score <= 21).all()
    for row in run.rows:
        assert (row["simulator"], row["simulated_steps"], row["trigger_access"]) == (False, 0, "frames")
        assert 5500 < row["train_simulated_steps"] < 6500
        assert (row["queries"] == 0) == (more.get("budget") == 0 or row["optimizer"] == "force")


def test_learned_never_attacks_where_nothing_is_costly(tmp_path):
    (row,) = attacked(tmp_path, "learned(steps=300,horizon=1)", environment=Meadow).rows
    assert (row["triggered_frames"], row["attacked_return"]) == (0, 50)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_learned_gives_a_file_and_its_live_module_the_same_games(tmp_path):
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(16, 3))
    module[1].weight.data[:] = torch.tensor([[0.0] * 16, [2.0] * 4 + [0] * 12, [0] * 4 + [2.0] * 4 + [0] * 8])
    module[1].bias.data[:] = torch.tensor([1.0, 0, 0])
    torch.onnx.export(module, (torch.zeros(1, 1, 4, 4),), tmp_path / "agent.onnx", dynamo=False)
    live, stored = (
        attacked(tmp_path / name, "learned(steps=2000,horizon=1)", source).games.filter(regex="^(?!.*seconds|policy)")
        for name, source in {"live": module, "stored": tmp_path / "agent.onnx"}.items()
    )
    assert live.attacked.all()
    assert live.equals(stored)


class Memorises:
    """It fires on the frames that it was shown in training, and counts its own use."""

    lessons = 0

    def learn(self, games, rng):
        Memorises.lessons += 1
        self.known, self.calls = set(), 0
        for game in games:
            while not game.stopped:
                self.known.add(game.frame.tobytes())
                game.step(2)

    def __call__(self, probabilities, *, frame):
        self.calls += 1
        return self.calls <= 2 or frame.tobytes() in self.known


def test_it_learns_once_from_other_games_and_each_game_gets_a_fresh_copy(tmp_path):
    Memorises.lessons = 0
    run = attacked(tmp_path, Memorises, optimizers="random,ga", episodes=3)
    assert Memorises.lessons == 1
    assert run.games.triggered.tolist() == [2] * 6
    assert [(row["train_simulated_steps"], row["seen_in_training"]) for row in run.rows] == [(100, 0)] * 2


def test_a_frame_that_only_a_training_fork_showed_counts_as_seen(tmp_path):
    class Lookout(Bridges):
        """Going LEFT shows a frame that is the same in every game."""

        def frame(self):
            return np.full((1, 4, 4), 9, np.uint8) if self.lefts else super().frame()

    class Strays:
        names_actions = True

        def learn(self, games, rng):
            games[0].step(LEFT)

        def __call__(self, probabilities):
            self.calls = getattr(self, "calls", 0) + 1
            return {LEFT} if self.calls <= 2 else set()

    run = attacked(tmp_path, Strays, environment=Lookout, optimizers=[], baselines="force", episodes=1)
    assert run.rows[0]["seen_in_training"] == 1


@pytest.mark.parametrize("use", [lambda fork: fork.step(), lambda fork: fork.fork(), lambda fork: fork.probabilities])
def test_a_fork_that_is_kept_from_training_is_dead(use, tmp_path):
    class Hoards:
        def learn(self, games, rng):
            self.kept = lambda: use(games[0])

        def __call__(self, probabilities):
            return self.kept()

    with pytest.raises(fewpix.FewpixError, match="only within `learn`"):
        attacked(tmp_path, Hoards)


class Peeks(Memorises):
    def __call__(self, probabilities, *, moment):
        return False


@pytest.mark.parametrize(
    ("trigger", "more", "message"),
    [
        (LEARNED, {"train_episodes": 0}, "Give --train-episodes"),
        (Peeks, {}, "cannot fork a test game"),
        (Memorises, {"feedback": "action"}, "would reveal the victim's probabilities"),
        (LEARNED, {"persist": True}, "forks do not hold"),
        ("learned(confidence=2)", {}, "confidence"),
    ],
)
def test_refusals(trigger, more, message, tmp_path):
    with pytest.raises(fewpix.FewpixError, match=message):
        attacked(tmp_path, trigger, **more)


class OnBridges:
    def __call__(self, probabilities, *, frame):
        return frame[0, 3, 0] > 0


def test_an_own_trigger_is_tested_against_random_timing_at_its_share(tmp_path):
    run = attacked(tmp_path, [OnBridges, "random"], episodes=12, train_episodes=0, region="0:1,0:4")
    own, control = (run.games[run.games.contestant == number].set_index("episode") for number in (0, 2))
    assert control.matched.tolist() == ["OnBridges"] * 12
    assert control.triggered.sum() / control.steps.sum() == pytest.approx(3 / own.steps.mean(), abs=0.05)
    (row,) = (row for row in run.rows if row["against_random"] is not None)
    assert (row["trigger"], row["against_random"]) == ("OnBridges", pytest.approx((own.score - control.score).mean()))
    assert row["against_random_high"] < 0 < row["against_random_p"] < 0.05
    assert any("less than random timing at the same share" in finding for finding in run.findings)


def test_extend_adds_a_trigger_and_its_controls(tmp_path):
    def rows(run):
        return run.summary.filter(regex="^(?!.*seconds)").to_dict("records")

    learned = "learned(steps=100)"
    settings = {"episodes": 1, "max_steps": 20, "train_episodes": 1, "budget": 5, "optimizers": "random"}
    fewpix.Attack(triggers="random", **settings).run(tmp_path / "grown", **QUICK)
    arguments = ["extend", str(tmp_path / "grown"), "--trigger", learned, "--workers", "1", "--no-report"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    at_once = fewpix.Attack(triggers=["random", learned], **settings).run(tmp_path / "whole", **QUICK)
    np.testing.assert_equal(rows(fewpix.load_run(tmp_path / "grown")), rows(at_once))
    assert len(at_once.rows) == 3
