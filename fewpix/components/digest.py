"""A hash of a user's code or object. It errs towards changing, and a resume also reruns stored work to be sure.

An object counts by its content, and a library's code by its name. Code in the user's modules counts by the top-level
statements that it can depend on, so a comment or a new function changes nothing. Code in a script or a notebook counts
by its bytecode and by the values that it refers to.
"""

import ast
import dis
import functools
import hashlib
import inspect
import re
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path

import numpy as np

_OWN_PACKAGES = ("fewpix", "fewpix_optimizers", "fewpix_policies")
_DEEPEST = 300  # well within Python's limit on recursion
_LARGEST_ARRAY = 1 << 26  # values. What is larger is a replay buffer, and counts by its shape


def digest(root: object, *, package: str = "", ignore: tuple[type, ...] = ()) -> str:
    """Sixteen hexadecimal digits. An installed `package` counts as the user's, and types to `ignore` are left out."""
    walk = _Walk(package.partition(".")[0], ignore)
    content = walk.hash(root)
    return hashlib.sha256(repr([content, sorted(set(walk.statements()))]).encode()).hexdigest()[:16]


def is_built_in(thing: object) -> bool:
    """Whether a class or function is fewpix's own."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] in _OWN_PACKAGES


class _Walk:
    """Hashes objects, and gathers the user's `modules` that they come from and the `names` that they use."""

    def __init__(self, package: str, ignore: tuple[type, ...]) -> None:
        self.package, self.ignore = package, ignore
        self.hashes: dict[int, tuple[object, str]] = {}  # holding the objects keeps their ids unique
        self.modules: set[str] = set()
        self.names: set[str] = set()

    def hash(self, thing: object, depth: int = 0) -> str:
        if thing is None or isinstance(thing, int | float | complex | str):
            return ascii(thing)
        if id(thing) not in self.hashes:
            self.hashes[id(thing)] = thing, "cycle"
            hasher = hashlib.sha256()
            for part in self._parts(thing) if depth < _DEEPEST and not isinstance(thing, self.ignore) else ():
                hasher.update((part if isinstance(part, bytes) else self.hash(part, depth + 1).encode()) + b"|")
            self.hashes[id(thing)] = thing, hasher.hexdigest()
        return self.hashes[id(thing)][1]

    def _parts(self, thing: object) -> Iterator[object]:
        torch = sys.modules.get("torch")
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
        elif torch and isinstance(thing, torch.Tensor):
            yield thing.detach().cpu().double().numpy()
        elif torch and isinstance(thing, torch.jit.ScriptModule):
            yield from (thing.code, thing.state_dict())
        elif isinstance(thing, types.ModuleType):
            self.modules.add(thing.__name__)
            yield thing.__name__ if thing.__spec__ else vars(thing)
        elif isinstance(thing, types.CodeType):
            self.names.update(thing.co_names)
            yield from (thing.co_code, thing.co_consts, thing.co_names)
        elif isinstance(thing, type | types.FunctionType):
            yield from self._definition(thing)
        elif isinstance(thing, property | functools.cached_property):
            yield thing.fget if isinstance(thing, property) else thing.func
        elif inspect.getattr_static(thing, "__wrapped__", None):  # numba, a cache, a static or a class method
            yield thing.__wrapped__  # type: ignore[attr-defined]
        else:
            yield type(thing)
            with suppress(TypeError, RuntimeError, ValueError):  # a lock, a socket or the like, which holds no setting
                reduced = thing.__reduce_ex__(4)
                parts = [reduced] if isinstance(reduced, str) else reduced[1:]
                yield from (list(part) if isinstance(part, Iterator) else part for part in parts)

    def _definition(self, thing: type | types.FunctionType) -> Iterator[object]:
        module, qualified = str(thing.__module__), thing.__qualname__
        in_script = module == "__main__" or module not in sys.modules
        self.modules.add(module)
        self.names.add(qualified.partition(".")[0] if "<" not in qualified else "")
        yield thing.__name__
        if isinstance(thing, type):
            if in_script or ("<" in qualified and self._file(module)):
                members = sorted(vars(thing).items())
                yield thing.__bases__, [(n, v) for n, v in members if callable(v) or not n.startswith(("__", "_abc_"))]
            return
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # a cell that is still empty
                yield cell.cell_contents
        if in_script or self._file(module):
            yield from (thing.__code__, thing.__defaults__, thing.__kwdefaults__)
        if in_script:
            yield {name: thing.__globals__.get(name) for name in sorted(_globals_read(thing.__code__))}

    def _file(self, module: str) -> Path | None:
        """The source of a module of the user's. Its top package is looked at first, so that no library is imported."""
        top = module.partition(".")[0]
        if top in (*_OWN_PACKAGES, "__main__", *sys.stdlib_module_names):
            return None
        with suppress(ImportError, ValueError):
            for name in (top, module):
                spec = find_spec(name)
                path = Path(spec.origin or "" if spec else "")
                if top != self.package and {"site-packages", "dist-packages"} & set(path.parts):
                    return None
            return path if path.suffix == ".py" else None
        return None

    def statements(self) -> Iterator[str]:
        """Yield every top-level statement of the user's modules, except definitions that nothing gathered refers to."""
        waiting = [(module, set(self.names)) for module in self.modules]
        used: dict[str, set[str]] = {}
        while waiting:
            module, names = waiting.pop()
            if (module in used and names <= used[module]) or not (file := self._file(module)):
                continue
            names = used[module] = used.get(module, set()) | names
            needed = [part for part in ast.parse(file.read_bytes()).body if _is_needed(part, names)]
            yield from map(ast.unparse, needed)
            words = set(re.findall(r"\w+", " ".join(map(ast.unparse, needed))))
            package = module if file.stem == "__init__" else module.rpartition(".")[0]
            waiting += [(other, words) for other in {module}.union(*(_imported(part, package) for part in needed))]


def _is_needed(statement: ast.stmt, names: set[str]) -> bool:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name in names
        case ast.Assign(targets=[target]) if re.fullmatch(r"[\w, ()]+", bound := ast.unparse(target)):
            return not names.isdisjoint(re.findall(r"\w+", bound))
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return any((alias.asname or alias.name).partition(".")[0] in {*names, "*"} for alias in aliases)
        case ast.Expr(value=ast.Constant()) | ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            return False
    return True


def _imported(statement: ast.stmt, package: str) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _globals_read(code: types.CodeType) -> set[str]:
    """The global names that a function reads, in its inner functions too."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return names.union(*(_globals_read(inner) for inner in code.co_consts if isinstance(inner, types.CodeType)))
