"""Writes the generated reference pages. Run it as `make docs`, or `python docs/generate.py`.

The pages are plain Markdown, kept in the repository, so they can be read without building the site.
"""

import ast
import dataclasses
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from statistics import mode
from types import ModuleType

import click

import fewpix
from fewpix.cli import main
from fewpix.experiments.options import options_of
from fewpix.experiments.settings import Settings
from fewpix.threat import EXCLUSIONS

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- Generated from the code by `make docs`. Edit the help texts and docstrings, not this page. -->"
WIDTH = 110
OPTION_HEADINGS = ("option", "meaning", "default", "limits")

COMMAND_LINE = """\
This page holds what `fewpix COMMAND --help` prints. The [glossary](../index.md#glossary) explains the terms, and
`fewpix list` shows every name that an option accepts. A LIST is separated by commas.
Repeating its option adds to it."""

LIBRARY = """\
These names are the public interface, and keep working in later versions. A user's mistake raises `fewpix.FewpixError`.
An experiment also takes its flags' names as keywords, such as `policy`, `optimizer` and `init`. The examples assume
`import fewpix` and `import numpy as np`. Python's `help` shows the details that this page leaves out.

Array shapes are written in brackets. `B` is the size of a batch, `A` the number of actions, `n` the pixels in a
candidate and `T` the steps of a game. `C`, `H` and `W` are a frame's channels, height and width. `Frames`, `Ints`,
`Floats` and `Bools` are NumPy arrays of uint8, int64, float64 and bool. Equation and figure numbers are those of
[Qu et al.](../index.md#papers)"""

# These modules get a line for each name, since the linked pages explain them.
EXPLAINED_IN = {
    "fewpix.initializers": "[the guide to initialization](../guide/studying-initialization.md)",
    "fewpix.objectives": "[the page on objectives](objectives.md)",
    "fewpix.plugin": "[the guide to toolkits](../guide/toolkits.md)",
    "fewpix.triggers": "[the page on triggers](triggers.md)",
}
IN_FULL = {"Adapter", "Edits", "Loss", "OwnLoop", "Stepwise"}  # of those names, the ones whose methods users need
# Users only read these classes, so their fields are listed without a constructor.
RESULTS = {"GameResult", "Hardened", "Inspection", "Perturbations", "Replay", "SearchResult", "VulnerabilityMap"}
# The members that serve fewpix itself.
INTERNAL = {
    "Adapter": {"run", "close", "check_sizes"},
    "Moment": {"of"},
    "Oracle": {"answer", "answer_levels", "has_quick_levels"},
    "OwnLoop": {"run", "close", "check_sizes", "attempt"},
    "PixelSpace": {"under", "nearest_extreme", "painted_channels", "cells", "covered", "centres", "edits"},
    "Preprocessing": {"expand_preset", "unlike_shrinking", "code"},
    "Problem": {"gradient"},  # the field's default
    "Repair": {"check", "passing", "repaired"},
    "Run": {"file", "clean_game", "policy", "by_contestant", "text_tables"},
}

EXCLUDED = """\
fewpix refuses these combinations before a run starts. [The page on threats](threats.md) describes the options, and
[the command line](command-line.md) shows which commands have them."""


def pages() -> dict[Path, str]:
    """Each generated page, and what it should hold."""
    made = {"command-line.md": command_line(), "library.md": library(), "exclusions.md": exclusions()}
    return {FOLDER / name: "\n\n".join(filter(None, blocks)) + "\n" for name, blocks in made.items()}


@dataclasses.dataclass(frozen=True)
class OptionHelp:
    """What `--help` says of an option. Commands share an option if all but its default are equal."""

    flags: tuple[str, ...]
    value: str
    meaning: str
    limits: str
    default: str = dataclasses.field(compare=False)

    def row(self) -> tuple[str, ...]:
        return ", ".join(f"`{flag}`" for flag in self.flags) + self.value, self.meaning, self.default, self.limits


def command_line() -> Iterator[str]:
    yield from ("# The command line", NOTICE, COMMAND_LINE)
    summaries = [(f"[`{name}`](#fewpix-{name})", summary(command.help)) for name, command in main.commands.items()]
    yield table(("command", "what it does"), summaries)
    options = {name: command_options(command) for name, command in main.commands.items()}
    shared = shared_defaults([option for listed in options.values() for option in listed])
    for name, command in main.commands.items():
        usage = " ".join(command.collect_usage_pieces(click.Context(command)))
        yield from (f"## fewpix {name}", prose(command.help), f"```text\nfewpix {name} {usage}\n```")
        yield table(OPTION_HEADINGS, [option.row() for option in options[name] if option not in shared])
        if mentions := [mention(option, shared[option]) for option in options[name] if option in shared]:
            yield f"[Shared options](#shared-options): {', '.join(mentions)}."
    yield "## Shared options"
    rows = [dataclasses.replace(option, default=default).row() for option, default in shared.items()]
    yield table(OPTION_HEADINGS, rows)


