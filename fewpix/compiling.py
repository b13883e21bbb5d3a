"""Compiles hot loops with numba, and keeps the time that this takes out of every measurement."""

import gc
import hashlib
import logging
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(**options: object) -> Callable[[Function], Function]:
    """A decorator: `numba.njit` with these options.

    The machine code is kept on disk wherever that is possible, until any source file of the function's package changes.
    """

    def decorate(function: Function) -> Function:
        jit = partial(cast("Callable[..., Any]", njit), no_cfunc_wrapper=True)  # which is slow to compile
        try:
            dispatcher = jit(function, cache=True, **options)
        except RuntimeError:  # a read-only install, and no writable home
            return cast("Function", jit(function, **options))
        if dispatcher is not function:  # as it is under NUMBA_DISABLE_JIT
            # numba watches only the function's own file, yet compiles in functions and constants from others.
            index = dispatcher._cache._cache_file
            index._source_stamp = (index._source_stamp, _source_digest(function.__module__.partition(".")[0]))
        return cast("Function", dispatcher)

    return decorate


@cache
def _source_digest(top_level: str) -> str:
    """Hash the source of a whole package or, for a module outside any, that of the modules beside it."""
    module = sys.modules.get(top_level)
    files = [file for folder in getattr(module, "__path__", ()) for file in Path(folder).rglob("*.py")]
    if not files and (location := getattr(module, "__file__", None)):
        files = list(Path(location).parent.glob("*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(files) if file.is_file())).hexdigest()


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


class _Compiling(event.Listener):
    """Logs the first compilation, and pauses the garbage collector, which would take a tenth of the compiler's time."""

    depth, logged, was_collecting = 0, False, False

    def on_start(self, _: event.Event) -> None:
        if not self.logged:
            self.logged = True
            logging.getLogger("fewpix").info("Compiling, which takes several seconds. Later runs reuse the result.")
        if self.depth == 0:  # numba's lock is held, so only one thread is here
            self.was_collecting = gc.isenabled()
            gc.disable()
        self.depth += 1

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1
        if self.depth == 0 and self.was_collecting:
            gc.enable()


event.register("numba:compile", _Compiling())


def clock() -> float:
    """Like `time.perf_counter`, but it stands still while numba compiles. No contestant is charged for that."""
    return perf_counter() - _COMPILER.seconds
