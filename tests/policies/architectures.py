"""Random small networks, every way in which people save them, and whether fewpix reads them as torch runs them."""

import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

import fewpix

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "leaky_relu": nn.LeakyReLU,
    "leaky_relu(0.2)": lambda: nn.LeakyReLU(0.2),
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "mish": nn.Mish,
}


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv0, self.conv1 = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv1(self.conv0(x).relu())


class ActorCritic(nn.Module):
    def __init__(self, trunk: nn.Module, head: nn.Module, width: int) -> None:
        super().__init__()
        self.critic, self.trunk, self.actor = nn.Linear(width, 1), trunk, head

    def forward(self, x: Tensor) -> Tensor:
        return self.actor(self.trunk(x))


class Dueling(nn.Module):
    def __init__(self, trunk: nn.Module, head: nn.Module, width: int) -> None:
        super().__init__()
        self.body, self.value, self.advantage = trunk, nn.Sequential(nn.Linear(width, 1)), head

    def forward(self, x: Tensor) -> Tensor:
        features = self.body(x)
        advantage = self.advantage(features)
        return self.value(features) + advantage - advantage.mean(dim=1, keepdim=True)


@dataclass
class Made:
    """A network, and the options for what weights alone cannot say.

    `told` is what someone would give who knows the sizes and no more: a pooling's stride goes into its convolution's.
    """

    module: nn.Module
    frames: np.ndarray
    outputs: str
    told: dict[str, Any]


Way = Callable[[Made, Path], tuple[object, dict[str, Any]]]  # gives a source for `load_policy`, and its options


def make(rng: np.random.Generator) -> Made:
    torch.manual_seed(int(rng.integers(2**31)))
    shape = (int(rng.choice([1, 2, 4])), int(rng.integers(20, 30)), int(rng.integers(20, 30)))
    usual, mixed = str(rng.choice(list(ACTIVATIONS))), rng.random() < 0.3
    layers: list[nn.Module] = []
    strides: list[int] = []
    padding: list[int] = []
    activations: list[str] = []

    def size() -> torch.Size:
        return nn.Sequential(*layers).eval()(torch.zeros(1, *shape)).shape[1:]

    def finish(norm: Callable[[int], nn.Module], dropout: Callable[[], nn.Module]) -> None:
        name = str(rng.choice([*ACTIVATIONS, "identity"])) if mixed else usual
        steps = [] if name == "identity" else [ACTIVATIONS[name]()]
        if rng.random() < 0.3:
            steps.insert(int(rng.random() < 0.3), norm(size()[0]))
        layers.extend(steps + ([dropout()] if rng.random() < 0.1 else []))
        activations.append(name)

    for _ in range(rng.integers(1, 4)):
        kernel, stride, pad = int(min(rng.integers(1, 6), *size()[1:])), int(rng.integers(1, 3)), int(rng.integers(2))
        layers.append(nn.Conv2d(size()[0], int(rng.choice([3, 5])), kernel, stride, pad, bias=rng.random() < 0.8))
        finish(nn.BatchNorm2d, nn.Dropout2d)
        strides.append(stride)
        padding.append(pad)
        if rng.random() < 0.1 and min(size()[1:]) > 3 and activations[-1] != "identity":
            layers.append(nn.MaxPool2d(2))
            strides[-1] *= 2
        if rng.random() < 0.06:
            layers.append(Residual(size()[0]))
            strides, padding, activations = [*strides, 1, 1], [*padding, 1, 1], [*activations, "relu", "identity"]
    layers.append(nn.Flatten())
    for _ in range(rng.integers(0, 4)):
        layers.append(nn.Linear(size()[0], int(rng.choice([6, 9]))))
        finish(nn.LayerNorm if rng.random() < 0.15 else nn.BatchNorm1d, nn.Dropout)
    kind, width = rng.choice(["sequence", "sequence", "actor-critic", "dueling"]), size()[0]
    softmax = kind != "dueling" and rng.random() < 0.25
    head = nn.Sequential(nn.Linear(width, int(rng.integers(2, 6))), *([nn.Softmax(dim=1)] if softmax else []))
    module: nn.Module
    if kind == "sequence":
        module = nn.Sequential(*layers, *head)
    else:
        module = (Dueling if kind == "dueling" else ActorCritic)(nn.Sequential(*layers), head, width)
    told = {"strides": strides, "padding": padding, "activation": activations if mixed else usual}
    frames = rng.integers(0, 256, (4, *shape), dtype=np.uint8)
    return Made(enliven(module), frames, "probabilities" if softmax else "logits", told)


