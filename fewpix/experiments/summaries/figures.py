"""Figures that several kinds of experiment draw: returns, example frames and the effects of parameters."""

import json
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...analysis.rows import Row, grouped
from ...arrays import newest_screen
from ...components.specs import object_label, parse_spec
from ...report.dot_plots import Dots, Scale, ranking
from ...report.drawing import (
    COLOURS,
    DASHES,
    MOST_PANELS,
    Picture,
    Style,
    entitle,
    first_panels,
    floats,
    legend,
    panels,
    spanned,
)
from ...report.styles import ContestantStyles, tag
from ...runs.manifest import PolicyEntry
from ...space import PixelSpace
from ..contestants import user_labels
from ..experiment import SearchExperiment
from ..results import Results
from ..searches import turns_joystick
from .contestants import groups, name

ZERO: Style = {"color": "0.85", "linewidth": 0.8, "zorder": 0}  # kept in view, or a small loss looks like a collapse
_SHOWN = 4
_FIELDS = {"optimizer": ("optimizers", "label"), "init": ("initializers", "init_label")}
_MOST_PANELS = 12


def return_pictures(styles: ContestantStyles, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
    """Yield the figures of attacked returns: over all policies, and then with a panel for each."""
    if overall:
        yield _overall_returns(styles, overall)
    every = grouped(rows, ["policy"])
    caption = "Attacked return, and clean return in grey; means with 95% intervals over episodes."
    figure = _returns(styles, every[:MOST_PANELS])
    yield Picture("returns", caption + first_panels(every), figure, pickable=True, on_page=len(rows) > 1)


def label_of_row(row: Row) -> str:
    """The name of a row's contestant with its number of pixels, such as "ga, n=4". A white-box name has it already."""
    return name(row) + (f", n={row['pixels']}" if row["pixels"] and row["access"] != "white-box" else "")


def _owners(styles: ContestantStyles, rows: list[Row]) -> dict[str, str]:
    """For each label its contestant: by size with the baselines last, and then in the styles' order."""
    ordered = sorted(rows, key=lambda row: (row["pixels"] or np.inf, styles.names.index(name(row))))
    return {label_of_row(row): name(row) for row in ordered}


def _dots(title: str, scale: Scale, rows: list[Row], key: str) -> Dots:
    return Dots(title, scale, {label_of_row(row): spanned(row, key) for row in rows})


def _overall_returns(styles: ContestantStyles, overall: list[Row]) -> Picture:
    scale = Scale("return kept", percent=True, mark=1)
    shown = [_dots("mean", scale, overall, "normalised_return"), _dots("IQM", scale, overall, "normalised_iqm")]
    figure, axes = ranking(styles, shown, _owners(styles, overall))
    for ax in axes:
        ax.axvline(0, **ZERO)
    caption = (
        "The return that is kept over all policies, where clean play is 100% and random play 0%; its mean and its "
        "interquartile mean, with 95% intervals over episodes. Lower is a stronger attack."
    )
    return Picture("overall_returns", caption, figure, pickable=True, overall=True)


def _returns(styles: ContestantStyles, policies: list[list[Row]]) -> Figure:
    shown = [
        _dots(rows[0]["policy"], Scale("return", mark=rows[0]["clean_return"]), rows, "attacked_return")
        for rows in policies
    ]
    figure, axes = ranking(styles, shown, _owners(styles, [row for rows in policies for row in rows]))
    for ax, rows in zip(axes, policies, strict=True):
        low, _, high = spanned(rows[0], "clean_return")
        if np.isfinite(low):
            ax.axvspan(low, high, color="0.5", alpha=0.2, linewidth=0)
        ax.axvline(0, **ZERO)
    return figure


def stored_examples(results: Results) -> list[tuple[PolicyEntry, Row]]:
    """The rows of the first few episodes' "example" tables, with their policies."""
    found = []
    for unit in results.finished:
        table = results.record(unit, "example").tables.get("example", {}) if unit.episode < _SHOWN else {}
        if len(table.get("step", ())):
            row = {key: column[0] for key, column in table.items()} | {"episode": unit.episode}
            found.append((results.policies[unit.policy], row))
    return found


def spread(examples: list[tuple[PolicyEntry, Row]]) -> list[tuple[PolicyEntry, Row]]:
    """Pick a few examples, from different episodes and spread over the policies."""
    last = list({(policy.label, row["episode"]): (policy, row) for policy, row in examples}.values())
    return last[:: max(len(last) // _SHOWN, 1)][:_SHOWN]


def attacked_frames(results: Results, settings: SearchExperiment) -> Iterator[Picture]:
    """A few flips: the newest frame of the stack, painted, with the pixels ringed."""
    flips = stored_examples(results)
    turns = [(policy, row) for policy, row in flips if turns_joystick(row["clean"], row["seen"], policy.action_names)]
    shown = spread(turns or flips)
    if not shown:
        return
    figure, axes = panels(len(shown), columns=_SHOWN, size=(2.35, 2.7), gap=(0.2, 0.55))
    for ax, (policy, row) in zip(axes, shown, strict=True):
        candidate = row["candidate"]
        space = PixelSpace.under(settings.threat, policy, len(candidate))
        painted = newest_screen(space.apply(row["frame"], candidate[None])[0], space.colour)
        ax.imshow(painted, interpolation="none")
        rows, columns = space.centres(candidate).T
        ax.scatter(columns, rows, s=130, facecolors="none", edgecolors=COLOURS[4], linewidths=1.5, clip_on=False)
        before, after = (f"{policy.action_names[p.argmax()]} {p.max():.0%}" for p in (row["clean"], row["seen"]))
        ax.set_title(f"{policy.label}, step {row['step']}\n{before} to {after}", fontsize=7)
        ax.set_axis_off()
    caption = "Attacked frames with their pixels ringed, and the greedy action before and after."
    yield Picture("examples", caption, figure)


def with_parameters(results: Results, rows: list[Row]) -> list[Row]:
    """The rows with `label`, `init_label` and columns such as `optimizer.population`, where the run has any."""
    for field, (setting, label_column) in _FIELDS.items():
        labels = user_labels(results.folder.manifest, setting)
        chosen, parameters = _parameters(results, field)
        for row in rows:
            if labels:
                row[label_column] = labels.get(row[field])
            for parameter in chosen:
                value = parameters[row["contestant"]].get(parameter)
                if not isinstance(value, str | int | float | None):
                    value = object_label(value) or json.dumps(value, default=str)
                row[f"{field}.{parameter}"] = value
    return rows


def _parameters(results: Results, field: str) -> tuple[list[str], list[Mapping[str, object]]]:
    """The names of a component's parameters that were set, and each contestant's values, defaults included."""
    manifest = results.folder.manifest
    chosen: list[str] = []
    everyones: list[Mapping[str, object]] = []
    for c, key in enumerate(manifest.contestants):
        resolved = manifest.identities[c].parts.get(field, {}).get("parameters")
        try:
            typed = parse_spec(str(key[field]).partition("#")[0])[1]
        except ValueError:  # an object's own way to print itself
            typed = {}
        chosen += typed
        everyones.append(typed | resolved if isinstance(resolved, dict) else typed)
    return list(dict.fromkeys(chosen)), everyones


def effects(
    rows: list[Row], titled: Callable[[Row], str], measure: str, axis: str, styles: ContestantStyles
) -> Iterator[Picture]:
    """The measure against each parameter that takes several values, if there is one. Each point is a contestant."""
    sweeps = [(group[0], sweep) for group in groups(rows) if group[0]["rank"] for sweep in _sweeps(group)]
    if not sweeps:
        return
    names = {row["contestant"]: name(row) for row in rows}
    figure, axes = panels(min(len(sweeps), _MOST_PANELS), size=(3.4, 3.0), gap=(0.8, 1.0))
    rivals: dict[str, Artist] = {}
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
                contestant = names[row["contestant"]]
                style = styles.style(contestant, linestyle="-", markevery=[1], markersize=5)
                tag(ax.plot([x] * 3, spanned(row, measure), **style)[0], contestant)
        ax.set_xticks(range(len(values)), [str(value) for value in values], rotation=0 if numeric else 20)
        ax.set(xlabel=column.partition(".")[2], ylabel=axis, xlim=(-0.4, len(values) - 0.6))
        rivals |= _mark_rival(ax, [row for line in lines.values() for row in line], styles)
        entitle(ax, f"{method} on {titled(first)}")
        if any(lines) and len(lines) <= len(DASHES):
            ax.set_ymargin(0.2)
            ax.legend(fontsize=7, loc="upper center", ncols=2, borderaxespad=0)
    legend(figure, rivals)
    caption = "The effect of each parameter, with 95% intervals over episodes."
    yield Picture("parameters", caption + first_panels(sweeps, _MOST_PANELS), figure, pickable=True)


def _mark_rival(ax: Axes, rows: list[Row], styles: ContestantStyles) -> dict[str, Artist]:
    """Draw the AUC of the fair rival, if these newcomers to a suite share one, and return its entry for a legend."""
    rival = rows[0].get("rival")
    if rival not in styles.names or any(row["rival"] != rival for row in rows):
        return {}
    level = rows[0]["area"] - rows[0]["rival_area_difference"]
    line = ax.axhline(level, color=styles.colours[rival], linewidth=0.9, linestyle=DASHES[1])
    tag(line, rival)
    return {f"rival: {rival}": line}


def _sweeps(group: list[Row]) -> Iterator[tuple[str, str, dict[str, list[Row]]]]:
    """Each method and parameter column that varies, with the lines of rows that differ in nothing else."""
    columns = [column for column in group[0] if column.partition(".")[0] in _FIELDS and "." in column]
    rows = [row | {field: str(row[field]).partition("(")[0].partition("#")[0] for field in _FIELDS} for row in group]
    for column in columns:
        field = column.partition(".")[0]
        for variants in grouped((row for row in rows if row[column] is not None), [field]):
            others = [key for key in (*_FIELDS, "trigger", *columns) if key != column and _varies(variants, key)]
            lines = {}
            for line in grouped(sorted(variants, key=lambda row: row["contestant"]), others):
                if _varies(line, column):
                    words = [f"{key.rpartition('.')[2]}={line[0][key]}" for key in others if line[0][key] is not None]
                    lines[", ".join(words)] = line
            if lines:
                yield variants[0][field], column, lines


def _varies(rows: list[Row], key: str) -> bool:
    return len({row.get(key) for row in rows}) > 1
