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
