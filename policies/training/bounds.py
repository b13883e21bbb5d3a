"""SA-DQN's state-adversarial regulariser (Zhang et al., 2020), with interval bounds."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional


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
    """How far the best rival action can get ahead, but no less than `-lead`, as a mean over the batch."""
    rivals = margins.scatter(1, actions[:, None], -torch.inf)
    return rivals.amax(dim=1).clamp(min=-lead).mean()
