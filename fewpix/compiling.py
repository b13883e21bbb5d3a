"""Compiles hot loops with numba, and keeps the machine code between processes."""

from collections.abc import Callable
from typing import TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(**options: object) -> Callable[[Function], Function]:
    """A decorator: `numba.njit` with these options, and a cache on disk."""
    return njit(cache=True, **options)
