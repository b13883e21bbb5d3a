"""Ctrl-C stops a run wherever it arrives, and changes no result."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from fewpix.runs.folder import Record
from fewpix.runs.workers import Job, noting_interrupts, open_workers


@pytest.fixture(autouse=True)
def _usual_handler():
    """A shell makes its background jobs ignore Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def press():
    signal.raise_signal(signal.SIGINT)


def test_a_unit_that_swallows_it_is_not_stored():
    def careless():
        with suppress(BaseException):
            press()
        return Record()

    with open_workers(1, None) as runner, pytest.raises(KeyboardInterrupt):
        next(runner([Job("a", "a", lambda: careless)]))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_driver_finishes_what_it_is_doing():
    stored = []

    def store_all(runner):
        for job, _ in runner([Job(str(number), "", lambda: Record) for number in range(10)]):
            if not stored:
                press()
            stored.append(job.name)

    with open_workers(2, None) as runner, pytest.raises(KeyboardInterrupt):
        store_all(runner)
    assert 1 <= len(stored) <= 2


def test_a_second_press_does_not_wait():
    survived = []

    def press_thrice():
        with noting_interrupts():
            for number in range(3):
                press()
                survived.append(number)

    with pytest.raises(KeyboardInterrupt):
        press_thrice()
    assert survived == [0]


def test_a_programs_own_handler_and_other_threads_are_left_alone():
    def in_thread():
        with noting_interrupts():
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(in_thread).result() is signal.default_int_handler
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(True))
    with noting_interrupts():
        press()
    assert heard == [True]
