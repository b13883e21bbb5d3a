"""A preset gives a library's frames, byte for byte. The library itself is the reference."""

import ale_py
import cv2
import gymnasium
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from gymnasium import wrappers
from stable_baselines3.common import atari_wrappers, vec_env

import fewpix
from fewpix import FewpixError, Preprocessing
from fewpix.games.atari import Atari, game_facts
from fewpix.games.base import Start
from fewpix.games.environments import environment_for

gymnasium.register_envs(ale_py)
FIRE = 1


def single(env):
    return env.reset()[0], lambda action: env.step(action)[0]


def skipping(game):
    return atari_wrappers.MaxAndSkipEnv(gymnasium.make(f"{game}NoFrameskip-v4"))


def ale_vector(game, **options):
    env = AtariVectorEnv(game.lower(), 1, num_threads=1, noop_max=0, use_fire_reset=False, **options)
    return env.reset()[0][0], lambda action: env.step(np.array([action]))[0][0]


def envpool(game):
    library = pytest.importorskip("envpool", reason="envpool is too large for the test extras")
    env = library.make(f"{game}-v5", "gymnasium", num_envs=1, noop_max=1, use_fire_reset=False)
    return env.reset()[0][0], lambda action: env.step(np.array([action]))[0][0]


def gymnasiums(game):
    env = wrappers.AtariPreprocessing(gymnasium.make(f"{game}NoFrameskip-v4"), noop_max=0)
    return single(wrappers.FrameStackObservation(env, 4))


def sb3(game):
    env = vec_env.DummyVecEnv([lambda: atari_wrappers.WarpFrame(skipping(game))])
    env = vec_env.VecTransposeImage(vec_env.VecFrameStack(env, 4))
    return env.reset()[0], lambda action: env.step([action])[0][0]


def cleanrl(game):
    """CleanRL's GrayScaleObservation left gymnasium in version 1.0. It called OpenCV."""
    env = wrappers.ResizeObservation(skipping(game), (84, 84))
    space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    env = wrappers.TransformObservation(env, lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), space)
    return single(wrappers.FrameStackObservation(env, 4))


def ported_cleanrl(game):
    env = wrappers.GrayscaleObservation(wrappers.ResizeObservation(skipping(game), (84, 84)))
    return single(wrappers.FrameStackObservation(env, 4))


def load(game="Qbert", **options):
    actions = len(game_facts(game.removesuffix("-v5")).actions)
    return fewpix.load_policy(lambda frames: frames[:, 0, 0, :actions] * 1.0, game=game, outputs="logits", **options)


@pytest.mark.parametrize(
    ("library", "options", "noops"),
    [
        (ale_vector, {"preprocessing": "ale-vector"}, 0),
        (envpool, {"preprocessing": "envpool"}, 1),
        (gymnasiums, {"preprocessing": "gymnasium"}, 0),
        (sb3, {"preprocessing": "sb3"}, 0),
        (cleanrl, {"preprocessing": "cleanrl"}, 0),
        (ported_cleanrl, {"preprocessing": "cleanrl", "screen": "fewpix_policies.screens:gymnasium_resize_grey"}, 0),
    ],
)
def test_every_stack_is_the_librarys_from_the_first_until_after_a_lost_life(library, options, noops):
    """Seaquest's flickering colours tell all the orders apart."""
    _, step = library("Seaquest")
    with environment_for(load("Seaquest", **options)).make(Start(noops=noops)) as env:
        ours, info = env.reset()
        assert np.array_equal(ours, step(FIRE))
        since_lost_life = 0
        while since_lost_life < 10:
            action = 5 if env.ale.getEpisodeFrameNumber() % 200 < 150 else 2  # dive, and surface with no diver
            ours, _, _, _, info = env.step(action)
            theirs = step(action)
            assert np.array_equal(ours, step(FIRE) if info["pushed"] == 2 else theirs)
            since_lost_life += info["lives"] < 4


def test_a_preset_in_colour():
    _, step = ale_vector("Seaquest", grayscale=False)
    policy = load("Seaquest", preprocessing="ale-vector", colour=True, input_shape=(12, 84, 84))
    with environment_for(policy).make(Start()) as env:
        env.reset()
        step(FIRE)
        for _ in range(40):
            assert np.array_equal(env.step(5)[0], np.moveaxis(step(5), -1, 1).reshape(12, 84, 84))


def test_a_field_overrides_a_preset_and_a_preset_overrides_the_file():
    policy = fewpix.load_policy("bundled:breakout", preprocessing="ale-vector", first_stack="repeat", sticky=0.1)
    assert policy.preprocessing == Preprocessing(order="grey-max-resize", sticky=0.1)
    assert policy.info.options["preprocessing"] == "ale-vector"
    assert fewpix.load_policy(policy, preprocessing="cleanrl").preprocessing.order == "max-resize-grey"


def test_wrong_presets_are_refused():
    with pytest.raises(FewpixError, match="Did you mean 'ale-vector'"):
        load(preprocessing="ale_vector")
    with pytest.raises(FewpixError, match="cuts off Carnival's screen"):
        load("Carnival", preprocessing="envpool")


@pytest.mark.parametrize(("game", "count"), [("Skiing", 9), ("LostLuggage", 9), ("Freeway", 18)])
def test_the_full_action_set_is_gymnasiums(game, count):
    names = gymnasium.make(f"ALE/{game}-v5", full_action_space=True).unwrapped.get_action_meanings()
    full = Preprocessing(action_set="full")
    assert list(Atari(game=game, preprocessing=full, actions=count).action_names) == names
    assert len(Atari(game=game, preprocessing=full, actions=18).action_names) == 18


def test_nine_actions_in_skiing_suggest_the_full_set():
    with pytest.raises(FewpixError, match="action_set=full if it was trained with all 9"):
        _ = Atari(game="Skiing", actions=9).action_names
