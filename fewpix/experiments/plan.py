"""Splits an experiment into units: first the clean games, then every contestant on each of them."""

import json
import platform
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Ints
from ..components.labels import distinct
from ..errors import FewpixError
from ..games.choose import environment_for
from ..games.starts import PREFIX_LENGTHS, deal_start
from ..loading import load_policy
from ..policy import Policy
from ..runs.folder import RunFolder, clean_name, unit_name
from ..runs.records import Record
from ..runs.workers import Job, Task
from ..seeding import generator
from ..summaries.ranking import name
from .clean import Subject, play_clean, random_score, repeats
from .experiment import Contestant, Experiment, check_listed

RANDOM_GAMES = 3
_PACKAGES = (
    "fewpix",
    "numpy",
    "numba",
    "torch",
    "gymnasium",
    "ale-py",
    "deap",
    "pymoo",
    "nevergrad",
    "scipy",
)


def versions() -> dict[str, str]:
    """Of what can change a result."""
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def agent_generator(experiment: Experiment, episode: int) -> np.random.Generator | None:
    """A sampling agent draws the same numbers in the clean game and in every attacked one."""
    return generator(experiment.seed, "agent", episode) if experiment.sample else None


class EpisodePlan:
    """Making one loads the policies and checks the settings, so mistakes surface before any work."""

    def __init__(self, experiment: Experiment) -> None:
        check_listed("policies", experiment.policies)
        self._described = experiment.described()
        self.experiment = replace(experiment, policies=())  # it travels with every unit, which needs one policy
        self.contestants = self.experiment.contestants()
        policies = _load(experiment)
        self.subjects = [
            Subject(label, policy, environment_for(policy, experiment.environment, serve=experiment.serve))
            for label, policy in zip(_labels(policies), policies, strict=True)
        ]
        self.experiment.check(self.subjects)

    def manifest(self) -> dict[str, Any]:
        sizes = sorted({c.key["pixels"] for c in self.contestants if c.key.get("pixels")})
        refs = [subject.policy.info.ref or {"object": subject.label} for subject in self.subjects]
        manifest = {
            "command": self.experiment.command,
            "settings": self._described | {"policies": refs},
            "policies": [
                asdict(subject.policy.info)
                | {
                    "label": subject.label,
                    "action_names": subject.environment.action_names,
                    "oracles": {size: subject.policy.oracle_kind(size) for size in sizes},
                    "probe": _probe(subject.policy),
                }
                for subject in self.subjects
            ],
            "contestants": [contestant.key for contestant in self.contestants],
            "versions": versions(),
            "machine": platform.machine(),
        }
        return json.loads(json.dumps(manifest, default=lambda array: array.tolist()))

    def stages(self, folder: RunFolder) -> Iterator[tuple[str, list[Job]]]:
        episodes = [(p, episode) for p in range(len(self.subjects)) for episode in range(self.experiment.episodes)]
        accepted: list[list[Ints]] = [[] for _ in self.subjects]
        final: dict[tuple[int, int], str] = {}
        pending = episodes
        for attempt in range(len(PREFIX_LENGTHS)):
            title = f"Repeated games, new start {attempt}" if attempt else "Clean games"
            yield title, [self._clean_job(p, episode, attempt) for p, episode in pending]
            played, pending = pending, []
            for p, episode in played:
                unit = clean_name(p, episode, attempt)
                if not folder.file(unit).exists():  # it failed
                    continue
                fingerprint = folder.read(unit, ["fingerprint"]).tables["fingerprint"]["window"]
                again = attempt + 1 < len(PREFIX_LENGTHS) and repeats(fingerprint, accepted[p])
                if again != folder.file(clean_name(p, episode, attempt + 1)).exists():
                    self._discard_after(folder, p, episode, attempt)
                if again:
                    pending.append((p, episode))
                else:
                    accepted[p].append(fingerprint)
                    final[p, episode] = unit
            if not pending:
                break
        jobs = [
            Job(
                unit_name(p, episode, c),
                f"{self.subjects[p].label}, episode {episode}, {name(contestant.key)}",
                partial(
                    self._contest_task,
                    self.subjects[p],
                    episode,
                    contestant,
                    folder.file(final[source, episode]),
                ),
            )
            for p, episode in sorted(episodes, key=lambda pair: pair[1])  # a partial run then covers every row
            for c, contestant in enumerate(self.contestants)
            if ((source := self.experiment.frames_from(p)), episode) in final
        ]
        yield "Attacks", jobs

    def _discard_after(self, folder: RunFolder, p: int, episode: int, attempt: int) -> None:
        """Drop what rests on another choice of game. There is some only if a clean unit failed before a resume."""
        users = [q for q in range(len(self.subjects)) if self.experiment.frames_from(q) == p]
        names = [unit_name(q, episode, c) for q in users for c in range(len(self.contestants))]
        for unit in names + [clean_name(p, episode, later) for later in range(len(PREFIX_LENGTHS), attempt, -1)]:
            folder.file(unit).unlink(missing_ok=True)

    def _clean_job(self, p: int, episode: int, attempt: int) -> Job:
        task = partial(_clean_unit, self.experiment, self.subjects[p], episode, attempt)
        return Job(
            clean_name(p, episode, attempt),
            f"{self.subjects[p].label}, episode {episode}, clean",
            lambda: task,
        )

    def _contest_task(self, subject: Subject, episode: int, contestant: Contestant, clean: Path) -> Task:
        rng = generator(self.experiment.seed, subject.policy.info.name, episode, contestant.key)
        return partial(_contest_unit, contestant, subject, episode, clean.read_bytes(), rng)


def _clean_unit(experiment: Experiment, subject: Subject, episode: int, attempt: int) -> Record:
    start = deal_start(subject.policy, subject.environment, experiment.seed, episode, attempt)
    choose = experiment.frame_chooser(episode, generator(experiment.seed, "frames", episode))
    record = play_clean(subject, start, experiment.step_cap(), agent_generator(experiment, episode), choose)
    if episode < RANDOM_GAMES:
        record.facts["random_score"] = random_score(subject.environment, start, experiment.step_cap())
    return record


def _contest_unit(
    contestant: Contestant, subject: Subject, episode: int, clean: bytes, rng: np.random.Generator
) -> Record:
    return contestant.work(subject, episode, Record.read(clean), rng)


def _load(experiment: Experiment) -> list[Policy]:
    games: Any = experiment.game or (None,)
    if len(games) not in (1, len(experiment.policies)):
        raise FewpixError(
            f"Give one --game for all policies or one for each, not {len(games)} for {len(experiment.policies)}."
        )
    return [
        load_policy(source, game=games[i % len(games)], **experiment.assume).on(experiment.device)
        for i, source in enumerate(experiment.policies)
    ]


def _labels(policies: list[Policy]) -> list[str]:
    """Names, with the folder added to files that share one."""
    names = [policy.info.name for policy in policies]
    paths = [Path(policy.info.ref or "") for policy in policies]
    return distinct(
        [
            f"{path.parent.name}/{name}" if names.count(name) > 1 and path.is_absolute() else name
            for path, name in zip(paths, names, strict=True)
        ]
    )


def _probe(policy: Policy) -> list[float]:
    """The answer to a fixed frame. It shows a change in a policy that has no file to hash."""
    frame = generator(0, "probe").integers(0, 256, policy.info.input_shape, dtype=np.uint8)
    return policy.bind(frame).clean.tolist()
