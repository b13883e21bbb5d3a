"""`spectrum`: the spatial frequencies of minimal perturbations, from C&W or from a stored few-pixel run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats, Ints
from ..baseline.fourier import centroid, power, ring_energy, rings
from ..errors import FewpixError, check_flag, check_number
from ..runs.records import Record, Table
from .experiment import Contestant, Experiment

if TYPE_CHECKING:
    from ..runs.driver import Plan
    from ..runs.folder import RunFolder
    from ..runs.workers import Job
    from .clean import Subject

PAIR = ("bundled:pong", "bundled:pong-robust")


@dataclass(frozen=True, kw_only=True)
class Spectrum(Experiment):
    """At which spatial frequencies is a policy easiest to fool?

    Attributes:
        states: per policy, drawn evenly from its games and uniformly within each.
        bound: perturbations with L-infinity below it, on pixels in 0..1, are "kept".
        same_states: every policy is attacked on the first policy's states.
        target: an action number to reach, instead of any other action.
        rounds, steps: C&W's values of c, and its gradient steps for each.
        source: a stored few-pixel run to analyse instead. Only `bound` then applies.
    """

    policies: Any = PAIR
    states: int = 500
    bound: float = 1 / 255
    same_states: bool = False
    target: int | None = None
    rounds: int = 5
    steps: int = 30
    source: Any = None

    command = "spectrum"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("states", self.states, 1, whole=True)
        check_number("bound", self.bound, 0)
        check_number("rounds", self.rounds, 1, whole=True)
        check_number("steps", self.steps, 2, whole=True)
        check_flag("same_states", self.same_states)
        self._set("episodes", min(self.episodes, self.states))

    def plan(self) -> "Plan":
        return super().plan() if self.source is None else _StoredPlan(self)

    def step_cap(self) -> int:
        return self.max_steps or 1000

    def contestants(self) -> list[Contestant]:
        return [Contestant({"access": "white-box", "optimizer": "cw", "init": None, "pixels": None}, self._attack)]

    def check(self, subjects: Sequence["Subject"]) -> None:
        from ..baseline.carlini_wagner import check_differentiable

        for subject in subjects:
            check_differentiable(subject.policy)
            if self.target is not None:
                check_number("target", self.target, 0, subject.policy.info.actions - 1, whole=True)
        if self.same_states:
            seen = {
                (
                    s.policy.game,
                    s.policy.info.input_shape,
                    s.policy.preprocessing.crop,
                    s.policy.preprocessing.transpose,
                )
                for s in subjects
            }
            if len(seen) > 1:
                raise FewpixError("--same-states needs policies that play one game and see it the same way.")

    def frames_from(self, policy: int) -> int:
        return 0 if self.same_states else policy

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> Callable[[Floats], Ints]:
        share = len(range(episode, self.states, self.episodes))
        return lambda probabilities: np.sort(rng.permutation(len(probabilities))[:share])

    def _attack(self, subject: "Subject", episode: int, clean: Record, rng: np.random.Generator) -> Record:
        from ..baseline.carlini_wagner import carlini_wagner

        frames = clean.tables["frames"]
        found = carlini_wagner(
            subject.policy, frames["frame"], target=self.target, rounds=self.rounds, steps=self.steps
        )
        states = {
            "step": frames["step"],
            "success": found.success,
            "survives_rounding": found.survives_rounding,
        }
        tables = analyse(states, found.delta, found.delta.shape[2:], self.bound)
        won = np.flatnonzero(tables["states"]["success"])
        shown = won[len(won) // 2 :][:1]
        example = {
            "step": frames["step"][shown],
            "frame": frames["frame"][shown],
            "delta": found.delta[shown],
        }
        return Record({"seconds": found.seconds, "gradient_steps": found.steps}, tables | {"example": example})


def analyse(states: Table, deltas: Iterable[Any], size: Sequence[int], bound: float) -> dict[str, Table]:
    """The states with their perturbations' sizes and E(f), and the summed 2-D spectra of "all" and the "kept"."""
    count = len(states["step"])
    l2, linf, centres = np.zeros(count), np.zeros(count), np.full(count, np.nan)
    energy, sums = np.zeros((count, rings(*size).max() + 1)), np.zeros((2, 2, *size))
    for i, delta in enumerate(deltas):
        if states["success"][i] and delta.any():
            spectrum = power(delta)
            l2[i], linf[i], energy[i] = np.sqrt(spectrum.sum()), np.abs(delta).max(), ring_energy(spectrum)
            centres[i] = centroid(energy[i])
            sums[: 1 + (linf[i] < bound)] += np.stack([spectrum, spectrum / spectrum.sum()])
    success = l2 > 0  # a state that needs no perturbation has no spectrum, and is counted apart
    added = {
        "success": success,
        "already_met": states["success"] & ~success,
        "kept": success & (linf < bound),
    }
    return {
        "states": states | added | {"l2": l2, "linf": linf, "centroid": centres, "energy": energy},
        "spectra": {"subset": np.array(["all", "kept"]), "raw": sums[:, 0], "normalised": sums[:, 1]},
    }


class _StoredPlan:
    """One unit for each few-pixel unit of the source. Its records suffice: no policy is loaded."""

    def __init__(self, experiment: Spectrum) -> None:
        from ..runs.folder import RunFolder

        self.experiment, self.source = experiment, RunFolder(experiment.source)
        self.chosen = {
            c: key for c, key in enumerate(self.source.manifest["contestants"]) if key["access"] == "black-box"
        }
        if self.source.manifest["command"] == "spectrum" or not self.chosen:
            raise FewpixError(f"{self.source.path} holds no few-pixel searches to analyse.")

    def manifest(self) -> dict[str, Any]:
        from .plan import versions

        stored = self.source.manifest
        inherited = {
            "source": str(self.source.path.absolute()),
            "episodes": stored["settings"]["episodes"],
            "policies": [],
        }
        return stored | {
            "command": "spectrum",
            "settings": self.experiment.described()
            | inherited
            | {"states": max(Spectrum.states, inherited["episodes"])},
            "contestants": list(self.chosen.values()),
            "versions": versions(),
        }

    def stages(self, folder: "RunFolder") -> Iterator[tuple[str, list["Job"]]]:
        from ..runs.folder import unit_name
        from ..runs.workers import Job

        def load(file: Path, shape: Sequence[int]) -> Callable[[], Record]:
            return partial(_analyse_searches, file.read_bytes(), shape, self.experiment.bound)

        yield (
            "Spectra",
            [
                Job(unit_name(p, episode, new), file.name, partial(load, file, policy["input_shape"]))
                for p, policy in enumerate(self.source.manifest["policies"])
                for episode in range(self.source.manifest["settings"]["episodes"])
                for new, old in enumerate(self.chosen)
                if (file := self.source.file(unit_name(p, episode, old))).exists()
            ],
        )


def _analyse_searches(content: bytes, shape: Sequence[int], bound: float) -> Record:
    searches = Record.read(content, ["searches"]).tables["searches"]

    def deltas() -> Iterator[Floats]:
        for candidate, changes in zip(searches["candidate"], searches["changes"], strict=True):
            delta = np.zeros(shape)
            if changes.size:
                np.add.at(delta.transpose(1, 2, 0), (candidate[:, 0], candidate[:, 1]), changes / 255)
            yield delta

    states = {"step": searches["step"], "success": searches["success"] | searches["already_met"]}
    states["survives_rounding"] = searches["success"]  # they were integers all along
    return Record({"seconds": float(searches["seconds"].sum())}, analyse(states, deltas(), shape[1:], bound))
