"""A policy behind a filter. Attacks edit what goes into the filter, and the policy answers what comes out."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Frames, check_frames
from ..painting import Edits
from ..policy import Oracle, Policy, PolicyInfo, State
from ..space import PixelSpace

if TYPE_CHECKING:
    import torch


class Filtered(Policy, ABC):
    """A policy behind a filter of its frames. It keeps the inner policy's name, preprocessing and state.

    Attributes:
        reach: how many pixels away a change can alter the filter's output, if that is known.
        screen_filter: the filter, if it treats each channel alone and in the same way. Equal ones filter alike.
    """

    reach: int | None = None
    screen_filter: Hashable | None = None

    def __init__(self, inner: Policy, info: PolicyInfo) -> None:
        super().__init__(info)
        self.inner, self.recurrent, self.answers_vary = inner, inner.recurrent, inner.answers_vary

    @abstractmethod
    def filter(self, frame: Frames) -> Frames:
        """What the inner policy sees of a frame `[C, H, W]`."""

    @abstractmethod
    def passing(self, frame: Frames, filtered: Frames) -> Callable[[Edits], Edits]:
        """A function that turns edits of `frame` into the edits of `filtered` that come through the filter."""

    def forward(self, frames: Frames) -> Floats:
        return self.inner.forward(np.stack([self.filter(frame) for frame in frames]))

    def bind(self, frame: ArrayLike, *, space: PixelSpace | None = None, state: State | None = None) -> Oracle:
        checked = check_frames(frame, self.info.input_shape, batched=False)
        filtered = self.filter(checked)
        behind = self.inner.bind(filtered, state=state)
        return _FilteredOracle(checked, space, behind, self.passing(checked, filtered))

    def next_state(self, frame: ArrayLike, state: State | None) -> State | None:
        return self.inner.next_state(self.filter(check_frames(frame, self.info.input_shape, batched=False)), state)

    def oracle_kind(self, pixels: int) -> str:
        return self.inner.oracle_kind(pixels)

    def at(self, *occasion: object) -> Self:
        return self._around(self.inner.at(*occasion)) if self.answers_vary else self

    def on(self, device: "str | torch.device") -> Self:
        return self._around(self.inner.on(device))

    def _around(self, inner: Policy) -> Self:
        """The same filter in front of another form of the inner policy."""
        filtered = copy.copy(self)
        filtered.inner = inner
        return filtered


class _FilteredOracle(Oracle):
    def __init__(
        self, frame: Frames, space: PixelSpace | None, behind: Oracle, passed: Callable[[Edits], Edits]
    ) -> None:
        super().__init__(frame, space)
        self._behind, self._passed, self._clean = behind, passed, behind.clean

    def respond(self, edits: Edits) -> Floats:
        return self._behind.respond(self._passed(edits) if len(edits) else edits)


def frozen(frame: Frames) -> Frames:
    """A contiguous read-only view, which no filter can change. Kernels are then compiled for one type, too."""
    view = np.ascontiguousarray(frame).view()
    view.flags.writeable = False
    return view
