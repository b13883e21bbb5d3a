"""Search results as the tables of a stored record."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Frames, Ints
from ..initializers import HISTORY, PastSearch
from ..objectives import directions
from ..problem import Evaluations
from ..runs.folder import Table
from ..search import SearchResult

_SCALARS = {
    **dict.fromkeys(("step", "queries", "distinct_queries", "first_success", "clean_action", "action", "l0"), np.int64),
    **dict.fromkeys(("success", "flipped", "already_met", "start_succeeded", "gave_up"), np.bool_),
    **dict.fromkeys(("value", "l2", "linf"), np.float64),
    **dict.fromkeys(("seconds", "policy_seconds", "optimizer_seconds", "success_seconds"), np.float64),
}


def scalar_table(results: Sequence[SearchResult]) -> Table:
    """A table with one row per search, of its scalar results."""
    table: Table = {key: np.array([getattr(result, key) for result in results], kind) for key, kind in _SCALARS.items()}
    if any(result.hypervolume is not None for result in results):
        table["hypervolume"] = np.array([result.hypervolume for result in results], np.float64)
    if any(result.gradients for result in results):
        table["gradients"] = np.array([result.gradients for result in results], np.int64)
    return table


def search_table(results: Sequence[SearchResult], action_names: Sequence[str]) -> Table:
    """The scalar table with each search's arrays too. Where no pixels were searched for, the candidate is all -1."""
    table = scalar_table(results)
    joystick = directions(action_names)
    table["direction_flipped"] = joystick[table["action"]] != joystick[table["clean_action"]]
    table["probabilities"] = np.array([r.probabilities for r in results], np.float32).reshape(-1, len(action_names))
    for key, filler in (("candidate", -1), ("changes", 0)):
        arrays = [getattr(result, key) for result in results]
        shape = next((array.shape for array in arrays if array is not None), (0, 3))
        filled = [np.full(shape, filler) if array is None else array for array in arrays]
        table[key] = np.array(filled, np.int32).reshape(len(results), *shape)
    return table


def trace_table(results: Sequence[SearchResult]) -> Table:
    """One row per improvement. `search` is the row of its search in the search table."""
    return {
        "search": np.repeat(np.arange(len(results)), [len(result.improved_at) for result in results]),
        "query": np.concatenate([np.empty(0, np.int64), *(result.improved_at for result in results)]),
        "value": np.concatenate([np.empty(0), *(result.improved_to for result in results)]),
    }


def start_table(
    results: Sequence[SearchResult], sources: Sequence[SearchResult], trained: Sequence[PastSearch]
) -> Table:
    """One row per start that an initializer proposed, at its `position` in the list, counted from 1.

    A start after the first success is scored but not `charged`. Its source is the search in the initializer's history
    whose best candidate is nearest, and of those the latest: at a mean `distance` in rows plus columns, and `age`
    steps ago. A source in a training game has no age.

    Args:
        sources: for each result, the search that then joined the history: itself, unless the history is shared.
        trained: the history with which the game began.
    """
    history = deque(((np.nan, past.candidate) for past in trained), maxlen=HISTORY)
    parts = []
    for search, (result, source) in enumerate(zip(results, sources, strict=True)):
        if (starts := result.starts) is not None:
            count, position = len(starts), np.arange(1, len(starts) + 1)
            source_step, distance = _nearest(starts.candidates, history)
            parts.append(
                {"search": np.full(count, search), "step": np.full(count, result.step), "position": position}
                | {"candidate": starts.candidates.astype(np.int32), "value": starts.values, "success": starts.success}
                | {"charged": position <= result.queries, "age": result.step - source_step, "distance": distance}
            )
        if source.candidate is not None:
            history.append((source.step, source.candidate))
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]} if parts else {}


def _nearest(starts: Ints, history: Sequence[tuple[float, Ints]]) -> tuple[Floats, Floats]:
    """For starts `[k, n, 3]`, the step of the latest nearest candidate in the history and its distance; NaN if none."""
    if not history:
        return np.full(len(starts), np.nan), np.full(len(starts), np.nan)
    steps, candidates = zip(*reversed(history), strict=True)
    distances = np.abs(starts[:, None] - np.array(candidates))[..., :2].sum(axis=3).mean(axis=2)
    return np.array(steps, float)[distances.argmin(axis=1)], distances.min(axis=1)


def front_table(results: Sequence[SearchResult]) -> Table:
    """One row per point of a Pareto front; nothing with one objective."""
    fronts = {index: result.front for index, result in enumerate(results) if result.front is not None}
    if not fronts:
        return {}
    points = Evaluations.join(list(fronts.values()))
    search = np.repeat(list(fronts), list(map(len, fronts.values())))
    return {
        "search": search,
        "step": np.array([result.step for result in results])[search],
        "candidate": points.candidates.astype(np.int32),
        "all_values": points.all_values,
        "success": points.success,
    }


def step_table(actions: Sequence[int], clean: Sequence[Floats], seen: Sequence[Floats]) -> Table:
    """One row per step of an attacked game: its action, and the probabilities without and with the attack."""
    probabilities = {"probabilities": np.array(clean, np.float32), "seen": np.array(seen, np.float32)}
    return {"action": np.array(actions, np.int16), **probabilities}


def turns_joystick(clean: Floats, seen: Floats, action_names: Sequence[str]) -> bool:
    """Whether the greedy actions of two sets of probabilities differ in direction, and not only in the button."""
    before, after = directions(action_names)[[clean.argmax(), seen.argmax()]]
    return bool(before != after)


class BestExample:
    """Keeps the latest flip that turns the joystick or, while there is none, the latest flip."""

    def __init__(self, action_names: Sequence[str]) -> None:
        self._names = action_names
        self._latest: dict[bool, dict[str, object]] = {}

    def offer(self, frame: Frames, result: SearchResult) -> None:
        """Consider a finished search on this frame as the example."""
        if result.flipped and result.candidate is not None:
            self._latest[turns_joystick(result.clean, result.probabilities, self._names)] = {
                "frame": frame,
                "candidate": result.candidate,
                "clean": result.clean,
                "seen": result.probabilities,
                "step": result.step,
            }

    def table(self) -> Table:
        """The example as a table of one row, or an empty table if no search flipped the action."""
        example = self._latest.get(True) or self._latest.get(False, {})
        return {key: np.asarray(value)[None] for key, value in example.items()}
