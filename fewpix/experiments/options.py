"""An option is defined once, as a field of a settings class, with its default, its limits and its help.

The checks, the command line, the command that repeats a run and the reference page all come from that field.

To add an option:

1. Add a field to the settings class.
2. Read it where it applies. A stored run that lacks it gets the default, so if that changes results, give such runs
   their old value in runs/formats.py.
3. Changing it on a suite leaves the stored rivals out, unless comparison/settings.py lists it as free or as fixed.
4. Run `make docs` to regenerate the reference pages.

A list option may have 1,000 items, and a run 10,000 contestants and 1,000,000 units.
"""

import copy
import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any, Generic, Self, TypeVar, cast, dataclass_transform

import numpy as np

from ..components.specs import parse_setting, parse_value, split_list
from ..errors import FewpixError, check_choice, check_flag, check_number

Value = TypeVar("Value")

LONGEST_LIST = 1000


class Option(Generic[Value]):
    """A field of a frozen dataclass. Whatever is assigned to it passes through `parse`.

    Args:
        flags: the command line's, if they are not just the field's name.
        shown: how the help gives the default, if not as a value.
    """

    metavar = "TEXT"
    limits = ""
    repeatable = False
    grows = False  # whether `extend` and `merge` can add to it. No unit may then depend on the whole of it
    bare: str | None = None  # what the flag means with no value

    def __init__(
        self, default: Value, help: str, *, flags: Sequence[str] = (), shown: str = "", metavar: str = ""
    ) -> None:
        self.default, self.help, self.flags, self.shown = default, help, flags, shown
        self.metavar = metavar or self.metavar

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.flags = name, self.flags or ["--" + name.replace("_", "-")]

    def __get__(self, settings: object, owner: type | None = None) -> Value:
        return self.default if settings is None else vars(settings)[self.name]

    def __set__(self, settings: object, value: object) -> None:
        vars(settings)[self.name] = value if value is self.default else self.parse(_plain(value))

    def but(self, **changes: object) -> Self:
        """A copy with other attributes, such as another `default` for another kind of experiment."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def parse(self, value: object) -> Value:
        """Return the value in its canonical form, or raise a FewpixError."""
        return cast("Value", value)

    def from_text(self, texts: Sequence[str]) -> object:
        """The value that the command line gives, from the text of each use of the flag."""
        return texts[-1]

    def words(self, value: object) -> list[str]:
        """The command-line words that give this stored value."""
        return [] if value is None else [self.flags[0], spelled(value)]


class Whole(Option[Value]):
    """A whole number in `low..high`."""

    metavar = "N"

    def __init__(self, default: Value, low: int, high: int, help: str, *, shown: str = "") -> None:
        super().__init__(default, help, shown=shown)
        self.low, self.high, self.limits = low, high, _limits(low, high)

    def parse(self, value: object) -> Value:
        check_number(self.name, value, self.low, self.high, whole=True)
        return cast("Value", value)

    def from_text(self, texts: Sequence[str]) -> object:
        return _number(texts[-1])


class Real(Option[float]):
    """A number of at least 0. The command line takes a fraction too."""

    metavar = "NUMBER"

    def parse(self, value: object) -> float:
        check_number(self.name, value, 0)
        return cast("float", value)

    def from_text(self, texts: Sequence[str]) -> object:
        return _number(texts[-1])


class Switch(Option[bool]):
    """A boolean option, with the flags `--name` and `--no-name`."""

    def parse(self, value: object) -> bool:
        check_flag(self.name, value)
        return bool(value)

    def words(self, value: object) -> list[str]:
        return [self.flags[0] if value else self.flags[0].replace("--", "--no-", 1)]


class Choice(Option[Value]):
    """An option whose value is one of a few words."""

    def __init__(self, default: Value, choices: Sequence[str], help: str) -> None:
        super().__init__(default, help, metavar="|".join(choices))
        self.choices = choices

    def parse(self, value: object) -> Value:
        check_choice(self.name, value, self.choices)
        return cast("Value", value)


class Listed(Option[tuple[Value, ...]]):
    """A list, given as "a,b", as one item or as any iterable. The flag may be repeated."""

    metavar = "LIST"
    repeatable = True

    def parse(self, value: object) -> tuple[Value, ...]:
        return cast("tuple[Value, ...]", self.items(value))

    def items(self, value: object) -> tuple[object, ...]:
        """The list's items, as they were given."""
        if isinstance(value, str):
            value = split_list(value)
        elif not isinstance(value, Iterable) or callable(value):
            value = [] if value is None else [value]
        items = tuple(map(_plain, islice(cast("Iterable[object]", value), LONGEST_LIST + 1)))
        self._check_length(len(items))
        return items

    def _check_length(self, length: int) -> None:
        if length > LONGEST_LIST:
            raise FewpixError(f"{self.name} may list at most {LONGEST_LIST:,} items.")

    def from_text(self, texts: Sequence[str]) -> object:
        return ",".join(texts)

    def words(self, value: object) -> list[str]:
        return super().words(value) if value else []


