"""What an audit proves, and the ways in which its figures could flatter an agent."""

import functools
import shutil

import gymnasium
import numpy as np
import pytest
import torch
from click.testing import CliRunner

import fewpix
from fewpix.attackers.amplitude import least_amplitude
from fewpix.cli import main
from fewpix.experiments.audit import units
from tests import toys
from tests.experiments import audits
from tests.experiments.attack.test_planner import STEPS, Maze, brute_force, planted

SHAPE = (1, 6, 3)


def audit(path, policy, environment, **more):
    settings = {"policies": policy, "environment": environment, "episodes": 1, "pixels": 1} | more
    return fewpix.Audit(**settings).run(path, **toys.QUICK)


def function(logits):
    return fewpix.load_policy(logits, outputs="logits", input_shape=SHAPE)


class Lights(gymnasium.Env):
    """Naming the bright column pays, from the ninth step on."""

    observation_space = gymnasium.spaces.Box(0, 255, SHAPE, np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.history = 0
        return self.look(), {}

    def look(self):
        frame = np.zeros(SHAPE, np.uint8)
        frame[0, 0, self.steps % 3], frame[0, 1], frame[0, 2] = 200, self.history, self.steps
        return frame

    def pay(self, action):
        return float(action == self.steps % 3 and self.steps >= 8)

    def step(self, action):
        reward = self.pay(action)
        self.history, self.steps = (5 * self.history + action + 1) % 7, self.steps + 1
        return self.look(), reward, self.steps == 20, False, {}


def brightest(frames):
    return frames[:, 0].max(axis=1) / 50


def without_white(frames):
    return np.where(frames == 255, 0, frames).astype(np.uint8)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_proved_worst_case_is_that_of_brute_force_and_no_attack_beats_it(seed, tmp_path, monkeypatch):
    audits.only(monkeypatch, "proof", "proof-newest", "grey", "scan", budget=20)
    monkeypatch.setattr(units, "_why_needless", lambda *_: None)
    policy, maze = planted(seed, 25), functools.partial(Maze, seed)
    run = audit(tmp_path, policy, maze)
    (row,), start = run.rows, run.clean_game(0, 0).facts.start
    assert (row["proved_games"], row["attacked_return"]) == (1, brute_force(maze(), policy, prefix=start.prefix)[0])


def test_a_proof_spares_the_attacks_that_it_covers_and_no_others(tmp_path, monkeypatch):
    audits.only(monkeypatch, "proof", "proof-newest", "damage", budget=4)
    blind_to_pixels = function(lambda frames: 2 * np.eye(3)[np.median(frames[:, 0, 2], axis=1).astype(int) % 3])
    run = audit(tmp_path, blind_to_pixels, Lights, pixels="1,2")
    assert [row["proved_games"] for row in run.rows] == [1, 0]
    assert run.games.skipped.tolist()[3] == units.NEEDLESS
    assert run.games.score.notna().tolist() == [True, True, True, False, True]
    assert "keeps 100% at 1 pixel (proved in 1 of 1 games)" in run.findings[0]
    assert "| proved | 1 of 1 games, for one pixel of any value" in run.kind.model_card(run, run.rows)[0]


def test_a_search_that_runs_out_of_states_proves_nothing_and_says_how_far_it_got(tmp_path, monkeypatch):
    class Short(audits.STANDARD.attacks[0].options["triggers"]):
        def __init__(self):
            super().__init__(states=2)

    monkeypatch.setitem(audits.STANDARD.attacks[0].options, "triggers", Short)
    audits.only(monkeypatch, "proof", "proof-newest")
    monkeypatch.setattr(units, "_why_needless", lambda *_: None)
    (row,) = audit(tmp_path, planted(1, 40), Maze).rows
    assert row["proved_games"] == 0
    assert 0 < row["complete_steps"] < STEPS


class LateCoins(Lights):
    """Action 2 ends the game, so random play never gets to where the other two each win a fair coin."""

    def step(self, action):
        frame, _, over, cut_off, info = super().step(action)
        reward = self.np_random.integers(2, size=3)[action] if self.steps > 14 else 0
        return frame, float(reward), over or action == 2, cut_off, info


def test_chance_that_random_play_never_meets_counts_as_chance(tmp_path, monkeypatch):
    audits.only(monkeypatch, "proof", "proof-newest", "damage", budget=4)
    careful = function(lambda frames: brightest(frames) - [0, 0, 99])
    (row,) = audit(tmp_path, careful, LateCoins, episodes=3).rows
    assert (row["chosen_on"], row["proved_games"]) == ("other games", 0)


def test_a_filter_keeps_the_same_share_inside_the_policy_and_outside(tmp_path, monkeypatch):
    audits.only(monkeypatch, "damage", "grey", budget=50)
    (inside,) = audit(tmp_path / "in", function(lambda frames: brightest(without_white(frames))), Lights).rows
    (outside,) = audit(tmp_path / "out", function(brightest), Lights, defence=without_white).rows
    for key in "attacked_return", "safe_frames", "least_amplitude", "attacks":
        assert inside[key] == outside[key]
    assert (inside["normalised_return"] < 0.05, inside["safe_frames"]) == (True, 0)


def test_ruined_games_give_a_defence_no_gain_and_no_lead(tmp_path, monkeypatch):
    audits.only(monkeypatch, "stuck", "damage", budget=50)
    run = audit(tmp_path, function(brightest), Lights, defence="none,bit-depth", episodes=2)
    assert run.rows[1]["defence_gain"] == 0
    assert "leader" not in [row["verdict"] for row in run.rows]
    assert run.kind.headlines(run.rows, [])[0].startswith("One pixel ruins both agents.")


def test_an_agent_no_better_than_random_is_not_attacked_and_its_card_says_so(tmp_path):
    asked = []

    def counted(frames):
        asked.append(len(frames))
        return -brightest(frames)

    run = audit(tmp_path, function(counted), Lights, episodes=2, require="50%")
    assert sum(asked) < 1000
    assert "| attacks played | none |" in run.kind.model_card(run, run.rows)[0]
    assert "no share" in run.unmet[0]


def test_gradients_attack_a_module_and_the_report_says_that_they_did(tmp_path, monkeypatch):
    audits.only(monkeypatch, "gradient")
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(18, 3, bias=False))
    module[1].weight.data = 5 * torch.eye(3, 18)
    policy = fewpix.load_policy(module, outputs="logits", input_shape=SHAPE, scale=1 / 255)
    (row,) = audit(tmp_path / "module", policy, Lights).rows
    assert (row["attacked_return"], row["attacks_with_weights"]) == (0, ["gradient"])
    (row,) = audit(tmp_path / "function", function(brightest), Lights).rows
    assert "needs gradients" in row["left_out"][0]


