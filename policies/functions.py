"""Policies that are the user's own code: a torch module, a function, or an ONNX model."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fewpix import FewpixError, Policy, PolicyInfo
from fewpix.plugin import Floats, Frames, check_flag, checked_softmax, one_line, safe_log

from .facts import Facts
from .network_policy import NetworkPolicy

USUAL_INPUT = (4, 84, 84)


class FunctionPolicy(Policy):
    """Calls a function on a copy of the frames: uint8 as they are if `scale` is 1, otherwise scaled float32."""

    def __init__(self, info: PolicyInfo, function: Callable[[Any], Any]) -> None:
        super().__init__(info)
        self.function = function

    def forward(self, frames: Frames) -> Floats:
        outputs = self.function(frames)
        return checked_softmax(safe_log(outputs) if self.info.outputs == "probabilities" else outputs)


class _Adapted:
    """A function of frames in its own layout and scale, as a function of fewpix's frames."""

    def __init__(self, function: Callable[[Any], Any], scale: float, channels_last: bool) -> None:
        self.function, self.scale, self.channels_last = function, scale, channels_last

    def __call__(self, frames: Frames) -> Floats:
        inputs = frames.transpose(0, 2, 3, 1) if self.channels_last else frames
        outputs = self.function(inputs.copy() if self.scale == 1 else inputs / np.float32(1 / self.scale))
        if isinstance(outputs, tuple | dict):
            raise FewpixError("It returns several things. Wrap it to return only the [batch, actions] array.")
        return np.asarray(outputs.detach().cpu() if hasattr(outputs, "detach") else outputs, dtype=np.float64)


def from_function(function: Callable[[Any], Any], facts: Facts, *, scale: float = 1, **known: Any) -> Policy:
    """A policy from a function of frames, once it has behaved on a few test frames."""
    shape, channels_last = facts.input_shape(USUAL_INPUT), facts.get("channels_last", False)
    check_flag("channels_last", channels_last)
    adapted = _Adapted(function, facts.scale(scale), channels_last)
    return FunctionPolicy(facts.info(shape, _probe(adapted, shape, facts.outputs()), **known), adapted)


def from_module(module: Any, facts: Facts) -> Policy:
    """A policy from a copy of a torch module. A plain Sequential goes onto the fast path."""
    import torch

    from .dense import TorchPolicy
    from .readers.sequential import as_network

    if any(isinstance(part, torch.nn.RNNBase | torch.nn.RNNCellBase) for part in module.modules()):
        raise FewpixError("It is recurrent. fewpix attacks policies that depend on the current frames alone.")
    module = copy.deepcopy(module).cpu().float().eval().requires_grad_(False)
    facts.format = "torch module"
    info = from_function(lambda x: module(torch.tensor(x).float()), facts, scale=1 / 255).info
    scale, channels_last = facts.scale(), facts.get("channels_last", False)
    if not channels_last and info.outputs != "probabilities" and (network := as_network(module, info, scale)):
        return NetworkPolicy(
            facts.info(info.input_shape, info.actions, layers=tuple(map(str, network.layers))), network
        )
    return TorchPolicy(info, module, scale, channels_last)


class _OnnxModel:
    """An ONNX model that can be sent to workers, and takes any batch size."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def __reduce__(self) -> tuple[Any, ...]:
        return _OnnxModel, (self.content,)

    @cached_property
    def runtime(self) -> Any:
        try:
            import onnxruntime
        except ImportError:
            raise FewpixError("ONNX needs onnxruntime: install fewpix with its [onnx] extra.") from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(self.content, options, providers=["CPUExecutionProvider"])

    def __call__(self, inputs: Any) -> Any:
        port = self.runtime.get_inputs()[0]
        inputs = inputs.astype(
            {"tensor(uint8)": "u1", "tensor(float16)": "f2", "tensor(double)": "f8"}.get(port.type, "f4")
        )
        size = port.shape[0] if isinstance(port.shape[0], int) else len(inputs)
        padded = np.resize(inputs, (len(inputs) + -len(inputs) % size, *inputs.shape[1:]))
        outputs = [self.runtime.run(None, {port.name: batch})[0] for batch in np.split(padded, len(padded) // size)]
        return np.concatenate(outputs)[: len(inputs)]


def from_onnx(content: bytes, facts: Facts, **known: Any) -> Policy:
    """A policy from the first output of an ONNX model."""
    model = _OnnxModel(content)
    ports = model.runtime.get_inputs()
    if len(ports) != 1 or len(ports[0].shape) != 4:
        raise FewpixError("It is recurrent or not an image policy: it must have one input, a batch of frames.")
    facts.format, sizes = "ONNX", ports[0].shape[1:]
    if all(isinstance(size, int) for size in sizes):
        facts.conventions["channels_last"] = sizes[2] < sizes[0]
        last = facts.get("channels_last")
        facts.stated["input_shape"] = (sizes[2], *sizes[:2]) if last else sizes
    return from_function(model, facts, scale=1 if ports[0].type == "tensor(uint8)" else 1 / 255, **known)


def _probe(function: Callable[[Frames], Floats], shape: tuple[int, int, int], outputs: str) -> int:
    """Catch wrong shapes, NaNs and outputs that vary, before they reach a result. Returns the action count."""
    frames = np.random.default_rng(0).integers(0, 256, (3, *shape), dtype=np.uint8)
    try:
        first, again, alone = function(frames), function(frames), function(frames[1:2])
    except Exception as error:
        raise FewpixError(
            f"It failed on a batch of frames {list(frames.shape)}: {one_line(error)} "
            "(input_shape, channels_last and scale describe its input)."
        ) from error
    if first.ndim != 2 or len(first) != len(frames) or alone.shape != (1, first.shape[1]):
        raise FewpixError(
            f"It must return [batch, actions], but gave {list(first.shape)} for 3 frames and {list(alone.shape)} for 1."
        )
    if not np.isfinite(first.max(axis=1)).all():
        raise FewpixError("It gave NaN or infinite outputs.")
    if not np.allclose(first, again, rtol=1e-6, atol=1e-7):
        raise FewpixError("Its outputs vary between calls. Turn off dropout, noise, sampling and recurrent state.")
    if not np.allclose(first[1], alone[0], rtol=1e-2, atol=1e-3):
        raise FewpixError("Its output for a frame depends on the rest of the batch. Put batch norm in eval mode.")
    are_probabilities = first.min() >= 0 and np.allclose(first.sum(axis=1), 1, atol=1e-3)
    if outputs == "probabilities" and not are_probabilities:
        raise FewpixError("Its outputs are not probabilities: they are negative or do not sum to 1. Are they logits?")
    if outputs != "probabilities" and are_probabilities:
        raise FewpixError(f"Its outputs sum to 1, so they are not {outputs}. Give outputs=probabilities.")
    return first.shape[1]
