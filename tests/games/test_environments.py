import functools

import ale_py
import cv2
import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.atari_wrappers import AtariWrapper

import fewpix
from fewpix import FewpixError, PixelSpace, Preprocessing
from fewpix.games.atari import Atari, _idle, game_facts
from fewpix.games.base import Start
from fewpix.games.environments import custom_environment, environment_for
from fewpix.games.names import game_name, rom_id, score_bounds
from fewpix.games.play import Game, Paint, Player, play
from fewpix_policies import screens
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


# Screens of every height, a PAL palette, and the two games that load in mid-frame.
VARIED_GAMES = ["Breakout", "Seaquest", "Enduro", "Qbert", "Tetris", "Carnival", "Pooyan", "JourneyEscape", "AirRaid"]


def history(atari, seed, steps=40):
    """The frames and scores of a game of random actions, and of a fork on every step."""
    game, seen = Game(atari, Start(seed=seed, noops=seed)), []
    with game.env:
        for action, other in np.random.default_rng(seed).integers(len(atari.action_names), size=(steps, 2)):
            fork = game.fork()
            fork.step(other)
            game.step(action)
            seen += [(one.frame.tobytes(), one.score, one.lives) for one in (fork, game)]
    return seen


@pytest.mark.parametrize("game", VARIED_GAMES)
def test_palette_indices_give_the_frames_that_opencv_makes_of_whole_screens(game, monkeypatch):
    surfaces = [
        Atari(game=game),
        Atari(game=game, preprocessing=Preprocessing(order="grey-max-resize")),
        Atari(game=game, preprocessing=Preprocessing(max_pool=False)),
        Atari(game=game, shape=(2, *game_facts(game).screen)),
    ]
    quick = [history(atari, seed) for seed, atari in enumerate(surfaces)]
    monkeypatch.setattr("fewpix.games.atari._shrinker", lambda atari: None)
    assert quick == [history(atari, seed) for seed, atari in enumerate(surfaces)]


@pytest.mark.parametrize("game", ["Breakout", "Seaquest", "Qbert", "Tetris"])
def test_a_used_emulator_plays_as_a_new_one(game):
    game_facts(game)
    _idle.cache_clear()
    on_new = history(Atari(game=game), 1)
    history(Atari(game=game), 2, 300)
    assert len(_idle(rom_id(game))) == 2
    assert history(Atari(game=game), 1) == on_new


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

    turns = play(Player(breakout), Game(Atari(game="Breakout"), Start()), 5, attack=draw_once, persist=True)
    assert [np.flatnonzero(turn.shown[:, 50, 40] == 123).tolist() for turn in turns] == [[], [2], [1], [0], []]


def looking(shape, actions=4, game="Breakout", **options):
    return fewpix.load_policy(
        lambda frames: frames[:, 0, 0, :actions] * 1.0, game=game, outputs="logits", input_shape=shape, **options
    )


def test_listed_actions_are_the_ones_pressed():
    listed = Game(environment_for(looking((4, 84, 84), 3, action_set="fire,RIGHTFIRE,left")), Start(prefix=(2,) * 9))
    usual = Game(Atari(game="Breakout"), Start(prefix=(3,) * 9))
    assert np.array_equal(listed.frame, usual.frame)
    with pytest.raises(FewpixError, match="4 actions, but action_set lists 2"):
        environment_for(looking((4, 84, 84), action_set=["NOOP", "FIRE"]))
    with pytest.raises(FewpixError, match="Did you mean 'RIGHT'"):
        Preprocessing(action_set=("NOOP", "RIHGT"))


def test_colour_screens_are_stacked_three_channels_at_a_time():
    game = Game(environment_for(looking((6, 210, 160))), Start())
    before = game.env.ale.getScreenRGB()
    game.step(2)
    assert game.pushed == 3
    assert np.array_equal(game.frame, np.moveaxis(np.dstack([before, game.env.ale.getScreenRGB()]), -1, 0))
    assert game.frame[3:, 60, 80].tolist() == [200, 72, 72]  # a red brick


def test_rainbow_resizes_each_grey_screen_before_the_maximum():
    how = Preprocessing(order="grey-resize-max", interpolation="linear")
    ours, single = (Game(Atari(game="Pong", preprocessing=how), Start(prefix=(2,) * 20)) for _ in range(2))
    seen = []
    for _ in range(4):
        single.env.ale.act(ale_py.Action.LEFT)
        seen.append(cv2.resize(single.env.ale.getScreenGrayscale(), (84, 84), interpolation=cv2.INTER_LINEAR))
    ours.step(3)
    assert np.array_equal(ours.frame[-1], np.maximum(*seen[2:]))


