"""The spectra of Korkmaz, "Deep Reinforcement Learning Policies in the Frequency Domain"."""

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Ints


def power(delta: NDArray[np.floating]) -> Floats:
    """Fig. 1: energy per basis function `[..., H, W]` of perturbations `[..., C, H, W]`, summed over channels.

    Frequency zero is at the centre, and the total is the squared L2 norm.
    """
    transformed = np.fft.fft2(delta.astype(np.float64), norm="ortho")
    return np.fft.fftshift((transformed.real**2 + transformed.imag**2).sum(axis=-3), axes=(-2, -1))


def rings(height: int, width: int) -> Ints:
    """The larger of each basis function's two frequencies, in cycles per frame, `[H, W]`."""
    return np.maximum.outer(np.abs(np.arange(height) - height // 2), np.abs(np.arange(width) - width // 2))


def ring_energy(spectrum: Floats) -> Floats:
    """Fig. 2: E(f), the energy of the basis functions whose larger frequency is f, for one spectrum `[H, W]`."""
    return np.bincount(rings(*spectrum.shape).ravel(), spectrum.ravel()).astype(np.float64)


def centroid(energy: Floats) -> Floats:
    """Return the energy-weighted mean frequency of `ring_energy` curves, which lie along the last axis.

    A single pixel has a flat spectrum, and so the centroid of white noise.
    """
    return (energy * np.arange(energy.shape[-1])).sum(axis=-1) / energy.sum(axis=-1)
