"""Formats built from their specifications, and files that are not what they seem."""

import io
import json
import os
import pickle
import zipfile
from collections import OrderedDict
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import fewpix
from fewpix import FewpixError
from fewpix.arrays import softmax
from fewpix_policies.readers import unpacking

pytestmark = pytest.mark.usefixtures("untrained")


def trunk(channels=4):
    torch.manual_seed(0)
    return [
        nn.Conv2d(channels, 8, 8, 4),
        nn.ReLU(),
        nn.Conv2d(8, 12, 4, 2),
        nn.ReLU(),
        nn.Conv2d(12, 6, 3),
        nn.ReLU(),
        nn.Flatten(),
    ]


def head(outputs):
    layers = [nn.Linear(294, 32), nn.ReLU(), nn.Linear(32, outputs)]
    nn.init.normal_(layers[-1].weight, 0, 8)
    return layers


def probabilities(function, frames):
    with torch.no_grad():
        return function(torch.tensor(frames) / 255).softmax(dim=1).numpy()


def load(content, tmp_path, save=torch.save, **options):
    save(content, tmp_path / "check point")
    return fewpix.load_policy(tmp_path / "check point", **options)


def write(content, path):
    path.write_bytes(content)


def saved_on_a_gpu(state, path):
    buffer = io.BytesIO()
    torch.save(state, buffer)
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0"))
    assert b"cuda:0" in path.read_bytes()


@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        save_file,
        saved_on_a_gpu,
        lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
        lambda state, path: torch.save({f"module.{key}": value for key, value in state.items()}, path),
        lambda state, path: torch.save(
            {"epoch": 3, "best": np.float64(1), "model": state, "target_model": state}, path
        ),
    ],
)
def test_state_dicts_as_people_save_them(save, frames, tmp_path):
    network = nn.Sequential(*trunk(), *head(32), nn.ReLU(), nn.Linear(32, 4))
    policy = load(network.state_dict(), tmp_path, save)
    assert policy(frames) == pytest.approx(probabilities(network, frames), abs=1e-5)
    assert policy.info.assumed["strides"] == (4, 2, 1)


@pytest.mark.parametrize("save", [torch.save, save_file])
@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions(save, kind, frames, tmp_path):
    network = nn.Sequential(*trunk(), *head(4)).to(kind)
    policy = load(network.state_dict(), tmp_path, save)
    assert policy(frames) == pytest.approx(probabilities(network.float(), frames), abs=1e-5)


def test_a_whole_module_states_its_own_geometry(frames, tmp_path):
    network = nn.Sequential(nn.Conv2d(4, 5, 7, 5, 2), nn.Tanh(), nn.Flatten(), nn.Linear(5 * 17 * 17, 3))
    assert load(network, tmp_path)(frames) == pytest.approx(probabilities(network, frames), abs=1e-5)
    with pytest.raises(FewpixError, match="--assume strides="):
        load(network.state_dict(), tmp_path)
    told = load(network.state_dict(), tmp_path, strides=5, padding=2, activation="tanh")
    assert told(frames) == pytest.approx(probabilities(network, frames), abs=1e-5)


def test_cleanrl(frames, tmp_path):
    dqn = nn.ModuleDict({"network": nn.Sequential(*trunk(), *head(4))})
    policy = load(dqn.state_dict(), tmp_path)
    assert (policy.info.format, policy.info.outputs, policy.preprocessing.order) == (
        "CleanRL DQN",
        "q-values",
        "max-resize-grey",
    )
    assert policy(frames) == pytest.approx(probabilities(dqn.network, frames), abs=1e-5)

    ppo = nn.ModuleDict({"network": dqn.network[:9], "actor": dqn.network[9], "critic": nn.Linear(32, 1)})
    policy = load(ppo.state_dict(), tmp_path)
    assert (policy.info.format, policy.info.outputs) == ("CleanRL PPO", "logits")
    assert policy(frames) == pytest.approx(probabilities(dqn.network, frames), abs=1e-5)

    c51 = nn.ModuleDict({"network": nn.Sequential(*trunk(), *head(4 * 51))})
    c51.register_buffer("atoms", torch.linspace(-10, 10, 51))
    policy = load({"model_weights": c51.state_dict(), "args": {"n_atoms": 51}}, tmp_path)
    expected = probabilities(lambda x: (c51.network(x).view(-1, 4, 51).softmax(dim=2) * c51.atoms).sum(dim=2), frames)
    assert policy(frames) == pytest.approx(expected, abs=1e-5)
    assert policy.bind(frames[0]).clean == pytest.approx(expected[0], abs=1e-5)


