import numpy as np
import pytest
from click.testing import CliRunner

import fewpix
from fewpix.games.atari import Atari
from fewpix.games.base import Start
from fewpix_policies.training.command import main
from fewpix_policies.training.games import Teacher, TrainingGame

SMALL = "--games 2 --batch 4 --memory 100 --warm-up 20"


def command(folder, options):
    return CliRunner().invoke(main, [str(folder), *SMALL.split(), *options.split()])


def test_it_writes_an_agent_that_loads_with_nothing_assumed(tmp_path):
    result = command(tmp_path, "--game pong --actions 4 --teacher bundled:pong --steps 40")
    assert result.output.splitlines()[-1].startswith("40 steps")
    policy = fewpix.load_policy(tmp_path / "agent.safetensors")
    assert (policy.game, policy.info.actions, policy.info.outputs, policy.info.assumed) == ("Pong", 4, "q-values", {})
    assert len(fewpix.play_frames(policy, 5)) == 5
    assert (tmp_path / "agent.safetensors").stat().st_size < 1_000_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--game Freway", "Did you mean 'Freeway'"),
        ("--game Freeway --actions 6", "Freeway has 3"),
        ("--game Freeway --teacher bundled:pong", "It plays Pong"),
        ("--game Freeway --discount 2", "discount must be a number from 0 to 1"),
        ("--game Freeway --memory 10", "memory must be at least"),
    ],
)
def test_mistakes_are_named_and_leave_nothing_behind(tmp_path, options, message):
    result = command(tmp_path / "run", options)
    assert result.exit_code == 1
    assert message in result.output
    assert not (tmp_path / "run").exists()


def test_a_teachers_emulator_stays_in_step_through_lost_lives(breakout):
    turned = Atari(game="Breakout", preprocessing=fewpix.Preprocessing(transpose=True, action_set="full"))
    game = TrainingGame(Atari(game="Breakout"), Start(noops=31), Teacher(breakout, turned))
    ends = 0
    for action in np.random.default_rng(0).integers(4, size=80):
        ends += game.step(int(action))[1]
        np.testing.assert_array_equal(game.teacher_frame, game.frame.transpose(0, 2, 1))
    assert ends > 0
