"""Random numbers that depend on the run's seed and a name, and on nothing else."""

import hashlib
import json

import numpy as np


def generator(seed: int, *name: object) -> np.random.Generator:
    """The generator for one named piece of work, whatever else runs and in whatever order."""
    digest = hashlib.sha256(json.dumps([seed, *name]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest, "little"))