def test_sa_dqn(frames, tmp_path):
    parts = {"cnn": trunk(1), "advantage": head(4), "value": head(1)}
    dueling = nn.ModuleDict({name: nn.Sequential(*layers) for name, layers in parts.items()})

    def q_values(inputs):
        advantage = dueling.advantage(dueling.cnn(inputs))
        return dueling.value(dueling.cnn(inputs)) + advantage - advantage.mean(dim=1, keepdim=True)

    for network in (dueling, nn.Sequential(*dueling.cnn, *dueling.advantage)):
        policy = load(network.state_dict(), tmp_path, game="Pong")
        assert policy(frames[:, :1]) == pytest.approx(probabilities(q_values, frames[:, :1]), abs=1e-5)
        assert (policy.info.format, policy.preprocessing.crop, policy.preprocessing.transpose) == ("SA-DQN", 10, True)
    assert fewpix.play_frames(policy, 2).shape == (2, 1, 84, 84)
    with pytest.raises(FewpixError, match="--assume crop="):
        load(dueling.state_dict(), tmp_path, game="Breakout")


def tensorflow_forward(arrays, frames):
    """The standard CnnPolicy as TensorFlow runs it: channels last, kernels HWIO."""
    x = frames.transpose(0, 2, 3, 1) / 255
    for weight, bias, stride in zip(arrays[0:6:2], arrays[1:6:2], (4, 2, 1), strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[:2], (1, 2))[:, ::stride, ::stride]
        x = np.maximum(np.einsum("byxcij,ijco->byxo", windows, weight) + bias.ravel(), 0)
    return np.maximum(x.reshape(len(x), -1) @ arrays[6] + arrays[7], 0)


def sb2_zip(named, path):
    parameters = io.BytesIO()
    np.savez(parameters, **dict(reversed(named.items())))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", "{}")
        archive.writestr("parameter_list", json.dumps(list(named)))
        archive.writestr("parameters", parameters.getvalue())


@pytest.mark.parametrize("dqn", [False, True])
@pytest.mark.parametrize("container", ["list2", "list4", "dict5", "zip"])
def test_stable_baselines_2(dqn, container, frames, tmp_path):
    rng = np.random.default_rng(0)

    def layers(*shapes):
        made = [(shape, (1, shape[3], 1, 1) if len(shape) == 4 else shape[1:]) for shape in shapes]
        return [rng.normal(0, 0.12, shape).astype(np.float32) for pair in made for shape in pair]

    def network():
        body = layers((8, 8, 4, 8), (4, 4, 8, 12), (3, 3, 12, 6), (294, 32))
        return body + (layers((32, 4), (32, 64), (64, 64), (64, 1)) if dqn else layers((32, 1), (32, 4), (32, 4)))

    online = network()
    hidden = tensorflow_forward(online, frames)
    expected = softmax(hidden @ online[8] + online[9] if dqn else hidden @ online[10] + online[11])
    arrays = [np.float32(0.01), *online, *network()] if dqn else online
    named = OrderedDict((f"model/{i}:0", array) for i, array in enumerate(arrays))
    if container == "zip":
        policy = load(named, tmp_path, sb2_zip)
    else:
        content = ({"policy": Path, "made": Path("x")}, arrays if "list" in container else named)
        policy = load(pickle.dumps(content, int(container[-1])), tmp_path, write)
    assert policy(frames) == pytest.approx(expected, abs=1e-5)
    assert policy.info.outputs == ("q-values" if dqn else "logits")


def test_real_containers_are_read_and_refused_as_non_image_policies(formats):
    paths = list(formats.glob("sb?/*CartPole*"))
    assert len(paths) == 9
    for path in paths:
        with pytest.raises(
            FewpixError, match=r"^Cannot use .* Stable-Baselines.* a vector of 4 numbers, not images\.$"
        ):
            fewpix.load_policy(path)


