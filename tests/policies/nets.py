"""Narrow networks with the Nature geometry, and a comparison with torch."""

import numpy as np
import pytest
import torch
from torch import nn

import fewpix
from tests.policies.architectures import enliven

FRAMES = np.random.default_rng(0).integers(0, 256, (3, 4, 84, 84), dtype=np.uint8)
RAW = torch.tensor(FRAMES).float()
FEATURES = 3 * 7 * 7


def convolutions(activation=nn.ReLU, channels=4):
    torch.manual_seed(0)
    first, second, third = nn.Conv2d(channels, 5, 8, 4), nn.Conv2d(5, 6, 4, 2), nn.Conv2d(6, 3, 3)
    return [first, activation(), second, activation(), third, activation(), nn.Flatten()]


def dense(outputs=4, layer=nn.Linear):
    return [layer(FEATURES, 16), nn.ReLU(), layer(16, outputs)]


def chain(outputs=4):
    return enliven(nn.Sequential(*convolutions(), *dense(outputs)))


def named(**parts):
    """A module with no forward, whose parts are modules or lists of them."""
    return enliven(nn.ModuleDict({k: nn.Sequential(*v) if isinstance(v, list) else v for k, v in parts.items()}))


def load(content, tmp_path, **options):
    torch.save(content, tmp_path / "agent.pt")
    return fewpix.load_policy(tmp_path / "agent.pt", **options)


def assert_scores(policy, scores, frames=FRAMES):
    """Both oracles give the softmax of these scores, which must depend on the frame."""
    expected = scores.detach().double().softmax(dim=1).numpy()
    assert np.ptp(expected, axis=0).max() > 1e-3
    assert policy(frames) == pytest.approx(expected, abs=2e-5)
    assert policy.bind(frames[1]).clean == pytest.approx(expected[1], abs=2e-5)
