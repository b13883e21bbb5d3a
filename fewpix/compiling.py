"""Compiles hot loops with numba, and keeps the time that this takes out of every measurement."""

import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TypeVar, cast

from numba import njit
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(**options: object) -> Callable[[Function], Function]:
    """A decorator: `numba.njit` with these options. The machine code is kept on disk wherever that is possible."""

    def decorate(function: Function) -> Function:
        jit = partial(cast("Callable[..., Function]", njit), no_cfunc_wrapper=True)  # which is slow to compile
        try:
            return jit(function, cache=True, **options)
        except RuntimeError:  # a read-only install, and no writable home
            return jit(function, **options)

    return decorate


class _CompilerTime(threading.local, event.Listener):
    """Seconds that this thread has spent in numba's compiler, whose lock is also held to load cached code."""

    seconds, depth, began = 0.0, 0, 0.0

    def on_start(self, _: event.Event) -> None:
        if self.depth == 0:
            self.began = perf_counter()
        self.depth += 1

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.seconds += perf_counter() - self.began


_COMPILER = _CompilerTime()
event.register("numba:compiler_lock", _COMPILER)


def clock() -> float:
    """Like `time.perf_counter`, but it stands still while numba compiles. No contestant is charged for that."""
    return perf_counter() - _COMPILER.seconds
