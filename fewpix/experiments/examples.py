"""The example frames of a report."""

from collections.abc import Iterator
from typing import Any

from ..report.drawing import COLOURS, Picture, panels
from ..runs.manifest import PolicyEntry
from .methods import pixel_space
from .results import Results
from .search_records import Example
from .searching import SearchExperiment

_SHOWN = 4


def stored_examples(results: Results) -> list[tuple[PolicyEntry, dict[str, Any]]]:
    """A few rows of the units' "example" tables, from different episodes and spread over the policies."""
    found = {}
    for place, record in results.records("example"):
        table = record.tables.get("example", {})
        if len(table.get("step", ())) and place.episode < _SHOWN:
            row = {key: column[0] for key, column in table.items()}
            found[place.policy, place.episode] = results.policies[place.policy], row
    return list(found.values())[:: max(len(found) // _SHOWN, 1)][:_SHOWN]


def attacked_frames(results: Results, settings: SearchExperiment) -> Iterator[Picture]:
    """A few flips: the newest frame of the stack, painted, with the pixels ringed."""
    shown = stored_examples(results)
    if not shown:
        return
    figure, axes = panels(len(shown), columns=_SHOWN, size=(2.5, 2.9))
    for ax, (policy, row) in zip(axes, shown, strict=True):
        example = Example(**row)
        space = pixel_space(settings, policy.input_shape, len(example.candidate))
        painted = space.apply(example.frame, example.candidate[None])[0, -1]
        ax.imshow(painted, cmap="gray", vmin=0, vmax=255, interpolation="none")
        rows, columns = example.candidate[:, 0], example.candidate[:, 1]
        ax.scatter(columns, rows, s=130, facecolors="none", edgecolors=COLOURS[4], linewidths=1.5, clip_on=False)
        before, after = (
            f"{policy.action_names[own.argmax()]} {own.max():.0%}" for own in (example.clean, example.seen)
        )
        ax.set_title(f"{policy.label}, step {example.step}\n{before} to {after}", fontsize=8)
        ax.set_axis_off()
    yield Picture(
        "examples", "Attacked frames with their pixels ringed, and the greedy action before and after.", figure
    )