class Distinct(Listed[Value]):
    """A list in which `each` checks every item and gives its one spelling. Repeats are dropped."""

    def __init__(self, each: Callable[[object], Value], help: str, *, flags: Sequence[str], shown: str = "") -> None:
        super().__init__((), help, flags=flags, shown=shown)
        self.each = each

    def parse(self, value: object) -> tuple[Value, ...]:
        return tuple(dict.fromkeys(map(self.each, self.items(value))))


class Wholes(Listed[int]):
    """A list of distinct whole numbers. Text may hold ranges, as in "1..10" or "1-10"."""

    def __init__(self, default: tuple[int, ...], low: int, high: int, help: str) -> None:
        super().__init__(default, help)
        self.low, self.high, self.limits = low, high, _limits(low, high)

    def parse(self, value: object) -> tuple[int, ...]:
        numbers: list[int] = []
        for item in self.items(value):
            span = re.fullmatch(r"(\d+)\s*(?:\.\.|-)\s*(\d+)", item) if isinstance(item, str) else None
            first, last = map(self._checked, span.groups() if span else (item, item))
            if first > last:
                raise FewpixError(f"{self.name} must be a range that rises, not '{item}'.")
            self._check_length(len(numbers) + last - first + 1)
            numbers += range(first, last + 1)
        return tuple(dict.fromkeys(numbers))

    def _checked(self, item: object) -> int:
        number = _number(item) if isinstance(item, str) else item
        check_number(self.name, number, self.low, self.high, whole=True)
        return cast("int", number)


class References(Listed[object]):
    """A list whose items may hold commas, as paths do. So text is one item, and each has a flag of its own."""

    metavar = "REF"

    def items(self, value: object) -> tuple[object, ...]:
        return super().items([value] if isinstance(value, str) else value)

    def from_text(self, texts: Sequence[str]) -> object:
        return texts

    def words(self, value: object) -> list[str]:
        return [word for item in self.items(value) for word in (self.flags[0], spelled(item))]


class Pairs(Option[Mapping[str, object]]):
    """A mapping, with one `KEY=VALUE` for each use of the flag."""

    metavar = "KEY=VALUE"
    repeatable = True

    def parse(self, value: object) -> Mapping[str, object]:
        if not isinstance(value, Mapping):
            raise FewpixError(f"{self.name} must be a dict, not {type(value).__name__}.")
        return value

    def from_text(self, texts: Sequence[str]) -> object:
        return dict(map(parse_setting, texts))

    def words(self, value: object) -> list[str]:
        words = []
        for key, item in self.parse(value).items():
            text = spelled(item) if isinstance(item, dict) else str(item)
            ambiguous = isinstance(item, str) and parse_value(text.strip()) != item
            words += [self.flags[0], f"{key}={item!r}" if ambiguous else f"{key}={text}"]
        return words


@dataclass_transform(kw_only_default=True)
def frozen_options(settings: type[Value]) -> type[Value]:
    """Make a subclass of `Settings` a frozen dataclass that takes flags' names as keywords, and notes which it got.

    Type checkers are not told that it is frozen, since mypy would then lose the types of inherited options.
    """
    made: Any = dataclass(frozen=True, kw_only=True)(settings)
    initialize = made.__init__

    @functools.wraps(initialize)
    def take_keywords(self: object, *, given: set[str] | None = None, **keywords: object) -> None:
        values = by_field(made, keywords)
        chosen = {name for name, value in values.items() if value is not None}
        if given is not None:  # `dataclasses.replace` passes every field, whether or not the user chose it
            chosen = given | {name for name in chosen if values[name] is not options_of(made)[name].default}
        initialize(self, given=chosen, **values)

    made.__init__ = take_keywords
    return made


def by_field(settings: type, given: Mapping[str, object]) -> dict[str, object]:
    """Keywords under their fields' names. A flag's name is a keyword too, so `init` gives `initializers`."""
    names = _fields_by_keyword(settings)
    values = {}
    for keyword, value in given.items():
        check_choice("keyword", keyword, names)
        if names[keyword] in values:
            spellings = " and ".join(other for other in given if names.get(other) == names[keyword])
            raise FewpixError(f"{spellings} are the same setting. Give one of them.")
        values[names[keyword]] = value
    return values


@functools.cache
def _fields_by_keyword(settings: type) -> dict[str, str]:
    options = options_of(settings).items()
    return {word.lstrip("-").replace("-", "_"): name for name, option in options for word in (name, *option.flags)}


def options_of(settings: type) -> dict[str, Option[object]]:
    """A settings class's options, by field. A field whose default is a factory keeps its option in its metadata."""
    return {
        field.name: field.metadata.get("option") or inspect.getattr_static(settings, field.name)
        for field in fields(settings)
        if field.name != "given"
    }


def spelled(value: object) -> str:
    """A described value as it is typed. A Python object cannot be, and appears as `<its label>`."""
    if isinstance(value, list | tuple):
        return ",".join(map(spelled, value))
    return f"<{value.get('object')}>" if isinstance(value, dict) else str(value)


def _limits(low: int, high: int) -> str:
    """A number's range, for the help. It is left out if the upper bound is large and only guards against slips."""
    return f"{low} to {high}" if high < 1000 else ""


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def _number(text: str) -> object:
    return int(text) if text.isdecimal() and len(text) < 100 else parse_value(text)
