"""Which games a run plays, what it pairs, and what it says about them."""

import gymnasium
import numpy as np
import pytest

import fewpix
from tests import toys
from tests.release import toys as exact
from tests.toys import QUICK

COLLIDING = {"policies": exact.Counter(), "environment": exact.FewGames, "max_steps": 30, "max_attacks": 0}


@pytest.fixture
def attack(tmp_path_factory):
    return lambda **settings: fewpix.Attack(**settings).run(tmp_path_factory.mktemp("run"), **QUICK)


@pytest.mark.parametrize("seed", [11, 12, 21])
def test_an_episode_does_not_depend_on_how_many_follow(attack, seed):
    few, many = (attack(**COLLIDING | {"environment": exact.Rails}, seed=seed, episodes=n).clean for n in (3, 6))
    assert few.prefix.any()
    assert few.drop(columns="repeatable").equals(many[:3].drop(columns="repeatable"))


def test_a_lost_game_makes_the_run_partial_and_pairs_nothing_wrongly(attack):
    run = attack(**COLLIDING, episodes=4)
    rows, lost = toys.untimed(run.rows), list(run.path.glob("units/*clean1.npz"))
    for file in lost:
        file.unlink()
    partial = fewpix.load_run(run.path)
    assert partial.missing >= len(lost) > 0
    assert "partial" in partial.notes[0]
    assert partial.rows[0]["return_lost"] == 0
    objects = {name: COLLIDING[name] for name in ("policies", "environment")}
    assert toys.untimed(fewpix.resume(run.path, **objects, **QUICK).rows) == rows


def test_the_prefixs_share_of_the_score_is_shown(attack):
    run = attack(**COLLIDING, episodes=4)
    by_the_agent = run.clean.score - run.clean.prefix_score
    assert run.rows[0]["prefix_return"] == run.clean.prefix_score.mean() > 5
    assert by_the_agent.max() <= 30
    assert any("scored in the games' prefixes" in note for note in run.notes)


def test_an_environment_that_ignores_its_seed_is_noticed(attack):
    class Unseeded(toys.Catch):
        def step(self, action):
            frame, reward, *rest = super().step(action)
            return frame, reward * np.random.default_rng().random(), *rest

    def warned(environment):
        notes = attack(**toys.settings(environment=environment), episodes=1, max_attacks=0).notes
        return any("paired games differ before any attack" in note for note in notes)

    assert warned(Unseeded)
    assert not warned(toys.Catch)


class NanReward(toys.Catch):
    def step(self, action):
        frame, _, *rest = super().step(action)
        return frame, np.nan, *rest


class FourValues(toys.Catch):
    def step(self, action):
        return super().step(action)[:4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"environment": NanReward}, "a reward of nan"),
        ({"environment": FourValues}, "gymnasium's five values"),
        ({"triggers": lambda probabilities: None}, "must return True or False, not None"),
        ({"triggers": lambda probabilities: probabilities > 0.5}, "must return True or False, not 3 values"),
    ],
)
def test_what_cannot_be_a_reward_or_a_decision_is_named(attack, settings, message):
    with pytest.raises(fewpix.FewpixError, match=message):
        attack(**toys.settings(**settings), episodes=1)


def test_thresholds_are_conditions_and_triggers_are_rivals(attack):
    run = attack(**toys.settings(), thresholds="0,1", triggers="entropy,random", episodes=6, budget=3, max_steps=16)
    assert [(row["threshold"], row["rank"]) for row in run.rows] == [(0, 1), (0, 2), (1, 1), (1, 2)]
    assert [table.title[-11:] for table in run.text_tables] == ["reshold 0.0", "reshold 1.0"]
    assert not any("margin is significant" in finding for finding in run.findings)


def test_intervals_stay_within_what_is_possible(attack):
    (row,) = attack(**toys.settings(), optimizers="ga", triggers="always", episodes=2, budget=2).rows
    assert row["attacked_return_low"] == 0 < row["attacked_return"] < row["attacked_return_high"]
    assert (row["clean_return"], row["clean_return_low"], row["clean_return_high"]) == (6, None, None)


