"""Some of nevergrad's optimizers run SciPy or another library in a thread, which they never end.

Within `Threads`, a greenlet stands in for each such thread. It takes turns with the search, so that a seed decides all.
"""

import queue
import threading
from collections.abc import Callable

from greenlet import getcurrent, greenlet
from nevergrad.optimization import recaster
from nevergrad.optimization.recaster import _MessagingThread

from fewpix import FewpixError


class _Losses:
    """Stands in for the queue of answers. Giving one runs the loop up to its next question."""

    def __init__(self, loop: greenlet) -> None:
        self.loop = loop

    def get(self) -> object:
        return self.loop.parent.switch() if self.loop.parent else None

    def put(self, loss: object) -> None:
        if not self.loop.dead:
            self.loop.parent = getcurrent()
            self.loop.switch(loss)


class _Questions(queue.SimpleQueue[object]):
    """Stands in for the queue of points. No other thread could ever fill it, so waiting would be for ever."""

    def get(self, block: bool = True, timeout: float | None = None) -> object:
        if self.empty():
            raise FewpixError(
                "nevergrad asked one of its sequential methods for a second point before answering the first."
            )
        return super().get()


class _StandIn(_MessagingThread):
    def __init__(self, caller: Callable[..., object], *arguments: object, **options: object) -> None:
        super().__init__(caller, *arguments, **options)
        self.loop = greenlet(self.run)
        self.messages_ask, self.messages_tell = _Questions(), _Losses(self.loop)

    def start(self) -> None:
        self.loop.switch()

    def is_alive(self) -> bool:
        return not self.loop.dead

    def stop(self) -> None:
        """The garbage collector calls this at any time. `Threads.end` does the stopping."""


class _Owner(threading.local):
    threads: "Threads | None" = None


_OWNER = _Owner()


class Threads:
    """A context, to be entered any number of times, that keeps the loops which nevergrad starts within it."""

    def __init__(self) -> None:
        self.started: list[_StandIn] = []

    def __enter__(self) -> None:
        _OWNER.threads = self

    def __exit__(self, *_: object) -> None:
        _OWNER.threads = None

    def end(self) -> None:
        """Unwind them all."""
        for thread in self.started:
            while not thread.loop.dead:
                thread.loop.parent = getcurrent()
                thread.loop.throw()


def _new_thread(caller: Callable[..., object], *arguments: object, **options: object) -> _MessagingThread:
    """Anyone else who uses nevergrad in this process gets its real threads."""
    if _OWNER.threads is None:
        return _MessagingThread(caller, *arguments, **options)
    _OWNER.threads.started.append(_StandIn(caller, *arguments, **options))
    return _OWNER.threads.started[-1]


vars(recaster)["_MessagingThread"] = _new_thread
