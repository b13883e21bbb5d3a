"""Dense evaluation in torch: the fallback for any module, the reference for tests, and what C&W differentiates."""

import copy
from contextlib import nullcontext

import torch
from numpy.typing import ArrayLike
from torch import nn

from fewpix import FewpixError, Oracle, PixelSpace, Policy, PolicyInfo
from fewpix.plugin import DenseOracle, Edits, Floats, Frames, State, check_frames, checked_softmax, one_line

from .network import Network

ACTIVATION_MODULES = {
    "relu": nn.ReLU,
    "identity": nn.Identity,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "leaky_relu": nn.LeakyReLU,
}


class DenseNetwork(nn.Module):
    """A Network as a torch module: inputs, already scaled, to scores `[B, A]`."""

    atoms: torch.Tensor | None

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for layer in network.layers:
            outputs, inputs, *kernel = layer.weight.shape
            module: nn.Module
            # The meta device skips random initialisation, which would advance torch's global generator.
            if layer.is_convolution:
                module = nn.Conv2d(inputs, outputs, (kernel[0], kernel[1]), layer.stride, layer.padding, device="meta")
            else:
                self.layers.append(nn.Flatten())
                module = nn.Linear(inputs, outputs, device="meta")
            module.weight = nn.Parameter(torch.tensor(layer.weight), requires_grad=False)
            module.bias = nn.Parameter(torch.tensor(layer.bias), requires_grad=False)
            self.layers.extend([module, ACTIVATION_MODULES[layer.activation]()])
        self.register_buffer("atoms", None if network.atoms is None else torch.tensor(network.atoms))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        scores = self.layers(inputs.contiguous(memory_format=torch.channels_last))
        if self.atoms is None:
            return scores
        return scores.unflatten(1, (-1, len(self.atoms))).softmax(dim=2) @ self.atoms


def check_device(device: str) -> None:
    """Refuse a device that torch cannot use on this machine."""
    try:
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # torch raises a different class for each kind of missing device
        raise FewpixError(f"torch cannot use the device '{device}' ({one_line(error)}). Use --device cpu.") from None


class TorchPolicy(Policy):
    """A policy that is a torch module. It is Differentiable.

    Args:
        scale: what the module expects pixel values in 0..255 to be multiplied by.
        channels_last: the module takes `[B, H, W, C]`.
    """

    def __init__(self, info: PolicyInfo, module: nn.Module, scale: float, channels_last: bool = False) -> None:
        super().__init__(info)
        self.module, self.scale, self.channels_last, self.device = module, scale, channels_last, "cpu"

    def scores(self, inputs: torch.Tensor) -> torch.Tensor:
        """Logits for inputs that are scaled as the module expects."""
        # cuDNN would otherwise round to TF32, whose 1e-3 error is larger than the margins at stake.
        with nullcontext() if self.device == "cpu" else torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            outputs = self.module(inputs.permute(0, 2, 3, 1) if self.channels_last else inputs)
        return outputs.double().clamp_min(1e-300).log() if self.info.outputs == "probabilities" else outputs

    def logits(self, frames: torch.Tensor) -> torch.Tensor:
        """Logits `[B, A]` for float frames `[B, C, H, W]` in 0..1."""
        factor = 255 * self.scale
        return self.scores(frames if factor == 1 else frames * factor)

    def forward(self, frames: Frames) -> Floats:
        return self.forward_tensor(torch.tensor(frames, device=self.device))

    def forward_tensor(self, frames: torch.Tensor) -> Floats:
        """Probabilities for uint8 frames that are on the device already."""
        with torch.no_grad():
            scores = self.scores(frames.float().div_(1 / self.scale))
        return checked_softmax(scores.double().cpu().numpy())

    def bind(self, frame: ArrayLike, *, space: PixelSpace | None = None, state: State | None = None) -> Oracle:
        oracle = DenseOracle if self.device == "cpu" else DeviceOracle
        return oracle(self, check_frames(frame, self.info.input_shape, batched=False), space)

    def on(self, device: str) -> "TorchPolicy":
        if device == self.device:
            return self
        check_device(device)
        moved = copy.copy(self)
        moved.device, moved.module = device, copy.deepcopy(self.module).to(device)
        return moved


class DeviceOracle(DenseOracle):
    """The dense oracle for an accelerator: only edits travel to it, and they are applied there."""

    def __init__(self, policy: TorchPolicy, frame: Frames, space: PixelSpace | None = None) -> None:
        super().__init__(policy, frame, space)
        self._forward = policy.forward_tensor
        self._frame = torch.tensor(frame, device=policy.device)

    def forward(self, edits: Edits) -> Floats:
        edited = self._frame.repeat(len(edits), 1, 1, 1)
        batch = torch.arange(len(edits), device=edited.device)
        for edit in torch.tensor(edits.table, device=edited.device).unbind(1):  # in order, so that the later wins
            edited[batch, :, edit[:, 0], edit[:, 1]] = edit[:, 2:].to(torch.uint8)
        return self._forward(edited)
