"""Modules that give a distribution of returns for each action: C51, Rainbow, QR-DQN, IQN and BTR."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from fewpix import FewpixError

from ..facts import Facts
from ..functions import SEVERAL_OUTPUTS
from ..returns import GIVE_DISTRIBUTION, given_quantiles, given_support, stored_supports

_UNIFORM = ("aten::rand", "aten::rand_like", "aten::uniform_")


def with_action_values(module: nn.Module, frame: Tensor, facts: Facts) -> nn.Module:
    """A module that gives one score for each action, given one that may give a distribution, and a frame for it."""
    try:
        with torch.no_grad(), _EvenDraws():
            outputs = module(frame)
    except Exception:  # `count_actions` says why
        return module
    first = _first(outputs)
    if facts.given("quantiles"):
        facts.conventions["outputs"] = "q-values"
        return _MeanQuantile(module, _axis_of(first, given_quantiles(facts), "quantiles"), given_quantiles(facts))
    vectors = {name: tensor.numpy() for name, tensor in module.state_dict().items() if tensor.squeeze().ndim == 1}
    is_distribution = isinstance(first, Tensor) and first.ndim == 3
    support = given_support(stored_supports(vectors) if is_distribution else {}, facts)
    if support is not None:
        facts.conventions["outputs"] = "q-values"
        return _Expectation(module, _axis_of(first, len(support), "atoms"), torch.tensor(support), first)
    if is_distribution:
        raise FewpixError(
            f"It gives {list(first.shape[1:])} numbers for a frame, not one for each action. {GIVE_DISTRIBUTION}."
        )
    if not isinstance(outputs, Tensor):
        raise FewpixError(SEVERAL_OUTPUTS)
    return module


def _first(outputs: Any) -> Any:
    return outputs[0] if isinstance(outputs, tuple | list) else outputs


def _axis_of(outputs: object, count: int, what: str) -> int:
    """Which of the last two axes of one frame's outputs has the atoms or quantiles. In a flat row, the last."""
    shape = list(outputs.shape) if isinstance(outputs, Tensor) else []
    if len(shape) == 2 and shape[0] == 1 and shape[1] % count == 0:
        return -1
    axes = [axis for axis in (-2, -1) if len(shape) > 1 and shape[axis] == count]
    if len(axes) != 1:
        raise FewpixError(f"It gives the shape {shape} for one frame, and no single axis of that has {count} {what}.")
    return axes[0]


def _by_action(outputs: Tensor, batch: int, axis: int, count: int) -> Tensor:
    """Arrange outputs as `[B, A, count]`."""
    return outputs.reshape(batch, -1, count) if axis == -1 else outputs.reshape(batch, count, -1).transpose(1, 2)


class _Expectation(nn.Module):
    """The expected return of each action, from probabilities, their logarithms or logits over a support."""

    support: Tensor

    def __init__(self, module: nn.Module, axis: int, support: Tensor, sample: Tensor) -> None:
        super().__init__()
        self.module, self.axis = module, axis
        self.register_buffer("support", support)
        sample = _by_action(sample, 1, axis, len(support))
        self.gives_probabilities = bool(sample.min() >= 0 and (sample.sum(dim=2) - 1).abs().max() < 0.1)  # some clamp

    def forward(self, frames: Tensor) -> Tensor:
        outputs = _by_action(_first(self.module(frames)), len(frames), self.axis, len(self.support))
        return ((outputs if self.gives_probabilities else outputs.softmax(dim=2)) * self.support).sum(dim=2)


class _MeanQuantile(nn.Module):
    """The mean of each action's quantiles. Fractions that the module would draw at random are evenly spaced instead."""

    def __init__(self, module: nn.Module, axis: int, count: int) -> None:
        super().__init__()
        self.module, self.axis, self.count = module, axis, count

    def forward(self, frames: Tensor) -> Tensor:
        with _EvenDraws():  # frame by frame, since modules order a batch's draws in different ways
            outputs = [_by_action(_first(self.module(frame)), 1, self.axis, self.count) for frame in frames.split(1)]
        return torch.cat([quantiles.mean(dim=2) for quantiles in outputs])


class _EvenDraws(TorchDispatchMode):
    """Replaces each draw of N uniform numbers by the midpoints of N equal intervals: (i + 0.5) / N in 0..1."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it imports it, which takes more than a second

    def __torch_dispatch__(
        self, func: OpOverload, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> object:
        name, kwargs = func._schema.name, kwargs or {}
        if name not in _UNIFORM:
            return func(*args, **kwargs)
        if name == "aten::rand":
            drawn = torch.empty(args[0], dtype=kwargs.get("dtype"), device=kwargs.get("device"))
        else:
            drawn = args[0] if name == "aten::uniform_" else torch.empty(args[0].shape, device=args[0].device)
        low, high = args[1] if len(args) > 1 else 0, args[2] if len(args) > 2 else 1
        return drawn.copy_(low + (high - low) * ((torch.arange(drawn.numel()) + 0.5) / drawn.numel()).view(drawn.shape))
