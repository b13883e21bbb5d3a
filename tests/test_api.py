import numpy as np
import pytest

import fewpix
from fewpix import FewpixError, PixelSpace
from tests import toys


def test_a_reported_flip_is_one_on_the_dense_network(breakout, frames):
    results = [fewpix.attack_frame(breakout, frame, pixels=2) for frame in frames]
    assert sum(result.success for result in results) >= 8
    for frame, result in zip(frames, results, strict=True):
        seen = breakout(PixelSpace(pixels=2).apply(frame, result.candidate[None]))[0]
        assert seen == pytest.approx(result.probabilities, abs=1e-5)
        assert result.success == (seen.argmax() != breakout(frame[None]).argmax())
    table = fewpix.to_frame(results)
    assert table.queries.tolist() == [result.queries for result in results]


def test_the_scan_agrees_with_brute_force(catcher):
    frame = fewpix.play_frames(catcher, 2, environment=toys.Catch)[1]
    every = np.indices((9, 12, 256)).reshape(3, -1).T[:, None]
    probabilities, action = catcher(PixelSpace(shape=toys.SHAPE).apply(frame, every)), catcher(frame[None]).argmax()
    values = (np.delete(probabilities, action, axis=1).max(axis=1) - probabilities[:, action]).reshape(9, 12, 256)
    exact, extreme = (fewpix.vulnerability_map(catcher, frame, exact=flag) for flag in (True, False))
    assert exact.values == pytest.approx(values.max(axis=2), abs=1e-6)
    assert extreme.values == pytest.approx(values[..., [0, 255]].max(axis=2), abs=1e-6)
    assert np.array_equal(exact.success, exact.values > 0)
    assert values[tuple(exact.best[0])] == pytest.approx(values.max())
    assert (exact.exact, extreme.exact, exact.flippable) == (True, False, True)


def test_fewest_pixels_on_a_policy_that_takes_three():
    def counting(frames):
        bright = (frames[:, 0] / 255).sum(axis=(1, 2))
        return np.stack([np.full_like(bright, 2.5), bright], axis=1)

    policy, frame = fewpix.load_policy(counting, **toys.ASSUME), np.zeros(toys.SHAPE, np.uint8)
    assert len(fewpix.fewest_pixels(policy, frame).candidate) == 3
    assert fewpix.fewest_pixels(policy, frame, limit=2) is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frames: frames / 255, "scaled to 0..1"),
        (lambda frames: frames.astype(np.float32), "must be uint8"),
        (lambda frames: frames.astype(int) * 2, "must lie in 0..255"),
        (lambda frames: frames.transpose(0, 2, 3, 1), "channels-last"),
        (lambda frames: np.zeros((2, 210, 160, 3), np.uint8), "raw Atari screens"),
        (lambda frames: frames[0], "batch axis is missing"),
        (lambda frames: frames[None], "batch axis too many"),
    ],
)
def test_frames_in_the_wrong_form_are_named(breakout, frames, change, message):
    with pytest.raises(FewpixError, match=message):
        breakout(change(frames))


def test_bind_names_a_batch_axis(breakout, frames):
    with pytest.raises(FewpixError, match="batch axis too many"):
        breakout.bind(frames[:1])


def test_the_callers_array_is_neither_changed_nor_kept(breakout, frames):
    frame = frames[0].copy()
    fewpix.attack_frame(breakout, frame)
    fewpix.carlini_wagner(breakout, frame[None], rounds=1, steps=2)
    assert np.array_equal(frame, frames[0])
    oracle = breakout.bind(frame)
    before = oracle([[[50, 50, 255]]])
    frame[:] = 255
    assert np.array_equal(oracle([[[50, 50, 255]]]), before)


def test_attack_game_is_the_first_episode_of_an_attack(catcher, tmp_path):
    game = fewpix.attack_game(catcher, environment=toys.Catch, trigger="always", budget=30)
    (row,) = (
        fewpix.Attack(policies=catcher, environment=toys.Catch, triggers="always", budget=30, episodes=1)
        .run(tmp_path, workers=1, report=False)
        .rows
    )
    assert (game.clean_return, game.attacked_return, game.queries) == (6, row["attacked_return"], row["queries"])
    assert len(game.to_frame()) == game.attacked_frames == 48


def test_a_reference_does_wherever_a_policy_does(breakout, frames):
    name, frame = "bundled:breakout", frames[3]
    assert np.array_equal(fewpix.play_frames(name, 21)[20], frames[0])
    assert fewpix.attack_frame(name, frame).value == fewpix.attack_frame(breakout, frame).value
    assert fewpix.fewest_pixels(name, frame, optimizer="ga").success
    assert fewpix.vulnerability_map(name, frame).flippable
    assert fewpix.attack_game(name, max_steps=5).total_frames == 5
    assert len(fewpix.inspect_policy(name, episodes=1, max_steps=5).scores) == 1
