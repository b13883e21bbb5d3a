"""Fills a run folder with its missing units: in this process, in local processes or on a Dask cluster.

Each worker has one thread. A unit whose worker dies is retried once. On SLURM, dask-jobqueue gives such workers with
`SLURMCluster(cores=16, processes=16)`.
"""

import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, Protocol

import loky
import psutil
from rich.console import Console
from tqdm import tqdm

from ..devices import ONE_THREAD, one_thread
from ..errors import FewpixError, one_line
from .folder import FailedUnit, Record, RunFolder
from .manifest import Manifest, UnitIndex

Task = Callable[[], Record]

GPU_WORKERS = 4  # each holds a CUDA context, and they take turns on the GPU

# loky restarts a worker that has grown by 300 MB since its first unit. Toolkits' imports or CUDA alone can take more.
_ROOM_TO_GROW = {"LOKY_MAX_MEMORY_LEAK_SIZE": os.environ.get("LOKY_MAX_MEMORY_LEAK_SIZE", "4e9")}
PATIENCE = 0.1  # seconds for which a waiting driver may leave Ctrl-C unanswered


@dataclass(frozen=True)
class Job:
    """A unit that is still to do. `load` is put off until a worker is free, since tasks carry frames."""

    name: str
    description: str
    load: Callable[[], Task]


Pending = Future[bytes | FailedUnit]
Outcomes = Iterator[tuple[Job, bytes | FailedUnit]]
Runner = Callable[[Iterable[Job]], Outcomes]


class Stage(NamedTuple):
    """Jobs that can be done in any order. Each is one game. Stages with the same title share a progress bar.

    Attributes:
        later: how many games are known to follow in further stages of this title.
    """

    title: str
    jobs: list[Job]
    later: int = 0


class Plan(Protocol):
    """An experiment, checked and ready."""

    @property
    def manifest(self) -> Manifest:
        """The content of a new run's `run.json`."""

    def changed_policies(self, folder: RunFolder) -> list[int]:
        """The indices of the policies that no longer answer as they did in a stored run."""

    def job(self, folder: RunFolder, index: UnitIndex) -> Job | None:
        """The job that reruns a stored unit, given its index in the stored run; None if there is nothing to verify."""

    def stages(self, folder: RunFolder) -> Iterator[Stage]:
        """The stages of the work, in order. Each may depend on what the earlier ones have stored."""


def shows_progress(progress: bool | None) -> bool:
    """Whether a call shows its progress. Unless the caller says, it does in a terminal or a notebook, and in no log."""
    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter if progress is None else progress


def fill(plan: Plan, folder: RunFolder, runner: Runner, *, progress: bool) -> None:
    """Do the missing units. One that fails is listed in the folder, and stops no other."""
    failures = []
    is_watched = shows_progress(None)  # a log gets lines in place of a moving bar
    for title, stages in groupby((stage for stage in plan.stages(folder) if stage.jobs), attrgetter("title")):
        earlier = 0
        with tqdm(desc=title, unit="game", disable=not (progress and is_watched)) as bar:
            for _, jobs, later in stages:
                missing = {job.name: job for job in jobs if not folder.has(job.name)}
                bar.total = earlier + len(jobs) + later
                bar.update(len(jobs) - len(missing))
                if progress and not is_watched and (not earlier or (later and missing)):
                    line = f"{title}: {len(missing) + later} of {bar.total} games to do in {folder.path}"
                    print(line, file=sys.stderr)
                for job, outcome in runner(missing.values()):
                    if isinstance(outcome, FailedUnit):
                        failures.append(outcome)
                    else:
                        folder.store(job.name, outcome)
                    bar.update()
                earlier += len(jobs)
    folder.keep_failures(failures)


def open_workers(workers: int | None, scheduler: str | None, device: str = "cpu") -> AbstractContextManager[Runner]:
    """A function that runs jobs and yields their outcomes as they finish."""
    if scheduler is not None:
        return _dask(scheduler)
    count = workers or (loky.cpu_count() if device == "cpu" else min(loky.cpu_count(), GPU_WORKERS))
    return nullcontext(_here) if count == 1 else _processes(count)