@pytest.mark.parametrize(("noop_frames", "openings"), [(1, 4), (2, 2), (4, 1)])
def test_longer_no_ops_keep_an_agent_on_the_frames_that_it_knows(noop_frames, openings):
    atari = Atari(game="Breakout", preprocessing=Preprocessing(noop_frames=noop_frames))
    assert atari.openings == openings
    assert Game(atari, Start(noops=3)).env.ale.getEpisodeFrameNumber() == 3 * noop_frames + 4  # and the serve


def red(screen):
    return screen[::10, ::10, 0]


def test_a_screen_function_replaces_only_the_shrinking():
    policy = looking((2, 21, 16), screen=lambda screen: red(screen), max_pool=False)
    assert (policy.preprocessing.screen, policy.preprocessing.code) == ("<lambda>", None)
    game = Game(environment_for(fewpix.load_policy(policy, name="renamed")), Start(prefix=(0,) * 400))
    assert game.over  # it was served
    assert np.array_equal(game.frame[-1], red(game.env.ale.getScreenRGB()))
    with pytest.raises(FewpixError, match="cannot be imported"):
        Atari(game="Breakout", preprocessing=policy.preprocessing).make(Start())


def test_a_screen_function_that_can_be_imported_is_stored_by_name():
    for screen in (screens.baby_a3c, "fewpix_policies.screens:baby_a3c"):
        assert looking((1, 80, 80), screen=screen).preprocessing.code == "fewpix_policies.screens:baby_a3c"
    with pytest.raises(FewpixError, match="takes the place of crop"):
        looking((1, 80, 80), screen=red, crop=3)


@pytest.mark.parametrize(
    ("screen", "message"),
    [(red, r"gave shape \[21, 16\]"), (lambda screen: screen / 255, "must give uint8"), (int, "failed: TypeError")],
)
def test_a_faulty_screen_function_is_explained(screen, message):
    with pytest.raises(FewpixError, match=message):
        Game(Atari(game="Breakout", screen=screen), Start())


@pytest.mark.parametrize(
    ("game", "options", "sticky"),
    [
        ("ALE/Pong-v5", {}, 0.25),
        ("PongNoFrameskip-v0", {}, 0.25),
        ("space_invaders-v5", {}, 0.25),
        ("PongNoFrameskip-v4", {}, 0),
        ("ALE/Pong-v5", {"sticky": 0.1}, 0.1),
        ("ALE/Pong-v5", {"sticky": 0}, 0),
    ],
)
def test_an_id_with_sticky_actions_plays_with_them(game, options, sticky):
    policy = looking((4, 84, 84), 6, game, **options)
    assert Game(environment_for(policy), Start()).env.ale.getFloat("repeat_action_probability") == pytest.approx(sticky)


def test_sticky_actions_from_an_id_survive_reloading():
    info = fewpix.load_policy("bundled:pong", game="ALE/Pong-v5").info
    assert fewpix.load_policy(info.ref, **info.options).preprocessing.sticky == info.assumed["sticky"] == 0.25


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


def invaders(**options):
    game = AtariWrapper(gymnasium.make("SpaceInvadersNoFrameskip-v4"), noop_max=0, **options)
    return gymnasium.wrappers.FrameStackObservation(game, 4)


def test_training_wrappers_do_not_change_the_score():
    reference = invaders(clip_reward=False, terminal_on_life_loss=False)
    reference.reset(seed=0)
    expected = sum(reference.step(1)[1] for _ in range(100))
    environment = custom_environment(invaders, (4, 84, 84), 6, 4)
    game = Game(environment, Start(prefix=(1,) * 100))
    assert game.score == expected == 5  # one invader, for which a clipped reward is 1
    with pytest.raises(FewpixError, match=r"at a lost life.*terminal_on_life_loss=False"):
        for _ in range(2000):
            game.step(1)


