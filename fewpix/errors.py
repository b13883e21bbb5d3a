"""How fewpix tells users about their mistakes."""

import difflib
import functools
import inspect
import math
import reprlib
import sys
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class FewpixError(ValueError):
    """Bad input. The message names the cause and the fix, and the CLI prints it without a traceback."""


def unknown(kind: str, name: object, known: Iterable[str]) -> FewpixError:
    """The error for a wrong name, with the nearest right one."""
    by_case = {option.lower(): option for option in known}
    typed = str(name).lower()
    abbreviations = [option for option in by_case if typed and (option.startswith(typed) or typed.startswith(option))]
    nearest = difflib.get_close_matches(typed, by_case, cutoff=0.7) or abbreviations
    nearest = nearest or difflib.get_close_matches(typed, by_case, cutoff=0.5)
    hint = f" Did you mean '{by_case[nearest[0]]}'?" if nearest else ""
    choices = f" Choose from: {', '.join(by_case.values())}." if 0 < len(by_case) <= 24 else ""
    return FewpixError(f"Unknown {kind} '{name}'.{hint}{choices}")


def check_choice(kind: str, value: object, known: Iterable[str]) -> None:
    """Refuse a value that is not one of `known`."""
    options = list(known)
    if value not in options:
        raise unknown(kind, value, options)


def suggests_keywords(*more: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make a function answer a wrong keyword with the nearest right one. `more` are those that its `**` takes."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        parameters = inspect.signature(function).parameters.values()
        known = [named.name for named in parameters if named.kind != named.VAR_KEYWORD and named.name != "self"]

        @functools.wraps(function)
        def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            for keyword in keywords:
                check_choice("keyword", keyword, [*known, *more])
            return function(*arguments, **keywords)

        return checked

    return decorate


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
