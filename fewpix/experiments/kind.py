"""A kind of experiment: its settings, its units, and how its records become rows, sentences and figures.

A new kind gets its command, clean games, workers, resuming and a report. tests/experiments/test_new_kind.py is a
complete example.

1. In a new folder, subclass `Experiment` in settings.py, with a `command` name and its options.
2. In its kind.py, subclass `Kind`, or `GameKind` if it plays attacked games. `contestants` pairs each contestant's key
   with a function from a `Unit` to a `Record`, and `rows` turns the records into a row for each policy and contestant.
   Findings, tables and figures are optional. A contestant may come `after` others, whose records of the same game its
   units then receive.
3. List the kind in catalogue.py and its package in setup.cfg. Add its public class to runnable.py, and export that in
   `fewpix/__init__.pyi`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import ClassVar, Generic, TypeVar

import numpy as np

from ..analysis.rows import Row
from ..components.component import Component
from ..components.digest import digest
from ..components.registry import import_object
from ..components.specs import label_of
from ..filters.defences import Defence
from ..filters.repair import Repair
from ..games.scores import RANDOM_GAMES
from ..report.drawing import Picture
from ..report.styles import ContestantStyles
from ..report.tables import Column, TextTable, fixed, tenths, whole
from ..runs.folder import Record
from ..runs.manifest import TRAINED_ON, Identity, Key, Manifest, PolicyEntry, UnitIndex
from ..runs.workers import Plan
from ..space import PixelSpace
from ..threat import ThreatModel
from .agents import Agent, defence_of
from .clean_games import FrameChooser, Script
from .contestants import Assignment, Contestant, pixel_attacker, pixel_searches, search_rules, surrogates
from .experiment import SearchExperiment
from .options import options_of
from .results import Results
from .settings import LOADING, Settings
from .summaries.contestants import groups, is_ranked, name, overall_title, title, with_unit
from .summaries.notes import cap_notes, return_notes
from .summaries.returns import overall_rows, return_format, share
from .summaries.wording import (
    CONTESTANT,
    KEPT,
    TRAINING,
    component,
    loss_verdict,
    margin,
    ranking_table,
    threat_words,
    verdict_column,
)

KindSettings = TypeVar("KindSettings", bound=Settings)
SearchSettings = TypeVar("SearchSettings", bound=SearchExperiment)

_MOST_HEADLINES = 2
_ANY_THRESHOLD = {"threshold": None}  # for a title that is followed by a name, which states the threshold


class Kind(ABC, Generic[KindSettings]):
    """A kind of experiment. A subclass sets `settings_class`, defines `contestants` and `rows`, and is catalogued.

    Attributes:
        settings: without the policies. They travel with every unit, which needs one policy at most.
        revision: it rises when a correction changes what the units compute. Stored runs then rerun them.
        activity: what the contestants do, for the progress bar.
        stores_games: its units are attacked games, which `replay` can replay.
        random_games: how many games of random play each episode gets beside its clean game.
        most_printed: a terminal prints each policy's rows beneath the overall ones if there are at most this many.
    """

    settings_class: ClassVar[type[Settings]]
    revision: int = 1
    activity: ClassVar[str] = "Attacking"
    stores_games: ClassVar[bool] = False
    random_games: ClassVar[int] = 1
    most_printed: ClassVar[int] = 0

    def __init__(self, settings: KindSettings) -> None:
        self.settings = settings.for_workers()

    @abstractmethod
    def contestants(self) -> list[Assignment]:
        """Each contestant's key and work, which are the same for every policy."""

    def check(self, agents: Sequence[Agent]) -> None:
        """Raise for anything that would otherwise fail only once work has begun."""

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> FrameChooser | None:
        """The function that picks the frames that a clean game keeps, if contestants need any."""
        return None

    def script(self, agent: Agent, episode: int) -> Script | None:
        """The episode's clean game, if it is fixed beforehand. It then says which frames to keep."""
        return None

    def known_policies(self, settings: KindSettings) -> list[PolicyEntry]:
        """For a run with no contestants, the entries of all its policies, if those are known without loading them."""
        return []

    def defences(self) -> list[Component[Defence]]:
        """The defences that the run's agents play behind."""
        return [defence] if (defence := defence_of(self.settings.threat)) else []

    def attachments(self) -> dict[str, Callable[[], Record]]:
        """For each record that belongs to the run as a whole, its name and the function that makes it."""
        repairs = [made for defence in self.defences() if isinstance(made := defence.make(), Repair)]
        return {
            TRAINED_ON + repair.sha256[:16]: partial(Record, {}, {TRAINED_ON: {"rows": repair.trained_on}})
            for repair in repairs
        }

    def frames_from(self) -> int | None:
        """The index of the policy whose clean games all contestants get; None if each policy uses its own."""
        return None

    def shared(self) -> Identity:
        """What every unit depends on: the settings that cannot grow. A kind resolves those that name components."""
        options, environment = options_of(type(self.settings)), self.settings.environment
        shared = {name: value for name, value in self.settings.described().items() if not options[name].grows}
        for setting in LOADING:
            del shared[setting]
        if isinstance(environment, str) and ":" in environment:
            code = digest(import_object(environment), package=environment.partition(":")[0])
            shared["environment"] = {"name": environment, "code": code}
        elif callable(environment):
            shared["environment"] = {"name": label_of(environment), "code": digest(environment)}
        if defence := defence_of(self.settings.threat):
            shared["defence"] = defence.resolved
        if self.settings.ends_stalls:
            shared["play"] = {"revision": 2}  # revision 1 played on to the cap
        return shared | {"experiment": {"revision": self.revision}}

    def custom_plan(self) -> Plan | None:
        """A plan in place of the usual one, which plays clean games and gives each to every contestant."""
        return None

    @classmethod
    def reconciled(cls, runs: list[Manifest]) -> list[Manifest]:
        """The manifests of runs that are to be merged, without any differences that this kind allows."""
        return runs

    def merged_contestants(self, keys: list[Key]) -> list[Key]:
        """The keys that `contestants` would give for a merged run's settings, found without importing any component.

        Every size goes with every optimizer and initializer, in each variant, and with each control that has a size.
        Then come the baselines, and last the scan.

        Args:
            keys: those of the runs that were merged.
        """
        sized = [key for key in keys if key.get("pixels") and key["access"] != "ceiling"]
        controls = [key for key in sized if key["access"] == "control"]
        searches = [key for key in sized if key["access"] != "control"]
        optimizers = _distinct({"access": key["access"], "optimizer": key["optimizer"]} for key in searches)
        inits = _distinct({"init": key["init"]} for key in searches)
        variants = _distinct(key | dict.fromkeys(("access", "optimizer", "init", "pixels")) for key in searches)
        made = []
        for pixels in getattr(self.settings, "pixels", ()):
            for optimizer, init, variant in product(optimizers, inits, variants):
                made.append(variant | optimizer | init | {"pixels": pixels})
            made += [control | {"pixels": pixels} for control in controls]
        return _distinct(made + sorted(keys, key=lambda key: key.get("access") == "ceiling"))

    @abstractmethod
    def rows(self, results: Results) -> list[Row]:
        """The rows of `summary.csv`: one for each policy and contestant."""

    def overall(self, results: Results, rows: list[Row]) -> list[Row]:
        """The rows of `overall.csv`: one for each contestant, over all policies."""
        return []

    def findings(self, rows: list[Row]) -> list[str]:
        """Sentences that state what the run shows for each policy."""
        return []

    def overall_findings(self, overall: list[Row]) -> list[str]:
        """Sentences that state what the overall rows show."""
        return []

    def headlines(self, rows: list[Row], overall: list[Row]) -> list[str]:
        """The sentences with which the terminal and the page begin."""
        return self.overall_findings(overall) or self.findings(rows)

    def protocol(self, results: Results) -> str:
        """A paragraph on how the numbers were measured, which goes with every exported table."""
        settings = self.settings
        played = results.games.groupby("policy", sort=False).episode.nunique()
        fewer = ", ".join(f"{count} for {policy}" for policy, count in played.items() if count < settings.episodes)
        return (
            f"Episodes: {settings.episodes}{fewer and f' ({fewer})'} of at most {settings.step_cap():,} steps, with "
            f"{'sampled' if settings.sample else 'greedy'} actions and seed {settings.seed}."
            f"{' The run is partial.' if results.missing else ''}"
        )

    def notes(self, rows: list[Row]) -> Iterable[str]:
        """Warnings about the run as a whole."""
        return []

    def setup_notes(self, results: Results) -> Iterable[str]:
        """Warnings about how the run was set up, which come before those about its rows."""
        return []

    def policy_notes(self, rows: list[Row]) -> Iterable[str]:
        """Warnings about one policy, given its rows."""
        return []

    def unmet(self, results: Results, rows: list[Row]) -> list[str]:
        """A sentence for each result that falls short of what the settings require."""
        return []

    def tables(self, rows: list[Row]) -> list[TextTable]:
        """The tables of each policy's rows, for the terminal, the page and LaTeX."""
        return [TextTable.of("Results", [Column(key, key, terminal="if room") for key in rows[0]], rows)]

    def overall_tables(self, overall: list[Row]) -> list[TextTable]:
        """The tables of the overall rows, for the terminal, the page and LaTeX."""
        return []

    def details(self, results: Results, rows: list[Row]) -> list[TextTable]:
        """Further tables, which the page folds away."""
        return []

    def styles(self, rows: list[Row], overall: list[Row]) -> ContestantStyles:
        """The contestants' order and colours, and who must not be left out of a long table."""
        return ContestantStyles()

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterable[Picture]:
        """The report's figures."""
        return []

    def threat_of(self, key: Key) -> ThreatModel:
        """The threat model under which a contestant painted its pixels."""
        return self.settings.threat

    def featured_game(self, results: Results, rows: list[Row]) -> tuple[UnitIndex, str] | None:
        """The unit whose game the report replays, and a caption."""
        return None

    def cards(self, results: Results, rows: list[Row]) -> list[TextTable]:
        """Model cards: short tables that state the results with their whole protocol, to be quoted."""
        return []

    def files(self, results: Results, rows: list[Row]) -> Iterable[tuple[str, str]]:
        """Further files for the run's folder: each one's relative path and its text."""
        return []


class SearchKind(Kind[SearchSettings]):
    """A kind whose contestants have an optimizer, an initializer, a size and a level of access."""

    revision = 5

    def check(self, agents: Sequence[Agent]) -> None:
        searched = surrogates(self.settings)
        for agent in agents:
            PixelSpace.under(self.settings.threat, agent.policy.info, max(self.settings.pixels))
            self._check_components(agent)
            for surrogate in searched:
                surrogate.check(agent.label, agent.policy)
            if "cw" in self.settings.baselines:
                from ..baseline.carlini_wagner import check_differentiable  # it imports torch

                check_differentiable(agent.policy)

    def _check_components(self, agent: Agent) -> None:
        """Refuse any component that cannot work with this policy, size or feedback, by making an attacker with it."""
        names = agent.environment.action_names
        one_pixel = PixelSpace.under(self.settings.threat, agent.policy.info, 1)
        search_rules(self.settings, names).checked_objective(one_pixel)
        tried: set[object] = set()
        for method in pixel_searches(self.settings):
            if untried := {(method.optimizer.label, method.pixels, id(method.surrogate)), method.init.label} - tried:
                for settings in self.settings, self.settings.for_training():
                    pixel_attacker(settings, method, agent.policy, names, np.random.default_rng(0))
                tried |= untried

    def shared(self) -> Identity:
        searched = [surrogate.identity for surrogate in surrogates(self.settings)]
        objective = search_rules(self.settings, ()).objective
        return super().shared() | {"objective": objective.resolved, "surrogates": searched}

    def protocol(self, results: Results) -> str:
        settings = self.settings
        training = f" Training episodes: {settings.train_episodes}." if settings.train_episodes else ""
        training += f" Training budget: {settings.train_budget:,} queries a frame." if settings.train_budget else ""
        return (
            f"{super().protocol(results)}{training} Budget: {settings.budget:,} queries a frame. "
            f"Objective: {component(settings.objective)}. {threat_words(settings.threat)}"
        )

    def notes(self, rows: list[Row]) -> Iterator[str]:
        white_box = [row for row in rows if row["access"] == "white-box"]
        if not all(row["pixels"] for row in white_box):
            yield "cw, the white-box Carlini-Wagner attack, counts gradient steps and is not ranked."
        if any(row["pixels"] for row in white_box):
            yield "A white-box optimizer is not ranked. Each gradient, a forward and a backward pass, is one query."
        if self.settings.surrogates:
            yield "Every query went to a surrogate. Only the victim's answer to the best candidate counts as a success."
        if self.settings.feedback == "action":
            yield "The attackers saw only the action, so the objective's values are those of probabilities 0 and 1."
        if self.settings.train_episodes:
            games = self.settings.train_episodes
            yield (
                f"Contestants first learnt from {games} other game{'s' * (games > 1)} of each policy. Those "
                "queries are in train_queries, and in no other column."
            )
        yield from super().notes(rows)

    def details(self, results: Results, rows: list[Row]) -> list[TextTable]:
        times = {"seconds": "seconds", "in the policy": "policy_seconds", "in the optimizer": "optimizer_seconds"}
        columns = [
            CONTESTANT,
            Column("policy", "policy"),
            Column("pixels", "pixels", whole),
            Column("oracle", "oracle"),
        ]
        columns += [Column(heading, key, fixed(2)) for heading, key in times.items()]
        searched = [row for row in rows if not Contestant.of(row).stored]
        return [TextTable.of("Where the time went", columns, searched)] if searched else []


