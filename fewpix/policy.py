"""What fewpix needs from a policy: probabilities for frames, and an oracle for one frame's candidates."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol, final, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Floats, Frames, Ints, check_frames, softmax
from .errors import FewpixError
from .painting import Edits
from .preprocessing import Preprocessing
from .space import PixelSpace

if TYPE_CHECKING:
    import torch

DENSE_BATCH = 64

State = NDArray[np.float32]  # a recurrent policy's memory, flat


@dataclass(frozen=True, kw_only=True)
class PolicyInfo:
    """What is known about a policy. A run stores all of it.

    Attributes:
        ref, options: `load_policy(ref, **options)` gives this policy again; `ref` is None for an object.
        outputs: what the network gives: "logits", "probabilities" or "q-values".
        assumed: what the file could not say, and the convention used in its place.
    """

    name: str
    format: str
    input_shape: tuple[int, int, int]
    actions: int
    outputs: str = "logits"
    game: str | None = None
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    layers: tuple[str, ...] = ()
    assumed: dict[str, Any] = field(default_factory=dict)
    ref: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    sha256: str | None = None

    @property
    def sees_colour(self) -> bool:
        """Whether it is attacked with coloured pixels. Unless fewpix makes its frames, three channels mean colour."""
        if self.assumed.get("pixels") == "coloured":
            return True
        if "colour" in self.options or (self.game is not None and self.preprocessing.screen is None):
            return bool(self.options.get("colour", self.preprocessing.colour))
        return self.input_shape[0] % 3 == 0


class Oracle(ABC):
    """Answers candidates for a read-only uint8 `frame` `[C, H, W]`. A subclass sets `_clean` and defines `respond`."""

    _clean: Floats

    @property
    def has_quick_levels(self) -> bool:
        """Whether `answer_levels` is far quicker than querying each value."""
        return False

    def __init__(self, frame: Frames, space: PixelSpace | None) -> None:
        self.frame = frame.copy()
        self.frame.flags.writeable = False
        if space is not None and space.shape != frame.shape:
            raise FewpixError(f"The space is for frames of shape {space.shape}, but this one is {frame.shape}.")
        self._space = space

    @property
    def clean(self) -> Floats:
        """The unperturbed frame's probabilities `[A]`, read-only."""
        self._clean.setflags(write=False)
        return self._clean

    def __call__(self, candidates: ArrayLike) -> Floats:
        """Probabilities `[B, A]` for integer candidates `[B, n, 3]`."""
        array = np.asarray(candidates)
        if array.ndim != 3 or array.shape[2] != 3:
            raise FewpixError(f"Candidates must have shape [batch, pixels, 3], not {list(array.shape)}.")
        space = self._space or PixelSpace(shape=self.frame.shape)
        if space.pixels != array.shape[1]:
            space = replace(space, pixels=array.shape[1])
        self._space = space
        return self.answer(space, space.check(array))

    @final
    def answer(self, space: PixelSpace, candidates: Ints) -> Floats:
        """Probabilities `[B, A]` for candidates `[B, n, 3]` that `space.check` has returned."""
        return self.respond(space.edits(self.frame, candidates))

    def answer_levels(self, space: PixelSpace, candidates: Ints) -> Floats:
        """Probabilities `[P * V, A]` for single pixels `[P, V, 3]`: at each of P positions, V rising values.

        A subclass may have a quicker way, whose answers differ from those of `answer` by rounding alone.
        """
        return self.answer(space, candidates.reshape(-1, 1, 3))

    @abstractmethod
    def respond(self, edits: Edits) -> Floats:
        """Probabilities `[B, A]` for the frame with each candidate's edits. `edits.apply(frame)` gives those frames."""


