"""The policy for a graph: incremental queries, with torch for whole frames."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fewpix import FewpixError, Oracle, PixelSpace, Policy, PolicyInfo
from fewpix.plugin import Edits, Floats, Frames, State, check_frames, safe_log

from .checks import check_state, noise_frames, real_frames
from .graph import Graph, Unsupported
from .incremental.oracle import Evaluator, IncrementalOracle
from .incremental.trunk import Trunk, describe

if TYPE_CHECKING:
    import torch

    from .dense import TorchPolicy

# Candidates that cover more than this share of the frame go to the dense network (see docs/reference/fast-queries.md).
DENSE_SHARE = 0.5


class NetworkPolicy(Policy):
    """A differentiable policy that runs a graph. Torch is imported only when the dense network is needed.

    Args:
        source: the module or ONNX model that the graph was read from. If the kernel cannot run the graph, that answers
            on the processor, since it is the faster.
    """

    def __init__(self, info: PolicyInfo, graph: Graph, device: str = "cpu", source: Policy | None = None) -> None:
        super().__init__(info)
        self._source = None
        self.graph, self.device, self.recurrent = graph, device, graph.state_size > 0
        _, height, width = info.input_shape
        self.most_incremental_pixels = max(10, DENSE_SHARE * height * width)
        try:
            whole = [layer.attributes["node"] for layer in Trunk(graph).layers if layer.attributes.get("whole")]
        except Unsupported as reason:
            self.most_incremental_pixels, self.bottleneck = 0, f"The kernel cannot run {reason}."
            self._source = source
        else:
            if whole:
                self.bottleneck = f"Its {describe(whole[0])} spreads a pixel's effect over every later unit."

    def __reduce__(self) -> tuple[object, ...]:
        return NetworkPolicy, (self.info, self.graph, self.device, self._source)  # without what is cached below

    @cached_property
    def dense(self) -> "TorchPolicy":
        """The same policy with torch alone: the reference that the incremental oracle is checked against."""
        from .dense import TorchPolicy
        from .graph_module import GraphModule

        module, size = GraphModule(self.graph), self.graph.state_size
        return TorchPolicy(self.info, module, self.graph.scale, state_size=size, channels_last=True).on(self.device)

    @cached_property
    def evaluator(self) -> Evaluator:
        """The graph in the kernel's layout."""
        return Evaluator(self.graph)

    def forward(self, frames: Frames) -> Floats:
        return (self._source or self.dense).forward(frames)

    def logits(self, frames: "torch.Tensor", state: State | None = None) -> "torch.Tensor":
        """Logits `[B, A]` for a float tensor `[B, C, H, W]` in 0..1, all from one recurrent state."""
        return self.dense.logits(frames, state)

    def bind(self, frame: ArrayLike, *, space: PixelSpace | None = None, state: State | None = None) -> Oracle:
        if not self.most_incremental_pixels:
            return (self._source or self.dense).bind(frame, space=space, state=state)
        checked = check_frames(frame, self.info.input_shape, batched=False)
        return _SwitchingOracle(self, checked, space, check_state(state, self.graph.state_size))

    def next_state(self, frame: ArrayLike, state: State | None) -> State | None:
        if not self.recurrent:
            return None
        if not self.most_incremental_pixels:
            return (self._source or self.dense).next_state(frame, state)
        # The kernel's sums, unlike torch's, do not depend on the number of threads: a replay gets the same state.
        checked = check_frames(frame, self.info.input_shape, batched=False)
        state = check_state(state, self.graph.state_size)
        return IncrementalOracle(self.evaluator, checked, state=state).next_state()

    def oracle_kind(self, pixels: int) -> str:
        return "incremental" if pixels <= self.most_incremental_pixels else "dense"

    def on(self, device: "str | torch.device") -> "NetworkPolicy":
        device = str(device)
        if device == self.device:
            return self
        from .dense import check_device

        check_device(device)
        return NetworkPolicy(self.info, self.graph, device)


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
        return IncrementalOracle.respond(self, edits)  # super() would add 2% to a single query


def as_graph(source: Policy, read: Callable[[], Graph]) -> Policy:
    """A policy for the graph that is read from a source, if it answers as the source does. Otherwise the source.

    A trace sees only one path through the code, and an importer may misread an operation, so the two are compared.
    """
    try:
        graph = read()
    except FewpixError as reason:
        what = f"has {reason}" if isinstance(reason, Unsupported) else f"is not a sound network ({reason})"
        source.bottleneck = f"It {what}, which fewpix cannot read into a graph."
        return source
    info = replace(source.info, layers=graph.layers)
    shape = source.info.input_shape
    frames = np.concatenate([real_frames(source.game, shape), noise_frames(2, shape)])
    theirs, ours = _answers(source, frames), _answers(NetworkPolicy(info, graph), frames)
    # Probabilities hide a difference between saturated policies, and their logarithms do not.
    visible = theirs > 1e-30
    expected, found = safe_log(theirs[visible]), safe_log(ours[visible])
    if np.abs(theirs - ours).max() <= 1e-4 and np.abs(expected - found).max() <= 1e-4 * np.abs(expected).max():
        return NetworkPolicy(info, graph, source=source)
    source.bottleneck = "The graph that was read from it answers differently, so it is not used."
    return source


def _answers(policy: Policy, frames: Frames) -> Floats:
    """A policy's probabilities `[B, A]` when it is shown the frames one after another."""
    state, answers = None, []
    for frame in frames:
        answers.append(policy.bind(frame, state=state).clean)
        state = policy.next_state(frame, state)
    return np.array(answers)
