"""Compiles hot loops with numba, and keeps the time that this takes out of every measurement."""

import hashlib
import logging
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(**options: object) -> Callable[[Function], Function]:
    """A decorator: `numba.njit` with these options.

    The machine code is kept on disk wherever that is possible, until any source file of the function's package changes.
    """

    def decorate(function: Function) -> Function:
        dispatcher = cast("Any", njit)(function, no_cfunc_wrapper=True, **options)  # that wrapper is slow to compile
        if dispatcher is not function:  # as it is under NUMBA_DISABLE_JIT
            with suppress(RuntimeError):  # a read-only install, and no writable home
                dispatcher._cache = _DiskCache(function)
        return cast("Function", dispatcher)

    return decorate


class _DiskCache(FunctionCache):
    """numba's cache of one function, in which a damaged file or a full disk costs only a compilation."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # numba watches only the function's own file, yet compiles in functions and constants from others.
        index = self._cache_file
        index._source_stamp = (index._source_stamp, _source_digest(function.__module__.partition(".")[0]))

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            self._forget()
            return None

    def save_overload(self, sig: object, data: object) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            self._forget()  # the index is written first, and may now point at the code of an earlier source

    def _forget(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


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
    """Logs the first compilation."""

    logged = False

    def on_start(self, _: event.Event) -> None:
        if not self.logged:
            self.logged = True
            logging.getLogger("fewpix").info("Compiling, which takes several seconds. Later runs reuse the result.")

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Compiling())


def clock() -> float:
    """Like `time.perf_counter`, but it stands still while numba compiles. No contestant is charged for that."""
    return perf_counter() - _COMPILER.seconds
