"""The policy for any Network: incremental queries, with torch for whole frames."""

from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from fewpix import Oracle, PixelSpace, Policy, PolicyInfo
from fewpix.plugin import DenseOracle, Edits, Floats, Frames, State, check_frames

from .incremental.oracle import Evaluator, IncrementalOracle
from .network import Network

# Candidates that cover more than this share of the frame go to the dense network (see docs/performance.md).
DENSE_SHARE = 0.5


class NetworkPolicy(Policy):
    """It is Differentiable. Torch is imported only when the dense network is first needed."""

    def __init__(self, info: PolicyInfo, network: Network, device: str = "cpu") -> None:
        super().__init__(info)
        self.network, self.device = network, device
        _, height, width = info.input_shape
        self.most_incremental_pixels = max(10, DENSE_SHARE * height * width)

    def __reduce__(self) -> tuple[Any, ...]:
        return NetworkPolicy, (self.info, self.network, self.device)  # without what is cached below

    @cached_property
    def dense(self) -> Any:
        """The same policy with torch alone: the reference that the incremental oracle is checked against."""
        from .dense import DenseNetwork, TorchPolicy

        return TorchPolicy(self.info, DenseNetwork(self.network), self.network.scale).on(self.device)

    @cached_property
    def evaluator(self) -> Evaluator:
        """The weights as the kernel wants them."""
        return Evaluator(self.network)

    def forward(self, frames: Frames) -> Floats:
        return self.dense.forward(frames)

    def logits(self, frames: Any) -> Any:
        """Logits `[B, A]` for a float tensor `[B, C, H, W]` in 0..1."""
        return self.dense.logits(frames)

    def bind(self, frame: ArrayLike, *, space: PixelSpace | None = None, state: State | None = None) -> Oracle:
        return _SwitchingOracle(self, check_frames(frame, self.info.input_shape, batched=False), space)

    def oracle_kind(self, pixels: int) -> str:
        return "incremental" if pixels <= self.most_incremental_pixels else "dense"

    def on(self, device: str) -> "NetworkPolicy":
        if device == self.device:
            return self
        from .dense import check_device

        check_device(device)
        return NetworkPolicy(self.info, self.network, device)


class _SwitchingOracle(IncrementalOracle):
    """Incremental, except for candidates of so many pixels that the dense network is faster."""

    def __init__(self, policy: NetworkPolicy, frame: Frames, space: PixelSpace | None) -> None:
        super().__init__(policy.evaluator, frame, space)
        self._policy = policy

    @cached_property
    def _dense(self) -> DenseOracle:
        return self._policy.dense.bind(self.frame)

    def respond(self, edits: Edits) -> Floats:
        if edits.table.shape[1] > self._policy.most_incremental_pixels:
            return self._dense.respond(edits)
        return super().respond(edits)
