"""A run's labels and hyper-parameters, as columns of its rows and as a figure. Nothing that it names is imported."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..analysis.rows import Row, grouped
from ..components.describing import object_label
from ..components.labels import distinct, label_of, split_label
from ..components.specs import parse_spec
from ..report.cast import Cast
from ..report.drawing import DASHES, Picture, entitle, floats, log_axis, panels, spanned
from ..report.picking import tag
from .results import Results
from .search_kind import groups, name, place

_FIELDS = {"optimizer": ("optimizers", "label"), "init": ("initializers", "init_label")}
_MOST_PANELS = 12


def with_parameters(results: Results, rows: list[Row]) -> list[Row]:
    """The rows with `label`, `init_label` and columns such as `optimizer.population`, where the run has any."""
    for field, (setting, label_column) in _FIELDS.items():
        labels = _labels(results.folder.manifest.settings[setting])
        chosen, parameters = _parameters(results, field)
        for row in rows:
            if labels:
                row[label_column] = labels.get(row[field])
            row |= {f"{field}.{name}": _cell(parameters[row["contestant"]].get(name)) for name in chosen}
    return rows


def _labels(listed: object) -> dict[str, str]:
    """From a component's name in the keys to the label that the user gave it."""
    assert isinstance(listed, Sequence)
    labels, names = [], []
    for item in listed:
        label, name = split_label(object_label(item) or item)
        labels.append(label)
        names.append(str(name) if object_label(item) else label_of(name))
    return {name: label for name, label in zip(distinct(names), labels, strict=True) if label}


def _parameters(results: Results, field: str) -> tuple[list[str], list[Mapping[str, object]]]:
    """The names of those that someone chose, and for each contestant all of its own, defaults included."""
    manifest = results.folder.manifest
    chosen: list[str] = []
    everyones: list[Mapping[str, object]] = []
    for c, key in enumerate(manifest.contestants):
        resolved = manifest.makeups[c].parts.get(field, {}).get("parameters") if manifest.makeups else None
        try:
            typed = parse_spec(str(key[field]).partition("#")[0])[1]
        except ValueError:  # an object's own way to print itself
            typed = {}
        chosen += typed
        everyones.append(typed | resolved if isinstance(resolved, dict) else typed)
    return list(dict.fromkeys(chosen)), everyones


def _cell(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    return object_label(value) or json.dumps(value, default=str)


class _Sweep(NamedTuple):
    """One method's parameter in one group. Each line holds the rows that differ in nothing else."""

    method: str
    column: str
    lines: dict[str, list[Row]]


def _sweeps(group: list[Row]) -> Iterator[_Sweep]:
    columns = [column for column in group[0] if column.partition(".")[0] in _FIELDS and "." in column]
    rows = [row | {field: str(row[field]).partition("(")[0].partition("#")[0] for field in _FIELDS} for row in group]
    for column in columns:
        field = column.partition(".")[0]
        for own in grouped((row for row in rows if row[column] is not None), [field]):
            others = [key for key in (*_FIELDS, "trigger", *columns) if key != column and _varies(own, key)]
            lines = {
                ", ".join(
                    f"{key.rpartition('.')[2]}={line[0][key]}" for key in others if line[0][key] is not None
                ): line
                for line in grouped(sorted(own, key=lambda row: row["contestant"]), others)
                if _varies(line, column)
            }
            if lines:
                yield _Sweep(own[0][field], column, lines)


def _varies(rows: list[Row], key: str) -> bool:
    return len({row.get(key) for row in rows}) > 1


def effects(rows: list[Row], measure: str, title: str, cast: Cast) -> Iterator[Picture]:
    """The measure against each parameter that takes several values, if there is one. Each point is a contestant."""
    sweeps = [(group[0], sweep) for group in groups(rows) if group[0].get("rank") for sweep in _sweeps(group)]
    if not sweeps:
        return
    names = {row["contestant"]: name(row) for row in rows}
    figure, axes = panels(min(len(sweeps), _MOST_PANELS), size=(3.4, 3.0), gap=(0.8, 1.0))
    for ax, (first, (method, column, lines)) in zip(axes, sweeps, strict=False):
        values = list(dict.fromkeys(row[column] for line in lines.values() for row in line))
        numeric = all(isinstance(value, int | float) for value in values)
        values = sorted(values) if numeric else values
        for i, (label, unordered) in enumerate(lines.items()):
            line = sorted(unordered, key=lambda row: values.index(row[column]))
            apart = 0.2 * (i - (len(lines) - 1) / 2) / len(lines)  # so that the intervals do not hide each other
            xs = [values.index(row[column]) + apart for row in line]
            ax.plot(xs, floats(line, measure), color="0.5", linewidth=1, linestyle=DASHES[i % len(DASHES)], label=label)
            for x, row in zip(xs, line, strict=True):
                own = names[row["contestant"]]
                style = cast.style(own, linestyle="-", markevery=[1], markersize=5)
                tag(ax.plot([x] * 3, spanned(row, measure), **style)[0], own)
        ax.set_xticks(range(len(values)), [str(value) for value in values], rotation=0 if numeric else 20)
        ax.set(xlabel=column.partition(".")[2], ylabel=title, xlim=(-0.4, len(values) - 0.6))
        entitle(ax, f"{method} on {place(first)}")
        if measure == "ert" and any(row["ert"] for line in lines.values() for row in line):
            log_axis(ax, "y")
        if any(lines) and len(lines) <= len(DASHES):
            ax.set_ymargin(0.2)
            ax.legend(fontsize=7, loc="upper center", ncols=2, borderaxespad=0)
    yield Picture(
        "parameters", "The effect of each parameter, with 95% intervals over episodes.", figure, pickable=True
    )
