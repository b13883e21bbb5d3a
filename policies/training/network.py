"""The bundled agents' network: its layers, checkpoint file, dueling form and interval bounds (Zhang et al., 2020)."""

import copy
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from fewpix import FewpixError, Preprocessing
from fewpix.plugin import one_line

LAYERS = {"activation": "relu", "strides": (4, 2, 1), "padding": (0, 0, 0)}  # of make_network


def make_network(shape: tuple[int, int, int], outputs: int) -> nn.Sequential:
    """The Nature network at half the width, for frames of shape `(C, H, W)`."""
    channels, height, width = shape
    rows, columns = (height - 28) // 8, (width - 28) // 8  # what the three convolutions leave
    network = nn.Sequential(
        nn.Conv2d(channels, 16, 8, 4),
        nn.ReLU(),
        nn.Conv2d(16, 32, 4, 2),
        nn.ReLU(),
        nn.Conv2d(32, 32, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * rows * columns, 256),
        nn.ReLU(),
        nn.Linear(256, outputs),
    )
    for layer in list(network)[:-1]:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return network


class QNetwork(nn.Module):
    """A network that gives Q-values `[B, A]` for uint8 frames `[B, C, H, W]`.

    It standardises its input and has a dueling head. Both are linear, so `plain` folds them into ordinary layers.

    Args:
        mean, deviation: of the game's grey levels. A whole mean keeps the centred levels exact in bfloat16.
        bfloat16: compute the hidden layers in that type. The weights and the Q-values stay in single precision.
    """

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(
        self, shape: tuple[int, int, int], actions: int, mean: float, deviation: float, *, bfloat16: bool = False
    ) -> None:
        super().__init__()
        self.shape, self.reduced = shape, bfloat16
        first, *middle, head = make_network(shape, 1 + actions)  # the state's value, then the advantages
        assert isinstance(first, nn.Conv2d) and isinstance(head, nn.Linear)
        self.first, self.middle, self.head = first, nn.Sequential(*middle), head
        nn.init.zeros_(self.head.weight)  # random Q-values would drown the first rewards
        self.register_buffer("mean", torch.tensor(mean))
        self.register_buffer("deviation", torch.tensor(deviation))

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.values(self.features(frames))

    def features(self, frames: torch.Tensor) -> torch.Tensor:
        """The first convolution's outputs. It is half of the work, so `values` and `margins` share it."""
        dtype = torch.bfloat16 if self.reduced else torch.float32
        centred = frames.to(dtype, memory_format=torch.channels_last, copy=True).sub_(self.mean.to(dtype))
        with self._precision():
            return functional.conv2d(centred, self.first.weight / self.deviation, self.first.bias, self.first.stride)

    def values(self, features: torch.Tensor) -> torch.Tensor:
        """Compute Q-values `[B, A]` from the first convolution's outputs."""
        with self._precision():
            hidden = self.middle(features)
        return functional.linear(hidden.float(), *self._folded_head())

    def margins(self, features: torch.Tensor, actions: torch.Tensor, levels: float) -> torch.Tensor:
        """Upper bounds `[B, A]` on `Q[a] - Q[action]`, when every pixel may move by so many grey levels."""
        spread = self.first.weight.abs().sum(dim=(1, 2, 3))[:, None, None] * levels / self.deviation
        with self._precision():
            low, high = propagate(self.middle, features - spread, features + spread)
        return worst_margins(*self._folded_head(), low, high, actions)

    @torch.no_grad()
    def plain(self) -> nn.Sequential:
        """The same function with the layers of `make_network`, for frames scaled to 0..1."""
        first, head = copy.deepcopy(self.first), copy.deepcopy(self.head)
        assert first.bias is not None
        first.bias = nn.Parameter(first.bias - first.weight.sum(dim=(1, 2, 3)) * self.mean / self.deviation)
        first.weight = nn.Parameter(first.weight * 255 / self.deviation)
        head.weight, head.bias = map(nn.Parameter, self._folded_head())
        return nn.Sequential(first, *copy.deepcopy(self.middle), head)

    @torch.no_grad()
    def load_plain(self, plain: nn.Sequential) -> None:
        """Load the weights of a network with the layers of `make_network`. This is the inverse of `plain`."""
        first, *middle, head = (layer.state_dict() for layer in plain)
        self.first.load_state_dict(
            {
                "weight": first["weight"] * self.deviation / 255,
                "bias": first["bias"] + first["weight"].sum(dim=(1, 2, 3)) * self.mean / 255,
            }
        )
        for layer, weights in zip(self.middle, middle, strict=True):
            layer.load_state_dict(weights)
        self.head.load_state_dict({name: torch.cat([rows.mean(0, keepdim=True), rows]) for name, rows in head.items()})

    def _precision(self) -> torch.autocast:
        return torch.autocast("cpu", torch.bfloat16, enabled=self.reduced)

    def _folded_head(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The weight and bias of Q = V + A - mean(A)."""
        weight, bias = self.head.weight, self.head.bias
        return weight[0] + weight[1:] - weight[1:].mean(dim=0), bias[0] + bias[1:] - bias[1:].mean()


def write_agent(
    tensors: Mapping[str, Tensor],
    path: Path,
    shape: tuple[int, int, int],
    preprocessing: Preprocessing,
    facts: Mapping[str, object],
) -> None:
    """Write the tensors of a network that takes frames in 0..1, with all that `load_policy` would have to assume."""
    described = {**asdict(preprocessing), **facts, "input_shape": shape, "scale": 1 / 255}
    contiguous = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
    save_file(contiguous, path, metadata={"fewpix": json.dumps(described)})


def read_agent(path: Path, shape: tuple[int, int, int], actions: int) -> nn.Sequential:
    """Read a network with the layers of `make_network`, as `write_agent` wrote it."""
    network = make_network(shape, actions)
    try:
        network.load_state_dict(load_file(path))
    except Exception as error:  # safetensors and torch each have their own errors
        raise FewpixError(f"{path} is no agent of this trainer with {actions} actions ({one_line(error)}).") from error
    return network


def propagate(layers: Iterable[nn.Module], low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Bounds on the outputs of convolutions, dense layers and monotone ones, given bounds on their inputs."""
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            centre, spread = layer((high + low) / 2), (high - low) / 2
            if isinstance(layer, nn.Conv2d):
                spread = functional.conv2d(spread, layer.weight.abs(), None, layer.stride)
            else:
                spread = functional.linear(spread, layer.weight.abs())
            low, high = centre - spread, centre + spread
        else:
            low, high = layer(low), layer(high)
    return low, high


def worst_margins(weight: Tensor, bias: Tensor, low: Tensor, high: Tensor, actions: Tensor) -> Tensor:
    """Upper bounds `[B, A]` on `score[a] - score[action]` for a last layer whose inputs lie within bounds."""
    weight, bias = weight - weight[actions, None], bias - bias[actions, None]
    return (weight.clamp(min=0) @ high[..., None] + weight.clamp(max=0) @ low[..., None])[..., 0] + bias


def hinge(margins: Tensor, actions: Tensor, lead: float) -> Tensor:
    """SA-DQN's hinge regulariser: the batch mean of the best other action's margin, clamped below at `-lead`."""
    rivals = margins.scatter(1, actions[:, None], -torch.inf)
    return rivals.amax(dim=1).clamp(min=-lead).mean()
