"""Where torch computes, and how it must for its answers to be the same each time, and on a GPU the processor's."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

# Torch's fp32_precision flags, each after those that it inherits from while it is "none".
_PRECISIONS = (
    ("generic", "all"),
    ("cuda", "all"),
    ("mkldnn", "all"),
    ("cuda", "conv"),
    ("cuda", "rnn"),
    ("cuda", "matmul"),
    ("mkldnn", "matmul"),
)

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
    "1",
)
WORKS_ELSEWHERE = ContextVar("works_elsewhere", default=False)


@contextmanager
def one_thread() -> Iterator[None]:
    """Within it torch has one thread, as in a worker. Their number changes the order of sums, and so the last digit."""
    if "torch" not in sys.modules and ONE_THREAD.items() <= os.environ.items():  # the import would take a second
        yield
        return
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def working_elsewhere(elsewhere: bool) -> Iterator[None]:
    """Within it, a run is planned for workers on other machines, so this one need not have the run's device."""
    token = WORKS_ELSEWHERE.set(elsewhere)
    try:
        yield
    finally:
        WORKS_ELSEWHERE.reset(token)


@contextmanager
def full_precision(device: str) -> Iterator[None]:
    """Within it, CUDA uses repeatable algorithms, and neither TF32 nor autocast, whose errors can change an action.

    A backward pass must be within it too. Torch has old and new flags for TF32, and raises on reading an old one that
    the new ones contradict. So both are set, and the caller's own are put back afterwards, even if they disagree.
    """
    if not device.startswith("cuda"):
        yield
        return
    import torch

    cudnn = torch.backends.cudnn
    read, write = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter
    with ExitStack() as restore:
        for flag, shown in [(flag, read(*flag)) for flag in _PRECISIONS]:
            inherited = read(*flag) != shown  # those above it are "none" by now
            restore.callback(write, *flag, "none" if inherited else shown)
            write(*flag, "none")
        try:
            allowed_tf32 = cudnn.allow_tf32
        except RuntimeError:  # it contradicts "none"
            allowed_tf32 = True
        restore.callback(setattr, cudnn, "allow_tf32", allowed_tf32)
        restore.callback(setattr, cudnn, "deterministic", cudnn.deterministic)
        restore.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
        restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark = False, True, False
        torch.set_float32_matmul_precision("highest")
        write("cuda", "all", "ieee")
        restore.enter_context(torch.autocast("cuda", enabled=False))
        yield
