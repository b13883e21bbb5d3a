"""Random graphs with skips, pooling and normalisation, live and as ONNX files, against torch."""

import pickle
import re

import numpy as np
import pytest
import torch
from torch import nn

import fewpix
from fewpix import PixelSpace
from fewpix_policies.network_policy import NetworkPolicy
from tests.policies.architectures import enliven
from tests.policies.test_oracles import awkward

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")


class Sum(nn.Module):
    def __init__(self, first, second):
        super().__init__()
        self.first, self.second = first, second

    def forward(self, x):
        return self.first(x) + self.second(x)


class Permute(nn.Module):
    def __init__(self, *axes):
        super().__init__()
        self.axes = axes

    def forward(self, x):
        return x.permute(self.axes)


class Centre(nn.Module):
    def forward(self, x):
        return 2 * x - 1


class SpeltOutNorm(nn.Module):
    """Layer normalisation along the last axis, with the variance as Flax computes it or by its definition."""

    def __init__(self, as_flax):
        super().__init__()
        self.as_flax = as_flax

    def forward(self, x):
        mean = x.mean(-1, keepdim=True)
        centred = x - mean
        if self.as_flax:
            return centred / (((x * x).mean(-1, keepdim=True) - mean * mean).clamp(min=0) + 1e-2).sqrt()
        return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-2).sqrt()


