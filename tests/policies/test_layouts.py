"""The layouts in which people and libraries keep a network, and the ones that must not be taken for a chain."""

import argparse
import collections
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import fewpix
from fewpix import FewpixError
from tests.policies.architectures import Residual, enliven
from tests.policies.nets import FEATURES, FRAMES, RAW, assert_scores, chain, convolutions, dense, load, named

pytestmark = pytest.mark.usefixtures("untrained")
SCALED = RAW / 255


@pytest.mark.parametrize("zipped", [True, False])
def test_harmless_things_beside_the_weights(zipped, tmp_path):
    network = chain()
    checkpoint = {
        "actor_critic": network.state_dict(),
        "recent": collections.deque([1.0, 2.0], maxlen=9),
        "best": np.mean([1.0]),
        "history": np.arange(3),
        "args": argparse.Namespace(lr=1),
        "optimizer": torch.optim.Adam(network.parameters()),
    }
    torch.save(checkpoint, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    assert_scores(fewpix.load_policy(tmp_path / "a.pt"), network(SCALED))


def test_one_of_several_networks_is_chosen_by_name(tmp_path):
    both = {"best": chain(4).state_dict(), "last": chain(5).state_dict()}
    with pytest.raises(FewpixError, match=r"several networks \(best, last\).*network="):
        load(both, tmp_path)
    assert_scores(load(both, tmp_path, network="last"), chain(5)(SCALED))


def test_a_network_saved_in_pieces(tmp_path):
    parts = named(encoder=convolutions(), actor=dense(), critic=dense(1))
    policy = load({name: part.state_dict() for name, part in parts.items()}, tmp_path)
    assert_scores(policy, parts.actor(parts.encoder(SCALED)))


def test_a_dict_in_a_npy_file(tmp_path):
    np.save(tmp_path / "a.npy", {name: tensor.numpy() for name, tensor in chain().state_dict().items()})
    assert_scores(fewpix.load_policy(tmp_path / "a.npy"), chain()(SCALED))


def test_a_tensor_that_points_outside_its_storage(tmp_path):
    torch.save({"0.weight": torch.zeros(201, 2)}, tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    (tmp_path / "a.pt").write_bytes((tmp_path / "a.pt").read_bytes().replace(b"K\xc9K\x02", b"K\xffK\x02"))
    with pytest.raises(FewpixError, match="outside its storage"):
        fewpix.load_policy(tmp_path / "a.pt")


def test_tianshou_shares_a_trunk_and_takes_unscaled_frames(tmp_path):
    trunk = named(net=[nn.Sequential(*convolutions()), nn.Linear(FEATURES, 16), nn.ReLU()])
    actor, critic = (nn.ModuleDict({"preprocess": trunk, "last": named(model=[nn.Linear(16, n)])}) for n in (4, 1))
    actor.last.model[0].weight.data /= 255
    pair = {"actor": actor, "critic": critic}
    policy = load(nn.ModuleDict(pair | {"_actor_critic": nn.ModuleDict(pair)}).state_dict(), tmp_path)
    assert (policy.info.format, policy.info.assumed["scale"]) == ("Tianshou", 1)
    assert_scores(policy, actor.last.model(trunk.net(RAW)))


class Noisy(nn.Module):
    def __init__(self, inputs, outputs, names=("weight_mu", "bias_mu", "weight_sigma", "bias_epsilon")):
        super().__init__()
        self.names = names
        for name, shape in zip(names, [(outputs, inputs), (outputs,)] * 2, strict=True):
            self.register_parameter(name, nn.Parameter(torch.randn(shape) / inputs**0.5))

    def forward(self, x):
        return functional.linear(x, *(getattr(self, name) for name in self.names[:2]))


def expectation(value, advantage, support):
    advantage = advantage.unflatten(1, (-1, len(support)))
    return (value[:, None] + advantage - advantage.mean(dim=1, keepdim=True)).softmax(dim=2) @ support


def test_kaixhins_rainbow(tmp_path):
    streams = {"fc_h_v": (FEATURES, 8), "fc_h_a": (FEATURES, 8), "fc_z_v": (8, 11), "fc_z_a": (8, 4 * 11)}
    net = named(convs=convolutions()[:-1], **{name: Noisy(*sizes) for name, sizes in streams.items()})
    features = net.convs(SCALED).flatten(1)
    value, advantage = net.fc_z_v(net.fc_h_v(features).relu()), net.fc_z_a(net.fc_h_a(features).relu())
    policy = load(net.state_dict(), tmp_path)
    assert (policy.info.assumed["support"], policy.preprocessing.order) == ((-10, 10, 11), "grey-resize-max")
    assert_scores(policy, expectation(value, advantage, torch.linspace(-10, 10, 11)))


def test_tianshous_rainbow_beside_its_target(tmp_path):
    def noisy(inputs, outputs):
        return Noisy(inputs, outputs, ("mu_W", "mu_bias", "sigma_W", "eps_q"))

    model, old = (named(net=convolutions(), Q=dense(4 * 7, noisy), V=dense(7, noisy)) for _ in range(2))
    old.Q[2].mu_W.data *= -1
    agent = nn.ModuleDict({"model": model, "model_old": old})
    with pytest.raises(FewpixError, match=r"distributional.*support="):
        load(agent.state_dict(), tmp_path)
    agent.register_buffer("support", torch.linspace(-2, 5, 7))
    features = model.net(SCALED)
    policy = load(agent.state_dict(), tmp_path, scale=1 / 255)
    assert_scores(policy, expectation(model.V(features), model.Q(features), agent.support))


def test_a_distribution_is_not_taken_for_hundreds_of_actions(tmp_path):
    network = chain(3 * 51)
    with pytest.raises(FewpixError, match="153 outputs look like a distribution"):
        load(network, tmp_path)
    outputs = network(SCALED).view(-1, 3, 51)
    assert_scores(load(network, tmp_path, quantiles=51), outputs.mean(dim=2))
    assert_scores(load(network, tmp_path, support=(0, 50, 51)), outputs.softmax(dim=2) @ torch.arange(51.0))


def test_rllib_pads_as_tensorflow_does(tmp_path):
    def slim(*layers):
        return named(_model=list(layers))

    torch.manual_seed(0)
    convs = [
        slim(nn.ZeroPad2d(2), nn.Conv2d(4, 3, 8, 4), nn.ReLU()),
        slim(nn.ZeroPad2d((1, 2, 1, 2)), nn.Conv2d(3, 5, 4, 2), nn.ReLU()),
        slim(nn.Conv2d(5, 16, 11), nn.ReLU()),
    ]
    net = named(_logits=slim(nn.ZeroPad2d(0), nn.Conv2d(16, 4, 1)), _convs=convs, _value_branch=slim(nn.Linear(16, 1)))
    weights = {name: tensor.numpy() for name, tensor in net.state_dict().items()}
    (tmp_path / "policy_state.pkl").write_bytes(pickle.dumps({"weights": weights, "global_timestep": 9}))
    with pytest.raises(FewpixError, match="--assume scale="):
        fewpix.load_policy(tmp_path / "policy_state.pkl")
    whole = nn.Sequential(*(part._model for part in (*convs, net._logits)), nn.Flatten())
    assert_scores(fewpix.load_policy(tmp_path / "policy_state.pkl", scale=1 / 255), whole(SCALED))
    assert fewpix.load_policy(whole, outputs="logits").oracle_kind(1) == "incremental"


@pytest.mark.parametrize("order", ["c1 n1 c2 n2 c3 n3", "c1 c2 c3 n1 n2 n3"])
def test_batch_normalisation_and_dueling_streams_known_only_by_their_names(order, tmp_path):
    first, _, second, _, third, *_ = convolutions()
    made = {"c1": first, "c2": second, "c3": third} | {f"n{i}": nn.BatchNorm2d(n) for i, n in enumerate((5, 6, 3), 1)}
    streams = {"Alinear1": (FEATURES, 8), "Alinear2": (8, 4), "Vlinear1": (FEATURES, 8), "Vlinear2": (8, 1)}
    net = named(**{name: made[name] for name in order.split()}, **{k: nn.Linear(*v) for k, v in streams.items()})
    features = SCALED.flip(1)
    for i in "123":
        features = net[f"n{i}"](net[f"c{i}"](features)).relu()
    policy = load(net.state_dict(), tmp_path, activation="relu,relu,relu,leaky_relu", newest_first=True)
    assert_scores(policy, net.Alinear2(functional.leaky_relu(net.Alinear1(features.flatten(1)))))


class AddBias(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.bias = nn.Parameter(torch.randn(size, 1))


def test_acktrs_separate_biases(tmp_path):
    network, parts = chain(), {}
    for i, layer in enumerate(part for part in network if hasattr(part, "weight")):
        parts[f"layer{i}"], parts[f"ab{i}"] = layer, AddBias(len(layer.weight))
        layer.bias.data = parts[f"ab{i}"].bias.data.ravel()
    expected = network(SCALED)
    for name in parts.keys() - {f"ab{i}" for i in range(5)}:
        parts[name].bias = None
    assert_scores(load(nn.ModuleDict(parts), tmp_path), expected)


class Selu(nn.Module):
    def forward(self, x):
        return torch.selu(x)


def test_a_whole_sequence_is_believed(tmp_path):
    network = enliven(nn.Sequential(*convolutions(nn.GELU), nn.Linear(FEATURES, 9), nn.Linear(9, 4), nn.Softmax(1)))
    policy = load(network, tmp_path)
    assert (policy.info.outputs, policy.info.layers[2:4]) == ("probabilities", ("conv 3x3x3/1 gelu", "dense 9"))
    assert_scores(policy, network(SCALED).log())
    with pytest.raises(FewpixError, match="says that its activations are gelu"):
        load(network, tmp_path, activation="relu")


def test_a_whole_sequence_that_pools_is_rebuilt(tmp_path):
    network = enliven(nn.Sequential(nn.Conv2d(4, 2, 3), nn.MaxPool2d(9), nn.Sigmoid(), nn.Flatten(), nn.Linear(162, 4)))
    policy = load(network, tmp_path)
    assert (policy.oracle_kind(1), len(policy.info.sha256)) == ("incremental", 64)
    assert_scores(policy, network(SCALED))


def hooked():
    network = chain()
    network[0].register_forward_hook(max)
    return network


def pooled():
    return nn.Sequential(nn.Conv2d(4, 2, 5), nn.ReLU(), nn.MaxPool2d(8), nn.Flatten(), nn.Linear(200, 4)).state_dict()


def impala():
    return nn.Sequential(nn.Conv2d(4, 2, 3, 4), Residual(2), nn.Flatten(), nn.Linear(882, 4))


def twins():
    hidden = {"left": nn.Linear(16, 16), "right": nn.Linear(16, 16), "a": nn.Linear(16, 4), "b": nn.Linear(16, 1)}
    return named(net=[*convolutions(), *dense()[:2]], **hidden).state_dict()


def one_leaky_layer():
    first, _, last = dense()
    return named(a=nn.Conv2d(4, 3, 36, 8), b=first, leaky=nn.LeakyReLU(), c=last)


def radial():
    return named(model=[*convolutions(channels=1), nn.Linear(108, 8), nn.ReLU(), nn.Linear(8, 6)]).state_dict()


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: nn.Sequential(*convolutions(Selu), *dense()), {}, "a Selu layer"),
        (hooked, {}, "has a hook"),
        (pooled, {}, "may pool"),
        (pooled, {"strides": 8}, "may pool"),
        (impala, {}, "looks residual"),
        (lambda: impala().state_dict(), {"strides": (4, 1, 1), "padding": (0, 1, 1), "activation": "relu"}, "skip"),
        (lambda: named(net=convolutions(), pool=nn.MaxPool2d(1), out=dense()).state_dict(), {}, "It pools"),
        (lambda: named(net=[*convolutions(), dense()[0]], out=nn.Linear(16, 4)), {}, r"relu,relu,relu,\?"),
        (lambda: named(net=[*convolutions(), *dense()[:2]], value=nn.Linear(16, 4)).state_dict(), {}, "as a value"),
        (one_leaky_layer, {}, "may serve one layer or all"),
        (twins, {}, "how 'left' and 'right' are connected"),
        (radial, {"game": "Pong", "input_shape": (1, 80, 80)}, "RADIAL.*screen="),
    ],
)
def test_what_would_be_another_network_is_refused_without_bad_advice(make, options, message, tmp_path):
    with pytest.raises(FewpixError, match=message) as refusal:
        load(make(), tmp_path, **options)
    assert "strides=" not in str(refusal.value)


def test_layers_of_one_width_keep_their_order(tmp_path):
    sizes = [nn.Linear(FEATURES, 8), nn.Linear(8, 6), nn.Linear(6, 8), nn.Linear(8, 8)]
    hidden = [part for layer in sizes for part in (layer, nn.ReLU())]
    network = enliven(nn.Sequential(*convolutions(), *hidden, nn.Linear(8, 4)))
    assert_scores(load(network.state_dict(), tmp_path), network(SCALED))


def test_cleanrls_hub_layout(tmp_path, monkeypatch):
    asked = []
    torch.save(named(network=list(chain())).state_dict(), tmp_path / "file")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *names: asked.append(names) or tmp_path / "file")
    policy = fewpix.load_policy("hf:cleanrl/BreakoutNoFrameskip-v4-dqn_atari-seed1")
    assert asked == [("cleanrl/BreakoutNoFrameskip-v4-dqn_atari-seed1", "dqn_atari.cleanrl_model")]
    assert (policy.game, policy.info.format, policy(FRAMES).shape) == ("Breakout", "CleanRL DQN", (3, 4))
