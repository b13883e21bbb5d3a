"""The benchmark suites, as data: fixed agents, games and settings, and the stored results of the built-in methods.

`NAME.json` is a suite. `agents/` has each agent's games, and `results/` has a file for each stored contestant.
`python -m benchmarks.suites` makes them.
"""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from ....games.base import Start
from ....runs.identity import Identity

FOLDER = Path(__file__).parent

Data = TypeVar("Data")

_reader = functools.cache(TypeAdapter)


@dataclass(frozen=True, kw_only=True)
class StoredGame:
    """A clean game. It holds no frame: the emulator makes those again.

    Attributes:
        actions: one digit of base 36 for each step.
        frames: for each step that is attacked, the CRC-32 of its frame.
    """

    start: Start
    actions: str
    frames: dict[int, int]


@dataclass(frozen=True, kw_only=True)
class SuiteAgent:
    """An agent and its games.

    Attributes:
        ref: what loads it.
        probe: its probabilities for a fixed frame of noise, which show that it was read in the same way.
        tuning: whether the built-in methods were tuned on its game.
    """

    ref: str
    name: str
    sha256: str | None
    probe: list[float]
    tuning: bool
    episodes: list[StoredGame]
    training: list[StoredGame]


@dataclass(frozen=True, kw_only=True)
class Suite:
    """Any change to its settings, its agents or their games raises its version.

    Attributes:
        settings: of a comparison. Those that it leaves out have their defaults.
        agents: their names.
    """

    name: str
    version: int
    settings: dict[str, object]
    agents: list[str]

    @staticmethod
    def named(name: str) -> "Suite":
        """One that comes with fewpix."""
        return _read(Suite, FOLDER / f"{name}.json")

    def agent(self, name: str) -> SuiteAgent:
        """One of its agents."""
        return _read(SuiteAgent, agent_file(name))


@dataclass(frozen=True, kw_only=True)
class StoredResults:
    """One contestant's searches: all that a ranking needs.

    Attributes:
        parts: the identity of its optimizer and initializer, which shows when it has gone stale.
        versions: of the packages that it ran with.
        games: by agent, a hash of the games and settings that it ran on.
        costs: by size (0 for the white-box baseline) and agent, each episode's searches. A search is the queries up
            to its first success, or minus all its queries if it failed.
        l2: for the white-box baseline, by agent, the median L2 norm of its successes.
    """

    optimizer: str
    init: str | None
    parts: dict[str, Identity]
    versions: dict[str, str]
    games: dict[str, str]
    costs: dict[int, dict[str, list[list[int]]]]
    l2: dict[str, float]


def agent_file(name: str) -> Path:
    """Where an agent's games are."""
    return FOLDER / "agents" / f"{name.replace(':', '-')}.json"


def stored_results() -> list[StoredResults]:
    """Every stored contestant, on the agents of all suites."""
    return [_read(StoredResults, path) for path in sorted((FOLDER / "results").glob("*.json"))]


def _read(kind: type[Data], path: Path) -> Data:
    return _reader(kind).validate_python(json.loads(path.read_bytes()))  # type: ignore[arg-type]
