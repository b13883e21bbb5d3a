import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewpix.baseline.fourier import centroid, power, ring_energy


@given(st.integers(0, 41), st.integers(-41, 41), st.floats(0, 1))
def test_a_sinusoid_has_all_its_energy_at_its_larger_frequency(down, across, phase):
    rows, columns = np.indices((84, 84))
    spectrum = power(np.cos(2 * np.pi * (down * rows + across * columns) / 84 + phase)[None])
    energy, ring = ring_energy(spectrum), max(down, abs(across))
    assert len(energy) == 43
    assert energy[ring] == pytest.approx(energy.sum())
    assert centroid(energy) == pytest.approx(ring)
    assert spectrum[42 + down, 42 + across] == pytest.approx(spectrum.max())


@given(st.tuples(st.integers(1, 4), st.integers(2, 15), st.integers(2, 15)))
def test_parsevals_identity(shape):
    delta = np.random.default_rng(0).normal(size=shape)
    assert ring_energy(power(delta)).sum() == pytest.approx((delta**2).sum())
