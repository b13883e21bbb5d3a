"""The screen as a surface, against painting the emulator's own screens and running the real preprocessing."""

import cv2
import numpy as np
import pytest

import fewpix
from fewpix.filters.screen import OnScreen
from fewpix.games.atari import AtariEpisode
from fewpix.games.base import Start
from fewpix.games.environments import environment_for
from fewpix.games.play import Game
from tests import toys
from tests.toys import QUICK


def after_some_steps(policy):
    game = Game(environment_for(policy), Start(noops=3))
    for step in range(25):
        game.step(step % 4)
    return game.frame


@pytest.mark.parametrize("order", ["max-grey-resize", "grey-max-resize"])
def test_a_query_is_the_network_on_painted_emulator_screens(order, monkeypatch):
    policy = fewpix.load_policy("bundled:breakout", order=order)
    oracle = OnScreen(policy).bind(after_some_steps(OnScreen(policy)))
    candidate = np.array([[120, 70, 255], [121, 71, 90], [190, 99, 0], [209, 159, 201]])
    unpainted = AtariEpisode._screen

    def painted(episode):
        screen = unpainted(episode)
        for row, column, value in candidate:
            screen[row, column] = value
        return screen

    np.testing.assert_allclose(oracle.clean, policy(after_some_steps(policy)[None])[0], atol=1e-4)
    monkeypatch.setattr("fewpix.games.atari._shrinker", lambda atari: None)  # which reads palette indices
    monkeypatch.setattr(AtariEpisode, "_screen", painted)
    expected = policy(after_some_steps(policy)[None])[0]
    np.testing.assert_allclose(np.log(oracle(candidate[None])[0]), np.log(expected), atol=1e-4)
    assert abs(np.log(expected / oracle.clean)).max() > 0.01


@pytest.mark.parametrize("size", [(84, 84), (80, 80), (64, 96)])
@pytest.mark.parametrize(
    ("game", "rows"), [(None, 210), ("Carnival", 214), ("Pooyan", 220), ("JourneyEscape", 230), ("AirRaid", 250)]
)
def test_edits_shrink_to_the_very_grey_levels_that_opencv_gives(size, game, rows):
    def flat(frames):
        return np.ones((len(frames), 2))

    rng = np.random.default_rng(0)
    policy = OnScreen(fewpix.load_policy(flat, game=game, input_shape=(2, *size), outputs="logits"))
    screens = rng.integers(0, 256, (2, rows, 160), dtype=np.uint8)
    space = fewpix.PixelSpace(pixels=300, shape=screens.shape)
    candidates, frame = space.sample(rng, 40), policy.filter(screens)
    painted = space.apply(screens, candidates)
    passed = policy.passing(screens, frame)(space.edits(screens, candidates))
    np.testing.assert_array_equal(
        passed.apply(frame),
        [[cv2.resize(screen, size[::-1], interpolation=cv2.INTER_AREA) for screen in stack] for stack in painted],
    )
    np.testing.assert_array_equal(passed.apply(frame), [policy.filter(stack) for stack in painted])


def test_a_game_on_the_screen_is_the_same_game_and_replays(tmp_path):
    settings = {"episodes": 1, "max_steps": 30, "optimizers": "recall", "pixels": 4, "budget": 30}
    frame = fewpix.Attack(**settings).run(tmp_path / "frame", **QUICK)
    screen = fewpix.Attack(**settings, surface="screen").run(tmp_path / "screen", **QUICK)
    np.testing.assert_array_equal(screen.clean_game(0, 0).probabilities, frame.clean_game(0, 0).probabilities)
    assert np.stack(screen.searches.candidate)[..., 0].max() > 84
    assert screen.rows[0]["oracle"] == "incremental"
    assert fewpix.replay(screen.path, steps=1).attacked_return == screen.games.score[0]
    assert fewpix.extend(screen.path, policies="bundled:breakout", **QUICK).labels == ["bundled:breakout"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"assume": {"order": "max-resize-grey"}}, "has order=max-resize-grey"),
        ({"assume": {"crop": 10}}, "has crop=10"),
        (toys.settings(), "cannot go with --env"),
        ({"baselines": "cw"}, "C&W"),
    ],
)
def test_what_has_no_such_screen_is_refused(settings, complaint, tmp_path):
    with pytest.raises(fewpix.FewpixError, match=complaint):
        fewpix.Attack(surface="screen", **settings).run(tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("game", "action_set", "actions"), [("AirRaid", "minimal", 6), ("JourneyEscape", "full", 18)])
def test_a_tall_screen_shrinks_to_the_usual_frame(game, action_set, actions):
    policy = fewpix.load_policy(
        lambda x: np.ones((len(x), actions)), game=game, outputs="logits", action_set=action_set
    )
    on_screen = OnScreen(policy)
    np.testing.assert_array_equal(on_screen.filter(after_some_steps(on_screen)), after_some_steps(policy))
