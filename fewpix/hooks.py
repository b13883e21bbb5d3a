"""The optional attributes by which a component, a policy or an environment tells fewpix more about itself.

Every hook is declared here, and is read by calling it: `hooks.revision(optimizer)`. None counts as absent.

To add one, declare its roles, type and default, so that a misspelling or a wrong type is refused, and list it in
docs/reference/components.md.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from numbers import Integral, Real
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np

from .arrays import Floats
from .errors import FewpixError

Value = TypeVar("Value")

ROLES = ("optimizer", "initializer", "objective", "trigger", "defence")


class _Type(NamedTuple):
    words: str
    fits: Callable[[object], bool]


def _all_of(kind: type, value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str) and all(isinstance(item, kind) for item in value)


_FLAG = _Type("True or False", lambda value: isinstance(value, bool | np.bool_))
_WHOLE = _Type("a whole number", lambda value: isinstance(value, Integral) and not isinstance(value, bool))
_METHOD = _Type("a method", callable)
_NUMBERS = _Type("a list of numbers", functools.partial(_all_of, Real))
_TEXTS = _Type("a list of strings", functools.partial(_all_of, str))
_MEASURE = _Type("'ert' or 'amplitude'", lambda value: isinstance(value, str) and value in ("ert", "amplitude"))
_ANYTHING = _Type("anything", lambda value: True)


@dataclass(frozen=True)
class Hook(Generic[Value]):
    """An optional attribute of the things that have one of these `roles`.

    A hook that is not `always` used is checked only when it is read, so elsewhere its name is free for other purposes.
    """

    name: str
    roles: Sequence[str]
    type: _Type
    default: Value
    always: bool = True

    def __call__(self, owner: object) -> Value:
        """The owner's value, or the default. A value of another type is refused."""
        for layer in _layers(owner):
            if (value := getattr(layer, self.name, None)) is not None:
                break
        else:
            return self.default
        if not self.type.fits(value):
            slips = [hook for hook in HOOKS if hook.type.fits(value) and _is_slip(self.name, hook.name)]
            hint = f" Did you mean '{slips[0].name}'?" if slips else ""
            raise FewpixError(f"The attribute '{self.name}' must be {self.type.words}, not {value!r:.80}.{hint}")
        return cast("Value", value)


revision = Hook("revision", ROLES, _WHOLE, 1)
"""It rises when a fix changes the component's results. Runs record it."""

needs_probabilities = Hook("needs_probabilities", ("optimizer", "initializer", "objective", "trigger"), _FLAG, False)
"""The component is refused under hard-label feedback."""

close: Hook[Callable[[], object]] = Hook("close", ["optimizer"], _METHOD, lambda: None)
"""It is called after every search, however that ended."""

needs_rehearsal = Hook("needs_rehearsal", ["optimizer"], _FLAG, False)
"""The optimizer is tried on a made-up frame before a run, and refused if it fails there."""

needs_gradients = Hook("needs_gradients", ["optimizer"], _FLAG, False)
"""The optimizer is white-box: it may call `problem.gradient`, and is never ranked with black-box methods."""

name_actions: Hook[Callable[[Sequence[str]], object]]
name_actions = Hook("name_actions", ["objective", "trigger"], _METHOD, lambda names: None)
"""It is called first, with the name of each action."""

spends_budget = Hook("spends_budget", ["objective"], _FLAG, False)
"""A search goes on after a success."""

shows_failures = Hook("shows_failures", ["objective"], _FLAG, False)
"""In a game, the agent is shown the best candidate even of a search that failed."""

ranked_by: Hook[str | None] = Hook("ranked_by", ["objective"], _MEASURE, None)
"""The column by which contestants are ranked."""

reference: Hook[Sequence[float] | None] = Hook("reference", ["objective"], _NUMBERS, None, always=False)
"""With several values, the point from which the hypervolume is measured."""

names: Hook[Sequence[str]] = Hook("names", ["objective"], _TEXTS, (), always=False)
"""With several values, the name of each."""

calibrate: Hook[Callable[[Floats, np.random.Generator], object] | None] = Hook("calibrate", ["trigger"], _METHOD, None)
"""It is called before a game, with the clean game's probabilities `[T, A]` and the trigger's random numbers."""

learn: Hook[Callable[[Sequence[Any], np.random.Generator], object] | None]
learn = Hook("learn", ["trigger"], _METHOD, None)
"""It is called once, with a fork at the start of each training game, and random numbers. Games then get copies."""

names_actions = Hook("names_actions", ["trigger"], _FLAG, False)
"""The trigger returns the set of actions to aim at, which may be empty, in place of True or False."""

threshold: Hook[object] = Hook("threshold", ["trigger"], _ANYTHING, None)
"""If it is a number or a string, it is part of the contestant's name."""

level: Hook[object] = Hook("level", ["trigger"], _ANYTHING, None)
"""If it is a number once the trigger is calibrated, each game records it."""

reach: Hook[int | None] = Hook("reach", ["defence"], _WHOLE, None)
"""How many pixels away a change can alter the output. Queries then filter only that neighbourhood."""

recurrent = Hook("recurrent", ["policy"], _FLAG, False)
"""The policy's answer also depends on a state."""

answers_vary = Hook("answers_vary", ["policy"], _FLAG, False)
"""The policy answers the same frame differently each time."""

fork: Hook[Callable[[], object] | None] = Hook("fork", ["environment"], _METHOD, None)
"""It returns a copy to play on, in place of a deep copy."""

HOOKS: list[Hook[object]] = [value for value in list(globals().values()) if isinstance(value, Hook)]


def check(role: str, owner: object) -> None:
    """Refuse a hook of the wrong type, and an attribute that has a hook's type and nearly its name."""
    for hook in HOOKS:
        if role in hook.roles and hook.always:
            hook(owner)
    for layer in _layers(owner):
        for name in dir(layer):
            meant = _meant(role, name)
            if meant and meant.type.fits(getattr(layer, name, None)):
                raise FewpixError(
                    f"The {role}'s attribute '{name}' would be ignored. Did you mean '{meant.name}'? If not, rename it."
                )


@functools.cache
def _meant(role: str, name: str) -> Hook[object] | None:
    """The role's hook of which a public attribute's name may be a misspelling."""
    own = {hook.name: hook for hook in HOOKS if role in hook.roles}
    if name in own or name.startswith("_"):
        return None
    return next((hook for hook in own.values() if _is_slip(name, hook.name)), None)


def _is_slip(name: str, right: str) -> bool:
    """Whether a name is a misspelling, and not another word, as `levels`, `preference` and `clone` are."""
    typed, meant = name.lower().replace("_", ""), right.replace("_", "")
    if name == right or typed[:1] != meant[0]:
        return False
    if "_" not in right and name.lower().startswith(right) and len(name) > len(right):
        return False
    if "_" in right and [word[:4] for word in name.split("_")] == [word[:4] for word in right.split("_")]:
        return True
    return sorted(typed) == sorted(meant) or SequenceMatcher(None, typed, meant).ratio() >= 0.85


def _layers(owner: object) -> list[object]:
    """An object, and then whatever it wraps as a `functools.partial` or by `__wrapped__`."""
    inner = owner.func if isinstance(owner, functools.partial) else getattr(owner, "__wrapped__", None)
    return [owner] if inner is None else [owner, *_layers(inner)]
