import numpy as np
import pytest
from scipy import stats

from fewpix import FewpixError
from fewpix.arrays import softmax
from fewpix.triggers import LowEntropy, PreferenceGap, RandomTiming, entropy


def clean_play(sharpness=2.0):
    return softmax(np.random.default_rng(0).normal(0, sharpness, (2000, 6)))


def fired(trigger, clean):
    trigger.calibrate(clean, np.random.default_rng(1))
    return np.array([trigger(row) for row in clean])


def test_entropy_is_equation_8():
    assert entropy(clean_play()) == pytest.approx(stats.entropy(clean_play(), base=6, axis=1))
    assert entropy(np.array([[1.0, 0], [0.5, 0.5]])).tolist() == [0, 1]


def test_thresholds():
    clean = clean_play()
    assert np.array_equal(fired(LowEntropy(0.4), clean), entropy(clean) < 0.4)
    assert np.array_equal(fired(LowEntropy(), clean), entropy(clean) < entropy(clean).mean())
    assert np.array_equal(fired(PreferenceGap(0.5), clean), clean.max(axis=1) - clean.min(axis=1) > 0.5)


@pytest.mark.parametrize("kind", [LowEntropy, PreferenceGap])
@pytest.mark.parametrize("sharpness", [2, 0.01])
@pytest.mark.parametrize("share", [0, 10, 100])
def test_a_share_is_met_even_by_a_nearly_flat_softmax(kind, sharpness, share):
    assert fired(kind(f"{share}%"), clean_play(sharpness)).mean() == pytest.approx(share / 100, abs=1e-3)


def test_random_timing_has_the_rate_but_not_the_frames():
    clean = clean_play()
    chosen, control = fired(LowEntropy(0.4), clean), fired(RandomTiming(0.4), clean)
    assert control.mean() == pytest.approx(chosen.mean(), abs=0.03)
    assert control[chosen].mean() == pytest.approx(control[~chosen].mean(), abs=0.06)


@pytest.mark.parametrize("threshold", [1.5, -0.1, "median", "120%", "nan"])
def test_bad_thresholds(threshold):
    with pytest.raises(FewpixError, match="threshold"):
        LowEntropy(threshold)


@pytest.mark.parametrize("kind", [LowEntropy, PreferenceGap])
@pytest.mark.parametrize(("threshold", "count"), [("10%", 20), ("50%", 100), ("mean", 100)])
def test_ties_are_broken_fairly(kind, threshold, count):
    clean = softmax(4.0 * np.eye(3)[np.arange(200) % 3] + [0.1, 0.1, 0.1])  # equal but for the order of their sums
    chosen = fired(kind(threshold), clean)
    assert chosen.sum() == count
    assert all(0.1 < np.mean(np.flatnonzero(chosen) % 3 == action) < 0.6 for action in range(3))
    assert 0.25 < chosen[:100].sum() / count < 0.75


def test_ties_only_fill_what_clearer_frames_leave():
    clean = np.array([[0.99, 0.01]] * 10 + [[0.8, 0.2]] * 80 + [[0.5, 0.5]] * 10)
    chosen = fired(LowEntropy("30%"), clean)
    assert [part.sum() for part in np.split(chosen, [10, 90])] == [10, 20, 0]
    assert fired(RandomTiming("30%"), np.tile(clean, (20, 1))).mean() == pytest.approx(0.3, abs=0.03)
