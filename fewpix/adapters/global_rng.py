"""Gives a toolkit that draws from `random` or `numpy.random` generators of its own.

Swapping the global state in and out is not enough: another thread, such as a Dask worker's, would draw from it
meanwhile. So while a toolkit is at work, the two modules' functions hand each call to the calling thread's generator.
"""

import io
import pickle
import random
import threading
from _thread import LockType
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import TypeVar

import numpy as np

Copied = TypeVar("Copied")


class _Generators(threading.local):
    """What this thread draws from: the global generators, unless it is inside a PrivateRandom."""

    python: random.Random = vars(random)["_inst"]
    numpy: np.random.RandomState = vars(np.random.mtrand)["_rand"]


_CURRENT = _Generators()


def _routed(library: str, name: str) -> Callable[..., object]:
    def draw(*arguments: object, **options: object) -> object:
        if name == "seed" and _CURRENT.numpy is not _Generators.numpy:
            return None  # some toolkits reseed from the time of day
        return getattr(getattr(_CURRENT, library), name)(*arguments, **options)

    return draw


def _default_rng(seed: object = None) -> np.random.Generator:
    if seed is None and _CURRENT.numpy is not _Generators.numpy:
        seed = _CURRENT.numpy.randint(2**32, size=4, dtype=np.uint32)
    return _PLAIN[np.random]["default_rng"](seed)


_PYTHON = {name: _routed("python", name) for name in random.__all__ if hasattr(random.Random, name)}
_NUMPY = {name: _routed("numpy", name) for name in np.random.__all__ if hasattr(np.random.RandomState, name)}
# SciPy and scikit-learn take the global generator as an object, and check its type.
_AS_OBJECT = type("Routed", (np.random.RandomState,), {name: staticmethod(draw) for name, draw in _NUMPY.items()})()
_ROUTED = {random: _PYTHON, np.random: _NUMPY | {"default_rng": _default_rng}, np.random.mtrand: {"_rand": _AS_OBJECT}}
_PLAIN = {module: {name: vars(module)[name] for name in names} for module, names in _ROUTED.items()}


class PrivateRandom:
    """A context, to be entered any number of times, in which `random` and `numpy.random` follow from one seed.

    That holds for the thread that enters it, which cannot reseed them. The global generators are left as they are, for
    everyone else.
    """

    _lock, _users = threading.Lock(), 0

    def __init__(self, seed: int) -> None:
        self._python = random.Random(seed)
        self._numpy = np.random.RandomState(np.random.MT19937(seed))
        self._outer: list[tuple[random.Random, np.random.RandomState]] = []

    def __enter__(self) -> None:
        self._outer.append((_CURRENT.python, _CURRENT.numpy))
        _CURRENT.python, _CURRENT.numpy = self._python, self._numpy
        with PrivateRandom._lock:
            PrivateRandom._users += 1
            if PrivateRandom._users == 1:
                for module, functions in _ROUTED.items():
                    vars(module).update(functions)

    def __exit__(self, *_: object) -> None:
        _CURRENT.python, _CURRENT.numpy = self._outer.pop()
        with PrivateRandom._lock:
            PrivateRandom._users -= 1
            if PrivateRandom._users == 0:
                for module, functions in _PLAIN.items():
                    vars(module).update(functions)


def reseeded_copy(
    original: Copied, rng: np.random.Generator, replace: Callable[[object], object] = lambda part: None
) -> Copied:
    """Return a deep copy in which every random generator is a new one, seeded from `rng`.

    That includes the generator behind a stored function such as `random.randint`, which `copy.deepcopy` would share or
    freeze. `replace` is called with every other part, and may return what the copy gets in its place.
    """
    kept: list[object] = []

    def substitute(part: object) -> object:
        if isinstance(part, type | FunctionType | ModuleType):
            return part
        if isinstance(part, random.Random):
            return random.Random(int(rng.integers(2**63)))
        if isinstance(part, np.random.RandomState):
            return np.random.RandomState(rng.integers(2**32))
        if isinstance(part, np.random.Generator):
            return np.random.default_rng(rng.integers(2**63))
        if isinstance(part, LockType):  # it cannot be pickled
            return threading.Lock()
        return replace(part)

    class Writer(pickle.Pickler):
        def persistent_id(self, part: object) -> str | None:
            if isinstance(part, str) or (new := substitute(part)) is None:
                return None
            kept.append(new)
            return str(len(kept) - 1)

    class Reader(pickle.Unpickler):
        def persistent_load(self, place: str) -> object:
            return kept[int(place)]

    written = io.BytesIO()
    Writer(written).dump(original)
    return Reader(io.BytesIO(written.getvalue())).load()
