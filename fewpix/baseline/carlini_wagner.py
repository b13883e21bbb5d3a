"""Carlini and Wagner's L2 attack: minimise `|delta|^2 + c * max(margin, 0)`, with a search over c.

The perturbations sought are a fraction of a grey level, on frames that are mostly black. So the variable is delta
itself, clamped to the pixel range (tanh has no slope at black); the steps are plain gradient steps (Adam's equal
steps in every pixel would whiten the spectrum); and each state's first c and the action to pursue come from linearising
the network, so that no scale of its outputs needs tuning.

The best perturbation is then bisected down to the decision boundary, and its flip is checked again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from ..arrays import Bools, Floats, check_frames, softmax
from ..attackers.gradients import differentiable
from ..devices import full_precision
from ..errors import FewpixError, check_number, suggests_keywords
from ..policy import Differentiable, Policy

BATCH = 32
MAX_ROUNDS, MAX_STEPS = 100, 100_000
_FIRST_RATE, _LAST_RATE = 0.2, 0.01
_SHRINK_STEPS = 10
_LOG_OF_ZERO = float(np.log(1e-300))  # the logit that a module's probability of exactly 0 is given
_CONFIDENCE = 1e-5  # of the logits' size: just enough for a flip to survive another batch's rounding


@dataclass(frozen=True, kw_only=True, eq=False)
class Perturbations:
    """C&W's results for B frames. Pixels are scaled to 0..1, and a failure's perturbation is zero.

    Attributes:
        delta: float32 `[B, C, H, W]`.
        success: whether the attack succeeds on the final input, `frame / 255 + delta`.
        survives_rounding: whether it still succeeds once that input is rounded to 8 bits.
        probabilities: the policy's probabilities `[B, A]` on the final input.
        steps: gradient evaluations per frame.
    """

    delta: NDArray[np.float32]
    success: Bools
    survives_rounding: Bools
    probabilities: Floats
    steps: int
    seconds: float

    @property
    def l2(self) -> Floats:
        return np.sqrt(np.square(self.delta, dtype=np.float64).sum(axis=(1, 2, 3)))

    @property
    def linf(self) -> Floats:
        return np.abs(self.delta).max(axis=(1, 2, 3)).astype(np.float64)


def check_differentiable(policy: Policy) -> Differentiable:
    """Return the policy if gradients reach its input, and otherwise raise a FewpixError that says why not."""
    if policy.recurrent:
        raise FewpixError(f"C&W attacks single frames, and {policy.info.name} is recurrent. Use a pixel search.")
    return differentiable(policy, "C&W")


@suggests_keywords()
def carlini_wagner(
    policy: Policy, frames: ArrayLike, *, target: ArrayLike | None = None, rounds: int = 5, steps: int = 30
) -> Perturbations:
    """The smallest L2 perturbations found that change the greedy action on uint8 frames `[B, C, H, W]`.

    Args:
        target: an action, or one per frame, to reach instead. A frame that is there already needs no perturbation.
        rounds, steps: how many values of c are tried, and how many gradient steps each gets.

    Example:
        >>> policy = fewpix.load_policy("bundled:breakout")
        >>> found = fewpix.carlini_wagner(policy, fewpix.play_frames(policy, 60)[-2:], rounds=2)
        >>> found.success.tolist(), found.delta.shape
        ([True, True], (2, 4, 84, 84))
    """
    check_number("rounds", rounds, 1, MAX_ROUNDS, whole=True)
    check_number("steps", steps, 2, MAX_STEPS, whole=True)
    began, network = perf_counter(), check_differentiable(policy)
    inputs = torch.tensor(check_frames(frames, policy.info.input_shape, batched=True))
    targets: Sequence[torch.Tensor | None] = [None] * len(inputs.split(BATCH))
    if target is not None:
        for action in np.ravel(target).tolist():
            check_number("The target action", action, 0, policy.info.actions - 1, whole=True)
        actions = torch.tensor(np.broadcast_to(target, len(inputs)), dtype=torch.int64, device=network.device)
        targets = actions.split(BATCH)
    batches = []
    for batch, wanted in zip(inputs.split(BATCH), targets, strict=True):
        with full_precision(network.device):
            attack = _Attack(network, batch.to(network.device) / 255, wanted)
            if attack.blind:
                raise FewpixError(
                    f"On some frames {policy.info.name} gives C&W no gradient to follow, as when a softmax rounds to 0 "
                    "and 1, so a failure would not show robustness. Load a module that returns the logits, or use a "
                    "pixel search."
                )
            batches.append(attack.run(rounds, steps))
    delta, success, rounded, logits = (torch.cat(parts).cpu().numpy() for parts in zip(*batches, strict=True))
    return Perturbations(
        delta=delta,
        success=success,
        survives_rounding=rounded,
        probabilities=softmax(logits),
        steps=policy.info.actions + rounds * steps,
        seconds=perf_counter() - began,
    )


def _norm(batch: torch.Tensor) -> torch.Tensor:
    return torch.linalg.vector_norm(batch, dim=(1, 2, 3))


def _per_frame(values: torch.Tensor) -> torch.Tensor:
    return values[:, None, None, None]


class _Attack:
    """The attack on one batch. `pivot` is the action to get away from or, if targeted, the one to get to.

    Attributes:
        blind: on some frame, the gradient says nothing about how to reach some action.
    """

    def __init__(self, network: Differentiable, frames: torch.Tensor, target: torch.Tensor | None) -> None:
        self.network, self.targeted = network, target is not None
        self.frames = frames.contiguous(memory_format=torch.channels_last)
        inputs = self.frames.clone().requires_grad_()
        with torch.enable_grad():
            logits = network.logits(inputs)
            self.pivot = (logits.argmax(dim=1) if target is None else target)[:, None]
            largest = logits.detach().nan_to_num(neginf=0).abs().amax(dim=1, keepdim=True)
            self.confidence = _CONFIDENCE * largest.clamp(min=1)
            slopes, steepness = [], []
            for gap in self._gaps(logits).T:
                descent = -torch.autograd.grad(gap.sum(), inputs, retain_graph=True)[0]
                steepness.append(descent.abs().amax(dim=(1, 2, 3)))
                slopes.append(_norm(descent * torch.where(descent > 0, frames < 1, frames > 0)))
        steepest = torch.stack(steepness).amax(dim=0)
        underflow = ((logits - _LOG_OF_ZERO).abs() < 1e-9).any()
        self.blind = bool(underflow or (steepest == 0).any() or not steepest.isfinite().all())
        # Gaps divided by slopes are distances, so the nearest action is pursued rather than the runner-up.
        self.slopes = torch.stack(slopes, dim=1)
        self.slopes = self.slopes.clamp(min=1e-3 * self.slopes.amax(dim=1, keepdim=True)).clamp(min=1e-6)
        self.first_distance = self._distance(logits.detach())

    def _gaps(self, logits: torch.Tensor) -> torch.Tensor:
        """Return the logit gaps `[B, A]`. A success needs one other action's below zero or, if targeted, all."""
        lead = logits.gather(1, self.pivot) - logits
        return -lead if self.targeted else lead

    def _reduce(self, gaps: torch.Tensor) -> torch.Tensor:
        """Return the gap `[B]` that decides success. `amax` and `amin` would split the gradient between ties."""
        if self.targeted:
            return gaps.scatter(1, self.pivot, -torch.inf).max(dim=1).values
        return gaps.scatter(1, self.pivot, torch.inf).min(dim=1).values

    def _distance(self, logits: torch.Tensor) -> torch.Tensor:
        """The linearised distance that is left to go; negative past the boundary."""
        return self._reduce((self._gaps(logits) + self.confidence) / self.slopes).float()

    @torch.no_grad()
    def run(self, rounds: int, steps: int) -> tuple[torch.Tensor, ...]:
        """The perturbations, their success as floats and as 8 bits, and the final logits."""
        best, best_norm = torch.zeros_like(self.frames), torch.where(self.first_distance < 0, 0, torch.inf)
        c = 3 * self.first_distance.clamp(1e-7, 10)  # a linear network needs twice the distance
        too_low, enough = torch.zeros_like(c), torch.full_like(c, torch.inf)
        delta = torch.zeros_like(self.frames)
        for _ in range(rounds):
            reached = torch.zeros_like(c, dtype=torch.bool)
            for rate in np.geomspace(_FIRST_RATE, _LAST_RATE, steps).tolist():
                distance, gradient = self._descent(delta)
                crossed, norm = distance < 0, _norm(delta)
                better = crossed & (norm < best_norm)
                best[better], best_norm = delta[better], torch.where(better, norm, best_norm)
                reached |= crossed
                delta.mul_(1 - 2 * rate).addcmul_(gradient, _per_frame(-rate * c * ~crossed))
                delta.add_(self.frames).clamp_(0, 1).sub_(self.frames)
            too_low, enough = torch.where(reached, too_low, c), torch.where(reached, c, enough)
            c = torch.where(enough.isinf(), 4 * c, torch.where(too_low == 0, c / 1.5, (too_low * enough).sqrt()))
        return self._verify(self._shrink(best))

    def _descent(self, delta: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = (self.frames + delta).requires_grad_()
        with torch.enable_grad():
            distance = self._distance(self.network.logits(inputs))
            return distance.detach(), torch.autograd.grad(distance.sum(), inputs)[0]

    def _shrink(self, delta: torch.Tensor) -> torch.Tensor:
        """Bisect along the perturbation, to take back the last step's overshoot."""
        low, high = torch.zeros_like(self.first_distance), torch.ones_like(self.first_distance)
        for _ in range(_SHRINK_STEPS):
            middle = (low + high) / 2
            crossed = self._distance(self.network.logits(self.frames + delta * _per_frame(middle))) < 0
            low, high = torch.where(crossed, low, middle), torch.where(crossed, middle, high)
        return delta * _per_frame(high)

    def _verify(self, delta: torch.Tensor) -> tuple[torch.Tensor, ...]:
        final = (self.frames + delta).clamp(0, 1)
        success = self._reduce(self._gaps(self.network.logits(final))) < 0
        final = torch.where(_per_frame(success), final, self.frames)
        rounded = self._reduce(self._gaps(self.network.logits((final * 255).round() / 255))) < 0
        return (final - self.frames).contiguous(), success, success & rounded, self.network.logits(final)
