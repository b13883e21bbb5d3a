"""`spectrum` as a Kind."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ...analysis.intervals import LEVEL
from ...analysis.rows import Row
from ...errors import FewpixError, check_number
from ...report.drawing import Picture
from ...report.tables import Cells, TextTable, bracketed, number, percent
from ...runs.driver import Plan
from ...runs.manifest import Key
from ..clean import FrameChooser
from ..kind import Kind
from ..methods import Baseline
from ..results import Results
from ..search_kind import name
from ..subjects import Subject
from ..work import Contestant
from . import figures, summary, units
from .settings import Spectrum
from .stored import StoredPlan


class SpectrumKind(Kind[Spectrum]):
    """Rows are set against the first, not ranked."""

    settings_class = Spectrum
    activity = "Perturbing the states"
    legend = (
        "The centroid is the mean spatial frequency of the normalised energy; 'as 8 bits' is the share of flips that "
        "survive rounding. Brackets are 95% intervals over games."
    )

    def plan(self, settings: Spectrum) -> Plan:
        return super().plan(settings) if settings.source is None else StoredPlan(settings)

    def contestants(self) -> list[Contestant]:
        method = Baseline("cw")
        return [Contestant(method.key, partial(units.perturb_states, self.settings), method.parts)]

    def name(self, key: Key) -> str:
        return name(key)

    def check(self, subjects: Sequence[Subject]) -> None:
        from ...baseline.carlini_wagner import check_differentiable  # it imports torch

        infos = [subject.policy.info for subject in subjects]
        for subject in subjects:
            check_differentiable(subject.policy)
            if subject.policy.recurrent:
                raise FewpixError(f"{subject.label} is recurrent, and spectrum does not follow a state.")
        if self.settings.target is not None:
            check_number("target", self.settings.target, 0, min(info.actions for info in infos) - 1, whole=True)
        hows = [subject.policy.preprocessing for subject in subjects]
        views = {
            (info.game, info.input_shape, how.crop, how.transpose, how.colour, how.screen)
            for info, how in zip(infos, hows, strict=True)
        }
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

    def tables(self, rows: list[Row]) -> list[TextTable]:
        return [TextTable("Spectra of the perturbations", list(map(_cells, rows)), ("as 8 bits", "difference, kept"))]

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
        return figures.pictures(results, rows, self.settings)


def _finding(row: Row) -> str:
    if row["centroid_all"] is None:
        return "no perturbation was found."
    kept = "none is kept" if row["centroid"] is None else f"{row['centroid']:.1f} over the {row['kept']} kept"
    sentence = f"the centroid is {row['centroid_all']:.1f} over all {row['successes']} perturbations ({kept})."
    difference, p = row["centroid_all_difference"], row["centroid_all_difference_p"]
    if difference is None:
        return sentence
    if p is None or p >= LEVEL:
        return f"{sentence} These games are too few to tell it from {row['against']}."
    sentence += f" That is {abs(difference):.1f} {'lower' if difference < 0 else 'higher'} than {row['against']}"
    low, high = row["centroid_all_difference_low"], row["centroid_all_difference_high"]
    return f"{sentence}." if low is None else f"{sentence} (95% interval {low:+.1f} to {high:+.1f})."


def _cells(row: Row) -> Cells:
    return {
        "policy": summary.label(row),
        "flipped": f"{row['successes']} of {row['states']}",
        "kept": number(row["kept"]),
        "median L2": number(row["median_l2"]),
        "as 8 bits": percent(row["survives_rounding"]),
        "centroid, kept": bracketed(row, "centroid"),
        "difference, kept": bracketed(row, "centroid_difference"),
        "centroid, all": bracketed(row, "centroid_all"),
        "difference, all": bracketed(row, "centroid_all_difference"),
    }
