"""Builds a graph from the stages on a policy's path, adding the strides and padding that weights do not record."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from fewpix import FewpixError
from fewpix.plugin import check_choice, check_number

from .. import operations as ops
from ..checks import OutOfScope
from ..facts import GIVE_SCALE, Facts
from ..graph import Graph, Node, Shape, SizeMismatch, Weights
from .gaps import fill_gaps, read_gap
from .saved import NotAChain, Saved, is_under, parent
from .stages import MAX_PADDING, MAX_STRIDE, Affine, Between, Mark, Part, Stage

_USUAL_STRIDES = {(8, 4, 3): (4, 2, 1), (8, 4): (4, 2)}  # by kernel sizes: the Nature and the 2013 networks


def not_an_image_policy(facts: Facts, inputs: int) -> FewpixError:
    """Make the error for a network without convolutions."""
    return OutOfScope(f"It is a {facts.format} policy that takes a vector of {inputs} numbers, not images.")


@contextmanager
def advising(advice: str) -> Iterator[None]:
    """Say what to do if a layer does not fit what comes before it."""
    try:
        yield
    except SizeMismatch as error:
        raise FewpixError(f"{error}. {advice}") from None


class Assembly:
    """Paths through a saved network, as nodes. It adds what weights lack: strides, padding and activations.

    Args:
        path: the stages from the frame to the actions.
        loose: modules without tensors whose place is not known.

    Attributes:
        outputs: those of that path.
    """

    def __init__(self, path: list[Stage], loose: list[Part], saved: Saved, facts: Facts) -> None:
        if not path[0].is_convolution:
            raise not_an_image_policy(facts, path[0].inputs)
        if pooling := [name for name in [*(part.name for part in loose), *saved.code] if "pool" in name.lower()]:
            raise FewpixError(f"It pools ({pooling[0]}), and the file does not say where.")
        self._loose, self._saved, self._facts = loose, saved, facts
        self._frame = ops.frame(facts.input_shape((path[0].inputs, 84, 84)), facts.newest_first())
        self._after: dict[Stage, Node] = {}
        self._state = ops.source(
            "state", [sum(sum(_state_sizes(cell)) for stage in path for cell in stage.layer.cells)]
        )
        self._next_state: list[Node] = []
        self.outputs = self.follow(path)

    def graph(self, scores: Node) -> Graph:
        """The graph of some scores that are computed from these nodes."""
        return Graph(scores, ops.join(self._next_state) if self._next_state else None, self._facts.scale())

    def follow(self, path: list[Stage]) -> Node:
        """The outputs of a path, which shares the nodes of any stages that an earlier one had."""
        facts, saved = self._facts, self._saved
        gaps = [read_gap(stage, following, path, saved) for stage, following in itertools.pairwise(path)]
        crowded = [stage for stage, gap in zip(path, gaps, strict=False) if gap.crowded]
        if crowded:
            check_choice("value of unnamed", facts.get("unnamed", "dropout"), ("dropout",))
        may_pool = any(stage.is_convolution for stage in crowded) and not facts.given("unnamed")
        convolutions = [stage for stage in path if stage.is_convolution]
        advice = _advice(stated=saved.is_whole, may_pool=may_pool)
        windows = _windows(convolutions, self._frame.shape, facts, advice)
        if may_pool:
            raise FewpixError(advice)
        standard = "strides" in facts.assumed or _has_dqn_geometry(list(windows.values()))
        after = [*fill_gaps(path, gaps, self._loose, saved, facts, standard=standard), _ending(path[-1], facts)]
        with advising(f"The frames were taken to be {list(self._frame.shape)}. {advice}"):
            x = _extended(self._frame, _beginning(path[0], facts))
            for stage, steps in zip(path, after, strict=True):
                if stage not in self._after:
                    self._after[stage] = _extended(self._layer(stage, x, windows.get(stage)), steps)
                x = self._after[stage]
        if path[-1].is_recurrent or x.shape[1:] not in ((), (1, 1)):
            raise NotAChain("It does not end in a plain dense layer, so it is not a policy.")
        self._check_topology(path)
        return ops.reshape(x, -1)

    def _layer(self, stage: Stage, x: Node, window: ops.Window | None) -> Node:
        if window is not None:
            if len(x.shape) < 3:
                raise NotAChain("It has a convolution after a dense layer.")
            return ops.conv(x, stage.layer.weight, stage.layer.bias, window)
        x = ops.reshape(x, -1)
        for cell in stage.layer.cells:
            sizes, used = _state_sizes(cell), sum(part.size for part in self._next_state)
            state = [ops.take(self._state, used + index) for index in ops.places((len(sizes), sizes[0]))]
            self._next_state += ops.cell(x, state, cell)
            x = self._next_state[-len(sizes)]
        return x if stage.is_recurrent else ops.dense(x, stage.layer.weight, stage.layer.bias)

    def _check_topology(self, path: list[Stage]) -> None:
        """Record that the layers were taken for a chain, and refuse to assume so where a skip would fit."""
        pairs = itertools.pairwise(path)
        ends = [stage for stage, following in pairs if not _is_closed(stage, following, self._saved)]
        for first, last in itertools.combinations(ends, 2):
            if self._after[first].shape == self._after[last].shape and not self._facts.has("topology"):
                raise FewpixError(
                    f"A skip connection from '{first.name}' to after '{last.name}' would fit, and the file would not "
                    "show it. If each layer reads only the one before, give --assume topology=chain."
                )
        check_choice("topology of this network", self._facts.get("topology", "chain"), ("chain",))


def _state_sizes(cell: list[Weights | None]) -> list[int]:
    """The lengths of a GRU's hidden state, or of an LSTM's and its cell values."""
    assert cell[1] is not None
    gates, size = cell[1].shape
    return [size] * (2 if gates == 4 * size else 1)


def _is_closed(stage: Stage, following: Stage, saved: Saved) -> bool:
    """Whether known code, such as an `nn.Sequential`, leads from one stage to the next, so that no skip ends there."""
    if stage.is_wired and following.is_wired:
        return True
    if stage.sequence is None or stage.sequence != following.sequence:
        return False
    if saved.is_whole:  # a subclass of Sequential that begins or ends between the two may add its input
        between = [name for name in saved.modules if is_under(stage.name, name) != is_under(following.name, name)]
        return all(saved.modules[name].is_torchs for name in between)
    has_modules = any(not isinstance(step, Affine) for step in stage.after)  # which a ModuleList of layers lacks
    return parent(stage.name) == parent(following.name) and has_modules


def _has_dqn_geometry(windows: list[ops.Window]) -> bool:
    """Whether the first kernel and all the strides are those of a standard network."""
    return windows[0].kernel[0] == 8 and tuple(window.stride[0] for window in windows) in _USUAL_STRIDES.values()


def _extended(x: Node, steps: list[Between]) -> Node:
    for step in steps:
        if isinstance(step, Mark):
            raise NotAChain(f"It has {step.value} where none can be.")
        if isinstance(step, str):
            x = ops.function(x, step)
        elif x.size % len(step.gain):
            raise NotAChain(f"It normalises {len(step.gain)} channels where there are {x.shape[0]}.")
        else:
            gain, offset = (part.repeat(x.size // len(part)).reshape(x.shape) for part in (step.gain, step.offset))
            x = ops.affine(x, gain, offset)
    return x


def _beginning(first: Stage, facts: Facts) -> list[Between]:
    if Mark.UNKNOWN in first.before and not facts.given("scale"):
        raise FewpixError(
            "It has a module before its first layer that the file does not name. If that only scales the frames, say "
            f"what the layer gets. {GIVE_SCALE}"
        )
    return [step for step in first.before if step is not Mark.UNKNOWN]


def _ending(last: Stage, facts: Facts) -> list[Between]:
    """The steps after the last layer, without a final softmax: fewpix applies its own to the same scores."""
    steps = list(last.after)
    final = steps.pop() if steps and isinstance(steps[-1], Mark) else None
    if final is Mark.UNKNOWN:
        if not facts.given("outputs"):
            raise FewpixError(
                "It ends in a module that the file does not name. Give --outputs probabilities if that is a softmax, "
                "or --outputs logits if it is a log-softmax (outputs= in Python)."
            )
        facts.assumed["last_module"] = "softmax"
    elif final is not None:
        facts.stated["outputs"] = "probabilities" if final is Mark.SOFTMAX else "logits"
    if not all(isinstance(step, Affine) for step in steps):
        raise NotAChain("It does not end in a plain dense layer or a softmax.")
    return steps


def _windows(stages: list[Stage], shape: Shape, facts: Facts, advice: str) -> dict[Stage, ops.Window]:
    """The convolutions' strides and padding: the user's, or else the file's, or else the usual ones."""
    count, stated = len(stages), all(stage.layer.window for stage in stages)
    windows = [stage.layer.window or ops.Window(stage.layer.weight.shape[2:]) for stage in stages]
    if facts.given("strides") or not stated:
        usual = _USUAL_STRIDES.get(tuple(window.kernel[0] for window in windows))
        if not facts.has("strides") and usual is None:
            raise FewpixError(f"It does not say its strides. {advice}")
        strides = facts.integers("strides", count, 1, MAX_STRIDE, usual)
        windows = [window._replace(stride=(stride, stride)) for window, stride in zip(windows, strides, strict=True)]
    if facts.given("padding") or not stated:
        padding = facts.listed("padding", (0,) * count)
        if len(padding) != count:
            raise FewpixError(f"padding must list {count} numbers, not {facts.get('padding')!r}.")
        for i, pad in enumerate(padding):
            windows[i] = windows[i].same(shape) if pad == "same" else windows[i]._replace(padding=(_whole(pad),) * 4)
            shape = windows[i].after(shape)
    return dict(zip(stages, windows, strict=True))


def _whole(pad: int | str) -> int:
    size = int(pad) if isinstance(pad, str) and pad.isdecimal() and len(pad) < 9 else pad
    check_number("padding", size, 0, MAX_PADDING, whole=True)
    return int(size)


def _advice(*, stated: bool, may_pool: bool) -> str:
    """Advice for layer sizes that are unknown or do not fit. It names no option that would load another network."""
    if may_pool:
        return (
            "It has unnamed modules among its convolutions that may pool, and strides cannot stand for that. "
            "If they are dropout, give --assume unnamed=dropout."
        )
    if stated:
        return "Give its --assume input_shape=CHANNELS,HEIGHT,WIDTH, unless its forward pools."
    return (
        "Look at its source. If it is a plain chain of layers, give --assume strides=, and padding=, input_shape= and "
        "activation= where they are unusual. Those options cannot stand for pooling or skip connections."
    )
