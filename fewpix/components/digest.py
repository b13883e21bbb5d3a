"""A digest of a user's code or object. It errs towards changing, and a resume also reruns stored work to be sure.

An object counts by its content, and a library's code by its name. A module of the user's counts by all its top-level
statements, and so do the user's modules that it imports. Code in a script or a notebook counts by its bytecode and by
the values that it refers to.

Comments, a module's docstring and its `__main__` block do not count. Nor does a new function or class that has no
decorator, calls nothing as it is defined, and hides no other name, except after `import *`. A new minor version of
Python changes every digest.
"""

import ast
import builtins
import dis
import functools
import hashlib
import inspect
import re
import sys
import types
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path

import numpy as np

_OWN_PACKAGES = ("fewpix", "fewpix_optimizers", "fewpix_policies")
_Definition = ast.FunctionDef | ast.ClassDef
_MAIN_GUARD = "__name__ == '__main__'"
_DEEPEST = 300  # well within Python's limit on recursion
_LARGEST_ARRAY = 1 << 26  # values. What is larger is a replay buffer, and counts by its shape


def digest(root: object, *, package: str = "", ignore: tuple[type, ...] = ()) -> str:
    """Hashes, separated by spaces: one for each plain function or class of the user's modules, and one for the rest.

    An installed `package` counts as the user's, and objects of the types to `ignore` are left out.
    """
    walk = _Walk(package.partition(".")[0], ignore)
    rest, plain = [walk.hash(root)], []
    statements = walk.statements()
    plain_definitions = _plain_definitions(statements)
    for module, statement in statements:
        if statement in plain_definitions:
            plain.append(_hashed([module, len(rest), _text(statement)])[:8])
        else:
            rest.append(_text(statement))
    return " ".join([_hashed(rest)[:20], *sorted(plain)])


def is_same_code(old: object, new: object) -> bool:
    """Whether the code with the digest `new` is that of `old`, apart from plain functions or classes that it adds."""
    return isinstance(old, str) and isinstance(new, str) and set(old.split()) <= set(new.split())


def is_built_in(thing: object) -> bool:
    """Whether a class or function is fewpix's own."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] in _OWN_PACKAGES


class _Walk:
    """Hashes objects, and gathers the names of the `modules` that they come from."""

    def __init__(self, package: str, ignore: tuple[type, ...]) -> None:
        self.package, self.ignore = package, ignore
        self.hashes: dict[int, tuple[object, str]] = {}  # holding the objects keeps their ids unique
        self.modules: set[str] = set()

    def hash(self, thing: object, depth: int = 0) -> str:
        """A hash of an object and of everything that it holds."""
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
        """The bytes and the further objects that make up an object's content."""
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
        """What a class or a function holds that the source of its module does not show."""
        module, qualified = str(thing.__module__), thing.__qualname__
        in_script = module == "__main__" or module not in sys.modules
        self.modules.add(module)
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
        """The source file of a module, if it is the user's. Its package is checked first, to import no library."""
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

    def statements(self) -> list[tuple[str, ast.stmt]]:
        """Each top-level statement, with its module, of the user's modules that were met and of those they import."""
        found: dict[str, list[ast.stmt]] = {}
        waiting = list(self.modules)
        while waiting:
            module = waiting.pop()
            if module not in found and (file := self._file(module)):
                found[module] = _run_on_import(file.read_bytes())
                parent = module.rpartition(".")[0]
                waiting.append(parent)
                for statement in found[module]:
                    waiting += _imported(statement, module if file.stem == "__init__" else parent)
        return [(module, statement) for module in sorted(found) for statement in found[module]]


_text = functools.lru_cache(maxsize=10_000)(ast.unparse)


def _hashed(parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


@functools.lru_cache(maxsize=256)
def _run_on_import(source: bytes) -> list[ast.stmt]:
    """A module's top-level statements, without its docstring and what runs only when it is a script."""
    tree = ast.parse(source)
    body = tree.body[1:] if ast.get_docstring(tree) else tree.body
    return [
        part for part in body if not (isinstance(part, ast.If) and _text(part.test) == _MAIN_GUARD and not part.orelse)
    ]


def _plain_definitions(statements: list[tuple[str, ast.stmt]]) -> set[ast.stmt]:
    """The functions and classes that could be added to these modules without any effect on the rest of their code.

    Defining one runs no code, and its name hides no other. If any code looks at subclasses, no subclass is plain.
    """
    source = "\n".join(_text(statement) for _, statement in statements)
    if "import *" in source:  # any new name might hide one of those
        return set()
    subclasses_matter = re.search("subclass(es)?__|metaclass", source)
    definitions = Counter((module, part.name) for module, part in statements if isinstance(part, _Definition))
    candidates, taken = [], set(dir(builtins))
    for module, statement in statements:
        if isinstance(statement, _Definition) and definitions[module, statement.name] == 1:
            is_noticed = subclasses_matter and isinstance(statement, ast.ClassDef) and statement.bases
            if _only_binds_a_name(statement) and not is_noticed:
                candidates.append(statement)
                continue
        taken.update(re.findall(r"\w+", _text(statement)))
    return {part for part in candidates if part.name not in taken and not part.name.startswith("__")}


def _only_binds_a_name(statement: ast.stmt) -> bool:
    """Whether executing a statement calls nothing and changes no existing object."""
    match statement:
        case ast.ClassDef(decorator_list=[], keywords=[], body=body):
            return all(map(_only_binds_a_name, body))
        case ast.FunctionDef(decorator_list=[], args=arguments):
            executed: ast.AST = arguments
        case ast.Assign(targets=[ast.Name()]) | ast.AnnAssign(target=ast.Name()) | ast.Expr() | ast.Pass():
            executed = statement
        case _:
            return False
    return not any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(executed))


def _imported(statement: ast.stmt, package: str) -> Iterator[str]:
    """The names of the modules that a statement in this package may import, at any depth."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".") if package else ()):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _globals_read(code: types.CodeType) -> set[str]:
    """The global names that a function reads, in its inner functions too."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return names.union(*(_globals_read(inner) for inner in code.co_consts if isinstance(inner, types.CodeType)))
