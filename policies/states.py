"""Checks the state that is handed to a recurrent policy."""

import numpy as np

from fewpix import FewpixError
from fewpix.plugin import State


def check_state(state: State | None, size: int) -> State | None:
    """A float32 copy, so that an oracle's state stays fixed whatever happens to the caller's."""
    if state is None:
        return None
    if size == 0:
        raise FewpixError("This policy is not recurrent, so it takes no state.")
    copied = np.array(state, np.float32)
    if copied.shape != (size,) or not np.isfinite(copied).all():
        raise FewpixError(f"The state must be {size} finite numbers, as next_state gives them, or None.")
    return copied