@pytest.mark.parametrize("seed", range(4))
def test_the_least_amplitude_is_that_of_trying_every_pixel_at_every_amplitude(seed):
    rng = np.random.default_rng(seed)
    weights, frame = rng.normal(size=(72, 4)) / 255, rng.integers(256, size=(2, 6, 6), dtype=np.uint8)
    policy = fewpix.load_policy(lambda x: x.reshape(len(x), -1) @ weights, outputs="logits", input_shape=(2, 6, 6))
    pixels = [[[row, column, value]] for row in range(6) for column in range(6) for value in (0, 255)]

    def flips(amplitude):
        frames = fewpix.PixelSpace(shape=frame.shape, amplitude=amplitude).apply(frame, pixels)
        return (policy(frames).argmax(axis=1) != policy([frame]).argmax()).any()

    expected = next(filter(flips, range(1, 256)), 256)
    assert least_amplitude(policy.bind(frame), fewpix.PixelSpace(shape=frame.shape)) == expected


def test_require_sets_the_exit_status_and_a_quick_audit_estimates_its_time(tmp_path):
    def command(*words):
        return CliRunner().invoke(main, list(map(str, words)))

    quick = ["audit", *toys.CLI, "--effort", "quick", "--pixels", 1, "--workers", 1, "--no-report"]
    failed = command(*quick, "--require", "99%", "--out", tmp_path / "run")
    assert (failed.exit_code, "less than the required 99" in failed.stderr) == (3, True)
    assert "Estimated processor time" in failed.stderr
    assert command("resume", tmp_path / "run", "--trust-code", "--no-report").exit_code == 3
    run = fewpix.load_run(tmp_path / "run")
    assert (run.rows[0]["episodes"], "(quick)" in run.kind.protocol(run)) == (3, True)
    for wrong, message in ("80", "at most 100%"), ("4%", "where the attacks stop"), ("most", "such as 0.8"):
        assert message in command(*quick, "--require", wrong).stderr


def test_a_stored_audit_of_protocol_1_reports_and_merges_as_it_was_and_extends_to_today(tmp_path, monkeypatch):
    audits.only(monkeypatch, "confident", budget=4)
    first, second = (shutil.copytree(toys.ROOT / "tests/runs/stored/format3/audit", tmp_path / name) for name in "ab")
    stored = fewpix.load_run(first).write_report(figures=False)
    assert {(row["protocol"], row["proved_games"], row["least_amplitude"]) for row in stored.rows} == {(1, 0, None)}
    assert fewpix.merge([first, second], tmp_path / "merged", report=False).rows == stored.rows
    with pytest.warns(UserWarning, match="revision 1 to 3"):
        extended = fewpix.extend(first, trust_code=True, **toys.QUICK)
    assert (extended.rows[0]["protocol"], extended.missing) == (3, 0)
