"""A kind of experiment: its settings, its units, and how its records become rows, sentences and figures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from operator import itemgetter
from typing import ClassVar, Generic, TypeVar

import numpy as np

from ..analysis.rows import Row
from ..components.digest import digest
from ..components.registry import import_object
from ..components.specs import label_of
from ..report.drawing import Picture
from ..report.styles import ContestantStyles
from ..report.tables import TextTable, number
from ..runs.folder import Record
from ..runs.manifest import ContestantIdentity, Identity, Key, Manifest
from ..runs.workers import Plan
from ..space import PixelSpace
from .agents import Agent, defence_of
from .clean_games import FrameChooser, Script
from .contestants import Assignment, Contestant, pixel_attacker, pixel_searches, search_rules, surrogates
from .experiment import SearchExperiment
from .options import options_of
from .results import Results
from .settings import Settings
from .summaries.contestants import is_ranked, name

OwnSettings = TypeVar("OwnSettings", bound=Settings)
SearchSettings = TypeVar("SearchSettings", bound=SearchExperiment)


class Kind(ABC, Generic[OwnSettings]):
    """A subclass sets `settings_class`, and defines `contestants` and `rows`. `catalogue.py` lists it.

    Attributes:
        settings: without the policies. They travel with every unit, which needs one policy at most.
        activity: what the contestants do, for the progress bar.
        legend, overall_legend: what a reader of each policy's tables, and of the overall ones, must know.
        replays: its records hold whole games, which `replay` can play again.
    """

    settings_class: ClassVar[type[Settings]]
    activity: ClassVar[str] = "Attacking"
    legend: ClassVar[str] = ""
    overall_legend: ClassVar[str] = ""
    replays: ClassVar[bool] = False

    def __init__(self, settings: OwnSettings) -> None:
        self.settings = settings.for_workers()

    @abstractmethod
    def contestants(self) -> list[Assignment]:
        """The same for every policy."""

    def check(self, agents: Sequence[Agent]) -> None:
        """Raise for anything that would otherwise fail only once work has begun."""

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> FrameChooser | None:
        """What picks the frames that a clean game keeps, if contestants need any."""
        return None

    def script(self, agent: Agent, episode: int) -> Script | None:
        """The episode's clean game, if it is fixed beforehand. It then says which frames to keep."""
        return None

    def attachments(self) -> dict[str, Callable[[], Record]]:
        """What makes each record that belongs to the whole run, by its name."""
        return {}

    def frames_from(self) -> int | None:
        """The place of the policy whose clean games all contestants get; None if each policy's get its own."""
        return None

    @property
    def revision(self) -> int:
        """It rises when a correction changes what the units compute. Stored runs then rerun them."""
        return 1

    def shared(self) -> Identity:
        """What every unit depends on: the settings that cannot grow. A kind resolves those that name components."""
        options, environment = options_of(type(self.settings)), self.settings.environment
        shared = {name: value for name, value in self.settings.described().items() if not options[name].grows}
        del shared["game"], shared["assume"]  # they are in each policy's identity
        if isinstance(environment, str) and ":" in environment:
            code = digest(import_object(environment), package=environment.partition(":")[0])
            shared["environment"] = {"name": environment, "code": code}
        elif callable(environment):
            shared["environment"] = {"name": label_of(environment), "code": digest(environment, used_in_place=True)}
        if defence := defence_of(self.settings.threat):
            shared["defence"] = defence.resolved
        return shared | {"experiment": {"revision": self.revision}}

    def name(self, key: Key) -> str:
        """The name of the contestant with this key, for messages."""
        return name(key)

    def custom_plan(self) -> Plan | None:
        """A plan in place of the usual one, which plays clean games and gives each to every contestant."""
        return None

    @classmethod
    def completed(cls, merged: Manifest) -> Manifest:
        """A merged run's manifest, with the contestants that its settings give, in their order."""
        return merged

    @abstractmethod
    def rows(self, results: Results) -> list[Row]:
        """One for each policy and contestant."""

    def overall(self, results: Results, rows: list[Row]) -> list[Row]:
        """One for each contestant, over all policies."""
        return []

    def findings(self, rows: list[Row]) -> list[str]:
        """What the run shows, in sentences."""
        return []

    def overall_findings(self, overall: list[Row]) -> list[str]:
        """The same over all policies."""
        return []

    def notes(self, rows: list[Row]) -> Iterable[str]:
        """Warnings about the run as a whole."""
        return []

    def policy_notes(self, rows: list[Row]) -> Iterable[str]:
        """Warnings about one policy, given its rows."""
        return []

    def tables(self, rows: list[Row]) -> list[TextTable]:
        """What people read: on a terminal, on the page and in LaTeX."""
        return [TextTable("Results", [{key: str(value) for key, value in row.items()} for row in rows])]

    def overall_tables(self, overall: list[Row]) -> list[TextTable]:
        """The same over all policies."""
        return []

    def details(self, rows: list[Row]) -> list[TextTable]:
        """Further tables, which the page folds away."""
        return []

    def styles(self, rows: list[Row], overall: list[Row]) -> ContestantStyles:
        """The contestants' order and colours, and who must not be left out of a long table."""
        return ContestantStyles()

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterable[Picture]:
        """The report's figures."""
        return []

    def files(self, results: Results, rows: list[Row]) -> Iterable[tuple[str, str]]:
        """Further files for the run's folder: each one's relative path and its text."""
        return []