class Policy(ABC):
    """An agent: frames in, action probabilities out. `load_policy` makes one.

    Attributes:
        recurrent: its answer also depends on a state, which is None at a game's start. Such a policy overrides
            `bind` and `next_state`. Calling it answers every frame as if it were the first of a game.
        answers_vary: it answers the same frame differently each time. An attack on it is judged on a fresh answer.
        bottleneck: a sentence that names the layer which keeps its queries from being fast, if that is known.
    """

    recurrent: bool = False
    answers_vary: bool = False
    bottleneck: str | None = None

    def __init__(self, info: PolicyInfo) -> None:
        self.info = info

    @property
    def game(self) -> str | None:
        """The Atari game that the policy plays, if known."""
        return self.info.game

    @property
    def preprocessing(self) -> Preprocessing:
        """How the policy expects screens to become frames."""
        return self.info.preprocessing

    def __call__(self, frames: ArrayLike) -> Floats:
        """Float64 probabilities `[B, A]` for uint8 frames `[B, C, H, W]`."""
        checked = check_frames(frames, self.info.input_shape, batched=True)
        batches = [self.forward(checked[i : i + DENSE_BATCH]) for i in range(0, len(checked), DENSE_BATCH)]
        return np.concatenate([np.empty((0, self.info.actions)), *batches])

    @abstractmethod
    def forward(self, frames: Frames) -> Floats:
        """Probabilities `[B, A]` for one batch of uint8 frames `[B, C, H, W]` that have been checked."""

    def bind(self, frame: ArrayLike, *, space: PixelSpace | None = None, state: State | None = None) -> Oracle:
        """An oracle for one uint8 frame `[C, H, W]`.

        Args:
            space: how candidates are painted.
            state: for a recurrent policy, its state before this frame. Every candidate is answered from it.
        """
        if state is not None:
            raise FewpixError(f"{self.info.name} takes no state.")
        return DenseOracle(self, check_frames(frame, self.info.input_shape, batched=False), space)

    def next_state(self, frame: ArrayLike, state: State | None) -> State | None:
        """A recurrent policy's state once it has seen this frame. Any other policy has none."""
        return None

    def at(self, *occasion: object) -> "Policy":
        """This policy with the random numbers of one occasion, such as an episode and a step. Most draw none."""
        return self

    def oracle_kind(self, pixels: int) -> str:
        """Which oracle answers candidates of this size: "dense" or "incremental"."""
        return "dense"

    def on(self, device: "str | torch.device") -> "Policy":
        """This policy with its dense network on a torch device."""
        if str(device) != "cpu":
            raise FewpixError(f"{self.info.name} is not a torch network, so it cannot move to {device}.")
        return self

    def __repr__(self) -> str:
        return f"<Policy {self.info.name}: {self.info.format}, {self.info.actions} actions>"


@runtime_checkable
class Differentiable(Protocol):
    """A policy that white-box methods can attack."""

    device: str

    def logits(self, frames: "torch.Tensor", state: State | None = None) -> "torch.Tensor":
        """Logits `[B, A]` for float frames `[B, C, H, W]` in 0..1, on `device`. Only a recurrent one gets a state."""


class DenseOracle(Oracle):
    """Edits a copy of the frame for every candidate, and runs the whole policy on it."""

    def __init__(self, policy: Policy, frame: Frames, space: PixelSpace | None = None) -> None:
        super().__init__(frame, space)
        self._policy = policy
        self._clean = policy.forward(frame[None].copy())[0]

    def respond(self, edits: Edits) -> Floats:
        probabilities = np.empty((len(edits), len(self.clean)))
        for i in range(0, len(edits), DENSE_BATCH):
            probabilities[i : i + DENSE_BATCH] = self.forward(edits[i : i + DENSE_BATCH])
        return probabilities

    def forward(self, edits: Edits) -> Floats:
        """Probabilities `[B, A]` for the edits of one batch of at most `DENSE_BATCH` candidates."""
        return self._policy.forward(edits.apply(self.frame))


def checked_softmax(scores: Floats) -> Floats:
    """Probabilities for a policy's scores, which may hold -inf for masked actions but never NaN."""
    if not np.isfinite(scores.max(axis=-1)).all():
        raise FewpixError("The policy gave NaN or infinite outputs.")
    return softmax(scores)
