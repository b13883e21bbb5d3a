"""Finds what a name stands for: an entry point of an installed package, or `module:name`."""

import ast
import functools
import importlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path
from types import ModuleType

from ..errors import FewpixError, one_line, unknown
from ..hooks import ROLES as ROLES

_trusted: ContextVar[list[str] | None] = ContextVar("trusted", default=None)


@functools.cache
def registered(group: str) -> dict[str, EntryPoint]:
    """The entry points of the group `fewpix.<group>`. Listing them imports nothing."""
    return {entry.name: entry for entry in entry_points(group=f"fewpix.{group}")}


@contextmanager
def trusting(everything: bool, given: Iterable[object] = ()) -> Iterator[None]:
    """While a stored run is rebuilt: import `everything` that it names, or only what the caller has `given` too.

    The guard is on the import itself, so that no setting can slip past it.
    """
    texts = [item for value in given for item in (value if isinstance(value, list | tuple) else [value])]
    token = _trusted.set(None if everything else [text for text in texts if isinstance(text, str)])
    try:
        yield
    finally:
        _trusted.reset(token)


def import_object(path: str) -> object:
    """The object named `module:name` or `path/to/file.py:name`. The working directory is searched too."""
    trusted = _trusted.get()
    if trusted is not None and not any(re.search(rf"(^|[\s,:=(]){re.escape(path)}($|[\s,()])", t) for t in trusted):
        raise FewpixError(f"That would import and run {path}, which the run names. If you trust it, add --trust-code.")
    module, _, name = path.rpartition(":")
    if not module or not name:
        raise FewpixError(f"'{path}' is not of the form module:name.")
    with _importing(path):
        return functools.reduce(getattr, name.split("."), _import_module(module))


def load_registered(role: str, name: str) -> object:
    """The optimizer, objective or other component that an installed package has registered under this name."""
    known = registered(f"{role}s")
    if (entry := known.get(name) or known.get(name.lower())) is None:
        toolkits = " A toolkit's algorithm is named as in pymoo(algorithm=NSGA2) or optuna(sampler=TPESampler)."
        raise FewpixError(f"{unknown(role, name, known)}{toolkits if role == 'optimizer' else ''}")
    with _importing(entry.value):
        return entry.load()


@contextmanager
def _importing(what: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise FewpixError(f"Cannot import {what}: {one_line(error)}") from error


def _import_module(name: str) -> ModuleType:
    """A dotted name, or the path of a file. Workers find either through `sys.path`."""
    file = Path(name).expanduser().resolve() if name.endswith(".py") or Path(name).name != name else None
    folder = str(file.parent if file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    if file is None or not file.with_suffix(".py").is_file():
        if Path(name).name != name:
            raise FewpixError("there is no such file.")
        return importlib.import_module(name.removesuffix(".py"))
    module = importlib.import_module(file.stem)
    if Path(module.__file__ or "").resolve() != file.with_suffix(".py"):
        raise FewpixError(f"another module is called {file.stem} already ({module.__file__}). Rename the file.")
    return module


def catalogue() -> list[dict[str, object]]:
    """The public agents that can be fetched by name: `name`, `game`, `licence`, and whether one was ever `loaded`."""
    return [agent for entry in registered("catalogues").values() for agent in entry.load()()]


def summaries(role: str) -> dict[str, str]:
    """Each registered component's first sentence, or its `module:name` if its module's source gives none."""
    return {name: _first_sentence(entry) or entry.value for name, entry in sorted(registered(f"{role}s").items())}


def _first_sentence(entry: EntryPoint) -> str:
    """The first sentence of an entry point's docstring, or "". It parses the module, as importing can take seconds."""
    try:
        spec = find_spec(entry.module)
        module = ast.parse(Path(getattr(spec, "origin", None) or "").read_bytes())
    except Exception:  # a broken plug-in is reported when it is used, and must not hide the others
        return ""
    docstring = ""
    for node, following in zip_longest(module.body, module.body[1:]):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == entry.attr:
            docstring = ast.get_docstring(node) or ""
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == entry.attr:
            docstring = ast.get_docstring(ast.Module([following], [])) or ""  # a string after the assignment
    return re.split(r"\n\n|(?<=\.)\s(?=[A-Z`])", docstring)[0].replace("\n", " ")


def available() -> dict[str, list[str]]:
    """Everything that can be named: installed components by role, the bundled policies, and the zoo's.

    Example:
        >>> "ga" in fewpix.available()["optimizers"]
        True
    """
    names = {f"{role}s": sorted(registered(f"{role}s")) for role in ROLES}
    bundled = [f"bundled:{name}" for name in sorted(registered("bundled"))]
    return names | {"policies": bundled, "zoo": [str(agent["name"]) for agent in catalogue()]}
