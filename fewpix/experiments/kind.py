"""A kind of experiment: its settings, its units, and how its records become rows, sentences and figures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import ClassVar, Generic, TypeVar

import numpy as np

from ..analysis.ranking import LEADER, standing
from ..analysis.rows import Row
from ..components.digest import digest
from ..components.registry import import_object
from ..components.specs import label_of
from ..report.drawing import Picture
from ..report.styles import ContestantStyles
from ..report.tables import Cells, TextTable, bracketed, number
from ..runs.folder import Record
from ..runs.manifest import ContestantIdentity, Identity, Key, Manifest, UnitIndex
from ..runs.workers import Plan
from ..space import PixelSpace
from ..threat import ThreatModel
from .agents import Agent, defence_of
from .clean_games import FrameChooser, Script
from .contestants import Assignment, Contestant, pixel_attacker, pixel_searches, search_rules, surrogates
from .experiment import SearchExperiment
from .options import options_of
from .results import Results
from .settings import Settings
from .summaries.contestants import groups, is_ranked, name, overall_title, title, verdict_cell
from .summaries.returns import overall_rows, share

KindSettings = TypeVar("KindSettings", bound=Settings)
SearchSettings = TypeVar("SearchSettings", bound=SearchExperiment)

_NOTABLE_PREFIX = 0.02  # of the clean return


class Kind(ABC, Generic[KindSettings]):
    """A kind of experiment. A subclass sets `settings_class`, defines `contestants` and `rows`, and is catalogued.

    Attributes:
        settings: without the policies. They travel with every unit, which needs one policy at most.
        revision: it rises when a correction changes what the units compute. Stored runs then rerun them.
        activity: what the contestants do, for the progress bar.
        stores_games: its units are attacked games, which `replay` can replay.
        legend, overall_legend: what a reader of each policy's tables, and of the overall ones, must know.
    """

    settings_class: ClassVar[type[Settings]]
    revision: int = 1
    activity: ClassVar[str] = "Attacking"
    stores_games: ClassVar[bool] = False
    legend: ClassVar[str] = ""
    overall_legend: ClassVar[str] = ""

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

    def attachments(self) -> dict[str, Callable[[], Record]]:
        """For each record that belongs to the run as a whole, its name and the function that makes it."""
        return {}

    def frames_from(self) -> int | None:
        """The index of the policy whose clean games all contestants get; None if each policy uses its own."""
        return None

    def shared(self) -> Identity:
        """What every unit depends on: the settings that cannot grow. A kind resolves those that name components."""
        options, environment = options_of(type(self.settings)), self.settings.environment
        shared = {name: value for name, value in self.settings.described().items() if not options[name].grows}
        del shared["game"], shared["assume"]  # they are in each policy's identity
        if isinstance(environment, str) and ":" in environment:
            code = digest(import_object(environment), package=environment.partition(":")[0])
            shared["environment"] = {"name": environment, "code": code}
        elif callable(environment):
            shared["environment"] = {"name": label_of(environment), "code": digest(environment)}
        if defence := defence_of(self.settings.threat):
            shared["defence"] = defence.resolved
        return shared | {"experiment": {"revision": self.revision}}

    def custom_plan(self) -> Plan | None:
        """A plan in place of the usual one, which plays clean games and gives each to every contestant."""
        return None

    @classmethod
    def completed(cls, merged: Manifest) -> Manifest:
        """A merged run's manifest, with the contestants that its settings give, in their order."""
        return merged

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
        return f"Episodes: {self.settings.episodes}, of at most {self.settings.step_cap():,} steps."

    def notes(self, rows: list[Row]) -> Iterable[str]:
        """Warnings about the run as a whole."""
        return []

    def policy_notes(self, rows: list[Row]) -> Iterable[str]:
        """Warnings about one policy, given its rows."""
        return []

    def tables(self, rows: list[Row]) -> list[TextTable]:
        """The tables of each policy's rows, for the terminal, the page and LaTeX."""
        return [TextTable("Results", [{key: str(value) for key, value in row.items()} for row in rows])]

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

    def model_card(self, results: Results, rows: list[Row]) -> list[str]:
        """Paragraphs that state the results with their whole protocol, to be quoted."""
        return []

    def files(self, results: Results, rows: list[Row]) -> Iterable[tuple[str, str]]:
        """Further files for the run's folder: each one's relative path and its text."""
        return []


