"""Torch modules, functions and ONNX models."""

import pickle

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import fewpix
from fewpix import FewpixError
from fewpix.arrays import softmax

pytestmark = pytest.mark.usefixtures("untrained")


def sequential(*extra):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Sequential(nn.Conv2d(4, 5, 8, 4), *extra, nn.ReLU()), nn.Flatten(), nn.Dropout(), nn.Linear(2000, 3)
    )


@pytest.mark.parametrize(
    ("extra", "oracle"), [([], "incremental"), ([nn.BatchNorm2d(5)], "incremental"), ([nn.Hardshrink()], "dense")]
)
def test_a_module_is_copied_in_eval_mode(extra, oracle, frames):
    module = sequential(*extra)
    policy = fewpix.load_policy(module, outputs="logits")
    assert module.training
    expected = module.eval()(torch.tensor(frames) / 255).softmax(dim=1).detach().numpy()
    assert policy(frames) == pytest.approx(expected, abs=1e-6)
    assert policy.bind(frames[0]).clean == pytest.approx(expected[0], abs=1e-6)
    assert policy.oracle_kind(1) == oracle


def test_a_module_that_gives_probabilities_from_unscaled_frames(frames):
    module = nn.Sequential(sequential(), nn.Softmax(dim=1)).eval()
    policy = fewpix.load_policy(module, outputs="probabilities", scale=1)
    expected = module(torch.tensor(frames).float()).detach().numpy()
    assert policy(frames) == pytest.approx(expected, abs=1e-6)
    assert policy.logits(torch.tensor(frames) / 255).softmax(dim=1).numpy() == pytest.approx(expected, abs=1e-4)


def test_a_function_gets_its_own_copy_in_its_own_layout(frames):
    def destructive(batch):
        scores = batch[:, 20:24, 10, -1].copy()
        batch[:] = 0
        return scores

    kept = frames.copy()
    policy = fewpix.load_policy(destructive, outputs="q-values", channels_last=True, scale=1 / 255)
    assert policy(frames) == pytest.approx(softmax(kept[:, -1, 20:24, 10] / 255))
    assert np.array_equal(frames, kept)


def corner(frames):
    return frames[:, 0, 0, :3] / 255


@pytest.mark.parametrize(
    ("source", "outputs", "message"),
    [
        (corner, None, "--outputs logits|probabilities|q-values"),
        (corner, "probabilities", "not probabilities"),
        (lambda frames: softmax(corner(frames)), "logits", "sum to 1"),
        (lambda frames: corner(frames)[0], "logits", r"must return \[batch, actions\]"),
        (lambda frames: corner(frames)[:, :1], "logits", "single output"),
        (lambda frames: (corner(frames), 0), "logits", "several things"),
        (lambda frames: corner(frames) * np.nan, "logits", "NaN"),
        (lambda frames: corner(frames) + np.random.default_rng().random(3), "logits", "vary between calls"),
        (lambda frames: corner(frames) - corner(frames).mean(axis=0), "logits", "rest of the batch"),
        (nn.Conv2d(3, 3, 3), "logits", "failed on a batch of frames"),
        (nn.GRU(3, 3), "logits", "recurrent"),
        (3, "logits", "a path, a torch module or a function"),
    ],
)
def test_faults_are_caught_up_front(source, outputs, message):
    with pytest.raises(FewpixError, match=message):
        fewpix.load_policy(source, **({"outputs": outputs} if outputs else {}))


@pytest.mark.parametrize("batch", ["any", 1, 4])
@pytest.mark.parametrize("channels_last", [False, True])
def test_onnx(batch, channels_last, frames, tmp_path):
    weight = np.random.default_rng(0).normal(0, 0.02, (4 * 84 * 84, 3)).astype(np.float32)
    make, real = onnx.helper, onnx.TensorProto.FLOAT
    graph = make.make_graph(
        [make.make_node("Flatten", ["frames"], ["flat"]), make.make_node("MatMul", ["flat", "weight"], ["logits"])],
        "policy",
        [make.make_tensor_value_info("frames", real, [batch, 84, 84, 4] if channels_last else [batch, 4, 84, 84])],
        [make.make_tensor_value_info("logits", real, [batch, 3])],
        [onnx.numpy_helper.from_array(weight, "weight")],
    )
    onnx.save(make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 17)]), tmp_path / "a.onnx")
    policy = pickle.loads(pickle.dumps(fewpix.load_policy(tmp_path / "a.onnx", outputs="logits")))
    inputs = frames.transpose(0, 2, 3, 1) if channels_last else frames
    assert policy(frames) == pytest.approx(softmax(inputs.reshape(len(frames), -1) / 255 @ weight), abs=1e-5)
    given = torch.tensor(frames[:1] / 255, dtype=torch.float32, requires_grad=True)
    policy.logits(given)[0, 0].backward()
    gradient = given.grad[0].permute(1, 2, 0) if channels_last else given.grad[0]
    assert gradient.flatten().numpy() == pytest.approx(weight[:, 0])


def negative_in_the_dark(frames):
    return softmax(corner(frames)) - 5 * (frames.mean(axis=(1, 2, 3)) < 100)[:, None]


class HalvedInTheDark(nn.Module):
    def forward(self, frames):
        return frames[:, 0, 0, :3].softmax(dim=1) / (1 + (frames.mean(dim=(1, 2, 3)) < 0.01))[:, None]


@pytest.mark.parametrize("source", [negative_in_the_dark, HalvedInTheDark()])
def test_probabilities_that_go_wrong_later_are_an_error(source):
    policy = fewpix.load_policy(source, outputs="probabilities", scale=1 / 255 if isinstance(source, nn.Module) else 1)
    with pytest.raises(FewpixError, match="not probabilities"):
        policy.bind(np.zeros((4, 84, 84), np.uint8))


@pytest.mark.parametrize(
    "options",
    [{"frame_skip": 10**9}, {"input_shape": (4, 10**6, 84)}, {"input_shape": (2000, 2000, 2000)}, {"scale": 1e9}],
)
def test_absurd_sizes_are_refused_before_anything_is_made(options):
    with pytest.raises(FewpixError, match=r"must be a .*number from"):
        fewpix.load_policy(corner, outputs="logits", **options)


def test_a_loaded_policy_can_be_given_a_game_and_is_left_as_it_was():
    policy = fewpix.load_policy(corner, outputs="logits")
    assert fewpix.load_policy(policy) is policy
    assert (fewpix.load_policy(policy, game="freeway").game, policy.game) == ("Freeway", None)
    with pytest.raises(FewpixError, match="loaded already"):
        fewpix.load_policy(policy, sticky=0.25)
    reloaded = fewpix.load_policy(fewpix.load_policy("bundled:pong", max_pool=False), sticky=0.25)
    assert (reloaded.info.ref, reloaded.info.options) == ("bundled:pong", {"max_pool": False, "sticky": 0.25})
