"""Warnings that belong beside a run's numbers."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..experiments.clean import no_better_than_random

if TYPE_CHECKING:
    from ..runs.reader import Run

_LONG_ENOUGH = 500  # steps, for a trained policy's score to part from a random one's


def notes(run: "Run") -> Iterator[str]:
    if run.missing:
        yield f"The run is partial: {run.missing} units are missing, so rows may rest on different episodes. `fewpix resume` does the rest."
    for label, games in run.clean.groupby("policy", sort=False):
        random_scores = games.random_score.dropna()
        long_enough = games.steps.mean() >= _LONG_ENOUGH or not games.capped.any()
        if len(random_scores) and long_enough and no_better_than_random(games.score, random_scores):
            yield (
                f"{label} plays no better than random ({games.score.mean():g} against {random_scores.mean():g}). "
                "Check its game and preprocessing with `fewpix inspect`: attacks on a broken agent mean nothing."
            )
        if games.repeats.any():
            yield (
                f"{label}: {games.repeats.sum()} of {len(games)} clean games mostly repeat another, even after a random "
                "prefix, so its intervals are too narrow."
            )
    if run.command == "compare-optimizers":
        yield from _comparison_notes(run)
    elif run.command == "attack":
        yield from _attack_notes(run)
    if any(row["access"] == "white-box" for row in run.rows) and run.command != "spectrum":
        yield "cw is white-box and works in floats: it counts gradient steps, not queries, and is not ranked."


def _per_policy(run: "Run") -> Iterator[tuple[str, list[dict[str, Any]]]]:
    for label in run.labels:
        if rows := [row for row in run.rows if row["policy"] == label]:
            yield label, rows


def _comparison_notes(run: "Run") -> Iterator[str]:
    for label, (row, *_) in _per_policy(run):
        taken, wanted = row["searches"] + row["already_met"], row["episodes"] * run.settings["frames"]
        if not taken:
            yield f"{label}: the trigger selected no frame. Try --threshold mean, or a share such as --threshold 25%."
        elif taken < wanted:
            yield f"{label}: the trigger selected only {taken} of the {wanted} frames asked for. Raise --max-steps if games were cut short."
        if row["already_met"]:
            yield f"{label}: {row['already_met']} frames met the objective unperturbed, and are counted apart."
    if any(row.get("ceiling") == "lower bound" for row in run.rows):
        yield "The ceiling is a lower bound: frames that the one-pixel scan does not flip may still be flippable."


def _attack_notes(run: "Run") -> Iterator[str]:
    for label, rows in _per_policy(run):
        if not any(row["triggered_frames"] for row in rows):
            yield f"{label}: the trigger selected no frame. Try --threshold mean, or a share such as --threshold 25%."
        capped, clean = (
            sum(row["capped_games"] for row in rows),
            max(row["capped_clean_games"] for row in rows),
        )
        if capped or clean:
            yield f"{label}: {clean} clean and {capped} attacked games were capped at {run.settings['max_steps']:,} steps."
