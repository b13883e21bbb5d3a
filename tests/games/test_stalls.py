"""A game that loops without reward is ended, keeps its score, and does not count the loop in its means."""

import numpy as np
import pytest

import fewpix
from fewpix.games.base import Start
from fewpix.games.environments import environment_for
from fewpix.games.play import Game, Player, play
from tests.experiments.attack.test_lookahead import Bridge, walker
from tests.toys import QUICK


@pytest.fixture(autouse=True)
def short_stall(monkeypatch):
    for module in ("games.play", "experiments.clean_games", "experiments.stuck.units"):
        monkeypatch.setattr(f"fewpix.{module}.STALL", 30)


def waits(frames):
    """It never serves again, so Breakout stands still once the first ball is lost."""
    return np.tile([3.0, 0, 0, 0], (len(frames), 1))


def idler():
    return fewpix.load_policy(waits, input_shape=(4, 84, 84), outputs="logits", game="Breakout")


def test_the_loop_is_ended_and_is_no_part_of_the_clean_game(tmp_path):
    settings = {"policies": idler(), "serve": False, "episodes": 1, "optimizers": "random", "budget": 1}
    run = fewpix.Attack(**settings, triggers="always").run(tmp_path / "run", **QUICK)
    frames = [
        turn.shown.tobytes()
        for turn in play(
            Player(idler()), Game(environment_for(idler(), serve=False), Start(noops=run.clean.noops[0])), 99
        )
    ]
    last_new = max(map(frames.index, frames))
    assert (run.clean.steps[0], run.games.steps[0]) == (last_new, last_new + 30)
    (row,) = run.rows
    assert [row[f"{ending}_games"] for ending in ("stalled", "stalled_clean", "capped", "capped_clean")] == [1, 1, 0, 0]
    assert any("1 clean and 1 attacked games were ended after" in note for note in run.notes)
    assert fewpix.replay(run.path, steps=1).clean_return == row["clean_return"]


def test_a_game_that_goes_on_is_not_ended():
    game = fewpix.attack_game("bundled:breakout", max_attacks=0, max_steps=100)
    assert (game.clean_frames, game.total_frames) == (100, 100)


def test_an_own_environment_may_pay_after_a_long_blank(tmp_path):
    class Late(Bridge):
        def step(self, action):
            frame, _, over, cut_off, info = super().step(0)
            return frame, float(cut_off), over, cut_off, info

    policy = fewpix.load_policy(walker, input_shape=(1, 4, 4), outputs="logits")
    assert fewpix.attack_game(policy, environment=Late, max_attacks=0).clean_return == 1