class SearchKind(Kind[SearchSettings]):
    """A kind whose contestants have an optimizer, an initializer, a size and a level of access."""

    def __init__(self, settings: SearchSettings) -> None:
        super().__init__(settings)
        if settings.surrogates or settings.defence is not None:
            self.revision = 4
        elif settings.train_episodes:
            self.revision = 3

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
        """Making an attacker refuses a component that cannot work with this policy, size or feedback."""
        names = agent.environment.action_names
        one_pixel = PixelSpace.under(self.settings.threat, agent.policy.info, 1)
        search_rules(self.settings, names).checked_objective(one_pixel)
        tried: set[object] = set()
        for method in pixel_searches(self.settings):
            if untried := {(method.optimizer.label, method.pixels), method.init.label} - tried:
                pixel_attacker(self.settings, method, agent.policy, names, np.random.default_rng(0))
                tried |= untried

    def shared(self) -> Identity:
        searched = [surrogate.identity for surrogate in surrogates(self.settings)]
        objective = search_rules(self.settings, ()).objective
        return super().shared() | {"objective": objective.resolved, "surrogates": searched}

    @classmethod
    def completed(cls, merged: Manifest) -> Manifest:
        """Every size with every optimizer and initializer, in each variant. Then the baselines, and last the scan."""
        known = [(key, identity.parts) for key, identity in zip(merged.contestants, merged.makeups, strict=True)]
        searches = [(key, parts) for key, parts in known if is_ranked(key)]
        optimizers = {key["optimizer"]: parts["optimizer"] for key, parts in searches}
        inits = {key["init"]: parts["init"] for key, parts in searches}
        axes = dict.fromkeys(("pixels", "optimizer", "init"))
        variants = {tuple((key | axes).values()): (key, parts) for key, parts in searches}
        sizes = SearchExperiment.restored(merged.settings).pixels
        made = []
        for pixels, optimizer, init, (variant, parts) in product(sizes, optimizers, inits, variants.values()):
            key = variant | {"pixels": pixels, "optimizer": optimizer, "init": init}
            made.append((key, parts | {"optimizer": optimizers[optimizer], "init": inits[init]}))
        baselines = [(key, parts) for key, parts in known if not is_ranked(key)]
        return with_contestants(merged, made + sorted(baselines, key=lambda pair: pair[0]["access"] == "ceiling"))

    def notes(self, rows: list[Row]) -> Iterator[str]:
        if "cw" in self.settings.baselines:
            yield "cw is white-box and works in floats: it counts gradient steps, not queries, and is not ranked."
        if self.settings.surrogates:
            yield "Every query went to a surrogate. Only the victim's answer to the best candidate counts as a success."
        if self.settings.feedback == "action":
            yield "The attackers saw only the action, so the objective's values are those of probabilities 0 and 1."
        if self.settings.train_episodes:
            yield (
                f"Contestants first learnt from {self.settings.train_episodes} other games of each policy. Those "
                "queries are in train_queries, and in no other column."
            )

    def details(self, results: Results, rows: list[Row]) -> list[TextTable]:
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


