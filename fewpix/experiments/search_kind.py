"""What the searching kinds of experiment share in their checks, their rows and their words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from operator import itemgetter
from typing import TypeVar

import numpy as np
import pandas as pd

from ..analysis.ranking import standing
from ..analysis.rows import Row, grouped
from ..errors import FewpixError
from ..report.tables import TextTable, number
from ..runs.identity import Identity
from ..runs.manifest import Key, Makeup, Manifest
from .kind import Kind
from .methods import pixel_attacker, pixel_searches, pixel_space, search_rules
from .results import Results
from .searching import SearchExperiment
from .subjects import Subject
from .surrogates import surrogates

OwnSettings = TypeVar("OwnSettings", bound=SearchExperiment)

NO_FRAME = "the trigger selected no frame. Try --threshold mean, or a share such as --threshold 25%."
CONDITIONS = ("pixels", "threshold")
_WHO = {"contestant", "optimizer", "init", "access", "pixels", "trigger", "threshold", "label", "init_label"}
_WHO |= {"surrogate", "own", "stored", "train_episodes"}


class SearchKind(Kind[OwnSettings]):
    """Its rows have an optimizer, an initializer, a size and a level of access."""

    def check(self, subjects: Sequence[Subject]) -> None:
        searched = surrogates(self.settings)
        for subject in subjects:
            pixel_space(self.settings, subject.policy.info.input_shape, max(self.settings.pixels))
            self._check_components(subject)
            for surrogate in searched:
                surrogate.check(subject.label, subject.policy)
            if "cw" in self.settings.baselines:
                from ..baseline.carlini_wagner import check_differentiable  # it imports torch

                check_differentiable(subject.policy)
                if subject.policy.recurrent:
                    raise FewpixError(f"{subject.label} is recurrent, and the cw baseline does not follow a state.")

    def _check_components(self, subject: Subject) -> None:
        """Making an attacker refuses a component that cannot work with this policy, size or feedback."""
        settings, names = self.settings, subject.environment.action_names
        search_rules(settings, names).checked_objective(pixel_space(settings, subject.policy.info.input_shape, 1))
        tried: set[object] = set()
        for method in pixel_searches(settings):
            if untried := {(method.optimizer.label, method.pixels), method.init.label} - tried:
                pixel_attacker(settings, method, subject.policy, names, np.random.default_rng(0))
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
        searches = [(key, makeup) for key, makeup in known if is_contender(key)]
        optimizers, inits = ({key[name]: own.parts[name] for key, own in searches} for name in ("optimizer", "init"))
        axes = dict.fromkeys(("pixels", "optimizer", "init"))
        variants = {tuple((key | axes).values()): (key, makeup.parts) for key, makeup in searches}
        stored = {tuple(key.values()): makeup for key, makeup in known}
        made = []
        for pixels, optimizer, init in product(SearchExperiment.restored(merged.settings).pixels, optimizers, inits):
            for variant, parts in variants.values():
                key = variant | {"pixels": pixels, "optimizer": optimizer, "init": init}
                makeup = Makeup.of(key, parts | {"optimizer": optimizers[optimizer], "init": inits[init]})
                made.append((key, stored.get(tuple(key.values()), makeup)))
        made += sorted(
            (own for own in known if not is_contender(own[0])), key=lambda own: own[0]["access"] == "ceiling"
        )
        return replace(merged, contestants=[key for key, _ in made], makeups=[makeup for _, makeup in made])

    def name(self, key: Key) -> str:
        return name(key)

    def notes(self, rows: list[Row]) -> Iterator[str]:
        if "cw" in self.settings.baselines:
            yield "cw is white-box and works in floats: it counts gradient steps, not queries, and is not ranked."
        if self.settings.surrogates:
            yield "Every query went to a surrogate. Only the victim's answer to the best candidate counts as a success."
        if self.settings.feedback == "action":
            yield "The attackers saw only the action, so the objective's values are those of probabilities 0 and 1."
        if self.settings.train_episodes and (trained := [row for row in rows if row.get("train_episodes")]):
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
            if not row.get("stored")
        ]
        return [TextTable("Where the time went", cells)] if cells else []

    def norm_cells(self, row: Row) -> dict[str, str]:
        """The perturbations' sizes, which matter only beside Carlini-Wagner's."""
        if "cw" not in self.settings.baselines:
            return {}
        return {"L0": number(row["l0"]), "L2": number(row["l2"]), "Linf": number(row["linf"])}


def name(row: Mapping[str, object]) -> str:
    """A contestant in words, such as "ga + previous"."""
    text, init = str(row.get("label") or row["optimizer"]), row.get("init_label") or row["init"]
    if init not in (None, "random"):
        text += f" + {init}"
    if row.get("stored") is False and row.get("train_episodes"):  # among a suite's rivals, which had no training
        text += " (trained)"
    if row.get("surrogate"):
        text += f" via {row['surrogate']}"
    if "trigger" in row:
        text += f" ({row['trigger']})" if row["threshold"] is None else f" ({row['trigger']} {row['threshold']})"
    return text


def described_by(row: Row) -> Row:
    """The columns that say who a contestant is, whatever the policy."""
    return {key: value for key, value in row.items() if key in _WHO or key.startswith(("optimizer.", "init."))}


def is_own(results: Results, row: Row) -> bool:
    """Whether a contestant's optimizer or initializer is the user's own code."""
    makeups = results.folder.manifest.makeups
    if not makeups:  # run format 1
        return ":" in f"{row['optimizer']} {row['init']}"
    parts = makeups[row["contestant"]].parts
    return any(parts.get(field, {}).get("code") for field in ("optimizer", "init"))


def training_columns(games: pd.DataFrame, settings: SearchExperiment) -> Row:
    """From a contestant's units on one policy. They all rest on the same training, whose queries count once."""
    if not settings.train_episodes:
        return {}
    queries, seen = int(games.train_queries.iloc[0]), int(games.seen_in_training.sum())
    return {"train_episodes": settings.train_episodes, "train_queries": queries, "seen_in_training": seen}


def groups(rows: Iterable[Row]) -> list[list[Row]]:
    """The rows that are ranked against each other. A size or a threshold is a condition, not a rival.

    Baselines have no size, so they form groups of their own.
    """
    return grouped(rows, ("policy", *CONDITIONS))


def place(row: Row) -> str:
    """A group in words, such as "pong-ppo, 4 pixels"."""
    words = [row["policy"] if "policy" in row else _agents(row)]
    if row["pixels"]:
        words.append(f"{row['pixels']} {'pixel' if row['pixels'] == 1 else 'pixels'}")
    if row.get("threshold") is not None:
        words.append(f"threshold {row['threshold']}")
    return ", ".join(words)


def _agents(row: Row) -> str:
    """What an overall row is over."""
    agents = f"{row['agents']} {'agent' if row['agents'] == 1 else 'agents'}"
    return f"{agents} of the {row['games']} games" if "games" in row else agents


def is_contender(row: Row) -> bool:
    """Baselines stand beside the ranking."""
    return row["access"] == "black-box"


def lead_in_words(group: list[Row], verdict: str = "verdict") -> str:
    """How firmly a ranked group's first row leads, by this column."""
    return standing(group, name, verdict)


def verdict_cell(row: Row, verdict: str = "verdict") -> str:
    """The verdict or, for a baseline, why it has none."""
    return row.get(verdict) or ("" if is_contender(row) else row["access"])


def query_unit(row: Row) -> str:
    """What follows a count of queries in a table."""
    return " steps" if row["access"] == "white-box" else ""
