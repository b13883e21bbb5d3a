"""`weights=FILE` puts exactly a file's tensors into the user's own module, or refuses."""

import copy
import functools
import hashlib
import os
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import fewpix
from fewpix import FewpixError
from fewpix_policies.training.network import make_network
from tests import toys
from tests.policies import own_agents
from tests.policies.own_agents import Gated, trained

OWN = "py:tests.policies.own_agents"
FRAMES = np.random.default_rng(0).integers(0, 256, (5, *toys.SHAPE), dtype=np.uint8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "best (so far), v2.pt"


def load(source, path, **options):
    return fewpix.load_policy(source, weights=path, **toys.ASSUME | options)


def assert_same(policy, module, frames=FRAMES):
    with torch.no_grad():
        expected = module.eval()(torch.tensor(frames) / 255).softmax(dim=1)
    np.testing.assert_allclose(policy(frames), expected, atol=1e-5)


def prefixed(prefix):
    return lambda module, path: torch.save({prefix + key: value for key, value in module.state_dict().items()}, path)


def saved_on_a_gpu(module, path):
    torch.save(module.state_dict(), path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:1"))
    assert b"cuda:1" in path.read_bytes()


def in_a_checkpoint(module, path):
    adam = torch.optim.Adam(module.parameters())
    networks = {"target_net": trained(1).state_dict(), "online": module.state_dict()}
    torch.save({"step": np.int64(7), "optimizer": adam.state_dict(), "agent": networks}, path)


SAVERS = {
    "state dict": prefixed(""),
    "DataParallel": prefixed("module."),
    "compiled": prefixed("module._orig_mod."),
    "Lightning": prefixed("agent.net."),
    "gpu": saved_on_a_gpu,
    "nested": in_a_checkpoint,
    "old format": lambda module, path: torch.save(module.state_dict(), path, _use_new_zipfile_serialization=False),
    "whole": torch.save,
    "safetensors": lambda module, path: safetensors.torch.save_file(module.state_dict(), path),
}


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_every_kind_of_file_gives_the_modules_own_answers(save, path):
    save(trained(), path)
    policy = load(f"{OWN}:Gated", path)
    assert_same(policy, trained())
    assert policy.info.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert policy.info.name == "best (so far), v2"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("saver", ["state dict", "safetensors"])
def test_other_precisions_are_read_exactly(dtype, saver, path):
    SAVERS[saver](trained().to(dtype), path)
    assert_same(load(Gated, path), trained().to(dtype).float())


@pytest.mark.parametrize(
    "source", [Gated, own_agents.made, functools.partial(Gated, 3), f"{OWN}:made", f"{OWN}:INSTANCE", Gated().half()]
)
def test_a_class_a_factory_or_an_instance_takes_them(source, path):
    torch.save(trained().state_dict(), path)
    assert_same(load(source, path), trained())


def test_an_instance_is_left_as_it_was(path):
    torch.save(trained().state_dict(), path)
    instance = Gated()
    before = copy.deepcopy(instance.state_dict())
    assert_same(load(nn.DataParallel(instance), path), trained())
    torch.testing.assert_close(instance.state_dict(), before, rtol=0, atol=0)
    assert instance.training


@pytest.mark.parametrize("call", ["Gated(3, 5)", "Gated(width=5)", "needs_width(5)"])
def test_a_reference_may_have_arguments(call, path):
    torch.save(trained(width=5).state_dict(), path)
    assert_same(load(f"{OWN}:{call}", path), trained(width=5))


@pytest.mark.parametrize(("game", "options", "actions"), [("Pong", {}, 6), ("Skiing", {"action_set": "full"}, 9)])
def test_a_class_that_takes_environments_gets_the_games_spaces(game, options, actions, path):
    def layers(channels, outputs):
        return [nn.Conv2d(channels, 2, 12, 12), nn.Flatten(), nn.Linear(98, outputs)]

    class Agent(nn.Sequential):
        def __init__(self, envs):
            super().__init__(*layers(envs.single_observation_space.shape[0], envs.single_action_space.n))

    torch.manual_seed(0)
    module = nn.Sequential(*layers(4, actions))
    torch.save(module.state_dict(), path)
    policy = fewpix.load_policy(Agent, weights=path, game=game, outputs="logits", scale=1 / 255, **options)
    assert_same(policy, module, fewpix.play_frames(policy, 3))
    with pytest.raises(FewpixError, match="Add --game"):
        fewpix.load_policy(Agent, weights=path)


class Unusual(nn.Module):
    """A lazy layer, spectral norm, a layer that is used twice, and a buffer that is left out of its state dict."""

    def __init__(self):
        super().__init__()
        self.first, self.head = nn.LazyLinear(6), nn.utils.spectral_norm(nn.Linear(6, 3))
        self.middle = self.again = nn.Linear(6, 6)
        self.register_buffer("gain", torch.ones(6), persistent=False)

    def forward(self, frames):
        return self.head(self.again(self.middle(self.first(frames.flatten(1)) * self.gain).relu()))


def test_lazy_shared_and_unsaved_tensors(path):
    torch.manual_seed(0)
    module = Unusual()
    module(torch.rand(1, *toys.SHAPE))
    safetensors.torch.save_model(module, path)
    assert_same(load(Unusual, path, scale=1 / 255), module)
    module.gain *= 3
    torch.save(module, path)
    assert_same(load(Unusual, path, scale=1 / 255), module)


def test_one_of_several_networks_is_chosen_by_name(path):
    torch.save({"ema": trained(1).state_dict(), "raw": trained(2).state_dict()}, path)
    with pytest.raises(FewpixError, match="network=NAME"):
        load(Gated, path)
    assert_same(load(Gated, path, network="raw"), trained(2))


def test_a_files_notes_give_the_game_but_not_the_modules_scale():
    class Dividing(nn.Sequential):
        def forward(self, frames):
            return super().forward(frames / 255)

    module, bundled = Dividing(*make_network((4, 84, 84), 4)), fewpix.load_policy("bundled:breakout")
    policy = fewpix.load_policy(module, weights=toys.ROOT / "policies/bundled/breakout.safetensors", outputs="logits")
    frames = fewpix.play_frames(policy, 5)
    np.testing.assert_allclose(policy(frames), bundled(frames), atol=1e-4)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda state: state.pop("second.bias"), r"lacks 1 \(second.bias\)"),
        (lambda state: state.update({"third.weight": torch.ones(2)}), r"has 1 \(third.weight\) besides"),
        (lambda state: state.update({"module.head.bias": torch.ones(3)}), r"has 1 \(module.head.bias\) besides"),
        (lambda state: state.update(trained(actions=6).state_dict()), r"\[6, 8\], and the module's \[3, 8\]"),
        (lambda state: state["head.bias"].fill_(torch.nan), "NaN"),
    ],
)
def test_weights_that_do_not_fit_are_refused(change, complaint, path):
    state = trained().state_dict()
    change(state)
    torch.save(state, path)
    with pytest.raises(FewpixError, match=complaint):
        load(Gated, path)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (f"{OWN}:needs_width", "needs width. Give the arguments"),
        (f"{OWN}:Gated(width=wide)", "must be Python literals"),
        (f"{OWN}:Gated(depth=2)", "Calling Gated.* unexpected keyword"),
        ("py:tests.toys:probable_catcher", "To make a module"),
        ("py:tests.toys:Mirrored", "loaded already"),
        (lambda: toys.probable_catcher, "needs a torch module"),
    ],
)
def test_what_is_no_module_takes_no_weights(source, complaint, path):
    torch.save(trained().state_dict(), path)
    with pytest.raises(FewpixError, match=complaint):
        load(source, path)


def test_weights_are_a_file_for_a_module(path):
    with pytest.raises(FewpixError, match="No such file"):
        load(Gated, path)
    with pytest.raises(FewpixError, match="path of a file, not OrderedDict"):
        load(Gated, trained().state_dict())
    with pytest.raises(FewpixError, match="weights does not apply"):
        fewpix.load_policy("bundled:breakout", weights=path)


def test_no_code_in_the_file_is_run(path, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"note": Marker(), "model": trained().state_dict()}, path)
    assert_same(load(Gated, path), trained())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("length", [0, 300, None])
def test_a_refused_checkpoint_points_to_the_users_own_module(length, path):
    torch.save(trained().state_dict(), path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(FewpixError, match=r"--policy py:module:Class --weights FILE\.$"):
        fewpix.load_policy(path)