def perform(unit: str, task: Task) -> bytes | FailedUnit:
    """Run a unit's task, and return its record or its failure. `unit` is its description."""
    try:
        return task().to_bytes()
    except (Exception, SystemExit) as error:  # a plug-in that exits has failed, whatever its status
        frame = traceback.extract_tb(error.__traceback__)[-1]
        source = f"{Path(frame.filename).name}:{frame.lineno}"
        where = "" if isinstance(error, FewpixError) else f" (in {frame.name}, {source})"
        return FailedUnit(unit, one_line(error) + where, traceback.format_exc())


def _here(jobs: Iterable[Job]) -> Outcomes:
    """Run jobs in this process."""
    for job in jobs:
        with one_thread(), noting_interrupts(at_once=True):
            outcome = perform(job.description, job.load())
        yield job, outcome


def _farm_out(submit: Callable[[str, Task], Pending], room: Callable[[], int], jobs: Iterable[Job]) -> Outcomes:
    """Keep up to `room()` jobs submitted to other processes. A job whose local worker dies is submitted once more."""
    waiting = list(jobs)[::-1]
    running: dict[Pending, Job] = {}
    retried: set[str] = set()
    with noting_interrupts() as check:
        while waiting or running:
            check()
            for _ in range(min(room() - len(running), len(waiting))):
                job = waiting.pop()
                running[submit(job.description, job.load())] = job
            for future in wait(running, PATIENCE, FIRST_COMPLETED).done:
                job = running.pop(future)
                try:
                    outcome = future.result()
                except Exception as error:
                    if isinstance(error, loky.BrokenProcessPool) and job.name not in retried:
                        retried.add(job.name)
                        waiting.append(job)
                        continue
                    cause = f"Its worker died, or it could not be sent to one ({one_line(error)})."
                    advice = "--workers 1 runs it in this process."
                    outcome = FailedUnit(job.description, f"{cause} {advice}", traceback.format_exc())
                yield job, outcome


@contextmanager
def _processes(count: int) -> Iterator[Runner]:
    """Run jobs in local processes. Each has a pool of its own, so that its death costs its own unit and no other."""
    latest: dict[loky.ProcessPoolExecutor, Pending] = {}

    def submit(unit: str, task: Task) -> Pending:
        for pool in [pool for pool, future in latest.items() if future.done()]:
            with suppress(loky.BrokenProcessPool):
                latest[pool] = pool.submit(perform, unit, task)
                return latest[pool]
        pool = loky.ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=ONE_THREAD | _ROOM_TO_GROW)
        stack.callback(pool.shutdown, kill_workers=True)
        latest[pool] = pool.submit(perform, unit, task)
        return latest[pool]

    with ExitStack() as stack:
        yield partial(_farm_out, submit, lambda: count)


def _serve(driver: int) -> None:
    """Prepare a local worker: stdout is for results, Ctrl-C is for the driver, and an orphan exits."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):  # not os.getppid(), which never changes on Windows
            process = psutil.Process(driver)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _perform_on_cluster(unit: str, task: bytes) -> bytes | FailedUnit:
    import torch

    torch.set_num_threads(1)
    return perform(unit, lambda: pickle.loads(task)())


@contextmanager
def _dask(address: str) -> Iterator[Runner]:
    """Run jobs on a Dask cluster, which itself moves a dead worker's unit to another."""
    try:
        import cloudpickle
        import distributed
    except ImportError:
        raise FewpixError("--scheduler needs Dask: install fewpix with its [dask] extra.") from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FewpixError(f"No Dask scheduler answers at {address} ({one_line(error)}).") from None

    executor: Executor = client.get_executor(pure=False)

    def submit(unit: str, task: Task) -> Pending:
        # Dask's scheduler would unpickle a plain task, and so need the agents' device.
        return executor.submit(_perform_on_cluster, unit, cloudpickle.dumps(task))

    def room() -> int:
        threads = client.nthreads().values()
        if max(threads, default=1) > 1:  # threads would share warning filters and distort timings
            raise FewpixError("Dask workers must have one thread each: start them with --nthreads 1.")
        return 2 * max(len(threads), 1)

    with client:
        if not client.nthreads():
            warnings.warn(f"The scheduler at {address} has no workers yet. Waiting for some.", stacklevel=1)
        yield partial(_farm_out, submit, room)


@contextmanager
def noting_interrupts(*, at_once: bool = False) -> Iterator[Callable[[], None]]:
    """Yields a check that raises KeyboardInterrupt if Ctrl-C has been pressed. The block ends with one too.

    Python raises it wherever the program happens to be. There it can leave a process pool's lock held, be lost in a
    destructor, or be caught by a plug-in that then gives another answer.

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
