"""The five unusual public agents, against networks written out in plain torch."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import fewpix
from fewpix_policies import screens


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
    "bankheist-dqn-rgb.pth": (
        padded,
        PADDED,
    ),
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
    scalar = (np.float64(0).__reduce__()[0], "numpy.core.multiarray.scalar")
    with torch.serialization.safe_globals([scalar, np.dtype, np.dtypes.Float64DType]), torch.no_grad():
        scores = network(torch.load(path, map_location="cpu", weights_only=True), torch.tensor(frames) / 255)
    expected = scores.double().softmax(dim=1).numpy()
    assert np.ptp(expected, axis=0).max() > 1e-3
    assert np.array(found) == pytest.approx(expected, abs=1e-4)
    assert policy.oracle_kind(1) == "incremental"


def test_the_mean_colour_is_numpys():
    screen = np.random.default_rng(0).integers(0, 256, (210, 160, 3), dtype=np.uint8)
    assert np.array_equal(screens._mean_colour(screen), screen.mean(axis=2))