class GameKind(Kind[KindSettings]):
    """A kind that plays complete games under attack and ranks contestants by return."""

    stores_games = True
    random_games = RANDOM_GAMES
    most_printed = 24

    @abstractmethod
    def columns(self, rows: list[Row]) -> list[Column]:
        """The columns that follow the returns, given all the run's rows."""

    def attacker(self, row: Row) -> str:
        """The subject of a row's finding."""
        return name(row)

    def overall(self, results: Results, rows: list[Row]) -> list[Row]:
        return overall_rows(results, rows)

    def findings(self, rows: list[Row]) -> list[str]:
        return [self._finding(row, group, rows) for group in groups(rows) for row in _headliners(group)]

    def _finding(self, row: Row, group: list[Row], rows: list[Row]) -> str:
        show = return_format(rows, row["policy"])
        kept = "" if row["normalised_return"] is None else f" ({share(row['normalised_return'])} kept)"
        return (
            f"On {title(row | _ANY_THRESHOLD)}: {self.attacker(row)} takes the mean return from "
            f"{show(row['clean_return'])} to {show(row['attacked_return'])}{kept}"
            f"{margin(group, Column('', 'attacked_return', show)) or loss_verdict(row)}."
        )

    def overall_findings(self, overall: list[Row]) -> list[str]:
        return [
            f"Over {overall_title(row | _ANY_THRESHOLD)}: {name(row)} leaves {share(row['normalised_return'])} of the "
            f"return above random play{margin(group, KEPT) or loss_verdict(row)}."
            for group in groups(overall)
            for row in _headliners(group)
        ]

    def headlines(self, rows: list[Row], overall: list[Row]) -> list[str]:
        """A sweep over sizes or thresholds begins with its most harmful setting alone."""
        every = [group for group in groups(overall or rows) if any(map(is_ranked, group))]
        if len(every) <= _MOST_HEADLINES or len({group[0].get("policy") for group in every}) > 1:
            return super().headlines(rows, overall)
        worst = min(every, key=lambda group: group[0]["normalised_return" if overall else "attacked_return"])
        finding = self.overall_findings(worst)[0] if overall else self._finding(_headliners(worst)[0], worst, rows)
        return [f"The most harmful of {len(every)} settings is {finding[0].lower()}{finding[1:]}"]

    def policy_notes(self, rows: list[Row]) -> Iterator[str]:
        return return_notes(rows)

    def notes(self, rows: list[Row]) -> Iterator[str]:
        return cap_notes(rows, self.settings.step_cap())

    def tables(self, rows: list[Row]) -> list[TextTable]:
        tables, further = [], self.columns(rows)
        for group in groups(rows):
            show = return_format(rows, group[0]["policy"])
            columns = [
                CONTESTANT,
                KEPT,
                Column("clean return", "clean_return", show, terminal="if room", interval=False),
                Column("attacked return", "attacked_return", show, terminal="always"),
                Column("return lost", "return_lost", show, "the mean of clean minus attacked, paired by episode"),
                verdict_column("the attacked return"),
                *further,
            ]
            tables.append(ranking_table(title(group[0]), columns, group))
        return tables

    def overall_tables(self, overall: list[Row]) -> list[TextTable]:
        columns = [
            CONTESTANT,
            KEPT,
            Column("IQM", "normalised_iqm", share, "the interquartile mean of the share kept, over all agents' games"),
            Column("attacked frames", "attacked_frames", tenths),
            verdict_column("the share kept"),
            with_unit(Column("queries a game", "queries", whole)),
            TRAINING,
        ]
        return [ranking_table(f"Overall: {overall_title(group[0])}", columns, group) for group in groups(overall)]


def _headliners(group: list[Row]) -> list[Row]:
    """The rows that get a sentence: a ranked group's leader, or every baseline of an unranked one."""
    return [row for row in group if is_ranked(row)][:1] or group


def _distinct(keys: Iterable[Key]) -> list[Key]:
    return list({tuple(key.items()): key for key in keys}.values())
