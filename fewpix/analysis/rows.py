"""A row of results: a flat dict, as in `summary.csv` and `--json`. Each kind of experiment has its own keys."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]


def grouped(rows: Iterable[Row], conditions: Sequence[str]) -> list[list[Row]]:
    """Group the rows that agree in these keys, in order of first appearance. A missing key counts as None."""
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(map(row.get, conditions)), []).append(row)
    return list(groups.values())


def ratio(numerator: float, denominator: float) -> float:
    """Divide, or return NaN if the denominator is zero."""
    return numerator / denominator if denominator else np.nan


def with_interval(key: str, value: float, bounds: tuple[float, float]) -> Row:
    """Return a value and its interval as the columns `key`, `key_low` and `key_high`."""
    return {key: value, f"{key}_low": bounds[0], f"{key}_high": bounds[1]}


def plain(row: Row) -> Row:
    """The row in JSON's types. What is not finite becomes None."""
    values = {key: value.item() if isinstance(value, np.generic) else value for key, value in row.items()}
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in values.items()}
