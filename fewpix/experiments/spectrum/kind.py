"""`spectrum`: its plans, from games or from a stored run, and its tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np

from ...analysis.intervals import LEVEL
from ...analysis.rows import Row
from ...errors import FewpixError, check_number
from ...report.drawing import Picture
from ...report.tables import Column, TextTable, fixed, norm, percent, tenths, whole
from ...runs.folder import RunFolder
from ...runs.manifest import Manifest, UnitIndex
from ...runs.workers import Job, Plan, Stage, Task
from ..agents import Agent
from ..clean_games import FrameChooser
from ..contestants import CARLINI_WAGNER, GEOMETRY, Assignment
from ..kind import Kind
from ..results import Results
from ..summaries.contestants import is_ranked
from ..summaries.wording import UNTESTED
from . import figures, summary, units
from .settings import Spectrum

_SIGNED = fixed(1, "+")


class SpectrumKind(Kind[Spectrum]):
    """The `spectrum` experiment, whose rows are compared with the first and not ranked."""

    settings_class = Spectrum
    activity = "Perturbing the states"

    def custom_plan(self) -> Plan | None:
        return None if self.settings.source is None else StoredPlan(self.settings)

    def contestants(self) -> list[Assignment]:
        work = partial(units.perturb_states, self.settings)
        return [Assignment(CARLINI_WAGNER.contestant.key, work, CARLINI_WAGNER.parts)]

    def check(self, agents: Sequence[Agent]) -> None:
        from ...baseline.carlini_wagner import check_differentiable  # it imports torch

        infos = [agent.policy.info for agent in agents]
        for agent in agents:
            check_differentiable(agent.policy)
        if self.settings.target is not None:
            check_number("target", self.settings.target, 0, min(info.actions for info in infos) - 1, whole=True)
        views = {(info.game, info.input_shape, attrgetter(*GEOMETRY)(info.preprocessing)) for info in infos}
        if self.settings.same_states and len(views) > 1:
            raise FewpixError("--same-states needs policies that play one game and see it the same way.")

    def frames_from(self) -> int | None:
        return 0 if self.settings.same_states else None

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> FrameChooser:
        share = len(range(episode, self.settings.states, self.settings.episodes))
        return partial(units.choose_states, share, rng)

    def rows(self, results: Results) -> list[Row]:
        return summary.rows(results)

    def findings(self, rows: list[Row]) -> list[str]:
        return [f"{summary.label(row)}: {_finding(row)}" for row in rows]

    def headlines(self, rows: list[Row], overall: list[Row]) -> list[str]:
        """The row that differs most from its reference."""
        return self.findings([max(rows, key=lambda row: abs(row["centroid_all_difference"] or 0))])

    def protocol(self, results: Results) -> str:
        settings = self.settings
        if settings.source is not None:
            return f"The perturbations are those of the run {Path(str(settings.source)).name}."
        return (
            f"{super().protocol(results)} States: {settings.states:,}{', the same for all' * settings.same_states}. "
            f"Budget: {settings.rounds} rounds of {settings.steps} gradient steps. "
            f"Objective: {'any other action' if settings.target is None else f'action {settings.target}'}. "
            "Threat model: white-box Carlini-Wagner (L2), on the whole input. Defence: none."
        )

    def tables(self, rows: list[Row]) -> list[TextTable]:
        centroid = "the mean spatial frequency of the normalised energy, in cycles per frame"
        columns = [
            Column("policy", "name", terminal="always", text=summary.label),
            Column("centroid", "centroid_all", tenths, centroid, "always"),
            Column("difference", "centroid_all_difference", _SIGNED, "from the first row of its frame size", "always"),
            Column("flipped", "successes", whole, "", "always", lambda row: f"{row['successes']} of {row['states']}"),
            Column("median L2", "median_l2", norm, terminal="if room"),
            Column("as 8 bits", "survives_rounding", percent, "the share of flips that survive rounding"),
            Column("kept", "kept", whole, f"perturbations with an L-infinity norm below {self.settings.bound:.3g}"),
            Column("centroid, kept", "centroid", tenths),
            Column("difference, kept", "centroid_difference", _SIGNED),
        ]
        return [TextTable.of("Spectra of the perturbations", columns, rows)]

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
        return figures.pictures(results, rows, self.settings)


def _finding(row: Row) -> str:
    if row["centroid_all"] is None:
        return "no perturbation was found."
    sentence = f"the {row['successes']} perturbations have a centroid of {tenths(row['centroid_all'])} cycles per frame"
    difference, p = row["centroid_all_difference"], row["centroid_all_difference_p"]
    if difference is None:
        return f"{sentence}."
    sentence += f", {tenths(abs(difference))} {'lower' if difference < 0 else 'higher'} than {row['against']}"
    if p is None:
        return f"{sentence}; {UNTESTED}."
    return f"{sentence}; that is {'' if p < LEVEL else 'not '}significant at the {LEVEL:.0%} level."


class StoredPlan:
    """The plan for `--source`: one unit for each few-pixel unit of the source run."""

    def __init__(self, settings: Spectrum) -> None:
        self.settings, self.source = settings, Results(str(settings.source))
        source = self.source.folder.manifest
        self.chosen = [c for c, key in enumerate(self.source.contestants) if is_ranked(key)]
        if source.command == settings.command or not self.chosen:
            raise FewpixError(f"{self.source.path} holds no few-pixel searches to analyse.")
        played = len(self.source.clean) + len(self.source.left_out)
        if self.source.finished and played < len(self.source.labels) * source.episodes:
            raise FewpixError(f"{self.source.path} still lacks clean games. Finish it first, with `fewpix resume`.")
        inherited = {"source": str(self.source.path.absolute()), "episodes": source.episodes, "policies": []}
        manifest = Manifest.now(
            settings.command,
            settings.described() | inherited | {"states": max(Spectrum.states, source.episodes)},
            {"bound": settings.bound, "source": source.shared},
            [replace(policy, frames_from=None) for policy in source.policies],
            [(source.contestants[c], source.identities[c].parts) for c in self.chosen],
        )
        self.manifest = replace(manifest, clean_games=False, left_out=self.source.left_out)

    def changed_policies(self, folder: RunFolder) -> list[int]:
        return []

    def job(self, folder: RunFolder, index: UnitIndex) -> None:
        return None

    def stages(self, folder: RunFolder) -> Iterator[Stage]:
        jobs = []
        for index in self.source.finished:
            if index.contestant in self.chosen:
                file, shape = self.source.file(index), self.source.policies[index.policy].input_shape
                name = folder.unit_name(index._replace(contestant=self.chosen.index(index.contestant)), 0)
                jobs.append(Job(name, file.name, partial(self._task, file, shape)))
        yield Stage("Taking the spectra", jobs)

    def _task(self, file: Path, shape: Sequence[int]) -> Task:
        return partial(units.analyse_searches, file.read_bytes(), shape, self.settings.bound)
