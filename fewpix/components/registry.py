"""Finds what a name stands for: an entry point of an installed package, or `module:name`."""

import functools
import importlib
import sys
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from ..errors import FewpixError, one_line

ROLES = ("optimizer", "initializer", "objective", "trigger")


@functools.cache
def registered(group: str) -> dict[str, EntryPoint]:
    """The entry points of the group `fewpix.<group>`. Listing them imports nothing."""
    return {entry.name: entry for entry in entry_points(group=f"fewpix.{group}")}


def import_object(path: str) -> object:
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


def available() -> dict[str, list[str]]:
    """Everything that can be named: installed components by role, and the bundled policies."""
    names = {f"{role}s": sorted(registered(f"{role}s")) for role in ROLES}
    return names | {"policies": [f"bundled:{name}" for name in sorted(registered("bundled"))]}
