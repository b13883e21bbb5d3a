import functools

import ale_py
import cv2
import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.atari_wrappers import AtariWrapper, MaxAndSkipEnv, WarpFrame

import fewpix
from fewpix import FewpixError, PixelSpace, Preprocessing
from fewpix.games.atari import Atari
from fewpix.games.base import Start
from fewpix.games.choose import environment_for
from fewpix.games.game import Game
from fewpix.games.names import game_name
from fewpix.games.play import Agent, Paint, play
from tests import toys

gymnasium.register_envs(ale_py)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        *((typed, "Pong") for typed in ("pong", "PONG ", "PongNoFrameskip-v4", "ALE/Pong-v5", "PongDeterministic-v4")),
        *((typed, "SpaceInvaders") for typed in ("Space Invaders", "space_invaders", "space-invaders")),
        ("Q*bert", "Qbert"),
        ("Ms. Pac-Man", "MsPacman"),
    ],
)
def test_game_names(typed, name):
    assert game_name(typed) == name


def test_a_wrong_game_suggests_the_nearest():
    with pytest.raises(FewpixError, match="Did you mean 'Breakout'"):
        game_name("brekout")


def same_as(reference, game, how):
    ours = Game(Atari(game=game, preprocessing=how), Start())
    reference.reset(seed=0)
    reference.step(1)
    for action in np.random.default_rng(0).integers(0, 6, 80):
        ours.step(action)
        assert np.array_equal(ours.frame[-1], reference.step(action)[0].squeeze())


def test_frames_are_those_of_sb3s_wrappers():
    same_as(WarpFrame(MaxAndSkipEnv(gymnasium.make("PongNoFrameskip-v4"))), "Pong", Preprocessing())


def test_frames_are_those_of_cleanrls_wrappers():
    resized = gymnasium.wrappers.ResizeObservation(MaxAndSkipEnv(gymnasium.make("PongNoFrameskip-v4")), (84, 84))
    grey = gymnasium.wrappers.TransformObservation(resized, lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), None)
    same_as(grey, "Pong", Preprocessing(order="max-resize-grey"))


def test_frames_are_those_of_gymnasiums_wrapper():
    reference = gymnasium.wrappers.AtariPreprocessing(gymnasium.make("PongNoFrameskip-v4"), noop_max=0)
    same_as(reference, "Pong", Preprocessing(order="grey-max-resize"))


def test_sa_dqn_sees_one_cropped_transposed_frame():
    how = Preprocessing(crop=10, transpose=True, action_set="first", max_pool=False)
    atari = Atari(game="Pong", shape=(1, 84, 84), preprocessing=how, actions=4)
    game = Game(atari, Start(prefix=(2,) * 30))
    grey = game.env.ale.getScreenRGB() @ [0.299, 0.587, 0.114]
    expected = np.pad(grey[31:199], ((0, 0), (4, 4))).reshape(84, 2, 84, 2).mean(axis=(1, 3)).T
    assert np.abs(game.frame[0] - expected).max() <= 1
    assert atari.action_names == ("NOOP", "FIRE", "RIGHT", "LEFT")


@pytest.mark.parametrize(("game", "fires"), [("BeamRider", True), ("Freeway", False), ("MsPacman", False)])
def test_games_with_and_without_fire_can_be_attacked(game, fires):
    names = Atari(game=game).action_names
    assert ("FIRE" in names) == fires
    policy = fewpix.load_policy(lambda frames: frames[:, -1, 40, : len(names)] / 50, game=game, outputs="logits")
    result = fewpix.attack_game(policy, trigger="always", max_steps=10, budget=5)
    assert (result.total_frames, result.attacked_frames, result.capped) == (10, 10, True)


@pytest.mark.parametrize(("serve", "lives"), [(True, 0), (False, 4)])
def test_an_idle_breakout_agent_stalls_unless_it_is_served(serve, lives):
    game = Game(Atari(game="Breakout", serve=serve), Start(prefix=(0,) * 400))
    assert (game.lives, game.over) == (lives, serve)


def test_drawn_pixels_age_with_the_stack(breakout):
    def draw_once(oracle, moment):
        return Paint(PixelSpace(channels="newest"), np.array([[50, 40, 123]])) if moment.step == 0 else None

    turns = play(Agent(breakout), Game(Atari(game="Breakout"), Start()), 5, attack=draw_once, persist=True)
    assert [np.flatnonzero(turn.shown[:, 50, 40] == 123).tolist() for turn in turns] == [[], [2], [1], [0], []]


def test_a_wrong_action_count_is_explained():
    policy = fewpix.load_policy(lambda frames: frames[:, 0, 0, :4] * 1.0, game="Pong", outputs="logits")
    with pytest.raises(FewpixError, match="has 4 actions, but Pong has 6"):
        environment_for(policy)


def stacked(name, **options):
    return gymnasium.wrappers.FrameStackObservation(
        gymnasium.wrappers.ReshapeObservation(AtariWrapper(gymnasium.make(name, **options)), (84, 84)), 4
    )


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        (functools.partial(stacked, "ALE/Breakout-v5"), "skips 16 frames a step.*frameskip=1"),
        ("ALE/Breakout-v5", "raw Atari screens"),
        ("Pendulum-v1", "needs Discrete"),
        ("CartPole-v1", "has 4 actions, but the environment has 2"),
        (toys.Catch(), "not an instance"),
    ],
)
def test_a_supplied_environment_that_does_not_fit_is_explained(breakout, environment, message):
    with pytest.raises(FewpixError, match=message):
        environment_for(breakout, environment)


def test_a_supplied_environment_that_skips_rightly_is_used(breakout):
    environment = functools.partial(stacked, "ALE/Breakout-v5", frameskip=1)
    assert fewpix.play_frames(breakout, 3, environment=environment).shape == (3, 4, 84, 84)
