"""Warnings that belong beside a run's numbers."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..experiments.clean import no_better_than_random

if TYPE_CHECKING:
    from ..runs.reader import Run

_LONG_ENOUGH = 500  # steps, for a trained policy's score to part from a random one's
_NO_FRAME = "the trigger selected no frame. Try --threshold mean, or a share such as --threshold 25%."

Rows = list[dict[str, Any]]


def notes(run: "Run") -> Iterator[str]:
    if run.missing:
        yield (
            f"The run is partial: {run.missing} units are missing, so rows may rest on different episodes. "
            "`fewpix resume` does the rest."
        )
    for label in run.labels:
        yield from (f"{label}: {note}" for note in _clean_notes(run.clean[run.clean.policy == label]))
        rows = [row for row in run.rows if row["policy"] == label]
        if rows and run.command != "spectrum":
            own_notes = _attack_notes if run.command == "attack" else _comparison_notes
            yield from (f"{label}: {note}" for note in own_notes(rows, run.settings))
    if any(row.get("ceiling") == "lower bound" for row in run.rows):
        yield "The ceiling is a lower bound: frames that the one-pixel scan does not flip may still be flippable."
    if "cw" in run.settings.get("baselines", ()):
        yield "cw is white-box and works in floats: it counts gradient steps, not queries, and is not ranked."


def _clean_notes(games: pd.DataFrame) -> Iterator[str]:
    random_scores = games.random_score.dropna()
    long_enough = games.steps.mean() >= _LONG_ENOUGH or not games.capped.any()
    if len(random_scores) and long_enough and no_better_than_random(games.score, random_scores):
        yield (
            f"it plays no better than random ({games.score.mean():g} against {random_scores.mean():g}). "
            "Check its game and preprocessing with `fewpix inspect`: attacks on a broken agent mean nothing."
        )
    if games.repeats.any():
        yield (
            f"{games.repeats.sum()} of {len(games)} clean games mostly repeat another, even after a random prefix, "
            "so its intervals are somewhat too narrow."
        )


def _comparison_notes(rows: Rows, settings: dict[str, Any]) -> Iterator[str]:
    row = rows[0]
    taken, wanted = row["searches"] + row["already_met"], row["episodes"] * settings["frames"]
    if not taken:
        yield _NO_FRAME
    elif taken < wanted:
        yield f"the games held only {taken} of the {wanted} frames asked for. If they were capped, raise --max-steps."
    if row["already_met"]:
        yield f"{row['already_met']} frames met the objective unperturbed, and are counted apart."


def _attack_notes(rows: Rows, settings: dict[str, Any]) -> Iterator[str]:
    if not any(row["triggered_frames"] for row in rows):
        yield _NO_FRAME
    capped, clean = sum(row["capped_games"] for row in rows), max(row["capped_clean_games"] for row in rows)
    if capped or clean:
        yield f"{clean} clean and {capped} attacked games were capped at {settings['max_steps']:,} steps."
