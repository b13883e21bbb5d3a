"""The unusual public agents, against networks written out in plain torch."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import fewpix
from fewpix_policies import screens

NUMPY_SCALARS = [(np.float64(0).__reduce__()[0], "numpy.core.multiarray.scalar"), np.dtype, np.dtypes.Float64DType]


def layer(weights, name, x, **geometry):
    apply = functional.conv2d if weights[f"{name}.weight"].ndim == 4 else functional.linear
    return apply(x, weights[f"{name}.weight"], weights[f"{name}.bias"], **geometry)


def packt(weights, x):
    for i, stride in enumerate((4, 2, 1), start=1):
        x = layer(weights["Q"], f"layer{i}.0", x, stride=stride).relu()
    return layer(weights["Q"], "out", x.flatten(1))


def batch_normalised(weights, x):
    x = x.flip(1)
    for i, stride in enumerate((4, 2, 1), start=1):
        norm = [weights[f"bn{i}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")]
        x = functional.batch_norm(layer(weights, f"conv{i}", x, stride=stride), *norm).relu()
    return layer(weights, "Alinear2", functional.leaky_relu(layer(weights, "Alinear1", x.flatten(1))))


def padded(weights, x):
    for i, (stride, padding) in enumerate(((4, 2), (2, 1), (1, 1)), start=1):
        x = layer(weights, f"conv{i}", x, stride=stride, padding=padding).relu()
    return layer(weights, "fc", x.flatten(1))


def recurrent(weights, x):
    """The frames are one game's, in order."""
    for i in range(1, 5):
        x = functional.elu(layer(weights, f"conv{i}", x, stride=2, padding=1))
    gru, states = torch.nn.GRUCell(800, 256), [None]
    gru.load_state_dict({key: weights[f"gru.{key}"] for key in gru.state_dict()})
    for features in x.flatten(1):
        states.append(gru(features, states[-1]))
    return layer(weights, "actor_linear", torch.stack(states[1:]))


A3C = {
    "strides": (2, 2, 2, 2),
    "padding": (1, 1, 1, 1),
    "activation": "elu",
    "input_shape": (1, 80, 80),
    "screen": screens.baby_a3c,
}
BATCH_NORMALISED = {
    "input_shape": (4, 64, 80),
    "activation": "relu,relu,relu,leaky_relu",
    "newest_first": True,
    "screen": screens.openai_pong_dqn,
}
PADDED = {"padding": (2, 1, 1), "topology": "chain", "screen": screens.interleaved_colour}
AGENTS = {
    "spaceinvaders-dqn.ptm": (packt, {"strides": (4, 2, 1), "screen": screens.packt_space_invaders}),
    "pong-dqn-batchnorm.pkl": (batch_normalised, BATCH_NORMALISED),
    "bankheist-dqn-rgb.pth": (padded, PADDED),
    "pong-a3c-gru.tar": (recurrent, A3C),
    "spaceinvaders-a3c-gru.tar": (recurrent, A3C),
}


@pytest.mark.parametrize("file", AGENTS)
def test_an_unusual_agent_answers_as_plain_torch_does(file, checkpoints):
    path, (network, options) = checkpoints / "unusual" / file, AGENTS[file]
    policy = fewpix.load_policy(path, game=file.partition("-")[0], **options)
    frames, state, found = fewpix.play_frames(policy, 60)[::6], None, []
    for frame in frames:
        found.append(policy.bind(frame, state=state).clean)
        state = policy.next_state(frame, state)
    with torch.serialization.safe_globals(NUMPY_SCALARS), torch.no_grad():
        scores = network(torch.load(path, map_location="cpu", weights_only=True), torch.tensor(frames) / 255)
    expected = scores.double().softmax(dim=1).numpy()
    assert np.ptp(expected, axis=0).max() > 1e-3
    assert np.array(found) == pytest.approx(expected, abs=1e-4)
    assert policy.oracle_kind(1) == "incremental"


class MiniGrid(nn.Module):
    def __init__(self):
        super().__init__()
        first = nn.Conv2d(3, 16, 2), nn.ReLU(), nn.MaxPool2d(2)
        self.image_conv = nn.Sequential(*first, nn.Conv2d(16, 32, 2), nn.ReLU(), nn.Conv2d(32, 64, 2), nn.ReLU())
        self.actor, self.critic = (nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, n)) for n in (7, 1))

    def forward(self, x):
        return self.actor(self.image_conv(x).flatten(1))


class Doom(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2, self.conv3, self.conv4 = (
            nn.Sequential(nn.Conv2d(before, after, 3, stride, bias=False), nn.BatchNorm2d(after), nn.ReLU())
            for before, after, stride in ((1, 8, 2), (8, 8, 2), (8, 8, 1), (8, 16, 1))
        )
        self.state_fc = nn.Sequential(nn.Linear(96, 64), nn.ReLU(), nn.Linear(64, 1))
        self.advantage_fc = nn.Sequential(nn.Linear(96, 64), nn.ReLU(), nn.Linear(64, 8))

    def forward(self, x):
        x = self.conv4(self.conv3(self.conv2(self.conv1(x)))).view(-1, 192)
        advantage = self.advantage_fc(x[:, 96:])
        return self.state_fc(x[:, :96]) + advantage - advantage.mean(dim=1, keepdim=True)


def minigrid_weights(path):
    with torch.serialization.safe_globals(NUMPY_SCALARS):
        return torch.load(path, map_location="cpu", weights_only=True)["model_state"]


def doom_weights(path):
    """The file holds a whole module, of a class from its training script."""
    (own,) = (name for name in torch.serialization.get_unsafe_globals_in_checkpoint(path) if "Duel" in name)
    with torch.serialization.safe_globals([(Doom, own), set, *map(type, Doom().modules())]):
        return torch.load(path, map_location="cpu", weights_only=True).state_dict()


@pytest.mark.parametrize(
    ("file", "kind", "read", "shape", "levels", "scale"),
    [
        ("minigrid-doorkey-ppo.pt", MiniGrid, minigrid_weights, (3, 7, 7), (2, 6), 1),
        ("vizdoom-basic-duel.pth", Doom, doom_weights, (1, 30, 45), (20, 70, 256), 1 / 255),
    ],
)
def test_a_file_that_no_layout_fits_loads_into_its_own_module(file, kind, read, shape, levels, scale, checkpoints):
    path, module = checkpoints / "unusual" / file, kind().eval()
    with pytest.raises(fewpix.FewpixError, match="--weights"):
        fewpix.load_policy(path, input_shape=shape)
    policy = fewpix.load_policy(kind, weights=path, outputs="logits", input_shape=shape, scale=scale)
    module.load_state_dict(read(path))
    rng, space = np.random.default_rng(0), fewpix.PixelSpace(pixels=2, shape=shape)
    frames, candidates = [rng.integers(0, level, shape, dtype=np.uint8) for level in levels], space.sample(rng, 20)
    painted = np.concatenate([space.apply(frame, candidates) for frame in frames])
    with torch.no_grad():
        expected = module(torch.tensor(painted).float() * scale).double().softmax(dim=1).numpy()
    assert np.ptp(expected, axis=0).max() > 0.1
    found = np.concatenate([policy.bind(frame)(candidates) for frame in frames])
    assert found == pytest.approx(expected, abs=1e-4)
    assert policy.oracle_kind(1) == "incremental"


def test_the_mean_colour_is_numpys():
    screen = np.random.default_rng(0).integers(0, 256, (210, 160, 3), dtype=np.uint8)
    assert np.array_equal(screens._mean_colour(screen), screen.mean(axis=2))
