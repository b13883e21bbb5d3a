import numpy as np
import pytest
import torch
from torch import nn

import fewpix

SHAPE = (2, 10, 10)


def linear_policy(seed, actions=5):
    """Rows of very different lengths, so that the nearest action is often not the runner-up."""
    rng = np.random.default_rng(seed)
    weight = rng.normal(0, 1, (actions, 200)) * rng.uniform(0.2, 3, (actions, 1))
    weight -= weight.mean(axis=1, keepdims=True)
    module = nn.Sequential(nn.Flatten(), nn.Linear(200, actions, bias=False))
    module[1].weight.data = torch.tensor(weight, dtype=torch.float32)
    return fewpix.load_policy(module, outputs="logits", input_shape=SHAPE, scale=1 / 255), weight


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("spread", [2, 40])
def test_the_closed_form_minimum_of_a_linear_policy(seed, spread):
    policy, weight = linear_policy(seed)
    frames = np.random.default_rng(seed).integers(128 - spread, 128 + spread, (40, *SHAPE), dtype=np.uint8)
    logits = frames.reshape(40, -1) / 255 @ weight.T
    normals = np.linalg.norm(weight[logits.argmax(axis=1), None] - weight, axis=2)
    distances = np.where(normals > 0, (logits.max(axis=1, keepdims=True) - logits) / np.maximum(normals, 1e-9), np.inf)
    found = fewpix.carlini_wagner(policy, frames)
    assert found.success.all()
    assert found.l2 == pytest.approx(distances.min(axis=1), rel=0.02, abs=2e-6)  # near-ties: the confidence margin
    assert (found.probabilities.argmax(axis=1) != logits.argmax(axis=1)).all()


def test_on_a_black_frame_only_brightening_is_open():
    module = nn.Sequential(nn.Flatten(), nn.Linear(200, 2))
    slope = np.random.default_rng(0).normal(0, 1, 200)
    module[1].weight.data, module[1].bias.data = (
        torch.tensor(np.stack([0 * slope, slope])).float(),
        torch.tensor([0.01, 0]),
    )
    found = fewpix.carlini_wagner(
        fewpix.load_policy(module, outputs="logits", input_shape=SHAPE, scale=1 / 255), np.zeros((1, *SHAPE), np.uint8)
    )
    assert found.delta.min() == 0
    assert found.l2[0] == pytest.approx(0.01 / np.linalg.norm(slope[slope > 0]), rel=0.02)
    assert found.linf[0] < 0.5 / 255
    assert not found.survives_rounding[0]


def test_targets():
    policy, _ = linear_policy(0)
    frames = np.random.default_rng(0).integers(100, 156, (20, *SHAPE), dtype=np.uint8)
    found = fewpix.carlini_wagner(policy, frames, target=2)
    assert found.success.all()
    assert (found.probabilities.argmax(axis=1) == 2).all()
    assert np.array_equal(found.l2 == 0, policy(frames).argmax(axis=1) == 2)


def test_an_unreachable_flip_is_a_failure_with_no_perturbation():
    module = nn.Sequential(nn.Flatten(), nn.Linear(200, 2))
    module[1].bias.data = torch.tensor([1000.0, 0])
    found = fewpix.carlini_wagner(
        fewpix.load_policy(module, outputs="logits", input_shape=SHAPE, scale=1 / 255), np.zeros((2, *SHAPE), np.uint8)
    )
    assert not found.success.any()
    assert not found.delta.any()


def test_successes_on_a_trained_policy_hold_frame_by_frame(breakout, frames):
    found = fewpix.carlini_wagner(breakout, frames, rounds=2, steps=15)
    assert found.success.all()
    for frame, delta, survives in zip(frames, found.delta, found.survives_rounding, strict=True):
        final, clean = torch.tensor(frame) / 255 + torch.tensor(delta), breakout(frame[None]).argmax()
        assert 0 <= final.min() <= final.max() <= 1
        assert breakout.logits(final[None]).argmax() != clean
        assert survives == (breakout((final[None] * 255).round().byte().numpy()).argmax() != clean)


def test_a_module_that_blocks_gradients_is_refused():
    class Detached(nn.Module):
        def forward(self, frames):
            return frames.detach()[:, 0, 0, :3].sin()  # with no graph, which would have gradients

    with pytest.raises(fewpix.FewpixError, match="C&W needs gradients"):
        fewpix.carlini_wagner(
            fewpix.load_policy(Detached(), scale=1 / 255, outputs="logits"), np.zeros((1, 4, 84, 84), np.uint8)
        )


class Saturated(torch.nn.Module):
    """Its smaller probabilities round to 0. `between` decides whether it is a plain chain."""

    def __init__(self, between):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.between, self.dense = torch.nn.Conv2d(1, 2, 3), between, torch.nn.Linear(32, 3)

    def forward(self, frames):
        return (1e5 * self.dense(self.between(self.conv(frames)).flatten(1))).softmax(dim=1)


def attack_saturated(between):
    policy = fewpix.load_policy(Saturated(between), outputs="probabilities", input_shape=(1, 6, 6), scale=1 / 255)
    return fewpix.carlini_wagner(policy, np.full((1, 1, 6, 6), 99, np.uint8), rounds=3, steps=10)


def test_saturated_probabilities_work_or_are_refused():
    assert attack_saturated(torch.nn.Identity()).success.all()
    with pytest.raises(fewpix.FewpixError, match=r"no gradient.*logits"):
        attack_saturated(torch.sin)


@pytest.mark.parametrize("options", [{"rounds": 10**9}, {"steps": 10**9}])
def test_endless_attacks_are_refused(breakout, frames, options):
    with pytest.raises(fewpix.FewpixError, match="whole number from"):
        fewpix.carlini_wagner(breakout, frames, **options)
