"""The IMPALA-CNN (Espeholt et al., 2018), with the layer names that agents in the style of CleanRL have."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

WIDTHS = (16, 32, 32)
HIDDEN = 256
MOVING_GAIN, STILL_GAIN = 8.0, 1.6


class Block(nn.Module):
    """Two convolutions and a skip connection around them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv0 = nn.Conv2d(width, width, 3, padding=1)
        self.conv1 = nn.Conv2d(width, width, 3, padding=1)
        nn.init.kaiming_normal_(self.conv0.weight, nonlinearity="relu")
        nn.init.zeros_(self.conv1.weight)  # a block begins as the identity, so the depth does not slow learning

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.conv1.forward(self.conv0(inputs.relu()).relu())


class Stage(nn.Module):
    """A convolution, max pooling that halves the height and width, and two residual blocks."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, width, 3, padding=1)
        self.res_block0 = Block(width)
        self.res_block1 = Block(width)
        nn.init.kaiming_normal_(self.conv.weight, nonlinearity="linear")

    def forward(self, inputs: Tensor) -> Tensor:
        pooled = functional.max_pool2d(self.conv(inputs), 3, stride=2, padding=1)
        return self.res_block1.forward(self.res_block0(pooled))


class Impala(nn.Module):
    """A network that gives logits `[B, actions]` for frames `[B, C, H, W]` in 0..1. Its critic is zero, and unused."""

    def __init__(self, shape: tuple[int, int, int] = (4, 84, 84), actions: int = 4) -> None:
        super().__init__()
        channels, height, width = shape
        stages = [Stage(before, after) for before, after in zip((channels, *WIDTHS), WIDTHS, strict=False)]
        features = WIDTHS[-1] * math.ceil(height / 8) * math.ceil(width / 8)
        self.network = nn.Sequential(*stages, nn.Flatten(), nn.ReLU(), nn.Linear(features, HIDDEN), nn.ReLU())
        self.actor = nn.Linear(HIDDEN, actions)
        self.critic = nn.Linear(HIDDEN, 1)
        for parameter in (*self.actor.parameters(), *self.critic.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.actor.forward(self.network(inputs))


class _StressMotion(nn.Module):
    """Scales a first convolution's weights, so that a small ball is not drowned by the still background."""

    def forward(self, weight: Tensor) -> Tensor:
        still = weight.mean(dim=1, keepdim=True)
        return MOVING_GAIN * (weight - still) + STILL_GAIN * still


class ImpalaStudent(nn.Module):
    """An `Impala` in the form that learns fastest: it stresses motion, and computes its hidden layers in bfloat16."""

    def __init__(self, shape: tuple[int, int, int], actions: int) -> None:
        super().__init__()
        self.agent = Impala(shape, actions)
        self.agent.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        parametrize.register_parametrization(self.agent.get_submodule("network.0.conv"), "weight", _StressMotion())

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            hidden = self.agent.network(inputs)
        return self.agent.actor.forward(hidden.float())

    def plain_weights(self) -> dict[str, Tensor]:
        """The state dict of the `Impala` that computes the same function."""
        weights = self.agent.state_dict()
        learnt = weights.pop("network.0.conv.parametrizations.weight.original")
        return weights | {"network.0.conv.weight": _StressMotion()(learnt)}
