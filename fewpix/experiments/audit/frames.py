"""What an audit measures on single frames: the share that no pixel flips, and the least amplitude."""

import numpy as np

from ...arrays import Floats, Ints
from ...attackers.amplitude import UNFLIPPED, least_amplitude
from ...attackers.reachable import every_action, is_cheap
from ...attackers.scan import scan
from ...objectives import Discrepancy
from ...policy import Oracle, Policy
from ...space import PixelSpace
from ...triggers import entropy
from ..clean_games import CleanGame
from ..stuck.units import training_frames
from .protocol import Effort


def measured_steps(effort: Effort, probabilities: Floats) -> Ints:
    """The steps of a clean game whose frames are measured."""
    return np.union1d(training_frames(effort.scanned_frames, probabilities), _confident(effort, probabilities))


def _confident(effort: Effort, probabilities: Floats) -> Ints:
    """Evenly spaced steps among those whose entropy is at most the game's mean."""
    entropies = entropy(probabilities)
    steps = np.flatnonzero(entropies <= max(entropies.mean(), entropies.min()))
    return steps[training_frames(effort.confident_frames, probabilities[steps])]


def frame_facts(effort: Effort, policy: Policy, space: PixelSpace, clean: CleanGame) -> dict[str, object]:
    """Measure the frames of `measured_steps`, for a policy that does not answer at random."""

    def oracles(steps: Ints) -> list[Oracle]:
        return [policy.bind(clean.frames[i], state=clean.state(i)) for i in np.searchsorted(clean.kept, steps).tolist()]

    scanned = oracles(training_frames(effort.scanned_frames, clean.probabilities))
    affordable = effort.all_values and (is_cheap(policy, space) or scanned[0].has_quick_levels)
    exact = affordable and not space.colour
    return {
        "scanned": len(scanned),
        "safe": sum(not _is_flippable(policy, oracle, space, exact) for oracle in scanned),
        "exact": exact,
        "amplitudes": [least_amplitude(oracle, space) for oracle in oracles(_confident(effort, clean.probabilities))],
    }


def _is_flippable(policy: Policy, oracle: Oracle, space: PixelSpace, exact: bool) -> bool:
    """Whether one pixel changes the action. The extreme values are quick, so they are tried before the greys."""
    if scan(oracle, space, Discrepancy(), exact=False).flippable:
        return True
    if exact:
        reachable = every_action(policy, oracle, space)
        return len(reachable.actions) + len(reachable.ties) > 1
    return least_amplitude(oracle, space) < UNFLIPPED
