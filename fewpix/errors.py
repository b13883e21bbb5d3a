"""How fewpix tells users about their mistakes."""

import difflib
import math
import reprlib
import sys
from collections.abc import Iterable
from numbers import Integral, Real
from typing import cast


class FewpixError(ValueError):
    """Bad input. The message names the cause and the fix, and the CLI prints it without a traceback."""


def unknown(kind: str, name: object, known: Iterable[str]) -> FewpixError:
    """The error for a wrong name, with the nearest right one."""
    by_case = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_case, n=1, cutoff=0.5)
    hint = f" Did you mean '{by_case[nearest[0]]}'?" if nearest else ""
    choices = f" Choose from: {', '.join(by_case.values())}." if 0 < len(by_case) <= 24 else ""
    return FewpixError(f"Unknown {kind} '{name}'.{hint}{choices}")


def check_choice(kind: str, value: object, known: Iterable[str]) -> None:
    """Refuse a value that is not one of `known`."""
    options = list(known)
    if value not in options:
        raise unknown(kind, value, options)


def check_number(name: str, value: object, low: float, high: float = math.inf, *, whole: bool = False) -> None:
    """Refuse anything but a finite number in `low..high`, both included."""
    number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    size = cast("float", value)
    if number and low <= size <= high and abs(size) <= sys.float_info.max:
        return
    too_low = number and size < low
    bounds = f"of at least {low:,}" if too_low or high == math.inf else f"from {low:,} to {high:,}"
    shown = "one of hundreds of digits" if isinstance(value, int) and abs(value) > 10**200 else reprlib.repr(value)
    raise FewpixError(f"{name} must be a {'whole ' if whole else ''}number {bounds}, not {shown}.")


def check_flag(name: str, value: object) -> None:
    """Refuse anything but True or False, so that the text 'no' never counts as true."""
    if not isinstance(value, bool):
        raise FewpixError(f"{name} must be true or false, not {value!r}.")


def one_line(error: BaseException) -> str:
    """An exception as a short cause, to quote in a message."""
    if isinstance(error, FewpixError):
        return str(error)
    first = next(iter(str(error).strip().splitlines()), "")
    return f"{type(error).__name__}: {first[:200]}"
