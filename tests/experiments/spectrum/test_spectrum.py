import numpy as np
import pytest
import torch

import fewpix
from tests import toys


class Wave(torch.nn.Module):
    """Sensitive to one spatial frequency of one frame alone, so its minimal perturbation is that wave."""

    def __init__(self, frequency, gap):
        super().__init__()
        self.wave, self.gap = torch.cos(2 * torch.pi * frequency * torch.arange(12) / 12), gap

    def forward(self, frames):
        response = (frames[:, 0] @ self.wave).sum(dim=1)
        return torch.stack([torch.full_like(response, self.gap), response, response - 9], dim=1)


class Noise(toys.Catch):
    def look(self):
        return np.repeat(self.np_random.integers(60, 200, (9, 1), dtype=np.uint8), 12, axis=1)


def waves(*shapes, **settings):
    load = fewpix.load_policy
    policies = [
        load(Wave(*shape), outputs="logits", input_shape=(1, 9, 12), name=f"wave{shape[0]}") for shape in shapes
    ]
    return fewpix.Spectrum(
        policies=policies, environment=Noise, **{"states": 14, "episodes": 6, "rounds": 2} | settings
    )


def test_centroids_their_difference_and_the_filter(tmp_path):
    run = waves((5, 0.1), (2, 1.0)).run(tmp_path, workers=1)
    high, low = run.rows
    assert (high["states"], high["successes"], high["kept"], low["kept"]) == (14, 14, 14, 0)
    assert (high["centroid"], low["centroid"]) == (pytest.approx(5, abs=1e-3), None)
    assert low["centroid_all"] == pytest.approx(2, abs=1e-3)
    assert (high["median_l2"], low["median_l2"]) == pytest.approx(np.array([0.1, 1]) / np.sqrt(54), rel=0.02)
    assert low["centroid_all_difference_low"] <= low["centroid_all_difference"] == pytest.approx(-3, abs=1e-3)
    assert "3.0 lower than wave5" in run.findings[1]
    assert {"fig1_spectra.pdf", "fig2_energy.pdf"} <= {path.name for path in (tmp_path / "figures").iterdir()}
    assert "curve: wave2." in (tmp_path / "report.html").read_text()  # the caption says who has no 'kept' curve


def test_same_states_are_the_first_policys(catcher, tmp_path):
    class Contrary(toys.Catcher):
        def forward(self, frames):
            return -super().forward(frames)

    policies = [catcher, fewpix.load_policy(Contrary(), **toys.ASSUME)]
    for same in (False, True):
        settings = fewpix.Spectrum(
            policies=policies, environment=toys.Catch, states=2, episodes=1, same_states=same, rounds=1
        )
        first, second = settings.run(tmp_path / str(same), workers=1, report=False).table("example").frame
        assert np.array_equal(first, second) == same


def test_a_stored_few_pixel_run_has_a_flat_spectrum(tmp_path):
    source = toys.comparison(optimizers="ga", trigger="always").run(tmp_path / "source", workers=1, report=False)
    run = fewpix.Spectrum(source=source.path).run(tmp_path / "spectrum", workers=1)
    (row,) = run.rows
    rings = np.maximum.outer(abs(np.arange(-4, 5)), abs(np.arange(-6, 6)))
    assert (row["states"], row["kept"], row["centroid_all"]) == (15, 0, pytest.approx(rings.mean()))
    assert row["median_l2"] == pytest.approx(source.rows[0]["l2"])
    toys.unit_file(run, episode=1).unlink()
    assert fewpix.resume(run.path, trust_code=True, workers=1, report=False).rows == run.rows
