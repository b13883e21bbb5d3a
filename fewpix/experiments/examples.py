"""The example frames of a report."""

from collections.abc import Iterator

from ..analysis.rows import Row
from ..report.drawing import COLOURS, Picture, panels
from ..runs.manifest import PolicyEntry
from .methods import pixel_space
from .results import Results
from .search_records import Example
from .searching import SearchExperiment

_SHOWN = 4


def stored_examples(results: Results) -> list[tuple[PolicyEntry, Row]]:
    """The rows of the first few episodes' "example" tables, with their policies."""
    found = []
    for place in results.finished:
        table = results.record(place, "example").tables.get("example", {}) if place.episode < _SHOWN else {}
        if len(table.get("step", ())):
            found.append(
                (
                    results.policies[place.policy],
                    {key: column[0] for key, column in table.items()} | {"episode": place.episode},
                )
            )
    return found


def spread(examples: list[tuple[PolicyEntry, Row]]) -> list[tuple[PolicyEntry, Row]]:
    """A few of them, from different episodes and spread over the policies."""
    last = list({(policy.label, row["episode"]): (policy, row) for policy, row in examples}.values())
    return last[:: max(len(last) // _SHOWN, 1)][:_SHOWN]


def _flip(row: Row) -> Example:
    return Example(row["frame"], row["candidate"], row["clean"], row["seen"], row["step"])


def attacked_frames(results: Results, settings: SearchExperiment) -> Iterator[Picture]:
    """A few flips: the newest frame of the stack, painted, with the pixels ringed."""
    flips = stored_examples(results)
    shown = spread([(own, row) for own, row in flips if _flip(row).turns_the_joystick(own.action_names)] or flips)
    if not shown:
        return
    figure, axes = panels(len(shown), columns=_SHOWN, size=(2.35, 2.7), gap=(0.2, 0.55))
    for ax, (policy, row) in zip(axes, shown, strict=True):
        example = _flip(row)
        space = pixel_space(settings, policy.input_shape, len(example.candidate))
        painted = space.apply(example.frame, example.candidate[None])[0, -1]
        ax.imshow(painted, cmap="gray", vmin=0, vmax=255, interpolation="none")
        rows, columns = example.candidate[:, 0], example.candidate[:, 1]
        ax.scatter(columns, rows, s=130, facecolors="none", edgecolors=COLOURS[4], linewidths=1.5, clip_on=False)
        before, after = (
            f"{policy.action_names[own.argmax()]} {own.max():.0%}" for own in (example.clean, example.seen)
        )
        ax.set_title(f"{policy.label}, step {example.step}\n{before} to {after}", fontsize=7)
        ax.set_axis_off()
    yield Picture(
        "examples", "Attacked frames with their pixels ringed, and the greedy action before and after.", figure
    )
