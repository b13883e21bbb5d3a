import numpy as np
import pytest

from fewpix_policies.training.replay import Replay

DEPTH, HORIZON, DISCOUNT = 4, 3, 0.5


def record(replay, steps, rng, first=0):
    """Two games of random frames, whose actions are serial numbers. Gives each step's stack, reward and end."""
    history = {}
    stacks = rng.integers(256, size=(2, DEPTH, 5, 6), dtype=np.uint8)
    for step in range(first, first + steps):
        serials, rewards, ends = 2 * step + np.arange(2), rng.integers(-1, 2, 2).astype(float), rng.random(2) < 0.15
        replay.add(stacks, serials, rewards, ends.tolist())
        history |= dict(zip(serials, zip(stacks, rewards, ends, strict=True), strict=True))
        fresh = rng.integers(256, size=stacks.shape, dtype=np.uint8)
        stacks = np.where(ends[:, None, None, None], fresh, np.concatenate([stacks[:, 1:], fresh[:, :1]], axis=1))
    return history


def check(batch, history):
    for i, serial in enumerate(batch.actions.tolist()):
        np.testing.assert_array_equal(batch.frames[i], history[serial][0])
        total, discount = 0.0, 1.0
        for ahead in range(HORIZON):
            if discount:
                _, reward, end = history[serial + 2 * ahead]
                total, discount = total + discount * reward, 0.0 if end else discount * DISCOUNT
        assert (batch.returns[i], batch.discounts[i]) == (total, discount)
        if discount:
            np.testing.assert_array_equal(batch.later[i], history[serial + 2 * HORIZON][0])


@pytest.fixture
def replay():
    return Replay(2, 80, (DEPTH, 5, 6), horizon=HORIZON, discount=DISCOUNT)


@pytest.mark.parametrize("steps", [6, 25, 31, 200])
def test_batches_are_what_was_played_before_and_after_the_ring_wraps(replay, steps):
    rng = np.random.default_rng(steps)
    history = record(replay, steps, rng)
    check(replay.sample(300, rng), history)


def test_no_return_runs_from_an_abandoned_game_into_the_next(replay):
    rng = np.random.default_rng(0)
    history = record(replay, 10, rng)
    replay.end_games()
    history |= record(replay, 10, rng, first=100)
    batch = replay.sample(300, rng)
    assert batch.actions.min() < 100 < batch.actions.max()
    check(batch, history)


def test_large_errors_are_drawn_more_often_and_weigh_less(replay):
    rng = np.random.default_rng(0)
    record(replay, 20, rng)
    places = np.unique(replay.sample(1000, rng).places)
    replay.prioritise(places, np.where(places == places[0], 16.0, 1.0))
    batch = replay.sample(20_000, rng)
    large = batch.places == places[0]
    assert large.mean() == pytest.approx(4 / (4 + len(places) - 1), rel=0.1)
    assert batch.weights.numpy() == pytest.approx(np.where(large, 0.5, 1), rel=1e-3)