class Corridor(gymnasium.Env):
    """Two black frames. Action 0 pays."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(0, 255, (2, 3, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        return np.zeros((2, 3, 3), np.uint8), {}

    def step(self, action):
        return np.zeros((2, 3, 3), np.uint8), float(action == 0), False, False, {}


def dazzled(frames):
    return np.stack([np.ones(len(frames)), frames.max(axis=(1, 2, 3)) / 50], axis=1)


@pytest.mark.parametrize(("max_attacks", "attacked", "flipped"), [(1, 1, 2), (None, 3, 6)])
def test_lingering_pixels_flip_against_the_unattacked_frame(attack, max_attacks, attacked, flipped):
    policy = fewpix.load_policy(dazzled, outputs="logits", input_shape=(2, 3, 3))
    settings = {"triggers": "always", "episodes": 1, "max_steps": 6, "persist": True, "max_attacks": max_attacks}
    run = attack(policies=policy, environment=Corridor, **settings)
    (row,) = run.rows
    assert (row["attacked_frames"], row["flipped_frames"], row["return_lost"]) == (attacked, flipped, flipped)
    assert row["flip_rate"] == 1
    assert fewpix.replay(run.path, environment=Corridor).attacked_return == 6 - flipped


class GrudgingOracle(fewpix.Oracle):
    def __init__(self, frame, space, network):
        super().__init__(frame, space)
        self._network, self._clean = network, network(frame[None])[0]

    def respond(self, edits):
        return self._network(edits.apply(self.frame))


class Grudging(fewpix.Policy):
    """Recurrent: it is confident of action 0, less so for every bright frame that it has ever seen."""

    recurrent = True

    def __init__(self):
        super().__init__(fewpix.PolicyInfo(name="grudging", format="toy", input_shape=(2, 3, 3), actions=2))

    def forward(self, frames):
        return self._with(frames, None)

    def _with(self, frames, state):
        doubt = np.minimum(0.1 + 0.6 * (frames.max(axis=(1, 2, 3)) > 0) + (0 if state is None else state[0]), 0.9)
        return np.stack([1 - doubt, doubt], axis=1)

    def bind(self, frame, *, space=None, state=None):
        return GrudgingOracle(np.asarray(frame), space, lambda frames: self._with(frames, state))

    def next_state(self, frame, state):
        return np.float32([0.01 + 0.25 * frame.any()]) + (0 if state is None else state)


def test_a_recurrent_state_moves_on_with_what_the_agent_really_saw(attack):
    run = attack(policies=Grudging(), environment=Corridor, triggers="always", episodes=1, max_steps=6, max_attacks=2)
    steps = toys.unit(run).tables["steps"]
    assert steps["probabilities"][:4, 1] == pytest.approx([0.1, 0.36, 0.62, 0.63])
    assert (run.rows[0]["clean_return"], run.rows[0]["attacked_return"]) == (6, 0)
    assert fewpix.replay(run.path, environment=Corridor).attacked_return == 0


def test_a_comparison_searches_each_frame_from_its_own_state(tmp_path):
    settings = {"optimizers": "random-extreme", "initializers": "random", "trigger": "always", "episodes": 1}
    run = fewpix.Comparison(policies=Grudging(), environment=Corridor, max_steps=4, **settings).run(tmp_path, **QUICK)
    assert np.stack(run.searches.probabilities)[:, 1] == pytest.approx([0.7, 0.71, 0.72, 0.73])


def test_the_newest_frame_of_a_colour_policy_is_not_its_last_channel(attack):
    policy = fewpix.load_policy(
        lambda frames: frames[:, 0, 0, :4] / 9, game="Breakout", outputs="logits", colour=True, input_shape=(6, 84, 84)
    )
    with pytest.raises(fewpix.FewpixError, match="sees each screen as several channels"):
        attack(policies=policy, persist=True)


def test_random_play_has_several_games_from_each_episodes_own_start(tmp_path):
    settings = fewpix.Stuck(policies="bundled:bankheist", candidate="0,0,0", episodes=6, max_steps=20)
    run = settings.run(tmp_path / "run", **QUICK)
    assert run.clean.prefix_score.max() > 0
    assert (run.clean.random_score >= run.clean.prefix_score).all()
    assert run.rows[0]["random_return"] == pytest.approx(run.clean.random_score.mean(skipna=False))


def test_the_error_of_random_play_falls_with_more_episodes(tmp_path):
    def interval_width(episodes):
        run = toys.attack(optimizers=[], baselines="force", triggers="always", episodes=episodes)
        run = run.run(tmp_path / str(episodes), **QUICK)
        assert run.clean.random_score.notna().all()
        assert (run.clean.random_score % 1 > 0).any()  # each is a mean of several whole scores
        return run.rows[0]["normalised_return_high"] - run.rows[0]["normalised_return_low"]

    assert interval_width(16) < interval_width(4) / 2
