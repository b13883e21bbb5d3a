"""A recipe for an optimizer, initializer, objective or trigger. Every episode makes its own instances."""

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Generic, TypeVar, cast

from .. import hooks
from ..errors import FewpixError, one_line, unknown
from .digest import digest, is_built_in
from .registry import import_object, load_registered
from .specs import described, distinct, holds_object, label_of, parse_spec, split_label, toolkit_of

Made = TypeVar("Made")

_FOREIGN = " For another library's method, subclass fewpix.plugin.OwnLoop, or write start, ask and tell around it."

_signature = functools.lru_cache(maxsize=64)(inspect.signature)  # reading one takes as long as ten queries


@dataclass(frozen=True)
class Component(Generic[Made]):
    """A recipe that makes fresh instances. `given` is the user's name, class, function or object to copy."""

    role: str
    given: object
    label: str

    @classmethod
    def of(cls, role: str, given: object) -> "Component[Made]":
        """The recipe, labelled as it will be in tables."""
        return cls(role, given, label_of(given))

    @classmethod
    def each(cls, role: str, listed: Sequence[object]) -> "list[Component[Made]]":
        """One recipe per item. A repeated label becomes `label#2`."""
        return [cls(role, given, label) for given, label in zip(listed, distinct(map(label_of, listed)), strict=True)]

    def takes(self, parameter: str) -> bool:
        """Whether this hyper-parameter exists and is still open."""
        target, settings = self._target()
        return inspect.isclass(target) and parameter in inspect.signature(target).parameters.keys() - settings.keys()

    def make(self, **extra: object) -> Made:
        """A new instance that shares no memory with any other."""
        target, settings = self._target()
        settings |= extra
        if inspect.isclass(target) or (self.role == "optimizer" and inspect.isfunction(target)):
            self._check_settings(target, settings, complete=True)
            try:
                made = target(**settings)
            except FewpixError:
                raise
            except (Exception, SystemExit) as error:
                raise FewpixError(f"Making the {self.role} {self.label} failed: {one_line(error)}") from error
        elif inspect.isfunction(target):
            self._check_settings(target, settings, complete=False)
            made = functools.partial(target, **settings)
        elif settings:
            raise FewpixError(f"The {self.role} {self.label} is an object, so it takes no hyper-parameters.")
        else:
            try:
                made = copy.deepcopy(target)
            except Exception as error:
                raise FewpixError(
                    f"The {self.role} {self.label} cannot be copied ({one_line(error)}), and every game needs its "
                    "own. Pass a class instead."
                ) from error
        needed = ("start", "ask", "tell") if self.role == "optimizer" else ("__call__",)
        if missing := [method for method in needed if not callable(getattr(made, method, None))]:
            fix = _FOREIGN if self.role == "optimizer" else " Pass a function, or a class that has this method."
            raise FewpixError(f"{self.label} is no {self.role}: it lacks {', '.join(missing)}.{fix}")
        hooks.check(self.role, made)
        return cast("Made", made)

    @functools.cached_property
    def resolved(self) -> dict[str, object]:
        """The component's `identity`, with no hyper-parameters beyond those that the user gave."""
        return self.identity()

    @functools.cached_property
    def is_white_box(self) -> bool:
        """Whether it is an optimizer that takes gradients."""
        return hooks.needs_gradients(self.make())

    def identity(self, **extra: object) -> dict[str, object]:
        """All that decides the component's results, as JSON: parameters, revision, and a digest of a user's code."""
        target, settings = self._target()
        made = self.make(**extra)
        if inspect.isclass(target) or inspect.isfunction(target):
            known = is_built_in(target)
            chooses_class = known and self.role == "optimizer"  # as `pymoo` does, whose defaults depend on that
            accepted = inspect.signature(type(made) if chooses_class else target).parameters.values()
            parameters = {entry.name: entry.default for entry in accepted if entry.default is not entry.empty}
        else:
            declared = fields(target) if is_dataclass(target) else ()
            parameters = {field.name: getattr(target, field.name) for field in declared if field.init}
            known = is_built_in(type(target)) and is_dataclass(target)
        parameters |= settings | extra
        foreign = [value for value in parameters.values() if holds_object(described(value))]
        if known:  # a built-in may be told of the user's code by name
            foreign += [import_object(text) for text in parameters.values() if isinstance(text, str) and ":" in text]
        package = getattr(target, "__module__", "") if isinstance(self.given, str) else ""
        identity = {
            "name": label_of(self.given).partition("(")[0].lower(),
            "parameters": described(parameters),
            "revision": int(hooks.revision(made)),
            "code": None if known and not foreign else digest([target, foreign], package=package),
        }
        if measure := hooks.ranked_by(made):
            identity["ranked_by"] = measure
        return identity

    def _target(self) -> tuple[object, dict[str, object]]:
        """What to call or copy, and with which hyper-parameters. A toolkit's own algorithm goes to its adapter."""
        target = split_label(self.given)[1] if self.role in ("optimizer", "initializer") else self.given
        settings: dict[str, object] = {}
        if isinstance(target, str):
            name, settings = parse_spec(target)
            target = import_object(name) if ":" in name else load_registered(self.role, name)
        if self.role == "optimizer" and (toolkit := toolkit_of(target)):
            return load_registered("adapter", toolkit), {"algorithm": target} | settings
        return target, settings

    def _check_settings(self, target: Callable[..., object], settings: dict[str, object], *, complete: bool) -> None:
        signature = _signature(target)
        takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in signature.parameters.values())
        if not takes_any and (wrong := settings.keys() - signature.parameters.keys()):
            raise unknown(f"{self.label.partition('(')[0]} hyper-parameter", min(wrong), signature.parameters)
        try:
            (signature.bind if complete else signature.bind_partial)(**settings)
        except TypeError as error:
            fix = f" Write {self.label.partition('(')[0]}(name=value)."
            if self.role == "optimizer" and not hasattr(target, "start"):  # only a function may still make one
                fix = _FOREIGN if inspect.isclass(target) else fix + _FOREIGN
            raise FewpixError(f"The {self.role} {self.label} is {error}.{fix}") from None