class Atoms(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.value, self.advantage = nn.Linear(inputs, 7), nn.Linear(inputs, 28)

    def forward(self, x):
        advantage = self.advantage(x).view(-1, 4, 7)
        logits = self.value(x)[:, None] + advantage - advantage.mean(dim=1, keepdim=True)
        return (logits.softmax(dim=2) * torch.linspace(-3, 3, 7)).sum(dim=2)


class Gated(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.gates, self.out = nn.Linear(inputs, 12), nn.Linear(9, 4)

    def forward(self, x):
        first, second = self.gates(x).chunk(2, dim=1)
        return self.out(torch.cat([first * second.sigmoid(), x[:, :3]], dim=1))


def random_network(rng, *, exportable):
    """A module and the shape of its frames."""
    torch.manual_seed(int(rng.integers(2**31)))
    shape, layers = (int(rng.integers(1, 4)), *rng.integers(12, 22, 2).tolist()), []

    def size():
        return tuple(nn.Sequential(*layers).eval()(torch.zeros(1, *shape)).shape[1:])

    def pick(*makers):
        return makers[rng.integers(len(makers))]()

    def activation():
        return pick(nn.ReLU, nn.ReLU, nn.ReLU, nn.Identity, nn.Tanh, nn.SiLU, nn.Sigmoid, lambda: nn.LeakyReLU(0.2))

    def convolution(inputs):
        return nn.Conv2d(inputs, int(rng.choice([3, 16, 20, 70])), 3, int(rng.integers(1, 3)), 1)

    def pooling():
        kernel = int(min(rng.integers(2, 4), *size()[1:]))
        geometry = kernel, int(rng.integers(1, 4)), int(rng.integers(kernel // 2 + 1))
        up, target = bool(rng.integers(2)) and not exportable, (1, 1) if exportable else rng.integers(1, 6, 2).tolist()
        return pick(
            lambda: nn.MaxPool2d(*geometry, ceil_mode=up),
            lambda: nn.AvgPool2d(*geometry, ceil_mode=up, count_include_pad=bool(rng.integers(2))),
            lambda: pick(lambda: nn.AdaptiveMaxPool2d(target), lambda: nn.AdaptiveAvgPool2d(target)),
        )

    def norm():
        return pick(
            lambda: nn.BatchNorm2d(size()[0]),
            lambda: nn.LayerNorm(size(), eps=1e-2),
            lambda: nn.Sequential(Permute(0, 2, 3, 1), nn.LayerNorm(size()[0], eps=1e-2), Permute(0, 3, 1, 2)),
        )

    def block():
        same = nn.Conv2d(size()[0], size()[0], 3, padding=1)
        skip = pick(nn.Identity, nn.ReLU, lambda: nn.Conv2d(size()[0], size()[0], 1))
        return Sum(nn.Sequential(pick(nn.Identity, norm), activation(), same), skip)

    layers += [pick(nn.Identity, nn.Identity, Centre, lambda: nn.AvgPool2d(2)), convolution(shape[0])]
    for _ in range(rng.integers(2, 7)):
        layers.append(pick(activation, pooling, norm, block, block, lambda: convolution(size()[0])))
    layers += [activation(), nn.Flatten()]
    for width in rng.choice([9, 80], rng.integers(0, 3)).tolist():
        layers += [nn.Linear(size()[0], width), pick(nn.Identity, lambda: nn.LayerNorm(width)), activation()]  # noqa: B023
        if rng.random() < 0.4:
            layers.append(Sum(nn.Identity(), nn.Sequential(nn.Linear(width, width), activation())))
    layers.append(pick(lambda: nn.Linear(size()[0], 4), lambda: Atoms(size()[0]), lambda: Gated(size()[0])))
    module = enliven(nn.Sequential(*layers))
    for part in module.modules():
        if isinstance(part, nn.LayerNorm):
            nn.init.uniform_(part.weight, 0.5, 1.5)
            nn.init.uniform_(part.bias, -0.5, 0.5)
    return module, shape


def probabilities(module, frames):
    with torch.no_grad():
        return module(torch.tensor(frames) / 255).double().softmax(dim=1).numpy()


@pytest.mark.parametrize("way", ["live", "onnx"])
@pytest.mark.parametrize("seed", range(20))
def test_a_random_graph_answers_as_torch_does(seed, way, tmp_path):
    rng = np.random.default_rng([seed, way == "live"])
    module, shape = random_network(rng, exportable=way == "onnx")
    source = module
    if way == "onnx":
        torch.onnx.export(module, (torch.zeros(1, *shape),), source := tmp_path / "agent.onnx", dynamo=False)
    policy = pickle.loads(pickle.dumps(fewpix.load_policy(source, outputs="logits", input_shape=shape, scale=1 / 255)))
    assert policy.oracle_kind(1) == "incremental", policy.bottleneck

    frame = rng.integers(0, 256, shape, dtype=np.uint8)
    for pixels in (1, 3):  # each frame differs a little from the one bound before
        space = PixelSpace(pixels=pixels, shape=shape)
        candidates, oracle = awkward(space, rng, 37), policy.bind(frame)
        painted, answers = space.apply(frame, candidates), oracle(candidates)
        assert answers == pytest.approx(probabilities(module, painted), abs=1e-4)
        assert policy(painted) == pytest.approx(answers, abs=1e-4)
        afresh = NetworkPolicy(policy.info, policy.graph).bind(frame)
        assert np.array_equal(afresh.clean, oracle.clean)
        assert np.array_equal(np.concatenate([afresh(candidate[None]) for candidate in candidates]), answers)
        frame = painted[-1]

    space, oracle = PixelSpace(shape=shape), policy.bind(frame)
    levels = space.sample(rng, 1).repeat(256, axis=1)
    levels[:, :, 2] = np.arange(256)
    expected = probabilities(module, space.apply(frame, levels.reshape(-1, 1, 3)))
    assert oracle.answer_levels(space, levels) == pytest.approx(expected, abs=1e-4)

    inputs = (torch.tensor(frame[None]) / 255).requires_grad_()
    ours, theirs = (torch.autograd.grad(f(inputs).log_softmax(1)[0, 0], inputs)[0] for f in (policy.logits, module))
    assert ours.numpy() == pytest.approx(theirs.numpy(), abs=1e-3 * float(theirs.abs().max()) + 1e-6)


@pytest.mark.parametrize("way", ["live", "onnx"])
@pytest.mark.parametrize(
    ("between", "named", "has_graph"),
    [
        (nn.GroupNorm(2, 4), "'layer norm 200' after 'conv 4x3x3/1'", True),
        (nn.Conv2d(4, 4, 3, padding=2, dilation=2), "dilated", False),
        (nn.Upsample(10), "the operation '(upsample_nearest2d|Resize)'", False),
    ],
)
def test_a_network_that_cannot_gain_runs_densely_and_says_why(between, named, has_graph, way, tmp_path):
    torch.manual_seed(0)
    module = enliven(nn.Sequential(nn.Conv2d(1, 4, 3), between, nn.Conv2d(4, 2, 3), nn.Flatten(), nn.Linear(128, 3)))
    source, frames = module, np.random.default_rng(0).integers(0, 256, (2, 1, 12, 12), dtype=np.uint8)
    if way == "onnx":
        torch.onnx.export(module, (torch.zeros(1, 1, 12, 12),), source := tmp_path / "agent.onnx", dynamo=False)
    policy = fewpix.load_policy(source, outputs="logits", input_shape=(1, 12, 12), scale=1 / 255)
    assert policy.oracle_kind(1) == "dense"
    assert re.search(named, policy.bottleneck)
    assert isinstance(policy, fewpix.Differentiable) == (has_graph or way == "live")
    assert policy.bind(frames[0]).clean == pytest.approx(probabilities(module, frames)[0], abs=1e-5)
    assert policy.on(torch.device("cpu"))(frames) == pytest.approx(probabilities(module, frames), abs=1e-5)


@pytest.mark.parametrize("way", ["live", "onnx"])
@pytest.mark.parametrize("as_flax", [True, False])
def test_a_normalisation_that_is_spelt_out_runs_in_the_kernel(as_flax, way, tmp_path):
    torch.manual_seed(0)
    norm = Permute(0, 2, 3, 1), SpeltOutNorm(as_flax), Permute(0, 3, 1, 2)
    module = enliven(nn.Sequential(nn.Conv2d(1, 4, 3), *norm, nn.Conv2d(4, 2, 3), nn.Flatten(), nn.Linear(128, 3)))
    source, frame = module, np.random.default_rng(0).integers(0, 256, (1, 12, 12), dtype=np.uint8)
    if way == "onnx":
        torch.onnx.export(module, (torch.zeros(1, 1, 12, 12),), source := tmp_path / "agent.onnx", dynamo=False)
    policy = fewpix.load_policy(source, outputs="logits", input_shape=(1, 12, 12), scale=1 / 255)
    assert (policy.oracle_kind(1), policy.bottleneck) == ("incremental", None)
    space = PixelSpace(shape=frame.shape)
    candidates = space.sample(np.random.default_rng(0), 9)
    assert policy.bind(frame)(candidates) == pytest.approx(
        probabilities(module, space.apply(frame, candidates)), abs=1e-4
    )
