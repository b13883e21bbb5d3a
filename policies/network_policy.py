"""The policy for any Network: incremental queries, with torch for whole frames."""

from functools import cached_property
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from fewpix import Oracle, PixelSpace, Policy, PolicyInfo
from fewpix.plugin import Edits, Floats, Frames, State, check_frames

from .checks import check_state
from .incremental.oracle import Evaluator, IncrementalOracle
from .network import Network

if TYPE_CHECKING:
    import torch

    from .dense import TorchPolicy

# Candidates that cover more than this share of the frame go to the dense network (see docs/reference/fast-queries.md).
DENSE_SHARE = 0.5


class NetworkPolicy(Policy):
    """A differentiable policy with incremental queries. Torch is imported only when the dense network is needed."""

    def __init__(self, info: PolicyInfo, network: Network, device: str = "cpu") -> None:
        super().__init__(info)
        self.network, self.device = network, device
        self.recurrent = bool(network.tail)
        _, height, width = info.input_shape
        self.most_incremental_pixels = max(10, DENSE_SHARE * height * width)

    def __reduce__(self) -> tuple[object, ...]:
        return NetworkPolicy, (self.info, self.network, self.device)  # without what is cached below

    @cached_property
    def dense(self) -> "TorchPolicy":
        """The same policy with torch alone: the reference that the incremental oracle is checked against."""
        from .dense import DenseNetwork, TorchPolicy

        module = DenseNetwork(self.network)
        return TorchPolicy(self.info, module, self.network.scale, state_size=self.network.state_size).on(self.device)

    @cached_property
    def evaluator(self) -> Evaluator:
        """The network's weights in the kernel's layout."""
        return Evaluator(self.network)

    def forward(self, frames: Frames) -> Floats:
        return self.dense.forward(frames)

    def logits(self, frames: "torch.Tensor") -> "torch.Tensor":
        """Logits `[B, A]` for a float tensor `[B, C, H, W]` in 0..1."""
        return self.dense.logits(frames)

    def bind(self, frame: ArrayLike, *, space: PixelSpace | None = None, state: State | None = None) -> Oracle:
        checked = check_frames(frame, self.info.input_shape, batched=False)
        return _SwitchingOracle(self, checked, space, check_state(state, self.network.state_size))

    def next_state(self, frame: ArrayLike, state: State | None) -> State | None:
        if not self.recurrent:
            return None
        # The kernel's sums, unlike torch's, do not depend on the number of threads: a replay gets the same state.
        checked = check_frames(frame, self.info.input_shape, batched=False)
        state = check_state(state, self.network.state_size)
        return IncrementalOracle(self.evaluator, checked, state=state).next_state()

    def oracle_kind(self, pixels: int) -> str:
        return "incremental" if pixels <= self.most_incremental_pixels else "dense"

    def on(self, device: str) -> "NetworkPolicy":
        if device == self.device:
            return self
        from .dense import check_device

        check_device(device)
        return NetworkPolicy(self.info, self.network, device)


class _SwitchingOracle(IncrementalOracle):
    """An incremental oracle that uses the dense network for candidates with so many pixels that it is faster."""

    def __init__(self, policy: NetworkPolicy, frame: Frames, space: PixelSpace | None, state: State | None) -> None:
        super().__init__(policy.evaluator, frame, space, state)
        self._policy, self._state = policy, state

    @cached_property
    def _dense(self) -> Oracle:
        return self._policy.dense.bind(self.frame, state=self._state)

    def respond(self, edits: Edits) -> Floats:
        if edits.table.shape[1] > self._policy.most_incremental_pixels:
            return self._dense.respond(edits)
        return super().respond(edits)
