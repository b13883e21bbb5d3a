"""Reads components as people type them: `ga`, `ga(population=20)`, and lists of those."""

import ast
import re

from ..errors import FewpixError


def split_list(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", text, flags=re.DOTALL):
        if token in ("(", "["):
            depth += 1
        elif token in (")", "]"):
            depth -= 1
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]


def parse_value(text: str) -> object:
    """A Python literal, true, false, none, a fraction, or else the text itself."""
    if fraction := re.fullmatch(r"(\d+)/([1-9]\d*)", text):
        return int(fraction[1]) / int(fraction[2])
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def parse_setting(text: str) -> tuple[str, object]:
    """The key and the value of `key=value`."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key or not value:
        raise FewpixError(f"'{text}' is not of the form name=value.")
    return key.replace("-", "_"), parse_value(value)


def split_spec(spec: str) -> tuple[str, list[str]]:
    """The name of `name(key=value, ...)`, and each `key=value` as it was typed."""
    match = re.fullmatch(r"\s*([^()]+?)\s*(?:\((.*)\))?\s*", spec)
    if not match:
        raise FewpixError(f"Cannot read '{spec}'. Write name or name(key=value, ...).")
    return match[1], split_list(match[2] or "")


def parse_spec(spec: str) -> tuple[str, dict[str, object]]:
    """The name and the hyper-parameters of `name(key=value, ...)`."""
    name, settings = split_spec(spec)
    return name, dict(map(parse_setting, settings))
