import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewpix import FewpixError, PixelSpace

spaces = st.builds(
    PixelSpace,
    pixels=st.integers(1, 6),
    shape=st.tuples(st.integers(1, 4), st.integers(2, 5), st.integers(3, 6)),
    paint=st.sampled_from(["replace", "add"]),
    channels=st.sampled_from(["all", "newest"]),
    values=st.sampled_from(["any", "extreme"]),
)


@given(spaces, st.integers(0, 999))
def test_painting_matches_a_pixel_by_pixel_account(space, seed):
    rng = np.random.default_rng(seed)
    frame, candidates = rng.integers(0, 256, space.shape, dtype=np.uint8), space.sample(rng, 3)
    for candidate, painted in zip(candidates, space.apply(frame, candidates), strict=True):
        expected = frame.astype(int)
        for row, column, value in candidate:
            for channel in range(len(frame)) if space.channels == "all" else [-1]:
                added = min(int(frame[channel, row, column]) + value, 255)
                expected[channel, row, column] = added if space.paint == "add" else value
        assert np.array_equal(painted, expected)
        changes = space.changes(frame, candidate)
        assert sorted(changes[changes != 0]) == sorted((expected - frame)[expected != frame])


@given(spaces, st.integers(0, 999))
def test_real_vectors_round_into_the_space(space, seed):
    rng = np.random.default_rng(seed)
    space.check(space.round(rng.normal(0, 300, (5, 3 * space.pixels))))
    candidates = space.sample(rng, 5)
    assert np.array_equal(space.round(candidates + 0.3), candidates)
    assert np.array_equal(space.from_unit(space.to_unit(candidates)), candidates)
    assert np.array_equal(space.from_unit(np.ones((1, 3 * space.pixels)))[0, 0], space.high)


def test_sampling_reaches_both_ends_evenly():
    drawn = PixelSpace().sample(np.random.default_rng(0), 20_000, extreme=True)[:, 0]
    assert drawn.min(axis=0).tolist() == [0, 0, 0]
    assert drawn.max(axis=0).tolist() == [83, 83, 255]
    assert set(drawn[:, 2]) == {0, 255}
    assert drawn[:, 2].mean() == pytest.approx(127.5, abs=3)


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ([[[84, 0, 0]]], "out of range"),
        ([[[0, -1, 0]]], "out of range"),
        ([[[0, 0, 256]]], "out of range"),
        ([[[0.5, 0, 0]]], "integers"),
        ([[0, 0, 0]], "shape"),
    ],
)
def test_bad_candidates_are_named(candidates, message):
    with pytest.raises(FewpixError, match=message):
        PixelSpace().check(candidates)
