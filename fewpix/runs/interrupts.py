"""Takes Ctrl-C at a moment of our choosing.

Python raises it wherever the program happens to be. There it can leave a process pool's lock held, be lost in a
destructor, or be caught by a plug-in that then gives another answer.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 0.1  # seconds for which a waiting driver may leave Ctrl-C unanswered


@contextmanager
def noting_interrupts(*, at_once: bool = False) -> Iterator[Callable[[], None]]:
    """Yields a check that raises KeyboardInterrupt if Ctrl-C has been pressed. The block ends with one too.

    With `at_once`, or at a second press, it is also raised as usual. A program's own handler is left alone.
    """
    presses = 0

    def note(*_: object) -> None:
        nonlocal presses
        presses += 1
        if at_once or presses > 1:
            raise KeyboardInterrupt

    def check() -> None:
        if presses:
            raise KeyboardInterrupt

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield check
        return
    signal.signal(signal.SIGINT, note)
    try:
        yield check
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        check()