class GameKind(Kind[KindSettings]):
    """A kind that plays complete games under attack and ranks contestants by return.

    Attributes:
        minor_columns: the headings that a narrow table may leave out.
    """

    stores_games = True
    minor_columns: ClassVar[tuple[str, ...]] = ()
    overall_legend = (
        "A normalised return is 100% for clean play and 0% for random play. It is given as the mean over the agents, "
        "and as the interquartile mean (IQM) of all their games. Brackets are 95% intervals over episodes."
    )

    @abstractmethod
    def cells(self, row: Row, rows: list[Row]) -> Cells:
        """The table cells that follow the returns, for one of the run's `rows`."""

    def effort(self, row: Row) -> str:
        """A clause on what the attack took, to end the row's finding."""
        return ""

    def overall(self, results: Results, rows: list[Row]) -> list[Row]:
        return overall_rows(results, rows)

    def findings(self, rows: list[Row]) -> list[str]:
        return [
            f"On {title(row)}: {name(row)} takes the mean return from {row['clean_return']:z,.1f} to "
            f"{row['attacked_return']:z,.1f}{self.effort(row)}.{standing(group, name)}"
            for group in groups(rows)
            for row in _headliners(group)
        ]

    def overall_findings(self, overall: list[Row]) -> list[str]:
        return [
            f"Over {overall_title(row)}: {name(row)} leaves {share(row['normalised_return'])} of the return above "
            f"random play, with an IQM of {share(row['normalised_iqm'])}.{standing(group, name)}"
            for group in groups(overall)
            for row in _headliners(group)
        ]

    def policy_notes(self, rows: list[Row]) -> Iterator[str]:
        if rows[0]["normalised_return"] is None and rows[0]["random_return"] is not None:
            yield "it scores no better than random play, so it has no normalised return and is in no overall row."
        prefix, total = rows[0]["prefix_return"], rows[0]["clean_return"]
        if prefix and abs(prefix) >= _NOTABLE_PREFIX * abs(total):
            yield (
                f"{prefix:z,.1f} of the mean clean return of {total:z,.1f} is scored in the games' prefixes, before "
                "the first step that can be attacked. It counts in the attacked return too."
            )
        capped, clean = sum(row["capped_games"] for row in rows), max(row["capped_clean_games"] for row in rows)
        if capped or clean:
            cap = self.settings.step_cap()
            reached = max(row["longest_game"] for row in rows) >= cap
            how = f"capped at {cap:,} steps" if reached else "cut off by their environment"
            yield f"{clean} clean and {capped} attacked games were {how}."

    def tables(self, rows: list[Row]) -> list[TextTable]:
        def cells(row: Row) -> Cells:
            return {
                "contestant": name(row),
                "clean": number(row["clean_return"]),
                "attacked return": bracketed(row, "attacked_return"),
                "lost": bracketed(row, "return_lost"),
                "IQM": number(row["attacked_iqm"]),
                **self.cells(row, rows),
            }

        return [_table(title(group[0]), group, cells, self.minor_columns) for group in groups(rows)]

    def overall_tables(self, overall: list[Row]) -> list[TextTable]:
        def cells(row: Row) -> Cells:
            return {
                "contestant": name(row),
                "normalised return": bracketed(row, "normalised_return", share),
                "IQM": bracketed(row, "normalised_iqm", share),
                "attacked frames": number(row["attacked_frames"]),
                "verdict": verdict_cell(row),
            }

        return [_table(f"Overall: {overall_title(group[0])}", group, cells) for group in groups(overall)]


def _headliners(group: list[Row]) -> list[Row]:
    """The rows that get a sentence: a ranked group's leader, or every baseline of an unranked one."""
    return [row for row in group if is_ranked(row)][:1] or group


def _table(title: str, group: list[Row], cells: Callable[[Row], Cells], minor: tuple[str, ...] = ()) -> TextTable:
    """The table of a group whose rows are in ranked order, with its leader marked."""
    return TextTable(title, list(map(cells, group)), minor, winner=0 if group[0]["verdict"] == LEADER else None)


def with_contestants(merged: Manifest, contestants: list[tuple[Key, dict[str, Identity]]]) -> Manifest:
    """The manifest with these keys and parts as its contestants. Those that it has already keep their identities."""
    stored = {tuple(key.values()): identity for key, identity in zip(merged.contestants, merged.makeups, strict=True)}
    identities = [stored.get(tuple(key.values()), ContestantIdentity.of(key, parts)) for key, parts in contestants]
    return replace(merged, contestants=[key for key, _ in contestants], makeups=identities)