def command_options(command: click.Command) -> list[OptionHelp]:
    return [option_help(option) for option in command.params if isinstance(option, click.Option) and not option.hidden]


def option_help(option: click.Option) -> OptionHelp:
    """Splits an option's help, which ends with "[default: ...; limits]", into its parts."""
    meaning, _, bracket = (option.help or "").partition("  [")
    default = ""
    limits = []
    for fact in bracket.removesuffix("]").split("; "):
        if fact.startswith("default: "):
            default = fact.removeprefix("default: ")
        else:
            limits.append(fact)
    return OptionHelp(
        flags=(*sorted(option.opts, key=len, reverse=True), *option.secondary_opts),
        value="" if option.is_flag else f" {option.metavar or 'TEXT'}",
        meaning=meaning,
        limits="; ".join(limits),
        default=re.sub(r",(?=[a-z])", ", ", default),
    )


def shared_defaults(options: list[OptionHelp]) -> dict[OptionHelp, str]:
    """The options that occur more than once, each with its commonest default."""
    defaults = defaultdict(list)
    for option in options:
        defaults[option].append(option.default)
    return {option: mode(listed) for option, listed in defaults.items() if len(listed) > 1}


def mention(option: OptionHelp, shared_default: str) -> str:
    """A shared option's flag, and its default where this command has another."""
    flag = f"`{option.flags[0]}`"
    if option.default == shared_default:
        return flag
    return f"{flag} (default: {option.default})" if option.default else f"{flag} (not the shared default)"


def exclusions() -> Iterator[str]:
    yield from ("# Threats that exclude each other", NOTICE, EXCLUDED)
    rows = [(feature(pair.first), feature(pair.second), pair.reason) for pair in EXCLUSIONS]
    yield table(("option", "cannot be combined with", "reason"), rows)


def feature(name: str) -> str:
    """An option is set as code. A property of the agent, which some exclusions name, stays text."""
    return f"`{name}`" if name.startswith("--") else name


def library() -> Iterator[str]:
    yield from ("# The library", NOTICE, LIBRARY)
    for module in (fewpix, *(getattr(fewpix, name) for name in dir(fewpix) if find_spec(f"fewpix.{name}"))):
        yield f"## {module.__name__}"
        yield ", ".join(link(module, name) for name in names(module)) if module is fewpix else summary(module.__doc__)
        brief = []
        if page := EXPLAINED_IN.get(module.__name__):
            brief = [name for name in names(module) if name not in IN_FULL]
            yield f"See {page}."
            yield table(("name", "summary"), [in_brief(name, getattr(module, name)) for name in brief])
        for name in [name for name in names(module) if name not in brief]:
            yield f"### {title(module, name)}"
            yield from described(name, getattr(module, name))


def names(module: ModuleType) -> list[str]:
    """Those in its `__all__`, or else its registered components, or else everything that it imports."""
    components = [entry.attr for entry in entry_points(module=module.__name__)]
    published = getattr(module, "__all__", None) or components or [name for name in vars(module) if name[0] != "_"]
    return sorted(published, key=lambda name: (name.lower(), name))


def title(module: ModuleType, name: str) -> str:
    """Anchors ignore case, so `Replay` and `replay` need a word to tell them apart."""
    word = "class " if inspect.isclass(getattr(module, name)) else ""
    return f"{word}{module.__name__}.{name}"


def link(module: ModuleType, name: str) -> str:
    anchor = title(module, name).replace(".", "").replace(" ", "-").lower()
    return f"[{name}](#{anchor})"


def in_brief(name: str, item: object) -> tuple[str, str]:
    """A name with its arguments, and the first paragraph of its docstring."""
    if not inspect.isfunction(inspect.unwrap(item)) and not (inspect.isclass(item) and is_ours(item)):
        return f"`{name}`", "A type, for annotations." if hasattr(item, "__origin__") else "A constant."
    return f"`{name}({', '.join(arguments(item, {}))})`", summary(item.__doc__)


def described(name: str, item: object) -> Iterator[str]:
    if inspect.isclass(item):
        yield from described_class(item)
    else:
        function = inspect.unwrap(item)  # a cache may wrap it
        yield from (code(signature(name, function)), prose(function.__doc__))


def is_ours(item: type) -> bool:
    return item.__module__.startswith("fewpix")


def described_class(cls: type) -> Iterator[str]:
    if issubclass(cls, Settings):
        yield prose(cls.__doc__)
        keywords = ", ".join(keyword(name, option.flags[0]) for name, option in options_of(cls).items())
        yield f"Its keywords are [these options](command-line.md#fewpix-{cls.command}): {keywords}."
    elif cls.__name__ in RESULTS:
        yield prose(ast.get_docstring(definition(cls)))
        yield f"Its fields are {', '.join(f'`{field.name}`' for field in dataclasses.fields(cls))}."
    else:
        yield from (code(constructor(cls)), prose(ast.get_docstring(definition(cls))))
    if issubclass(cls, Settings) and cls is not fewpix.Attack:
        yield f"Its methods are those of {link(fewpix, 'Attack')}."
    elif lines := list(members(cls)):
        yield from ("Its methods and properties:", "\n".join(lines))


