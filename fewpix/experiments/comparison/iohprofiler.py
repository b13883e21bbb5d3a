"""Search traces in IOHprofiler's format: a folder per contestant, a function per policy, a dimension of 3n.

A run is a search, and an instance is a frame, numbered 1 + episode x `max_steps` + step for all contestants alike. With
the default objective, a value above 0 is a success.
"""

import json
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...analysis.rows import Row
from ...runs.folder import Table
from ..results import Results
from ..summaries.contestants import name
from .settings import Comparison

_COLUMNS = ("search", "step", "queries", "candidate", "query", "value")


def files(results: Results, rows: list[Row], settings: Comparison) -> Iterator[tuple[str, str]]:
    """Yield the relative path and text of each IOHprofiler file. A search is a run, and a frame an instance.

    An instance's number comes from its episode and step alone, so it names the same frame in every run of a suite.
    """
    contestants, names = results.contestants, {row["contestant"]: name(row) for row in rows}
    algorithms: dict[str, str] = {}
    runs: dict[tuple[str, int], dict[int, list[tuple[dict[str, object], str]]]] = {}
    searches_of, traces_of = _by_unit(results.searches), _by_unit(results.traces)
    for p, episode, c in results.finished:
        if contestants[c]["access"] == "black-box":
            unit = results.labels[p], episode, c
            algorithm, first_instance = names[c], episode * settings.step_cap()
            algorithms.setdefault(algorithm, f"{len(algorithms)}-{_slug(algorithm)}")
            sizes = runs.setdefault((algorithm, p), {})
            searches = sizes.setdefault(3 * int(contestants[c]["pixels"] or 0), [])
            if unit in traces_of:
                searches.extend(_runs(searches_of[unit], traces_of[unit], first_instance))
    for (algorithm, p), sizes in runs.items():
        folder, function = algorithms[algorithm], f"f{p + 1}_{_slug(results.labels[p])}"
        scenarios = []
        for dimension, searches in sizes.items():
            if searches:
                path = f"data_{function}/IOHprofiler_f{p + 1}_DIM{dimension}.dat"
                scenarios.append({"dimension": dimension, "path": path, "runs": [entry for entry, _ in searches]})
                yield f"{folder}/{path}", "".join(lines for _, lines in searches)
        index = {
            "version": "0.4.2",
            "suite": "fewpix",
            "function_id": p + 1,
            "function_name": results.labels[p],
            "maximization": True,
            "algorithm": {"name": algorithm, "info": "fewpix"},
            "attributes": ["evaluations", "raw_y"],
            "scenarios": scenarios,
        }
        if scenarios:
            yield f"{folder}/IOHprofiler_{function}.json", json.dumps(index)


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:40]


def _by_unit(table: pd.DataFrame) -> dict[object, Table]:
    """The rows of each policy, episode and contestant."""
    columns = {key: table[key].to_numpy() for key in _COLUMNS if key in table}
    units = table.groupby(["policy", "episode", "contestant"]).indices
    return {unit: {key: column[rows] for key, column in columns.items()} for unit, rows in units.items()}


def _runs(searches: Table, traces: Table, first_instance: int) -> Iterator[tuple[dict[str, object], str]]:
    edges = np.searchsorted(traces["search"], np.arange(len(searches["step"]) + 1))
    for i in np.flatnonzero(np.diff(edges)):
        at, to = (traces[key][edges[i] : edges[i + 1]].tolist() for key in ("query", "value"))
        spent = int(searches["queries"][i])
        best = {"evals": at[-1], "y": to[-1], "x": searches["candidate"][i].ravel().tolist()}
        # Readers take the last line for the run's length. Records keep improvements only, so it repeats the best.
        points = dict(zip(at, to, strict=True)) | {spent: to[-1]}
        lines = "evaluations raw_y\n" + "".join(f"{query} {value:.10f}\n" for query, value in points.items())
        instance = 1 + (first_instance + int(searches["step"][i])) % 65_535  # iohinspector holds it in 16 bits
        yield {"instance": instance, "evals": spent, "best": best}, lines
