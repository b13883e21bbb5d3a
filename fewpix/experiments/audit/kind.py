"""`audit`: its contestants, and what its report holds."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from types import SimpleNamespace

import numpy as np
import pandas as pd

from ...analysis.rows import Row, grouped, plain
from ...components.component import Component
from ...components.specs import distinct
from ...errors import FewpixError
from ...filters.defences import Defence
from ...report.dot_plots import Dots, Scale, ranking
from ...report.drawing import Picture, spanned
from ...report.styles import ContestantStyles
from ...report.tables import TextTable, csv, markdown
from ...runs.manifest import Identity, Key, UnitIndex, training_episodes
from ...space import PixelSpace
from ...threat import ThreatModel
from ..agents import Agent, defence_component
from ..clean_games import FrameChooser
from ..contestants import Assignment
from ..kind import Kind
from ..results import Results
from ..stuck.figures import harm_pictures
from ..stuck.settings import Stuck
from ..stuck.units import training_frames
from ..summaries.figures import ZERO
from ..summaries.notes import cap_notes, return_notes
from ..summaries.wording import component, region_words
from . import tables, units, wording
from .chance import involves_chance
from .estimate import estimate
from .frames import measured_steps
from .protocol import BY_NAME, EFFORTS, RETIRED, TRAINING_GAMES, UNATTACKED, VERSION, version_of
from .settings import NONE, Audit
from .summary import attack_rows, audit_rows, worst_cases, worst_games

_LOG = logging.getLogger("fewpix")


class AuditKind(Kind[Audit]):
    """The `audit` experiment. A contestant is one attack of one size against one defence; a row is their worst case."""

    settings_class = Audit
    revision = VERSION
    activity = "Playing the attacks"
    stores_games = True

    def defences(self) -> list[Component[Defence]]:
        return [defence for defence in self._defences.values() if defence]

    @cached_property
    def _defences(self) -> dict[str, Component[Defence] | None]:
        """Each defence by its label. A filter's file is read once, so all games get the filter that the run names."""
        listed = list(map(defence_component, self.settings.defence))
        return {
            label: None if isinstance(defence.given, str) and defence.given == NONE else defence
            for label, defence in zip(distinct(defence.label for defence in listed), listed, strict=True)
        }

    def contestants(self) -> list[Assignment]:
        made = []
        for label, defence in self._defences.items():
            parts: dict[str, Identity] = {"defence": defence.resolved} if defence else {}
            work = partial(units.unattacked_game, self.settings, defence)
            made.append(Assignment(UNATTACKED.key(None, label), work, parts))
            for recipe, pixels, after in EFFORTS[self.settings.effort].schedule(self.settings.pixels, label):
                work = partial(units.audited_game, self.settings, defence, recipe, pixels)
                made.append(Assignment(recipe.key(pixels, label), work, parts, after))
        return made

    def merged_contestants(self, keys: list[Key]) -> list[Key]:
        """The keys of a merged audit: the attacks of every size against every defence, under today's protocol."""
        if any(BY_NAME[str(key["attack"])] in RETIRED for key in keys):
            return [key for place, key in enumerate(keys) if key not in keys[:place]]
        made = []
        for defence in dict.fromkeys(str(key["defence"]) for key in keys):
            planned = EFFORTS[self.settings.effort].schedule(self.settings.pixels, defence)
            made += [UNATTACKED.key(None, defence), *(recipe.key(pixels, defence) for recipe, pixels, _ in planned)]
        return made

    def shared(self) -> Identity:
        """What every unit depends on. That includes all optimizers, since each attack can make a later one needless."""
        names = [recipe.optimizer for recipe in EFFORTS[self.settings.effort].attacks]
        shared = super().shared() | {
            "train_episodes": TRAINING_GAMES,
            "optimizers": {name: Component.of("optimizer", name).resolved for name in names},
            "procedure": {"revision": 2},  # it counts the corrections that leave the protocol's version as it is
        }
        del shared["require"]
        return shared

    def check(self, agents: Sequence[Agent]) -> None:
        victims = []
        for agent in agents:
            PixelSpace.under(self.settings.threat, agent.policy.info, max(self.settings.pixels))
            for defence in self._defences.values():
                victims.append(units.defended(self.settings, defence, agent))
                if self.settings.episodes < 2 and involves_chance(self.settings, victims[-1]):
                    raise FewpixError(
                        f"{agent.label}: the game, agent or defence is random, so each game's attack is chosen on "
                        "other games. That takes at least 2 episodes."
                    )
        if _LOG.isEnabledFor(logging.INFO) and self.settings.device == "cpu":
            _LOG.info(estimate(self.settings, victims))

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> FrameChooser:
        if episode in training_episodes(TRAINING_GAMES):
            return partial(training_frames, Stuck.frames)
        return partial(measured_steps, EFFORTS[self.settings.effort])

    def threat_of(self, key: Key) -> ThreatModel:
        return ThreatModel.of(SimpleNamespace(region=self.settings.region, **BY_NAME[str(key["attack"])].options))

    def rows(self, results: Results) -> list[Row]:
        return audit_rows(results, self.settings)

    def findings(self, rows: list[Row]) -> list[str]:
        return list(map(wording.finding, grouped(rows, ("policy", "defence"))))

    def headlines(self, rows: list[Row], overall: list[Row]) -> list[str]:
        headline = wording.headline(rows)
        return [headline] if headline else self.findings(rows)

    def protocol(self, results: Results) -> str:
        region = "anywhere" if self.settings.region is None else f"in the region {region_words(self.settings.region)}"
        version = version_of(results.folder.manifest)
        return (
            f"{super().protocol(results)} Attacks: those of audit protocol {version} ({self.settings.effort}). "
            f"Threat model: the attacker replaces pixels {region}, and sees action probabilities; some attacks use a "
            f"simulator or the weights. Defence: {component(self.settings.defence)}. {wording.UPPER_BOUND}"
        )

    def notes(self, rows: list[Row]) -> Iterator[str]:
        largest = [agent[-1] for agent in grouped(rows, ("policy", "defence"))]
        return cap_notes(largest, self.settings.step_cap())

    def policy_notes(self, rows: list[Row]) -> Iterator[str]:
        yield from return_notes(rows)
        yield from dict.fromkeys(note for row in rows for note in row["left_out"])

    def unmet(self, results: Results, rows: list[Row]) -> list[str]:
        if (required := self.settings.require) is None:
            return []
        if results.missing or not rows:
            return ["The audit is incomplete, so it cannot meet a requirement."]
        return list(dict.fromkeys(filter(None, (wording.shortfall(row, required) for row in rows))))

    def tables(self, rows: list[Row]) -> list[TextTable]:
        return list(tables.tables(rows))

    def details(self, results: Results, rows: list[Row]) -> list[TextTable]:
        played = [plain(row) for row in attack_rows(results) if row["games"]]
        return [tables.attacks_table(played), tables.frames_table(rows)]

    def styles(self, rows: list[Row], overall: list[Row]) -> ContestantStyles:
        names = list(dict.fromkeys(map(wording.subject, wording.best_first(rows))))
        return ContestantStyles(names, names)

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterator[Picture]:
        if normalised := [row for row in rows if row["normalised_return"] is not None]:
            scale = Scale("return kept", percent=True, mark=1)
            shown = [
                Dots(
                    wording.size(same[0]["pixels"]),
                    scale,
                    {wording.subject(row): spanned(row, "normalised_return") for row in same},
                )
                for same in grouped(normalised, ["pixels"])
            ]
            figure, axes = ranking(self.styles(rows, overall), shown)
            for ax in axes:
                ax.axvline(0, **ZERO)
            caption = "The share of the return above random play that the worst attack leaves, with 95% intervals."
            yield Picture("kept", caption, figure, pickable=True, on_page=len(normalised) > 1)
        yield from harm_pictures(results, 1)

    def featured_game(self, results: Results, rows: list[Row]) -> tuple[UnitIndex, str] | None:
        """The first agent's game that lost most, at the smallest size that did any harm."""
        for row, games in worst_cases(results, self.settings):
            worst = worst_games(games)
            game = worst.loc[(worst.score_clean - worst.score).idxmax()]
            if game.attack != NONE:
                caption = (
                    f"The worst game of {wording.subject(row)}: {game.attack} with {wording.size(int(game.pixels))}."
                )
                return UnitIndex(results.labels.index(game.policy), int(game.episode), int(game.contestant)), caption
        return None

    def cards(self, results: Results, rows: list[Row]) -> list[TextTable]:
        manifest = results.folder.manifest
        hashes = {
            key["defence"]: identity.parts.get("defence", {}).get("sha256")
            for key, identity in zip(manifest.contestants, manifest.identities, strict=False)
        }
        cards = []
        for agent in grouped(rows, ("policy", "defence")):
            policy, defence = results.policy(agent[0]["policy"]), agent[0]["defence"]
            described = tables.with_hash(defence, hashes.get(defence))
            cards.append(tables.card(agent, self.settings, policy, described, manifest.versions["fewpix"]))
        return cards

    def model_card(self, results: Results, rows: list[Row]) -> list[str]:
        """Each agent's card in Markdown."""
        return [markdown([], [card]) for card in self.cards(results, rows)]

    def files(self, results: Results, rows: list[Row]) -> Iterator[tuple[str, str]]:
        if rows:
            yield "attacks.csv", csv(pd.DataFrame(map(plain, attack_rows(results)), dtype=object))
            yield "audit.md", markdown([self.protocol(results)], self.tables(rows))
            yield "model-card.md", "\n".join(self.model_card(results, rows))