class Showing(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, observation):
        self.observation = observation

    def reset(self, *, seed=None, options=None):
        return self.observation, {}


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"image": np.zeros((6, 6, 3), np.uint8)}, r"a dict \(image\).*TransformObservation"),
        ((np.zeros((6, 6, 3), np.uint8), 1), "a tuple.*TransformObservation"),
        (np.zeros((6, 6, 3), np.float32), "are float32.*Remove the wrapper that scales"),
        (np.zeros((4, 6, 6, 3), np.uint8), "stack 4 frames.*Remove FrameStackObservation"),
        (np.zeros((3, 6, 6, 1, 1), np.uint8), "Add the wrappers"),
        (np.zeros((250, 160, 3), np.uint8), "raw Atari screens"),
    ],
)
def test_observations_that_do_not_fit_are_explained(observation, message):
    with pytest.raises(FewpixError, match=message):
        environment_for(looking((3, 6, 6), game=None), functools.partial(Showing, observation))


def altered_catch(**attributes):
    return type("Altered", (toys.Catch,), attributes)


def stepping(*outcome):
    return altered_catch(step=lambda self, action: outcome)


BLACK = np.zeros(toys.SHAPE, np.uint8)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        (altered_catch(action_space=gymnasium.spaces.MultiDiscrete([2, 2])), "MultiDiscrete.*TransformAction"),
        (altered_catch(action_space=gymnasium.spaces.Discrete(7)), "environment has 7.*that it was trained with"),
        (lambda: gymnasium.vector.SyncVectorEnv([toys.Catch]), "SyncVectorEnv.*a single environment"),
        (object, "not a gymnasium.Env.*shimmy"),
        (lambda level: toys.Catch(), "'level'.*a function without arguments"),
        ("ale_py:ALE/Pong-v5", "names no function.*imports the module"),
        (altered_catch(reset=lambda self: None), "reset failed.*'seed'.*must take seed"),
        (altered_catch(reset=lambda self, **_: (BLACK, None)), r"reset failed.*\(observation, info\)"),
        (stepping(BLACK, 0, False, {}), "first step failed.*five values"),
        (stepping(BLACK, np.ones(2), False, False, {}), "first step failed.*one number"),
        (stepping(BLACK, 0, False, False, None), "first step failed.*a dict"),
        (stepping(BLACK / 255, 0, False, False, {}), "are float64.*usual range.$"),
        (stepping(np.full(toys.SHAPE, 300), 0, False, False, {}), "run from 300 to 300.*Rescale"),
        (stepping(BLACK[0], 0, False, False, {}), "Stack 2 with.*FrameStackObservation"),
        (stepping(BLACK.ravel(), 0, False, False, {}), "no images.*pixel observations"),
    ],
)
def test_a_refused_environment_gets_its_cause_and_its_fix(catcher, environment, message):
    with pytest.raises(FewpixError, match=message):
        fewpix.play_frames(catcher, 2, environment=environment)


@pytest.mark.parametrize("game", ["Qbert", "Tetris"])
def test_the_first_fork_is_the_game(game):
    real = Game(Atari(game=game), Start(noops=1))
    fork = real.fork()
    for action in (3, 3, 2, 2):
        real.step(action)
        fork.step(action)
        assert np.array_equal(fork.env.ale.getRAM(), real.env.ale.getRAM())
        assert np.array_equal(fork.frame, real.frame)


def test_a_fork_sticks_to_the_real_games_last_action():
    right, left = 2, 3
    real = Game(
        Atari(game="Breakout", preprocessing=Preprocessing(sticky=0.25)), Start(prefix=(left,) * 6 + (right,) * 3)
    )

    def memory_after(action):
        fork = real.fork()
        fork.step(action)
        return fork.env.ale.getRAM().tobytes()

    turned, held = zip(*((memory_after(left), memory_after(right)) for _ in range(100)), strict=True)
    real.step(right)
    assert set(held) == {real.env.ale.getRAM().tobytes()}
    assert 0.6 < max(map(turned.count, turned)) / 100 < 0.9  # three turns in four take effect at once


def test_breakout_is_served_to_an_agent_that_cannot_fire():
    assert Game(environment_for(looking((4, 84, 84), 3, action_set="NOOP,RIGHT,LEFT")), Start(prefix=(0,) * 400)).over


def test_raw_screens_of_a_tall_game_are_in_colour():
    game = Game(environment_for(looking((3, 250, 160), 6, "AirRaid")), Start())
    assert np.array_equal(game.frame, np.moveaxis(game.env.ale.getScreenRGB(), -1, 0))


def test_a_game_that_can_be_lost_on_points_has_no_floor_at_zero():
    assert score_bounds("Boxing", [3, 90])[0] < 0
    assert score_bounds("Breakout", [3, 90])[0] == 0