def enliven(module: nn.Module) -> nn.Module:
    """Weights large enough for the outputs to depend on the frame, and statistics that matter."""
    with torch.no_grad():
        for part in module.modules():
            if isinstance(part, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(part.weight)
            elif isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d):
                for tensor in (part.weight, part.bias, part.running_mean, part.running_var):
                    assert tensor is not None
                    tensor.uniform_(0.5, 1.5)
    return module.eval()


def _file(write: Callable[[nn.Module, Path], object], *, whole: bool = False) -> Way:
    def save(made: Made, path: Path) -> tuple[object, dict[str, Any]]:
        write(made.module, path)
        return path, {} if whole else made.told

    return save


def _arrays(module: nn.Module) -> dict[str, Any]:
    return {name: tensor.numpy() for name, tensor in module.state_dict().items()}


def _npz(module: nn.Module, path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, **_arrays(module))


def _nested(module: nn.Module, path: Path) -> None:
    state = {f"module.{name}": tensor for name, tensor in module.state_dict().items()}
    optimizer = torch.optim.Adam(module.parameters()).state_dict()
    torch.save({"best": np.float64(3), "model": state, "target": state, "optimizer": optimizer}, path)


def _onnx(made: Made, path: Path) -> tuple[object, dict[str, Any]]:
    torch.onnx.export(made.module, (torch.zeros(1, *made.frames.shape[1:]),), path, dynamo=False)
    return path, {}


OLD: dict[str, Any] = {"_use_new_zipfile_serialization": False}
WAYS: dict[str, Way] = {
    "state dict": _file(lambda module, path: torch.save(module.state_dict(), path)),
    "state dict, old format": _file(lambda module, path: torch.save(module.state_dict(), path, **OLD)),
    "training checkpoint": _file(_nested),
    "safetensors": _file(lambda module, path: save_file(module.state_dict(), path)),
    "pickled numpy": _file(lambda module, path: path.write_bytes(pickle.dumps(_arrays(module)))),
    "npz": _file(_npz),
    "whole module": _file(torch.save, whole=True),
    "whole module, old format": _file(lambda module, path: torch.save(module, path, **OLD), whole=True),
    "live module": lambda made, path: (made.module, {}),
    "live TorchScript": lambda made, path: (
        torch.jit.trace(made.module, torch.tensor(made.frames) / 255, check_trace=False),
        {},
    ),
    "ONNX": _onnx,
}


def verdict(made: Made, way: str, path: Path) -> Literal["refused"] | tuple[float, str]:
    """ "refused", or the largest error in a probability and which oracle gave it."""
    with torch.no_grad():
        outputs = made.module(torch.tensor(made.frames) / 255).double()
    expected = (outputs if made.outputs == "probabilities" else outputs.softmax(dim=1)).numpy()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        source, options = WAYS[way](made, path)
        try:
            known: dict[str, Any] = {"outputs": made.outputs, "input_shape": made.frames.shape[1:], "scale": 1 / 255}
            policy = fewpix.load_policy(source, **known | options)
        except fewpix.FewpixError as error:
            assert "damaged" not in str(error), error
            return "refused"
    found = np.array([policy(made.frames), [policy.bind(frame).clean for frame in made.frames]])
    return float(np.abs(found - expected).max()), policy.oracle_kind(1)
