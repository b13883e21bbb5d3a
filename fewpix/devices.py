"""How torch must compute on a GPU, for its answers to be the processor's, and the same each time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def full_precision(device: str) -> Iterator[None]:
    """Within it, CUDA uses repeatable algorithms and no TF32, whose 1e-3 error is larger than the margins at stake.

    A backward pass must be within it too. The caller's own settings are put back afterwards.
    """
    import torch

    cudnn = torch.backends.cudnn
    wanted: list[tuple[object, str, object]] = [
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
        # Not cudnn.flags: it leaves out matrix products, and raises if the caller has set an fp32_precision.
        (cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
        (cudnn.rnn, "fp32_precision", "ieee"),
        (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
    ]
    with ExitStack() as stack:
        for owner, name, value in wanted if device.startswith("cuda") else ():
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield
