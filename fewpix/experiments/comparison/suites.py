"""The benchmark suites: fixed agents, games and settings, and the stored results of the built-in methods.

In `fewpix/suites/`, `NAME.json` is a suite. In its folder, `agents/` has each agent's games, and `results/` has a file
for each stored contestant. A run keeps its own copy of those results, so no later release changes its ranking.

A game is stored as its start, actions and frame checksums, so the emulator recreates the same frames everywhere and no
game images are shipped. A run stops if a frame or an agent's SHA-256 does not match. No attacked frame occurs earlier,
or in a training episode. Episodes beyond the sixth are played locally, so their frames may have occurred before.

Each optimizer's best initializer was chosen by AUC on other episodes of one agent per tuning game. `nevergrad-lengler`
and `shrink` are not stored, since here they equal `nevergrad` and `recall`, and nor are the audit's `scan`, `adjacent`
and `mimic`. `optuna` and `optuna-cma` are slow, and are stored only for `quick`, without starts. Stored results have no
times, positions or values, so they are absent from the figures of those.
"""

import functools
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from ...analysis.costs import area
from ...analysis.rows import Row
from ...arrays import Floats, Ints
from ...errors import FewpixError
from ...games.base import Start
from ...runs.folder import Record
from ...runs.manifest import ContestantIdentity, Identity, Key, Manifest, PolicyEntry, same_answers, training_episodes
from ...triggers import entropy
from ..agents import Agent
from ..clean_games import Script
from ..contestants import Contestant
from ..results import Results, with_whole_pixels

FOLDER = Path(__file__).parents[2] / "suites"

Data = TypeVar("Data")

_reader = functools.cache(TypeAdapter)
ATTACHMENT = "rivals"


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
        probe: its log-probabilities on fixed frames of its game, which show that it was read in the same way.
        tuning: whether the built-in methods were tuned on its game.
        entry: what a run stores about it, apart from the probe. With this, the stored ranking loads no agent.
        repeats: how many of its episodes mostly repeat an earlier one.
    """

    ref: str
    name: str
    sha256: str | None
    probe: list[float]
    tuning: bool
    entry: PolicyEntry
    repeats: int
    episodes: list[StoredGame]
    training: list[StoredGame]


@dataclass(frozen=True, kw_only=True)
class Suite:
    """A benchmark suite. Any change to its settings, its agents or their games raises its version.

    Attributes:
        settings: of a comparison. Those that it leaves out have their defaults.
        agents: their names.
        folder: where its games and results are. Suites with the same settings and frames share one.
        consecutive: whether an episode's attacked frames follow each other. If not, they are evenly spread.
    """

    name: str
    version: int
    settings: dict[str, object]
    agents: list[str]
    folder: str = "."
    consecutive: bool = False

    @staticmethod
    def named(name: str) -> "Suite":
        """Read the bundled suite of this name."""
        return _read(Suite, FOLDER / f"{name}.json")

    def agent(self, name: str) -> SuiteAgent:
        """Read the suite's agent of this name, with its games."""
        return _read(SuiteAgent, self.agent_file(name))

    def agent_file(self, name: str) -> Path:
        """The path of the file that holds an agent's games."""
        return FOLDER / self.folder / "agents" / f"{name.replace(':', '-')}.json"

    @property
    def results_folder(self) -> Path:
        """The folder that has a file for each stored contestant."""
        return FOLDER / self.folder / "results"

    def stored_results(self) -> list["StoredResults"]:
        """Read every stored contestant, on the agents of all suites that share this one's folder."""
        return [_read(StoredResults, path) for path in sorted(self.results_folder.glob("*.json"))]


@dataclass(frozen=True, kw_only=True)
class StoredResults:
    """One contestant's searches: all that a ranking needs.

    Attributes:
        white_box: whether its optimizer asks for gradients.
        parts: the identity of its optimizer and initializer, which shows when it has gone stale.
        versions: of the packages that it ran with.
        games: by agent, a hash of the games and settings that it ran on.
        costs: by size (0 for the white-box baseline) and agent, each episode's searches. A search is the queries up
            to its first success, or minus all its queries if it failed.
        l2: for the white-box baseline, by agent, the median L2 norm of its successes.
    """

    optimizer: str
    init: str | None
    train_episodes: int = 0
    white_box: bool = False
    parts: dict[str, Identity]
    versions: dict[str, str]
    games: dict[str, str]
    costs: dict[int, dict[str, list[list[int]]]]
    l2: dict[str, float]

    @property
    def contestant(self) -> Contestant:
        """The contestant that these results are of, without a size."""
        access = "white-box" if self.white_box else "black-box"
        return Contestant(
            access=access, optimizer=self.optimizer, init=self.init, stored=True, train_episodes=self.train_episodes
        )


def _read(kind: type[Data], path: Path) -> Data:
    return _reader(kind).validate_python(json.loads(path.read_bytes()))  # type: ignore[arg-type]


def check_agent(suite: Suite, agent: Agent) -> None:
    """Refuse a policy that is not one of the suite's agents, exactly."""
    entry = agent.entry(())
    if entry.name not in suite.agents:
        refs = ", ".join(suite.agent(name).ref for name in suite.agents)
        raise FewpixError(f"{agent.label} is not in the suite {suite.name}, whose agents are {refs}.")
    stored = suite.agent(entry.name)
    if entry.sha256 != stored.sha256 or not same_answers(entry.probe, stored.probe):
        raise FewpixError(f"{agent.label} is not the suite's {stored.ref}: its file or its options differ.")


def check_training(suite: Suite, train_episodes: int) -> None:
    """Refuse more training episodes than the suite has. Others could share frames with its test games."""
    if train_episodes > (stored := len(suite.agent(suite.agents[0]).training)):
        raise FewpixError(f"The suite {suite.name} has {stored} training episodes, not {train_episodes}.")


def known_policies(suite: Suite, refs: Sequence[object]) -> list[PolicyEntry]:
    """The entries of the suite's agents with these references. It is empty if any of them is another policy."""
    entries = {agent.ref: replace(agent.entry, probe=agent.probe) for agent in map(suite.agent, suite.agents)}
    found = [entries[ref] for ref in refs if isinstance(ref, str) and ref in entries]
    return found if len(found) == len(set(map(id, found))) == len(refs) else []


def script(suite: Suite, name: str, episode: int) -> Script | None:
    """The stored game of a suite's agent for this test or training episode; None for an episode beyond its own."""
    agent = suite.agent(name)
    games = dict(zip(training_episodes(len(agent.training)), agent.training, strict=True))
    game = (games | dict(enumerate(agent.episodes))).get(episode)
    return Script(game.start, tuple(int(digit, 36) for digit in game.actions), game.frames) if game else None


