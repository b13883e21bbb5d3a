"""Turns the fields of a settings class into click's options. One that is left out takes the library's default."""

from collections.abc import Mapping
from typing import Any, TypeVar

import click

from ..errors import FewpixError
from ..experiments.options import Option, Switch, options_of, spelled

Value = TypeVar("Value")
Keywords = dict[str, Any]  # for a library call, which checks them

JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print only JSON on stdout. Notes go to stderr.")
OUTPUTS = click.Option(
    ["--outputs"],
    multiple=True,
    metavar="KIND",
    help="What a py: or ONNX policy gives: logits, probabilities or q-values. One for all policies, or one each.",
)


def parameters(settings: type) -> list[click.Parameter]:
    """A click option for each field of a settings class."""
    return [parameter(option) for option in options_of(settings).values()]


def parameter(option: Option[Value]) -> click.Option:
    """The click option for one field. Its help ends with its default and its limits."""
    if isinstance(option, Switch):
        pair = f"{option.words(True)[0]}/{option.words(False)[0]}"
        return click.Option([pair, option.name], default=None, help=_help(option, option.words(option.default)[0]))

    def convert(context: click.Context, parameter: click.Parameter, typed: str | tuple[str, ...] | None) -> object:
        texts = (typed,) if isinstance(typed, str) else typed
        return option.from_text(texts) if texts else None

    bare: Keywords = {} if option.bare is None else {"is_flag": False, "flag_value": option.bare}
    return click.Option(
        [*option.flags, option.name],
        multiple=option.repeatable,
        metavar=option.metavar if option.bare is None else f"[{option.metavar}]",
        callback=convert,
        help=_help(option, option.shown or ("" if option.default in (None, {}) else spelled(option.default))),
        **bare,
    )


def _help(option: Option[Value], default: str) -> str:
    facts = "; ".join(filter(None, [default and f"default: {default}", option.limits]))
    return f"{option.help}  [{facts}]" if facts else option.help


def given(options: Mapping[str, object]) -> Keywords:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def with_outputs(chosen: Keywords, policies: int) -> Keywords:
    """The chosen options, with --outputs moved into `assume`."""
    kinds = [kind.strip() for typed in chosen.pop("outputs", ()) for kind in typed.split(",")]
    if not kinds:
        return chosen
    if len(kinds) not in (1, policies):
        raise FewpixError(f"Give one --outputs for all policies or one for each, not {len(kinds)} for {policies}.")
    assumed = {"outputs": kinds[0]} if len(kinds) == 1 else {f"{i}:outputs": kind for i, kind in enumerate(kinds, 1)}
    return chosen | {"assume": chosen.get("assume", {}) | assumed}