def keyword(name: str, flag: str) -> str:
    """A setting's keyword, and its flag if that is spelt differently."""
    return f"`{name}`" if flag == f"--{name.replace('_', '-')}" else f"`{name}` (`{flag}`)"


def constructor(cls: type) -> str:
    """A dataclass's fields, or the arguments of `__init__`."""
    if not dataclasses.is_dataclass(cls):
        written = inspect.isfunction(cls.__init__) and cls.__init__.__module__.startswith("fewpix")
        return signature(cls.__name__, cls.__init__).removesuffix(" -> None") if written else ""
    types = {
        ast.unparse(line.target): ast.unparse(line.annotation)
        for base in filter(is_ours, reversed(cls.__mro__))
        for line in definition(base).body
        if isinstance(line, ast.AnnAssign)
    }
    return call(cls.__name__, arguments(cls, types))


def members(cls: type) -> Iterator[str]:
    """A line for each public method and property, inherited ones included."""
    found = {name: item for base in filter(is_ours, reversed(cls.__mro__)) for name, item in vars(base).items()}
    for name, item in found.items():
        if (name.startswith("_") and name != "__call__") or name in INTERNAL.get(cls.__name__, ()):
            continue
        if issubclass(cls, Settings) and name not in ("preset", "run"):  # the others serve the kinds of experiment
            continue
        if isinstance(item, property | cached_property):
            getter = item.fget if isinstance(item, property) else item.func
            heading = f"{name}: {ast.unparse(definition(getter).returns)}"
        elif inspect.isfunction(function := getattr(item, "__func__", item)):
            heading = signature(name, function, width=10_000)
        else:
            continue
        if text := prose(inspect.getdoc(getattr(cls, name)) if item.__doc__ or name != "__call__" else ""):
            yield f"- `{heading}`. {textwrap.indent(text, '    ').lstrip()}"


def definition(item: Callable[..., object]) -> ast.FunctionDef | ast.ClassDef:
    """Types are taken from the source: evaluated, they lose their short names and vary with Python's version."""
    return ast.parse(textwrap.dedent(inspect.getsource(item))).body[0]


def signature(name: str, function: Callable[..., object], width: int = WIDTH) -> str:
    node = definition(function)
    typed = [part for part in ast.walk(node.args) if isinstance(part, ast.arg) and part.annotation]
    listed = arguments(function, {part.arg: unquoted(part.annotation) for part in typed})
    return call(name, listed, f" -> {unquoted(node.returns)}", width).replace("'", '"')


def unquoted(annotation: ast.expr) -> str:
    return str(annotation.value) if isinstance(annotation, ast.Constant) else ast.unparse(annotation)


def arguments(function: Callable[..., object], types: dict[str, str]) -> list[str]:
    listed: list[str] = []
    for name, own in inspect.signature(function).parameters.items():
        if name in ("self", "cls"):
            continue
        if own.kind is own.KEYWORD_ONLY and not any(earlier.startswith("*") for earlier in listed):
            listed.append("*")
        stars = {own.VAR_POSITIONAL: "*", own.VAR_KEYWORD: "**"}.get(own.kind, "")
        default = "" if own.default is own.empty else f" = {literal(own.default)}"
        listed.append(f"{stars}{name}: {types[name]}{default}" if types else f"{stars}{name}{default}")
    return listed


def literal(value: object) -> str:
    return repr(value) if isinstance(value, str | int | float | tuple | None) else "..."


def call(name: str, listed: list[str], returns: str = "", width: int = WIDTH) -> str:
    line = f"{name}({', '.join(listed)}){returns}"
    return line if len(line) <= width else "\n".join([f"{name}(", *(f"    {own}," for own in listed), f"){returns}"])


def code(text: str) -> str:
    return f"```text\n{text}\n```" if text else ""


def summary(docstring: str | None) -> str:
    return " ".join(inspect.cleandoc(docstring or "").partition("\n\n")[0].split())


def prose(docstring: str | None) -> str:
    """A docstring as Markdown. Its `Args:` and `Attributes:` become lists, and its `Example:` a block of code."""
    blocks = []
    for paragraph in inspect.cleandoc(docstring or "").split("\n\n"):
        heading, _, body = paragraph.partition("\n")
        if heading in ("Args:", "Attributes:"):
            entries = [" ".join(own.split()).partition(": ") for own in re.split(r"\n(?=\S)", textwrap.dedent(body))]
            paragraph = "\n".join(f"- `{name}`: {text}" for name, _, text in entries)
        elif heading == "Example:":
            paragraph = f"```pycon\n{textwrap.dedent(body)}\n```"
        blocks.append(paragraph)
    return "\n\n".join(blocks)


def table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]) if len(lines) > 1 else ""


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
