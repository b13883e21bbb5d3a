"""What a user's environment holds: its whole state as bytes, and the generators from which it draws."""

import io
import pickle
import random
import types
from contextlib import suppress

import numpy as np

Dice = np.random.BitGenerator | np.random.RandomState | random.Random

_SHARED = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)  # a deep copy keeps these as they are


class Contents(pickle.Pickler):
    """All that a deep copy of an environment would copy.

    Attributes:
        state: equal for two environments only if they go on alike. It is None if some part cannot be seen into.
        dice: the generators among its parts.
    """

    def __init__(self, environment: object) -> None:
        buffer = io.BytesIO()
        super().__init__(buffer)
        self.dice: list[Dice] = []
        self.state: bytes | None = None
        self._opaque = False
        with suppress(Exception):  # a part that pickle refuses has a state all the same
            self.dump(environment)
            self.state = None if self._opaque else buffer.getvalue()

    def persistent_id(self, part: object) -> int | None:
        if isinstance(part, _SHARED):
            return id(part)
        if isinstance(part, Dice):
            self.dice.append(part)
        copies_itself = hasattr(type(part), "__deepcopy__") or hasattr(type(part), "fork")
        self._opaque |= copies_itself and type(part).__module__.partition(".")[0] not in ("numpy", "enum", "gymnasium")
        return None

    def throws(self) -> list[object]:
        """The state of each generator, which changes whenever it is drawn from. The global ones count too."""
        everyones = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
        return [pickle.dumps(die) for die in (*self.dice, everyones)]


def reseed(dice: list[Dice], rng: np.random.Generator) -> None:
    """Give each generator a new state, drawn from `rng`."""
    for die in dice:
        seed = int(rng.integers(2**32))
        if isinstance(die, np.random.BitGenerator):
            die.state = type(die)(seed).state
        else:
            die.seed(seed)
