"""A suite run's own copy of the stored results. Its ranking then stays as it was, whatever a later fewpix stores."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from ....analysis.rows import Row
from ....runs.identity import Identity
from ....runs.manifest import Key
from ....runs.records import Record
from ...results import Results, with_whole_pixels
from . import Suite, stored_results

ATTACHMENT = "rivals"


@dataclass(frozen=True)
class Rival:
    """A stored contestant at one size. The other fields are those of its StoredResults."""

    key: Key
    parts: dict[str, Identity]
    versions: dict[str, str]
    l2: dict[str, float]


@dataclass(frozen=True)
class _Facts:
    """`tuning` says for each agent, by name, whether its game is a tuning game."""

    tuning: dict[str, bool]
    rivals: list[Rival]


def snapshot(suite: Suite) -> Record:
    """The stored results on all of the suite's agents. A contestant that lacks one of them is left out."""
    agents = [suite.agent(name) for name in suite.agents]
    frames = [
        (a, e, step) for a, own in enumerate(agents) for e, game in enumerate(own.episodes) for step in game.frames
    ]
    rivals, costs = [], []
    for stored in stored_results():
        for pixels, by_agent in stored.costs.items():
            if by_agent.keys() >= set(suite.agents):
                access = "black-box" if pixels else "white-box"
                key: Key = {
                    "access": access,
                    "optimizer": stored.optimizer,
                    "init": stored.init,
                    "pixels": pixels or None,
                }
                rivals.append(Rival(key, stored.parts, stored.versions, stored.l2))
                costs.append([cost for name in suite.agents for episode in by_agent[name] for cost in episode])
    table = dict(zip(("agent", "episode", "step"), np.transpose(frames), strict=True))
    table["costs"] = np.array(costs, np.int32).reshape(len(rivals), len(frames)).T
    return Record(asdict(_Facts({own.name: own.tuning for own in agents}, rivals)), {"frames": table})


class Rivals:
    """Those that stand beside a run's own contestants. A run that is on no suite has none.

    Attributes:
        by_number: each under its contestant's number, which follows those of the run's own.
        tuning: the labels of the run's policies whose games are tuning games.
    """

    def __init__(self, results: Results) -> None:
        self.by_number: dict[int, Rival] = {}
        self.tuning: set[str] = set()
        self._labels = {policy.name: policy.label for policy in results.policies}
        if ATTACHMENT not in results.folder.manifest.attachments or not results.folder.has(ATTACHMENT):
            return
        record, settings = results.folder.read(ATTACHMENT), results.folder.manifest.settings
        facts, self._frames = record.facts_as(_Facts), record.tables["frames"]
        self._names, self._first = list(facts.tuning), len(results.contestants)
        self.tuning = {label for name, label in self._labels.items() if facts.tuning[name]}
        run_again = [key for key in results.contestants if not settings["train_episodes"] or not key["pixels"]]
        sizes = [None, *np.ravel(settings["pixels"]).tolist()]  # type: ignore[call-overload]
        for number, rival in enumerate(facts.rivals, self._first):
            if rival.key["pixels"] in sizes and rival.key not in run_again:
                self.by_number[number] = rival

    def rows(self) -> list[Row]:
        """The start of each one's row for each policy."""
        return [
            {"policy": label, "optimizer": rival.key["optimizer"]}
            | rival.key
            | {"contestant": number, "l2": rival.l2.get(name)}
            for name, label in self._labels.items()
            for number, rival in self.by_number.items()
        ]

    def searches(self) -> pd.DataFrame:
        """Those columns of a run's searches that are stored."""
        frames = pd.DataFrame({name: self._frames[name] for name in ("episode", "step")})
        frames["policy"] = np.array([self._labels.get(name) for name in self._names])[self._frames["agent"]]
        frames["search"] = frames.groupby(["policy", "episode"]).cumcount()
        wanted, numbers = frames.policy.notna().to_numpy(), np.array(list(self.by_number), np.int64)
        costs = self._frames["costs"][wanted][:, numbers - self._first].T.ravel()
        keys = with_whole_pixels(pd.DataFrame([rival.key for rival in self.by_number.values()])).assign(
            contestant=numbers
        )
        table = keys.merge(frames[wanted].astype({"search": np.int64}), how="cross")
        return table.assign(success=costs > 0, first_success=costs.clip(0), queries=abs(costs), already_met=False)
