"""`compare-optimizers` as a Kind."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ... import hooks
from ...analysis.rows import Row
from ...components.component import Component
from ...errors import FewpixError
from ...objectives import required_keywords
from ...report.drawing import Picture
from ...report.styles import ContestantStyles
from ...report.tables import TextTable, csv
from ...runs.folder import Record
from ...runs.manifest import Identity, Key, Manifest, PolicyEntry
from ...triggers import Trigger
from ..agents import Agent
from ..clean_games import FrameChooser, Script
from ..contestants import CARLINI_WAGNER, CEILING, Assignment, Method, Unit, pixel_searches, threshold_option
from ..kind import SearchKind
from ..options import spelled
from ..results import Results
from ..summaries.contestants import NO_FRAME, groups, name, styles_of, title, transfer_matrices
from ..summaries.notes import repeat_note
from ..summaries.wording import SUCCESS, component
from . import figures, iohprofiler, overall, suites, summary, units, wording
from .overall import PAPERS_METHOD, check_against
from .settings import Comparison
from .suites import Suite


class ComparisonKind(SearchKind[Comparison]):
    """The `compare-optimizers` experiment. It ranks by ERT, the objective's declared measure, or hypervolume."""

    settings_class = Comparison
    activity = "Searching the frames"

    @property
    def _suite(self) -> Suite | None:
        return Suite.named(self.settings.suite) if self.settings.suite else None

    def check(self, agents: Sequence[Agent]) -> None:
        super().check(agents)
        ranked = [method.contestant for method in pixel_searches(self.settings)]
        if suite := self._suite:
            suites.check_training(suite, self.settings.train_episodes)
            for agent in agents:
                suites.check_agent(suite, agent)
            ranked = [replace(new, stored=False, train_episodes=self.settings.train_episodes) for new in ranked]
            rivals = [old.contestant for old in suite.stored_results() if old.init]
            for new in ranked:
                if (new.label or new.init_label) and new.name in {rival.name for rival in rivals}:
                    raise FewpixError(f"The suite has a stored contestant called '{new.name}'. Choose another label.")
            ranked += [] if self.settings.unlike(suite.settings) else rivals
        check_against(ranked, self.settings.against)
        trigger = Component[Trigger].of("trigger", self.settings.trigger)
        if self.settings.threshold is not None and not trigger.takes("threshold"):
            raise FewpixError(f"The trigger {trigger.label} takes no --threshold.")
        if required_keywords(made := trigger.make()) or hooks.names_actions(made) or hooks.learn(made):
            raise FewpixError(f"The trigger {trigger.label} needs a game in progress. Use it with `fewpix attack`.")

    def script(self, agent: Agent, episode: int) -> Script | None:
        suite = self._suite
        return suites.script(suite, agent.policy.info.name, episode) if suite else None

    def known_policies(self, settings: Comparison) -> list[PolicyEntry]:
        suite = self._suite
        as_stored = not (settings.game or settings.assume) and settings.device == "cpu"
        return suites.known_policies(suite, settings.policies) if suite and as_stored else []

    def attachments(self) -> dict[str, Callable[[], Record]]:
        suite = self._suite
        return {suites.ATTACHMENT: partial(suites.snapshot, suite)} if suite else super().attachments()

    @classmethod
    def reconciled(cls, runs: list[Manifest]) -> list[Manifest]:
        return suites.reconciled(runs) if all(run.settings.get("suite") for run in runs) else runs

    def merged_contestants(self, keys: list[Key]) -> list[Key]:
        """The keys of a merged run. On a suite, nobody's optimizer is combined with another's initializer."""
        return keys if self.settings.suite else super().merged_contestants(keys)

    def shared(self) -> Identity:
        trigger = Component[Trigger].of("trigger", self.settings.trigger)
        threshold = self.settings.threshold
        shared = super().shared()
        del shared["threshold"]  # it is one of the trigger's parameters
        if suite := self._suite:
            unlike = {name: value for name, value in self.settings.unlike(suite.settings).items() if name != "episodes"}
            shared["suite"] = {"name": suite.name, "version": suite.version} | ({"unlike": unlike} if unlike else {})
        return shared | {"trigger": trigger.identity(**threshold_option(trigger, threshold))}

    def contestants(self) -> list[Assignment]:
        settings = self.settings
        work: list[tuple[Method, Callable[[Unit], Record]]] = [
            (method, partial(units.search_frames, settings, method)) for method in pixel_searches(settings)
        ]
        if "cw" in settings.baselines:
            work.append((CARLINI_WAGNER, partial(units.white_box_frames, settings)))
        if settings.ceiling:
            work.append((CEILING, partial(units.scan_frames, settings)))
        return [Assignment(method.contestant.key, job, method.parts) for method, job in work]

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> FrameChooser:
        if suite := self._suite:
            return partial(suites.further_frames, suite, self.settings.frames, rng)
        return partial(units.choose_frames, self.settings, rng)

    def rows(self, results: Results) -> list[Row]:
        return summary.rows(results, self.settings)

    def overall(self, results: Results, rows: list[Row]) -> list[Row]:
        return overall.rows(results, rows, self.settings)

    def findings(self, rows: list[Row]) -> list[str]:
        shown = [] if self.settings.suite else groups(rows)
        return [f"On {title(group[0])}: {wording.finding(group, rows)}" for group in shown]

    def overall_findings(self, overall: list[Row]) -> list[str]:
        return list(wording.overall_findings(overall, self.settings))

    def headlines(self, rows: list[Row], overall: list[Row]) -> list[str]:
        return list(wording.overall_findings(overall, self.settings, headlines=True)) or self.findings(rows)

    def protocol(self, results: Results) -> str:
        settings, suite = self.settings, results.folder.manifest.shared.get("suite")
        if isinstance(suite, dict):
            rivals = suites.Rivals(results)
            tuning = rivals.tuning
            agents = {"Test": [label for label in results.labels if label not in tuning], "Tuning": sorted(tuning)}
            frames = f"Suite: {suite['name']}, version {suite['version']}, with {settings.frames} frames an episode."
            frames += "".join(f" {games} games: {', '.join(labels)}." for games, labels in agents.items() if labels)
            frames += f" {self._left_out(rivals)}" if rivals.unlike else ""
        else:
            threshold = "" if settings.threshold is None else f" {settings.threshold}"
            frames = f"Frames: {settings.frames} an episode, with the trigger {component(settings.trigger)}{threshold}"
            frames += f" and a stride of {settings.stride}."
        return f"{super().protocol(results)} {frames}"

    def _left_out(self, rivals: suites.Rivals) -> str:
        ours = self.settings
        unlike = (f"{name}={_shown(getattr(ours, name))}, not {_shown(value)}" for name, value in rivals.unlike.items())
        return (
            f"The suite's stored rivals are left out, since this run has other settings ({'; '.join(unlike)}). "
            "Its figures cannot be compared with the suite's."
        )

    def setup_notes(self, results: Results) -> Iterator[str]:
        rivals = suites.Rivals(results)
        sizes = {rival.key["pixels"] for rival in rivals.by_number.values()}
        if rivals.unlike:
            yield self._left_out(rivals)
        elif sizes and (others := [size for size in self.settings.pixels if size not in sizes]):
            yield f"No stored rival is ranked at --pixels {spelled(others)}."
        for label, repeats in rivals.repeats.items():
            if repeats and results.clean.empty:  # games that were played have this note already
                yield f"{label}: {repeat_note(repeats, self.settings.episodes)}"

    def notes(self, rows: list[Row]) -> Iterator[str]:
        if self.settings.ceiling and any(row["ceiling"] == "lower bound" for row in rows):
            yield "The ceiling is a lower bound: frames that the one-pixel scan does not flip may still be flippable."
        if len({row["policy"] for row in rows}) > 1 and any(row["ert"] is None and row["searches"] for row in rows):
            yield "In an overall ERT, a policy with no success counts as one success, with every budget spent."
        if quitters := dict.fromkeys(name(row) for row in rows if row.get("gave_up")):
            yield (
                f"{', '.join(quitters)} gave up on some frames, which count as failures. Giving up on hard frames "
                "lowers the ERT, so read it beside the success rate and the AUC. gave_up counts them."
            )
        if self.settings.train_episodes and any(row.get("seen_in_training") for row in rows):
            yield "Test frames that also occurred in training were not searched. seen_in_training counts them."
        if self.settings.suite and (trained := self.settings.train_episodes):
            stored_trainings = {row.get("train_episodes") for row in rows if row["stored"]}
            if stored_trainings and trained not in stored_trainings:
                yield f"No stored rival had {trained} training episodes. Enter one as a contestant to train it too."
        yield from super().notes(rows)

    def policy_notes(self, rows: list[Row]) -> Iterator[str]:
        row = rows[0]
        tested = row["searches"] + row["already_met"]
        taken = tested + (row.get("seen_in_training") or 0)
        wanted = row["episodes"] * self.settings.frames
        if not taken:
            yield NO_FRAME
        elif taken < wanted:
            shortfall = f"the games held only {taken} of the {wanted} frames asked for."
            yield f"{shortfall} If they were capped, raise --max-steps."
        if taken and not tested:
            yield "every test frame also occurred in training, so none was searched."
        if row["already_met"]:
            yield f"{row['already_met']} frames met the objective unperturbed, and are counted apart."

    def tables(self, rows: list[Row]) -> list[TextTable]:
        return wording.tables(rows, self.settings) + transfer_matrices(rows, SUCCESS)

    def overall_tables(self, overall: list[Row]) -> list[TextTable]:
        return wording.overall_tables(overall, self.settings)

    def styles(self, rows: list[Row], overall: list[Row]) -> ContestantStyles:
        baseline = next((row["against"] for row in overall if row["against"]), PAPERS_METHOD)
        return styles_of(rows, overall, "area_rank" if rows[0]["ranked_by"] == "ert" else "rank", baseline)

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
        return figures.pictures(results, rows, overall, self.settings, self.styles(rows, overall))

    def files(self, results: Results, rows: list[Row]) -> Iterator[tuple[str, str]]:
        yield "win_rates.csv", csv(summary.win_rates(results, rows, self.settings))
        yield from ((f"iohprofiler/{path}", text) for path, text in iohprofiler.files(results, rows, self.settings))


def _shown(setting: object) -> str:
    return "none" if setting in (None, (), []) else component(setting)
