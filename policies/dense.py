"""Dense evaluation in torch: the fallback for any module, the reference for tests, and what C&W differentiates."""

import copy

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
from .network import ACTIVATION_CLASSES, SLOPES, Cell, Layer, Network, parse_activation


def _activation(text: str) -> nn.Module:
    name, slope = parse_activation(text)
    kind = getattr(nn, ACTIVATION_CLASSES[name])
    return kind(slope) if name in SLOPES else kind()


def _modules(layer: Layer) -> list[nn.Module]:
    outputs, inputs, *kernel = layer.weight.shape
    module: nn.Module
    before: list[nn.Module] = [nn.Flatten()]
    # The meta device skips random initialisation, which would advance torch's global generator.
    if layer.is_convolution:
        before = [nn.ZeroPad2d((0, layer.overhang[1], 0, layer.overhang[0]))] if any(layer.overhang) else []
        module = nn.Conv2d(inputs, outputs, (kernel[0], kernel[1]), layer.stride, layer.padding, device="meta")
    else:
        module = nn.Linear(inputs, outputs, device="meta")
    module.weight = nn.Parameter(torch.tensor(layer.weight), requires_grad=False)
    module.bias = nn.Parameter(torch.tensor(layer.bias), requires_grad=False)
    return [*before, module, _activation(layer.activation)]


class _DenseCell(nn.Module):
    """A Cell: from the input's share of the gates and the state `[B, state_size]`, to its output and next state."""

    def __init__(self, cell: Cell) -> None:
        super().__init__()
        self.is_lstm, self.state_size, self.activation = cell.is_lstm, cell.state_size, _activation(cell.activation)
        self.recall = nn.Sequential(*_modules(Layer(cell.weight, cell.bias, "identity")))

    def forward(self, gates: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if self.is_lstm:
            hidden, values = state.chunk(2, dim=1)
            enter, forget, new, leave = (gates + self.recall(hidden)).chunk(4, dim=1)
            values = forget.sigmoid() * values + enter.sigmoid() * new.tanh()
            hidden = leave.sigmoid() * values.tanh()
            return self.activation(hidden), torch.cat([hidden, values], dim=1)
        given, recalled = gates.chunk(3, dim=1), self.recall(state).chunk(3, dim=1)
        reset, keep = (given[0] + recalled[0]).sigmoid(), (given[1] + recalled[1]).sigmoid()
        hidden = torch.lerp((given[2] + reset * recalled[2]).tanh(), state.expand_as(keep), keep)
        return self.activation(hidden), hidden


class DenseNetwork(nn.Module):
    """A Network as a torch module: inputs, already scaled, to scores `[B, A]`, and the next state if it has one."""

    atoms: torch.Tensor | None

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(module for layer in network.layers for module in _modules(layer)))
        self.tail = nn.ModuleList(
            _DenseCell(part) if isinstance(part, Cell) else nn.Sequential(*_modules(part)) for part in network.tail
        )
        self.state_size = network.state_size
        self.register_buffer("atoms", None if network.atoms is None else torch.tensor(network.atoms))

    def forward(
        self, inputs: torch.Tensor, state: torch.Tensor | None = None
    ) -> torch.Tensor | tuple[torch.Tensor, torch.Tensor]:
        scores = self.layers(inputs.contiguous(memory_format=torch.channels_last))
        left = inputs.new_zeros(1, self.state_size) if state is None else state
        states = []
        for part in self.tail:
            if isinstance(part, _DenseCell):
                # All frames of a batch have one state, so its share of the gates is computed once.
                scores, after = part(scores, left[:1, : part.state_size])
                left = left[:, part.state_size :]
                states.append(after)
            else:
                scores = part(scores)
        if self.atoms is not None:
            scores = scores.unflatten(1, (-1, len(self.atoms))).softmax(dim=2) @ self.atoms
        return (scores, torch.cat(states, dim=1)) if states else scores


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
    """

    def __init__(
        self,
        info: PolicyInfo,
        module: nn.Module,
        scale: float,
        *,
        state_size: int = 0,
        gives_probabilities: bool = False,
    ) -> None:
        super().__init__(info)
        self.module, self.scale, self.device = module, scale, "cpu"
        self.state_size, self.recurrent, self.gives_probabilities = state_size, state_size > 0, gives_probabilities
        self._state: torch.Tensor | None = None

    def _run(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        with full_precision(self.device):
            return self.module(inputs, self._state) if self.recurrent else (self.module(inputs), None)

    def scores(self, inputs: torch.Tensor) -> torch.Tensor:
        """Logits for inputs that are scaled as the module expects."""
        outputs, _ = self._run(inputs)
        if not self.gives_probabilities:
            return outputs
        check_probabilities(outputs.detach().double().cpu().numpy())
        return outputs.double().clamp_min(1e-300).log()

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
        return oracle(self._holding(state), check_frames(frame, self.info.input_shape, batched=False), space)

    def next_state(self, frame: ArrayLike, state: State | None) -> State | None:
        if not self.recurrent:
            return None
        frames = torch.tensor(check_frames(frame, self.info.input_shape, batched=False)[None], device=self.device)
        with torch.no_grad():
            _, after = self._holding(state)._run(frames.float().div_(1 / self.scale))
        return None if after is None else after[0].cpu().numpy()

    def _holding(self, state: State | None) -> "TorchPolicy":
        """A copy of this policy that evaluates every frame from the given recurrent state."""
        if state is None:
            return self
        held = copy.copy(self)
        held._state = torch.tensor(check_state(state, self.state_size), device=self.device)[None]
        return held

    def on(self, device: str) -> "TorchPolicy":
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
