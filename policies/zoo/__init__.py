"""Public agents that can be fetched by name. This module imports nothing heavy, so that listing them is quick."""

import csv
import functools
from dataclasses import dataclass
from importlib.resources import files

_TRAINED_WITH: dict[str, dict[str, object]] = {"pong-ddqn": {"sticky": 0.25, "max_pool": False}}


@dataclass(frozen=True, kw_only=True)
class Agent:
    """One row of agents.tsv.

    Attributes:
        repository, commit, path: where it lies on GitHub.
        git_blob_sha1: git's id of the file.
        sha256: known only for the agents that we have had in hand.
        file: its place in the folder named by FEWPIX_CHECKPOINTS.
    """

    name: str
    game: str
    licence: str
    repository: str
    commit: str
    path: str
    git_blob_sha1: str
    sha256: str | None
    file: str | None

    @property
    def loaded(self) -> bool:
        """Whether the agent's file is known to load in fewpix."""
        return self.sha256 is not None

    @property
    def trained_with(self) -> dict[str, object]:
        """The agent's preprocessing options that differ from the defaults."""
        return _TRAINED_WITH.get(self.name, {})


@functools.cache
def agents() -> dict[str, Agent]:
    """Return every zoo agent, by name."""
    found = {}
    for row in csv.DictReader(files(__name__).joinpath("agents.tsv").read_text().splitlines(), delimiter="\t"):
        sha256, file = (None if value == "-" else value for value in (row.pop("sha256"), row.pop("file")))
        found[row["name"]] = Agent(**row, sha256=sha256, file=file)
    return found


def catalogue() -> list[dict[str, object]]:
    """What `fewpix list` shows of each agent."""
    return [
        {"name": f"zoo:{agent.name}", "game": agent.game, "licence": agent.licence, "loaded": agent.loaded}
        for agent in agents().values()
    ]