class SearchKind(Kind[SearchSettings]):
    """Its rows have an optimizer, an initializer, a size and a level of access."""

    def check(self, agents: Sequence[Agent]) -> None:
        searched = surrogates(self.settings)
        for agent in agents:
            PixelSpace.under(self.settings.threat, agent.policy.info.input_shape, max(self.settings.pixels))
            self._check_components(agent)
            for surrogate in searched:
                surrogate.check(agent.label, agent.policy)
            if "cw" in self.settings.baselines:
                from ..baseline.carlini_wagner import check_differentiable  # it imports torch

                check_differentiable(agent.policy)

    def _check_components(self, agent: Agent) -> None:
        """Making an attacker refuses a component that cannot work with this policy, size or feedback."""
        settings, names = self.settings, agent.environment.action_names
        search_rules(settings, names).checked_objective(
            PixelSpace.under(settings.threat, agent.policy.info.input_shape, 1)
        )
        tried: set[object] = set()
        for method in pixel_searches(settings):
            if untried := {(method.optimizer.label, method.pixels), method.init.label} - tried:
                pixel_attacker(settings, method, agent.policy, names, np.random.default_rng(0))
                tried |= untried

    def shared(self) -> Identity:
        searched = [surrogate.identity for surrogate in surrogates(self.settings)]
        return super().shared() | {
            "objective": search_rules(self.settings, ()).objective.resolved,
            "surrogates": searched,
        }

    @classmethod
    def completed(cls, merged: Manifest) -> Manifest:
        """Every size with every optimizer and initializer, in each variant. Then the baselines, and last the scan."""
        known = list(zip(merged.contestants, merged.makeups, strict=True))
        searches = [(key, makeup) for key, makeup in known if is_ranked(key)]
        optimizers, inits = ({key[name]: own.parts[name] for key, own in searches} for name in ("optimizer", "init"))
        axes = dict.fromkeys(("pixels", "optimizer", "init"))
        variants = {tuple((key | axes).values()): (key, makeup.parts) for key, makeup in searches}
        stored = {tuple(key.values()): makeup for key, makeup in known}
        made = []
        for pixels, optimizer, init in product(SearchExperiment.restored(merged.settings).pixels, optimizers, inits):
            for variant, parts in variants.values():
                key = variant | {"pixels": pixels, "optimizer": optimizer, "init": init}
                makeup = ContestantIdentity.of(key, parts | {"optimizer": optimizers[optimizer], "init": inits[init]})
                made.append((key, stored.get(tuple(key.values()), makeup)))
        made += sorted((own for own in known if not is_ranked(own[0])), key=lambda own: own[0]["access"] == "ceiling")
        return replace(merged, contestants=[key for key, _ in made], makeups=[makeup for _, makeup in made])

    def notes(self, rows: list[Row]) -> Iterator[str]:
        if "cw" in self.settings.baselines:
            yield "cw is white-box and works in floats: it counts gradient steps, not queries, and is not ranked."
        if self.settings.surrogates:
            yield "Every query went to a surrogate. Only the victim's answer to the best candidate counts as a success."
        if self.settings.feedback == "action":
            yield "The attackers saw only the action, so the objective's values are those of probabilities 0 and 1."
        if self.settings.train_episodes and (trained := [row for row in rows if Contestant.of(row).train_episodes]):
            by_policy = {
                row["policy"]: row["seen_in_training"] for row in sorted(trained, key=itemgetter("seen_in_training"))
            }
            yield (
                f"Contestants first learnt from {self.settings.train_episodes} other games of each policy. Those "
                f"queries are in train_queries, and in no other column. Up to {sum(by_policy.values()):,} test frames "
                "of a contestant also occurred in its training, and were left out."
            )

    def details(self, rows: list[Row]) -> list[TextTable]:
        times = {"seconds": "seconds", "in the policy": "policy_seconds", "in the optimizer": "optimizer_seconds"}
        cells = [
            {"contestant": name(row)}
            | {key: str(row[key] or "-") for key in ("policy", "pixels", "oracle")}
            | {heading: f"{row[key]:.2f}" for heading, key in times.items()}
            for row in rows
            if not Contestant.of(row).stored
        ]
        return [TextTable("Where the time went", cells)] if cells else []

    def norm_cells(self, row: Row) -> dict[str, str]:
        """The perturbations' sizes, which matter only beside Carlini-Wagner's."""
        if "cw" not in self.settings.baselines:
            return {}
        return {"L0": number(row["l0"]), "L2": number(row["l2"]), "Linf": number(row["linf"])}