def further_frames(suite: Suite, count: int, rng: np.random.Generator, probabilities: Floats) -> Ints:
    """The steps to attack in an episode beyond the suite's own, chosen as in those from the steps below mean entropy.

    A step with the same probabilities as an earlier one is taken to repeat its frame, and is passed over.
    """
    entropies = entropy(probabilities)
    steps = np.sort(np.unique(probabilities, axis=0, return_index=True)[1])
    steps = steps[entropies[steps] < entropies.mean()]
    if len(steps) <= count:
        return steps
    if suite.consecutive:
        return steps[rng.integers(len(steps) - count + 1) :][:count]
    return steps[(2 * np.arange(count) + 1) * len(steps) // (2 * count)]


def reconciled(runs: list[Manifest]) -> list[Manifest]:
    """Runs on a suite, made equal in the settings that the suite leaves free, so that they can be merged.

    If their training differs, each contestant's key states its own. A measurement that only some have made is kept.
    """
    trainings = {len(run.training) for run in runs if run.contestants} or {0}
    is_mixed = len(trainings) > 1 or any("train_episodes" in key for run in runs for key in run.contestants)
    made = []
    for run in runs:
        scanned = next((other for other in [run, *runs] if other.settings["ceiling"]), run)
        probing = (other for other in [run, *runs] if other.settings["probes"] or other.settings["probe_frames"])
        probed = next(probing, runs[0])
        common = {name: probed.settings[name] for name in ("probes", "probe_frames", "repeats")}
        common |= {"ceiling": scanned.settings["ceiling"], "device": runs[0].settings["device"]}
        common["train_episodes"] = max(trainings)
        keys = [dict(key) for key in run.contestants]
        for key in keys:
            if is_mixed and key["access"] != "ceiling":
                key.setdefault("train_episodes", len(run.training))
        identities = [ContestantIdentity.of(key, old.parts) for key, old in zip(keys, run.identities, strict=True)]
        settings, shared = run.settings | common, run.shared | common
        made.append(replace(run, settings=settings, shared=shared, contestants=keys, identities=identities))
    return made


@dataclass(frozen=True)
class Rival:
    """A stored contestant at one size. The other fields are those of its StoredResults."""

    key: Key
    parts: dict[str, Identity]
    versions: dict[str, str]
    l2: dict[str, float]
    train_episodes: int = 0


@dataclass(frozen=True)
class _Facts:
    """The facts of the record that `snapshot` makes. `tuning` and `repeats` are those of each agent, by name."""

    tuning: dict[str, bool]
    rivals: list[Rival]
    repeats: dict[str, int] = field(default_factory=dict)


def snapshot(suite: Suite) -> Record:
    """The stored results on all of the suite's agents. A contestant that lacks one of them is left out."""
    agents = [suite.agent(name) for name in suite.agents]
    frames = [
        (a, e, step) for a, agent in enumerate(agents) for e, game in enumerate(agent.episodes) for step in game.frames
    ]
    rivals, costs = [], []
    for stored in suite.stored_results():
        for pixels, by_agent in stored.costs.items():
            if by_agent.keys() >= set(suite.agents):
                access = "black-box" if pixels and not stored.white_box else "white-box"
                key = Contestant(access=access, optimizer=stored.optimizer, init=stored.init, pixels=pixels or None).key
                rivals.append(Rival(key, stored.parts, stored.versions, stored.l2, stored.train_episodes))
                costs.append([cost for name in suite.agents for episode in by_agent[name] for cost in episode])
    table = dict(zip(("agent", "episode", "step"), np.transpose(frames), strict=True))
    table["costs"] = np.array(costs, np.int32).reshape(len(rivals), len(frames)).T
    tuning, repeats = {agent.name: agent.tuning for agent in agents}, {agent.name: agent.repeats for agent in agents}
    return Record(asdict(_Facts(tuning, rivals, repeats)), {"frames": table})


class Rivals:
    """The stored contestants that are ranked beside a run's own. A run that is on no suite has none.

    Attributes:
        by_number: each under its contestant's number, which follows those of the run's own.
        tuning: the labels of the run's policies whose games are tuning games.
        repeats: for each of the run's policies, how many of its stored episodes mostly repeat an earlier one.
        unlike: the suite's value of each setting in which the run differs. If there is any, the run has no rivals.
    """

    def __init__(self, results: Results) -> None:
        self.by_number: dict[int, Rival] = {}
        self.tuning: set[str] = set()
        self.repeats: dict[str, int] = {}
        self.unlike: dict[str, object] = {}
        self._stored: list[Rival] = []
        self._labels = {policy.name: policy.label for policy in results.policies}
        if ATTACHMENT not in results.folder.manifest.attachments or not results.folder.has(ATTACHMENT):
            return
        record, settings = results.folder.read(ATTACHMENT), results.folder.manifest.settings
        facts, self._frames = record.facts_as(_Facts), record.tables["frames"]
        self._names, self._first = list(facts.tuning), len(results.contestants)
        self.tuning = {label for name, label in self._labels.items() if facts.tuning[name]}
        self.repeats = {label: facts.repeats.get(name, 0) for name, label in self._labels.items()}
        suite = cast("dict[str, Identity]", results.folder.manifest.shared["suite"])
        episodes = int(self._frames["episode"].max()) + 1  # they can grow, so the shared settings do not have them
        self.unlike = suite.get("unlike", {}) | ({} if settings["episodes"] == episodes else {"episodes": episodes})
        if self.unlike:
            return
        self._stored, self._is_tuning = facts.rivals, np.array(list(facts.tuning.values()))
        rerun = [
            (Contestant.of(key).key, key.get("train_episodes", settings["train_episodes"]) if key["pixels"] else 0)
            for key in results.contestants
        ]
        sizes = [None, *np.ravel(settings["pixels"]).tolist()]  # type: ignore[call-overload]
        for number, rival in enumerate(facts.rivals, self._first):
            if rival.key["pixels"] in sizes and (rival.key, rival.train_episodes) not in rerun:
                self.by_number[number] = rival

    def rows(self) -> list[Row]:
        """The first columns of each stored contestant's row for each policy."""
        return [
            {"policy": label, "optimizer": rival.key["optimizer"]}
            | rival.key
            | {"contestant": number, "l2": rival.l2.get(name)}
            | ({"train_episodes": rival.train_episodes} if rival.train_episodes else {})
            for name, label in self._labels.items()
            for number, rival in self.by_number.items()
        ]

    def tuning_area(self, contestant: Contestant, budget: int) -> float | None:
        """A contestant's stored area on the suite's tuning games, or on all if it has none; None if it is not stored.

        It is that with the nearest training, and does not depend on which agents the run has.
        """
        stored = [i for i, rival in enumerate(self._stored) if rival.key == contestant.key]
        if not stored:
            return None
        nearest = min(stored, key=lambda i: abs(self._stored[i].train_episodes - (contestant.train_episodes or 0)))
        costs = self._frames["costs"][:, nearest]
        if self._is_tuning.any():
            costs = costs[self._is_tuning[self._frames["agent"]]]
        return float(area(pd.DataFrame({"first_success": costs, "success": costs > 0}), budget).mean())

    def searches(self) -> pd.DataFrame:
        """The stored contestants' searches, with those columns of a run's searches that a suite keeps."""
        frames = pd.DataFrame({name: self._frames[name] for name in ("episode", "step")})
        frames["policy"] = np.array([self._labels.get(name) for name in self._names])[self._frames["agent"]]
        frames["search"] = frames.groupby(["policy", "episode"]).cumcount()
        wanted, numbers = frames.policy.notna().to_numpy(), np.array(list(self.by_number), np.int64)
        costs = self._frames["costs"][wanted][:, numbers - self._first].T.ravel()
        keys = with_whole_pixels(pd.DataFrame([rival.key for rival in self.by_number.values()]))
        table = keys.assign(contestant=numbers).merge(frames[wanted].astype({"search": np.int64}), how="cross")
        return table.assign(success=costs > 0, first_success=costs.clip(0), queries=abs(costs), already_met=False)
