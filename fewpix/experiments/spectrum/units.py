"""The work of `spectrum`: perturbing states, and taking the perturbations' Fourier transforms."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...arrays import Floats, Ints
from ...baseline.fourier import centroid, power, ring_energy, rings
from ...runs.folder import Record, Table
from ...space import PixelSpace
from ..contestants import Unit
from .settings import Spectrum


def choose_states(count: int, rng: np.random.Generator, probabilities: Floats) -> Ints:
    """Steps drawn uniformly from a game."""
    return np.sort(rng.permutation(len(probabilities))[:count])


def perturb_states(settings: Spectrum, unit: Unit) -> Record:
    """Carlini-Wagner on the states of one game."""
    from ...baseline.carlini_wagner import carlini_wagner  # it imports torch

    steps, frames, policy = unit.clean.kept, unit.clean.frames, unit.agent.policy
    found = carlini_wagner(policy, frames, target=settings.target, rounds=settings.rounds, steps=settings.steps)
    states: Table = {"step": steps, "success": found.success, "survives_rounding": found.survives_rounding}
    tables = _analyse(states, found.delta, found.delta.shape[2:], settings.bound)
    won = np.flatnonzero(tables["states"]["success"])
    middle = won[len(won) // 2 :][:1]
    tables["example"] = {"step": steps[middle], "frame": frames[middle], "delta": found.delta[middle]}
    return Record({"seconds": found.seconds, "gradient_steps": found.steps}, tables)


def analyse_searches(content: bytes, shape: Sequence[int], bound: float) -> Record:
    """Take the spectra of the perturbations in a stored unit of few-pixel searches."""
    searches = Record.read(content, ["searches"]).tables["searches"]

    def deltas() -> Iterator[Floats]:
        for candidate, changes, won in zip(
            searches["candidate"], searches["changes"], searches["success"], strict=True
        ):
            delta = np.zeros(shape)
            if won and changes.size:
                space = PixelSpace(shape=delta.shape, patch=math.isqrt(len(changes) // len(candidate)))
                np.add.at(delta.transpose(1, 2, 0), tuple(space.covered(candidate).T), changes / 255)
            yield delta

    states = {"step": searches["step"], "success": searches["success"] | searches["already_met"]}
    states["survives_rounding"] = searches["success"]  # they were integers all along
    return Record({"seconds": float(searches["seconds"].sum())}, _analyse(states, deltas(), shape[1:], bound))


def _analyse(states: Table, deltas: Iterable[np.ndarray], size: Sequence[int], bound: float) -> dict[str, Table]:
    """The states with their perturbations' sizes and E(f), and the summed 2-D spectra of "all" and the "kept"."""
    count = len(states["step"])
    l2, linf = np.zeros(count), np.zeros(count)
    centres = np.full(count, np.nan)
    energy = np.zeros((count, rings(*size).max() + 1))
    of_all, of_kept = np.zeros((2, *size)), np.zeros((2, *size))  # raw, then normalised
    for i, delta in enumerate(deltas):
        if states["success"][i] and delta.any():
            spectrum = power(delta)
            l2[i], linf[i], energy[i] = np.sqrt(spectrum.sum()), np.abs(delta).max(), ring_energy(spectrum)
            centres[i] = centroid(energy[i])
            both = np.stack([spectrum, spectrum / spectrum.sum()])
            of_all += both
            if linf[i] < bound:
                of_kept += both
    success = l2 > 0  # a state that needs no perturbation has no spectrum, and is counted apart
    verdicts = {"success": success, "already_met": states["success"] & ~success, "kept": success & (linf < bound)}
    raw, normalised = np.stack([of_all, of_kept], axis=1)
    return {
        "states": states | verdicts | {"l2": l2, "linf": linf, "centroid": centres, "energy": energy},
        "spectra": {"subset": np.array(["all", "kept"]), "raw": raw, "normalised": normalised},
    }
