"""Dense evaluation in torch: the fallback for any module, the reference for tests, and what C&W differentiates."""

import copy

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from fewpix import FewpixError, Oracle, PixelSpace, Policy, PolicyInfo
from fewpix.plugin import (
    DenseOracle,
    Edits,
    Floats,
    Frames,
    State,
    check_frames,
    checked_softmax,
    full_precision,
    one_line,
)

from .checks import check_probabilities, check_state


def check_device(device: str) -> None:
    """Refuse a device that torch cannot use on this machine, or that lacks float64, as MPS does."""
    try:
        torch.zeros(1, dtype=torch.float64, device=device).cpu()
    except Exception as error:  # torch raises a different class for each kind of missing device
        raise FewpixError(f"torch cannot use the device '{device}' ({one_line(error)}). Use --device cpu.") from None


class TorchPolicy(Policy):
    """A differentiable policy that runs a torch module.

    Args:
        scale: what the module expects pixel values in 0..255 to be multiplied by.
        state_size: for a recurrent module, the length of its state. It takes the inputs and one state `[1, S]` or
            None, and gives its outputs and the next states `[B, S]`.
        gives_probabilities: its outputs are probabilities, not scores.
        channels_last: give it torch's `channels_last` memory format, in which convolutions are faster.
    """

    def __init__(
        self,
        info: PolicyInfo,
        module: nn.Module,
        scale: float,
        *,
        state_size: int = 0,
        gives_probabilities: bool = False,
        channels_last: bool = False,
    ) -> None:
        super().__init__(info)
        self.module, self.scale, self.device, self.channels_last = module, scale, "cpu", channels_last
        self.state_size, self.recurrent, self.gives_probabilities = state_size, state_size > 0, gives_probabilities
        self._state: torch.Tensor | None = None

    def _run(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        if self.channels_last:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        with full_precision(self.device):
            return self.module(inputs, self._state) if self.recurrent else (self.module(inputs), None)

    def scores(self, inputs: torch.Tensor) -> torch.Tensor:
        """Logits for inputs that are scaled as the module expects."""
        outputs, _ = self._run(inputs)
        if not self.gives_probabilities:
            return outputs
        check_probabilities(outputs.detach().double().cpu().numpy())
        return outputs.double().clamp_min(1e-300).log()

    def logits(self, frames: torch.Tensor, state: State | None = None) -> torch.Tensor:
        """Logits `[B, A]` for float frames `[B, C, H, W]` in 0..1, all from one recurrent state."""
        factor = 255 * self.scale
        return self._holding(state).scores(frames if factor == 1 else frames * factor)

    def forward(self, frames: Frames) -> Floats:
        return self.forward_tensor(torch.tensor(frames, device=self.device))

    def forward_tensor(self, frames: torch.Tensor) -> Floats:
        """Probabilities for uint8 frames that are on the device already."""
        return self.probabilities(self.scaled(frames))

    def scaled(self, frames: torch.Tensor) -> torch.Tensor:
        """The module's inputs for uint8 pixel values."""
        return frames.float().div_(1 / self.scale)

    def probabilities(self, inputs: torch.Tensor) -> Floats:
        """Probabilities for inputs that are scaled as the module expects."""
        with torch.no_grad():
            return checked_softmax(self.scores(inputs).cpu().numpy().astype(np.float64))

    def bind(self, frame: ArrayLike, *, space: PixelSpace | None = None, state: State | None = None) -> Oracle:
        oracle = ProcessorOracle if self.device == "cpu" else DeviceOracle
        return oracle(self._holding(state), check_frames(frame, self.info.input_shape, batched=False), space)

    def next_state(self, frame: ArrayLike, state: State | None) -> State | None:
        if not self.recurrent:
            return None
        frames = torch.tensor(check_frames(frame, self.info.input_shape, batched=False)[None], device=self.device)
        with torch.no_grad():
            _, after = self._holding(state)._run(self.scaled(frames))
        return None if after is None else after[0].cpu().numpy()

    def _holding(self, state: State | None) -> "TorchPolicy":
        """A copy of this policy that evaluates every frame from the given recurrent state."""
        if state is None:
            return self
        held = copy.copy(self)
        held._state = torch.tensor(check_state(state, self.state_size), device=self.device)[None]
        return held

    def on(self, device: "str | torch.device") -> "TorchPolicy":
        device = str(device)
        if device == self.device:
            return self
        check_device(device)
        moved = copy.copy(self)
        moved.device, moved.module = device, copy.deepcopy(self.module).to(device)
        try:
            moved.forward_tensor(torch.zeros(1, *self.info.input_shape, dtype=torch.uint8, device=device))
        except (RuntimeError, TypeError) as error:
            raise FewpixError(
                f"{self.info.name} does not run on {device} ({one_line(error)}). Its tensors must be parameters or "
                "buffers, or be made on its input's device."
            ) from error
        return moved


class ProcessorOracle(DenseOracle):
    """The dense oracle for the processor. It scales and lays out the frame once, and paints on copies of that."""

    def __init__(self, policy: TorchPolicy, frame: Frames, space: PixelSpace | None = None) -> None:
        super().__init__(policy, frame, space)
        self._probabilities, self._channels_last = policy.probabilities, policy.channels_last
        self._levels = policy.scaled(torch.arange(256)).numpy()
        self._input = self._levels.take(frame.transpose(1, 2, 0) if policy.channels_last else frame)

    def forward(self, edits: Edits) -> Floats:
        table, batch = edits.table, np.arange(len(edits))[:, None]
        inputs = self._input[None].repeat(len(edits), axis=0)
        inputs = inputs.transpose(0, 3, 1, 2) if self._channels_last else inputs
        inputs[batch, :, table[:, :, 0], table[:, :, 1]] = self._levels[table[:, :, 2:]]  # NumPy lets the later win
        return self._probabilities(torch.from_numpy(inputs))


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
