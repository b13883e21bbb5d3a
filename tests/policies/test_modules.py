"""Live modules: which get the fast path, and what they are fed."""

import pickle

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

import fewpix
from fewpix import FewpixError
from tests.policies.architectures import enliven
from tests.policies.nets import FEATURES, FRAMES, RAW, assert_scores, chain, convolutions, dense, named

pytestmark = [pytest.mark.filterwarnings("ignore::DeprecationWarning"), pytest.mark.usefixtures("untrained")]


class Own(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.trunk, self.own = nn.Sequential(*convolutions()[:-1]), forward
        self.hidden, self.value, self.out = nn.Linear(FEATURES, 16), nn.Linear(16, 1), nn.Linear(16, 5)

    def forward(self, x):
        return self.own(self, x)

    def features(self, x):
        return functional.leaky_relu(self.hidden(self.trunk(x).view(x.size(0), -1)), 0.3)


def dueling(net, x):
    features = net.features(x)
    return net.value(features) + net.out(features) - net.out(features).mean()


def shared_memory(net, x):
    hidden = net.hidden(net.trunk(x).flatten(1))
    hidden[:, :8].relu_()
    return net.out(hidden)


FORWARDS = {
    "dueling": (dueling, "incremental"),
    "centred": (lambda net, x: net.out(net.features((x - 0.5) / 0.25)), "incremental"),
    "newest first": (lambda net, x: net.out(net.features(x.flip(1))), "incremental"),
    "sliced": (lambda net, x: net.out(net.features(x))[:, 1:].log_softmax(1), "incremental"),
    "flattened last": (lambda net, x: net.out(net.hidden(net.trunk(x).permute(0, 2, 3, 1).flatten(1))), "incremental"),
    "skip": (lambda net, x: net.out(net.features(x) + net.features(x).tanh()), "incremental"),
    "rarely clamped": (lambda net, x: net.out(net.features(x).clamp(max=1e3)), "incremental"),
    "branching": (lambda net, x: net.out(net.features(x / 255 if x.max() > 1 else x)), "dense"),
    "branching in numpy": (lambda net, x: net.out(net.features(x)) + bool(x.numpy().max() > 1), "dense"),
    "branching on a list": (lambda net, x: net.out(net.features(x)) + (x.max().tolist() > 1), "dense"),
    "transposed": (lambda net, x: net.out(net.features(x.transpose(2, 3))), "dense"),
    "written in place": (shared_memory, "dense"),
    "through numpy": (lambda net, x: net.out(torch.tensor(net.features(x).detach().numpy())), "dense"),
}


@pytest.mark.parametrize("name", FORWARDS)
def test_a_forward_gets_the_fast_path_only_if_it_is_read_exactly(name):
    module = enliven(Own(FORWARDS[name][0]))
    policy = fewpix.load_policy(module, outputs="q-values")
    assert policy.oracle_kind(1) == FORWARDS[name][1]
    assert_scores(policy, module(RAW / 255))


@pytest.mark.parametrize(("extra", "oracle"), [(nn.Identity(), "incremental"), (nn.Upsample(7), "dense")])
def test_torchscript_can_be_sent_to_a_worker(extra, oracle):
    module = enliven(nn.Sequential(*convolutions()[:-1], extra, nn.Flatten(), *dense()))
    policy = pickle.loads(pickle.dumps(fewpix.load_policy(torch.jit.trace(module, RAW), outputs="logits")))
    assert policy.oracle_kind(1) == oracle
    assert_scores(policy, module(RAW / 255))


@pytest.mark.filterwarnings("error:.*not a leaf")
def test_torchscript_is_copied_apart_from_the_users_weights():
    module = enliven(nn.Sequential(*convolutions()[:-1], nn.Upsample(7), nn.Flatten(), *dense()))
    frames = (RAW / 255).requires_grad_()
    fewpix.load_policy(torch.jit.trace(module, RAW), outputs="logits").logits(frames).sum().backward()
    assert frames.grad.any()
    assert all(weight.grad is None and weight.requires_grad for weight in module.parameters())


@pytest.mark.parametrize("end", [lambda x: x, torch.sin])
def test_a_module_that_divides_by_255_is_not_scaled_twice(end):
    module = enliven(Own(lambda net, x: end(net.out(net.features(x.float() / 255.0)))))
    policy = fewpix.load_policy(module, outputs="logits")
    assert policy.info.assumed["scale"] == 1
    assert_scores(policy, module(RAW))


@pytest.mark.parametrize(
    "prepare", [lambda x: (x / 255 - 0.45) / 0.225, lambda x: functional.pad(x[..., 2:] / 255, (1, 1))]
)
def test_a_division_by_255_is_seen_before_standardising_and_after_cropping(prepare):
    module = enliven(Own(lambda net, x: net.out(net.features(prepare(x)))))
    assert_scores(fewpix.load_policy(module, outputs="logits"), module(RAW))


def test_cleanrls_agent_has_no_forward():
    agent = nn.Module()
    for name, part in named(network=[*convolutions(), *dense()[:2]], actor=nn.Linear(16, 4)).items():
        agent.add_module(name, part)
    assert_scores(fewpix.load_policy(agent), agent.actor(agent.network(RAW / 255)))


def test_tianshous_network_takes_unscaled_frames_and_returns_a_state():
    kind = type("DQN", (Own,), {"__module__": "tianshou.env.atari.atari_network"})
    module = enliven(kind(lambda net, x: (net.out(net.features(x)) / 99, None)))
    assert_scores(fewpix.load_policy(module, outputs="q-values"), module(RAW)[0])


def exported(module, path, **options):
    torch.onnx.export(module, (RAW[:1],), path, dynamo=False)
    onnx.save(onnx.load(path), path, **options)
    return path


def test_an_onnx_graph_that_divides_by_255_says_so(tmp_path):
    module = enliven(Own(lambda net, x: net.out(net.features(x / 255)).softmax(1)))
    policy = fewpix.load_policy(exported(module, tmp_path / "a.onnx"))
    assert policy.info.outputs == "probabilities"
    assert_scores(policy, module(RAW).log())


def test_onnx_weights_are_found_beside_the_model_and_hashed(tmp_path, monkeypatch):
    paths, networks = [], [chain(), chain()]
    networks[1][0].weight.data *= -1
    for name, network in zip("ab", networks, strict=True):
        (tmp_path / name).mkdir()
        paths.append(exported(network, tmp_path / name / "m.onnx", save_as_external_data=True, location="m.data"))
    assert paths[0].read_bytes() == paths[1].read_bytes()
    monkeypatch.chdir(tmp_path / "b")
    first, second = (fewpix.load_policy(path, outputs="logits") for path in paths)
    assert first.info.sha256 != second.info.sha256
    (tmp_path / "a" / "m.data").unlink()
    assert_scores(pickle.loads(pickle.dumps(first)), networks[0](RAW / 255))
    assert not np.allclose(first(FRAMES), second(FRAMES))
    with pytest.raises(FewpixError, match=r"second file, m\.data, which is not beside it"):
        fewpix.load_policy(paths[0], outputs="logits")
    paths[0].write_bytes(paths[0].read_bytes().replace(b"m.data", b"../b/m"))
    with pytest.raises(FewpixError, match="outside its own folder"):
        fewpix.load_policy(paths[0], outputs="logits")
