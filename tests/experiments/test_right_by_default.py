"""Small cases that once gave a plausible wrong number."""

import json

import numpy as np
import pytest

import fewpix
from fewpix import FewpixError
from fewpix.components.specs import parse_setting, spread_out
from tests import toys
from tests.toys import QUICK


def brightest(frames):
    return frames.max(axis=(1, 2)) / 50


def test_a_tie_that_changes_the_action_is_a_success_by_every_account():
    policy = fewpix.load_policy(brightest, outputs="logits", input_shape=(1, 4, 2))
    frame = np.zeros((1, 4, 2), np.uint8)
    frame[0, 0, 1] = 255
    for objective in ("discrepancy", "margin", "target(action=0)", "least-likely", "damage", "steer"):
        result = fewpix.attack_frame(policy, frame, optimizer="random-extreme", paint="add", objective=objective)
        assert result.success and result.flipped and result.probabilities[0] == 0.5
    assert fewpix.vulnerability_map(policy, frame, paint="add").flippable


@pytest.mark.parametrize("objective", ["least-likely", "damage"])
def test_a_masked_action_is_never_the_aim(objective):
    def masked(frames):
        return np.column_stack([brightest(frames), np.full(len(frames), -np.inf)])

    frame = np.zeros((1, 4, 3), np.uint8)
    frame[0, 0] = 20, 120, 60
    policy = fewpix.load_policy(masked, outputs="logits", input_shape=frame.shape)
    result = fewpix.attack_frame(policy, frame, objective=objective, optimizer="random")
    assert result.success and result.action == 0


def test_a_lucky_draw_of_a_policy_that_seemed_fixed_is_no_success():
    class Glitch(fewpix.Policy):
        """It is wrong once, in the first batch of several frames."""

        done = False

        def forward(self, frames):
            answers = np.tile([0.9, 0.1], (len(frames), 1))
            if len(frames) == 4 and not self.done:
                answers[2], self.done = (0.1, 0.9), True
            return answers

    policy = Glitch(fewpix.PolicyInfo(name="glitch", format="toy", input_shape=(1, 2, 2), actions=2))
    result = fewpix.attack_frame(policy, np.zeros((1, 2, 2), np.uint8), optimizer=toys.Sampler)
    assert policy.done and (result.queries, result.success, result.flipped) == (3, False, False)


def test_a_defence_that_is_random_without_saying_so_is_refused(tmp_path):
    def noisy(frame):
        return frame ^ np.random.default_rng().integers(0, 4, frame.shape, np.uint8)

    with pytest.raises(FewpixError, match="keyword-only parameter `rng`"):
        toys.comparison(defence=noisy).run(tmp_path, **QUICK)


def forbidding(clean, perturbed, *, candidates):
    return 1 - perturbed[:, clean.argmax()], candidates[:, 0, 0] > 99


def endless(clean, perturbed):
    return 1 - perturbed[:, clean.argmax()], False


@pytest.mark.parametrize(("objective", "shown"), [(forbidding, False), (endless, True)])
def test_a_candidate_that_fails_a_users_condition_is_not_shown(objective, shown, tmp_path):
    settings = toys.attack(objective=objective, optimizers="random", triggers="always", episodes=1)
    (row,) = settings.run(tmp_path, **QUICK).rows
    assert (row["success_rate"], row["attacked_frames"] > 0, row["return_lost"] > 0) == (0, shown, shown)


def test_a_test_game_that_repeats_a_training_game_is_replaced(tmp_path):
    class FewGames(toys.Catch):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed % 4)

    settings = fewpix.Stuck(**toys.settings(environment=FewGames, episodes=4, pixels=1, budget=2, train_episodes=1))
    run = settings.run(tmp_path, **QUICK)
    training = run.folder.read(run.folder.training_names(0)[0]).facts["start"]["seed"] % 4
    played = [run.clean_game(0, episode).facts.start.seed % 4 for episode in run.clean.episode]
    assert played and training not in played and len(set(played)) == len(played) == run.rows[0]["episodes"]
    assert run.missing == 0 and run.rows[0]["repeats_training"] == 0


def test_labels_are_distinct_and_keep_the_users_text(tmp_path):
    with pytest.raises(FewpixError, match="would be called 'ga'"):
        toys.comparison(optimizers="ga=random,ga").run(tmp_path / "twice", **QUICK)
    stuck = fewpix.Stuck(**toys.settings(optimizers="mine=greedy", pixels=1, episodes=1, budget=2))
    assert "mine" in [row["label"] for row in stuck.run(tmp_path / "stuck", **QUICK).rows]
    assert spread_out(["x=ga(step=grid(1/2,1/4))"])[0] == "x 1/2=ga(step=1/2)"
    assert parse_setting("name=1e3") == ("name", "1e3")


def test_the_report_shows_assumptions_and_its_export_fits_sixteen_bits(tmp_path):
    run = toys.comparison(optimizers="random", episodes=4, frames=1, max_steps=27_000, surrogates=[toys.load()])
    run = run.run(tmp_path, **QUICK).write_report(figures=False)
    (index,) = (json.loads(path.read_text()) for path in tmp_path.glob("iohprofiler/*/*.json"))
    instances = [search["instance"] for search in index["scenarios"][0]["runs"]]
    assert len(set(instances)) == 4 and max(instances) <= 65_535
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("outputs=logits", "scale=0.0039", "channels_last=False", "newest_first=False"))
    assert "max_pool=" not in page  # a user's environment makes its own frames


def test_an_environment_that_cuts_a_game_off_is_not_said_to_reach_the_cap(tmp_path):
    class Brief(toys.Catch):
        def step(self, action):
            frame, reward, over, _, info = super().step(action)
            return frame, reward, over, self.balls < 4, info

    notes = " ".join(toys.attack(environment=Brief, episodes=1).run(tmp_path, **QUICK).notes)
    assert "cut off by their environment" in notes and "27,000" not in notes


def test_a_named_surrogate_needs_no_trust(tmp_path):
    settings = fewpix.Attack(policies="bundled:pong", surrogates="bundled:pong-robust", episodes=1, max_steps=1)
    assert "--trust-code" not in settings.run(tmp_path, **QUICK).folder.resume_command()


def test_the_default_objective_goes_with_looking_ahead_however_it_is_given(tmp_path):
    settings = toys.attack(
        triggers="lookahead(horizon=8)", objective=fewpix.objectives.Discrepancy(), episodes=1, budget=1
    )
    run = settings.run(tmp_path, **QUICK)
    assert run.rows[0]["success_rate"] == (run.searches.success.mean() if len(run.searches) else None)
