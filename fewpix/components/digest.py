"""A hash of a user's code or object, which changes when its behaviour may have.

It follows what the code can reach: its globals, closures, defaults, base classes and attributes. So a new function
in the same file, or a comment, changes nothing. Libraries' code counts by name alone, and their objects by content.
"""

import ast
import contextlib
import functools
import hashlib
import inspect
import sys
import sysconfig
import textwrap
import types
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_OWN_PACKAGES = ("fewpix", "fewpix_optimizers", "fewpix_policies")
_ADDING = ("append", "add", "extend", "setdefault")
_LARGEST_ARRAY = 1 << 26  # values. What is larger is a replay buffer, and counts by its shape


def digest(root: object, *, package: str = "", used_in_place: bool = False, ignore: tuple[type, ...] = ()) -> str:
    """Sixteen hexadecimal digits.

    Args:
        package: an installed package whose code counts as the user's.
        used_in_place: the object is used without being copied, so its own counters and logs are left out too.
        ignore: objects of these types are left out.
    """
    walk = _Walk(package, used_in_place, ignore)
    walk.hash(root)  # once to find all the counters and logs
    walk.hashes.clear()
    return walk.hash(root)[:16]


def is_built_in(thing: object) -> bool:
    """Whether a class or function is fewpix's own."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] in _OWN_PACKAGES


class _Walk:
    def __init__(self, package: str, used_in_place: bool, ignore: tuple[type, ...]) -> None:
        self.package, self.used_in_place, self.ignore = package.partition(".")[0], used_in_place, ignore
        self.hashes: dict[int, tuple[object, str]] = {}  # holding the objects keeps their ids unique
        # What the code itself adds to is a counter, a log or a cache. Those change with use, and are no settings.
        self.variables: set[str] = set()
        self.class_attributes: set[str] = set()
        self.own_attributes: set[str] = set()

    def hash(self, thing: object) -> str:
        if thing is None or type(thing) in (bool, int, float, complex, str):
            return ascii(thing)
        if id(thing) not in self.hashes:
            self.hashes[id(thing)] = thing, "cycle"
            hasher = hashlib.sha256()
            for part in self._parts(thing):
                hasher.update(part if isinstance(part, bytes) else self.hash(part).encode())
                hasher.update(b"|")
            self.hashes[id(thing)] = thing, hasher.hexdigest()
        return self.hashes[id(thing)][1]

    def _parts(self, thing: object) -> Iterator[object]:
        if isinstance(thing, self.ignore):
            return
        if isinstance(thing, bytes):
            yield thing
        elif type(thing) in (list, tuple, dict):
            yield from thing.items() if isinstance(thing, dict) else thing  # type: ignore[misc]
        elif isinstance(thing, set | frozenset):
            yield from sorted(map(self.hash, thing))
        elif isinstance(thing, np.ndarray):
            yield str(thing.dtype), thing.shape
            if thing.size <= _LARGEST_ARRAY:
                yield thing.tolist() if thing.dtype.hasobject else thing.tobytes()
        elif "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Tensor):
            yield thing.detach().cpu().double().numpy()
        elif isinstance(thing, types.ModuleType):
            yield thing.__name__
        elif isinstance(thing, types.CodeType):
            yield from (thing.co_code, thing.co_consts, thing.co_names)
        elif isinstance(thing, type):
            yield from self._class(thing)
        elif isinstance(thing, types.FunctionType):
            yield from self._function(thing)
        elif isinstance(thing, types.MethodType):
            yield from (thing.__func__, thing.__self__)
        elif isinstance(thing, property | functools.cached_property):
            yield thing.fget if isinstance(thing, property) else thing.func
        elif inspect.getattr_static(thing, "__wrapped__", None):  # numba, a cache, a static or a class method
            yield thing.__wrapped__  # type: ignore[attr-defined]
        else:
            yield from self._instance(thing)

    def _is_users(self, module: str | None) -> bool:
        top, file = (module or "").partition(".")[0], getattr(sys.modules.get(module or ""), "__file__", None)
        if top in _OWN_PACKAGES:
            return False
        if top in (self.package, "__main__") or module not in sys.modules:
            return True
        if file is None:
            return False
        installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
        return not installed and not Path(file).is_relative_to(sysconfig.get_path("stdlib"))

    def _class(self, kind: type) -> Iterator[object]:
        yield kind.__name__
        if self._is_users(kind.__module__):
            yield kind.__bases__
            for name, value in sorted(vars(kind).items()):
                bookkeeping = name.startswith(("__", "_abc_")) and not inspect.isfunction(value)
                if not bookkeeping and name not in self.class_attributes:
                    yield name, value

    def _function(self, function: types.FunctionType) -> Iterator[object]:
        code = function.__code__
        variables = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a cell that is still empty
                variables[name] = cell.cell_contents
        if self._is_users(function.__module__):
            names = sorted(_names(code))
            variables |= {name: function.__globals__[name] for name in names if name in function.__globals__}
            # Both: a worker runs the file as it is now, and this process the code as it was imported.
            yield from (self._source(function, set(variables)), code, function.__defaults__, function.__kwdefaults__)
            for module in variables.values():
                if isinstance(module, types.ModuleType) and self._is_users(module.__name__):
                    yield {name: vars(module)[name] for name in names if name in vars(module)}
        else:
            yield function.__name__
        yield {name: value for name, value in variables.items() if name not in self.variables}

    def _source(self, function: types.FunctionType, outer_names: set[str]) -> str:
        """Without comments and layout. Reading it also finds the counters and logs."""
        if function.__name__ == "<lambda>":  # its source is a whole line of something else
            return ""
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(function.__code__)))
        except (OSError, SyntaxError):
            return ""
        for target, in_place in _added_to(tree) if function.__name__ not in ("__init__", "__post_init__") else ():
            if isinstance(target, ast.Name) and target.id in outer_names:
                self.variables.add(target.id)
            elif isinstance(target, ast.Attribute):
                self.own_attributes.add(target.attr)
                if in_place or ast.unparse(target.value) != "self":  # `self.step *= 2` leaves the class's alone
                    self.class_attributes.add(target.attr)
        return ast.unparse(tree)

    def _instance(self, thing: object) -> Iterator[object]:
        yield type(thing)
        try:
            reduced = thing.__reduce_ex__(4)
        except Exception:  # a lock, a socket or the like, which holds no setting
            return
        for part in [reduced] if isinstance(reduced, str) else reduced[1:]:
            if isinstance(part, dict) and self.used_in_place:
                yield {name: value for name, value in part.items() if name not in self.own_attributes}
            else:
                yield list(part) if isinstance(part, Iterator) else part


def _names(code: types.CodeType) -> set[str]:
    """The globals and attributes that a function names, in its inner functions too."""
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return set(code.co_names).union(*inner)


def _added_to(tree: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
    """The x of `x += ...`, `x[...] = ...` and `x.append(...)`, and whether x is changed in place."""
    for node in ast.walk(tree):
        if isinstance(node, ast.AugAssign):
            yield node.target, False
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            yield node.value, True
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            called = node.value.func
            if isinstance(called, ast.Attribute) and called.attr in _ADDING:
                yield called.value, True
