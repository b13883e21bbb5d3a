"""Warnings that belong beside a run's numbers."""

from collections.abc import Iterator

import pandas as pd

from ..analysis.rows import Row
from ..components.describing import object_label
from ..games.random_play import no_better_than_random
from .kind import Kind
from .results import Results
from .settings import Settings

_LONG_ENOUGH = 500  # steps, for a trained policy's score to part from a random one's


def notes(results: Results, kind: Kind[Settings], rows: list[Row]) -> Iterator[str]:
    """Those that hold for any kind of experiment, and the kind's own."""
    if results.missing:
        yield (
            f"The run is partial: it lacks {results.missing} of its games, so rows may rest on different episodes. "
            f"`{results.folder.resume_command()}` does the rest."
        )
    yield from results.folder.manifest.notes
    for label in results.labels:
        yield from (f"{label}: {note}" for note in _clean_notes(results.clean[results.clean.policy == label]))
        if own := [row for row in rows if row["policy"] == label]:
            yield from (f"{label}: {note}" for note in kind.policy_notes(own))
    if defence := results.folder.manifest.settings.get("defence"):
        yield f"Every agent is behind the defence {object_label(defence) or defence}, in its clean games too."
    if results.folder.manifest.settings.get("surface") == "screen":
        yield "The pixels are those of the 210 x 160 screen, before it is shrunk."
    yield from kind.notes(rows)


def _clean_notes(games: pd.DataFrame) -> Iterator[str]:
    random_scores = games.random_score.dropna()
    long_enough = games.steps.mean() >= _LONG_ENOUGH or not games.capped.any()
    if len(random_scores) and long_enough and no_better_than_random(games.score, random_scores):
        yield (
            f"it plays no better than random ({games.score.mean():g} against {random_scores.mean():g}). "
            "Check its game and preprocessing with `fewpix inspect`: attacks on a broken agent mean nothing."
        )
    if not games.repeatable.dropna().all():
        yield (
            "its environment gave another game for the same seed and actions. So paired games differ before any "
            "attack, and the run cannot be repeated. Draw all its random numbers from the seed given to reset."
        )
    if games.repeats.any():
        yield (
            f"{games.repeats.sum()} of {len(games)} clean games mostly repeat another, even after a random prefix, "
            "so its intervals are somewhat too narrow."
        )
