"""Random numbers that depend on the run's seed and a name, and on nothing else.

A unit's name is its episode, so all contestants get the same numbers. A suite adds the agent's name, and
`--no-common-seeds` adds the contestant's key too. In a comparison the numbers start anew on each frame, with separate
streams for the optimizer and the initializer. Changing such a name changes results.
"""

import hashlib
import json

import numpy as np


def generator(seed: int, *name: object) -> np.random.Generator:
    """The generator for one named piece of work, whatever else runs and in whatever order."""
    digest = hashlib.sha256(json.dumps([seed, *name]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest, "little"))