@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        lambda content, path: torch.save(content, path, _use_new_zipfile_serialization=False),
        lambda content, path: path.write_bytes(pickle.dumps(content)),
        lambda content, path: path.write_bytes(pickle.dumps(content, 0)),
    ],
)
@pytest.mark.parametrize("how", ["mkdir", "exec"])
def test_a_pickle_that_would_run_code_does_not(save, how, tmp_path):
    marker = str(tmp_path / "ran")

    class Trap:
        def __reduce__(self):
            return (os.mkdir, (marker,)) if how == "mkdir" else (exec, (f"open({marker!r}, 'w')",))

    with pytest.raises(FewpixError, match=f"{how}.*None of it was run"):
        load(Trap(), tmp_path, save)
    assert not Path(marker).exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html>\n<html>", "web page"),
        (b"\x89HDF\r\n\x1a\n" + bytes(99), "Keras.* to ONNX"),
        (b"\x81\xa6params\x81\xa6Conv_0", "JAX.* to ONNX"),
        (b"\x1f\x8b\x08", "unpack it"),
        (b"\x80\x02Nr\xff\xff\xff\x7f.", "damaged"),
        (b"just some notes", "not a checkpoint"),
    ],
)
def test_files_that_are_something_else(content, message, tmp_path):
    with pytest.raises(FewpixError, match=message):
        load(content, tmp_path, write)


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_cut_off_files(share, tmp_path):
    whole = [
        (files("fewpix_policies.bundled") / "breakout.safetensors").read_bytes(),
        pickle.dumps(({}, [np.ones(9999)])),
    ]
    for zipped in (True, False):
        torch.save(
            nn.Sequential(*trunk(), *head(4)).state_dict(),
            buffer := io.BytesIO(),
            _use_new_zipfile_serialization=zipped,
        )
        whole.append(buffer.getvalue())
    for content in whole:
        with pytest.raises(FewpixError, match="cut off"):
            load(content[: int(share * len(content))], tmp_path, write)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda: nn.Sequential(*trunk(), nn.RNN(294, 8), nn.Linear(8, 4)).state_dict(), "GRU or LSTM"),
        (lambda: nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 2)).state_dict(), "not images"),
        (lambda: nn.Sequential(*trunk(), nn.LayerNorm(294), *head(4)).state_dict(), "no part of a plain"),
        (lambda: nn.Sequential(*trunk(), *head(4), nn.Linear(32, 5)).state_dict(), "left over"),
        (lambda: nn.Sequential(*trunk(), nn.Hardshrink(), *head(4)), "Hardshrink"),
        (lambda: dict.fromkeys("ab", nn.Sequential(*trunk(), *head(4)).state_dict()), "several networks"),
        (lambda: {k: v * np.nan for k, v in nn.Sequential(*trunk(), *head(4)).state_dict().items()}, "NaN"),
    ],
)
def test_networks_that_cannot_be_read_rightly_are_refused(network, message, tmp_path):
    with pytest.raises(FewpixError, match=message):
        load(network(), tmp_path)


def test_an_archive_that_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "SIZE_LIMIT", 2**20)
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("policy.pth", bytes(3 * 2**20))
    with pytest.raises(FewpixError, match="unpacks to 3 MiB, past the limit of 1 MiB"):
        fewpix.load_policy(tmp_path / "big.zip")


@pytest.mark.parametrize(
    ("ref", "options", "message"),
    [
        ("nowhere.pth", {}, "no such file"),
        (".", {}, "is a folder"),
        ("breakout", {}, "Did you mean bundled:breakout"),
        ("pong-ppo", {}, "Did you mean zoo:pong-ppo"),
        ("bundled:pong", {"strides": (4, 2, 10**9)}, "from 1 to 256"),
        ("bundled:pong", {"padding": (0, 0, 10**9)}, "from 0 to 256"),
        ("bundled:pong", {"quantiles": 10**9}, "from 1 to 10"),
        ("bundled:brekout", {}, "Did you mean 'breakout'"),
        ("bundled:pong", {"game": "Qbert"}, "It plays Pong"),
        ("bundled:pong", {"stickey": 0.25}, "Did you mean 'sticky'"),
        ("bundled:pong", {"channels_last": True}, "does not apply"),
    ],
)
def test_wrong_references(ref, options, message):
    with pytest.raises(FewpixError, match=message):
        fewpix.load_policy(ref, **options)
