"""Stand-ins for whatever a pickle names. They record what they are given and do nothing."""

from typing import Any

from fewpix import FewpixError


class Inert:
    """An instance of, or the result of calling, the class or function named `origin`."""

    origin = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any, **_: Any) -> None:
        self.arguments = arguments

    def __call__(self, *arguments: Any, **_: Any) -> "Inert":
        return Inert(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """Dropped: pickles fill dict subclasses this way."""

    def extend(self, items: Any) -> None:
        """Dropped: pickles fill list subclasses this way."""


def stand_in(origin: str) -> type[Inert]:
    """A class to use in place of `origin`."""
    return type("Inert", (Inert,), {"origin": origin})


def no_weights(names: list[str]) -> FewpixError:
    """The error for a pickle that holds no network."""
    if not names:
        return FewpixError("It holds no network weights.")
    return FewpixError(f"It holds no network weights, but code to run ({', '.join(names[:3])}). None of it was run.")
