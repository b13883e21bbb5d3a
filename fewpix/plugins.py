"""Optimizers, initializers, objectives and triggers by name: `ga`, `ga(population=20)` or `module:name`."""

import ast
import copy
import functools
import importlib
import inspect
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, is_dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from .errors import FewpixError, one_line, unknown

KINDS = ("optimizer", "initializer", "objective", "trigger")


@functools.cache
def registered(group: str) -> dict[str, EntryPoint]:
    """The entry points of the group `fewpix.<group>`. Listing them imports nothing."""
    return {entry.name: entry for entry in entry_points(group=f"fewpix.{group}")}


def import_object(path: str) -> Any:
    """The object named `module:name`. The working directory is searched too."""
    module, _, name = path.partition(":")
    if not module or not name:
        raise FewpixError(f"'{path}' is not of the form module:name.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module(module.removesuffix(".py")))
    except Exception as error:
        raise FewpixError(f"Cannot import {path}: {one_line(error)}") from error


def split_list(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", text, flags=re.DOTALL):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]


def parse_setting(text: str) -> tuple[str, Any]:
    """`key=value`, where the value is a Python literal, true, false, none, a fraction or a bare word."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key or not value:
        raise FewpixError(f"'{text}' is not of the form name=value.")
    key = key.replace("-", "_")
    if fraction := re.fullmatch(r"(\d+)/([1-9]\d*)", value):
        return key, int(fraction[1]) / int(fraction[2])
    try:
        return key, ast.literal_eval(value.title() if value.lower() in ("true", "false", "none") else value)
    except (ValueError, SyntaxError):
        return key, value


def parse_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """The name and the hyper-parameters of `name(key=value, ...)`."""
    match = re.fullmatch(r"\s*([^()]+?)\s*(?:\((.*)\))?\s*", spec)
    if not match:
        raise FewpixError(f"Cannot read '{spec}'. Write name or name(key=value, ...).")
    return match[1], dict(map(parse_setting, split_list(match[2] or "")))


@dataclass(frozen=True)
class Component:
    """A recipe for fresh instances. `source` is a name, or a class, function or object to copy."""

    kind: str
    source: Any
    label: str

    @classmethod
    def of(cls, kind: str, source: Any) -> "Component":
        """The recipe, labelled as it will be in tables."""
        if isinstance(source, str):
            name, settings = parse_spec(source)
            inside = ",".join(f"{key}={value}" for key, value in settings.items())
            return cls(kind, source, (name if ":" in name else name.lower()) + (f"({inside})" if inside else ""))
        if is_dataclass(source) and not isinstance(source, type) and " at 0x" not in repr(source):
            return cls(kind, source, repr(source).rpartition("<locals>.")[2])
        return cls(kind, source, getattr(source, "__name__", type(source).__name__))

    @classmethod
    def each(cls, kind: str, sources: Iterable[Any]) -> list["Component"]:
        """One recipe per source. A repeated label becomes `label#2`, and so gets its own random numbers."""
        components = [cls.of(kind, source) for source in sources]
        labels = distinct([component.label for component in components])
        return [cls(kind, component.source, label) for component, label in zip(components, labels, strict=True)]

    def _target(self) -> tuple[Any, dict[str, Any]]:
        if not isinstance(self.source, str):
            return self.source, {}
        name, settings = parse_spec(self.source)
        if ":" in name:
            return import_object(name), settings
        known = registered(f"{self.kind}s")
        entry = known.get(name) or known.get(name.lower())
        if entry is None:
            raise unknown(self.kind, name, known)
        return import_object(entry.value), settings

    def takes(self, parameter: str) -> bool:
        """Whether this hyper-parameter exists and is still open."""
        target, settings = self._target()
        return inspect.isclass(target) and parameter in inspect.signature(target).parameters.keys() - settings.keys()

    def make(self, **extra: Any) -> Any:
        """A new instance that shares no memory with any other."""
        target, settings = self._target()
        settings |= extra
        if inspect.isclass(target) or (self.kind == "optimizer" and inspect.isfunction(target)):
            self._check_settings(target, settings, complete=True)
            made = target(**settings)
        elif inspect.isfunction(target):
            self._check_settings(target, settings, complete=False)
            made = functools.partial(target, **settings)
        elif settings:
            raise FewpixError(f"The {self.kind} {self.label} is an object, so it takes no hyper-parameters.")
        else:
            made = copy.deepcopy(target)
        needed = ("start", "ask", "tell") if self.kind == "optimizer" else ("__call__",)
        if missing := [method for method in needed if not callable(getattr(made, method, None))]:
            raise FewpixError(f"{self.label} is no {self.kind}: it lacks {', '.join(missing)}.")
        return made

    def _check_settings(self, target: Any, settings: dict[str, Any], *, complete: bool) -> None:
        signature = inspect.signature(target)
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
            for key in settings.keys() - signature.parameters.keys():
                raise unknown(f"{self.label.partition('(')[0]} hyper-parameter", key, signature.parameters)
        try:
            (signature.bind if complete else signature.bind_partial)(**settings)
        except TypeError as error:
            raise FewpixError(f"The {self.kind} {self.label} is {error}. Write {self.label}(name=value).") from None


def distinct(labels: list[str]) -> list[str]:
    """The labels, with `#2`, `#3`... added to repeats."""
    counts = [labels[: i + 1].count(label) for i, label in enumerate(labels)]
    return [label if count == 1 else f"{label}#{count}" for label, count in zip(labels, counts, strict=True)]


def available() -> dict[str, list[str]]:
    """Everything that can be named: installed components by kind, and the bundled policies."""
    names = {f"{kind}s": sorted(registered(f"{kind}s")) for kind in KINDS}
    return names | {"policies": [f"bundled:{name}" for name in sorted(registered("bundled"))]}
