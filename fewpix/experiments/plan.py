"""Splits an experiment into units: first the clean games, then every contestant on each of them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Generic

import numpy as np

from ..games.fingerprints import WINDOW, checksum, fingerprint
from ..games.game import Game
from ..runs.driver import Stage
from ..runs.folder import RunFolder
from ..runs.inventory import Inventory, chosen_attempts
from ..runs.manifest import Key, Manifest, Place
from ..runs.records import Record
from ..runs.workers import Job, Task
from ..seeding import generator
from .clean import WITHOUT_FRAMES, CleanGame, agent
from .clean_units import CleanUnit, cache_name
from .subjects import Subject, load_subjects
from .work import Contestant, OwnSettings, Unit, Work


class EpisodePlan(Generic[OwnSettings]):
    """Making one loads the policies and checks the settings, so mistakes surface before any work."""

    def __init__(self, settings: OwnSettings, work: Work[OwnSettings]) -> None:
        self.settings, self.work = settings, work
        self.contestants = work.contestants()
        self.subjects = load_subjects(settings)
        work.check(self.subjects)
        self.manifest = self._manifest()

    def _manifest(self) -> Manifest:
        sizes = sorted({size for own in self.contestants if isinstance(size := own.key.get("pixels"), int)})
        refs = [subject.policy.info.ref or {"object": subject.label} for subject in self.subjects]
        policies = [replace(subject.entry(sizes), frames_from=self.work.frames_from()) for subject in self.subjects]
        shared = self.work.shared()
        if (player := self.work.frames_from()) is not None:
            shared["games of"] = policies[player].identity
        contestants = [(contestant.key, contestant.parts) for contestant in self.contestants]
        return Manifest.now(
            self.settings.command, self.settings.described() | {"policies": refs}, shared, policies, contestants
        )

    def stages(self, folder: RunFolder) -> Iterator[Stage]:
        """Which attempt is an episode's game depends on the earlier games, so clean games come in rounds."""
        tried: set[str] = set()
        while jobs := [job for job in self._clean_jobs(folder) if job.name not in tried]:
            title = "Repeated games, from new starts" if tried else "Clean games"
            tried.update(job.name for job in jobs)
            yield Stage(title, jobs)
        attempts, jobs = [chosen_attempts(folder, p) for p in range(len(self.subjects))], []
        for episode in range(self.settings.episodes):  # episodes first, so that a partial run covers every row
            for p, subject in enumerate(self.subjects):
                player = folder.manifest.games_of(p)
                clean = folder.clean_name(player, episode, attempts[player][episode])
                for c, contestant in enumerate(self.contestants if folder.has(clean) else ()):
                    name = folder.unit_name(Place(p, episode, c), attempts[player][episode])
                    description = f"{subject.label}, episode {episode}, {self.work.name(contestant.key)}"
                    load = partial(self._contest_task, contestant, subject, episode, folder.file(clean))
                    jobs.append(Job(name, description, load))
        yield Stage("Attacks", jobs)

    def _clean_jobs(self, folder: RunFolder) -> Iterator[Job]:
        for p, subject in enumerate(self.subjects):
            for episode, attempt in enumerate(chosen_attempts(folder, p)):
                load = partial(self._clean_task, p, episode, attempt)
                yield Job(folder.clean_name(p, episode, attempt), f"{subject.label}, episode {episode}, clean", load)

    @cached_property
    def _cache_names(self) -> list[str | None]:
        return [cache_name(self.settings, policy) for policy in self.manifest.policies]

    def _clean_task(self, p: int, episode: int, attempt: int) -> Task:
        choose = self.work.frame_chooser(episode, generator(self.settings.seed, "frames", episode))
        return CleanUnit(self.settings.for_workers(), self.subjects[p], episode, attempt, choose, self._cache_names[p])

    def _contest_task(self, contestant: Contestant, subject: Subject, episode: int, clean: Path) -> Task:
        return partial(
            _contest_unit, contestant.work, subject, episode, contestant.key, clean.read_bytes(), self.settings.seed
        )

    def changed_policies(self, folder: RunFolder) -> list[int]:
        """The places of those that answer the first frames of a stored game differently now.

        A digest cannot see what a user's code reads as it runs, and format 1 kept no digests.
        """
        first_games: dict[int, tuple[int, str]] = {}
        for (p, episode), name in Inventory(folder).clean.items():
            if self.manifest.policies[p].code is not None:
                first_games.setdefault(p, (episode, name))
        return [
            p
            for p, (episode, name) in first_games.items()
            if self._answers_differ(self.subjects[p], episode, CleanGame.of(folder.read(name, WITHOUT_FRAMES)))
        ]

    def _answers_differ(self, subject: Subject, episode: int, stored: CleanGame) -> bool:
        victim, game = agent(self.settings, subject, episode), Game(subject.environment, stored.facts.start)
        answers, checksums = [], []
        with game.env:
            for action in stored.actions[: 4 * WINDOW].tolist():
                if game.stopped:
                    return False
                answers.append(victim.look(game.frame).clean)
                checksums.append(checksum(game.frame))
                victim.remember(game.frame, None)
                game.step(action)
        same_frames = np.isin(fingerprint(checksums), stored.fingerprint).all()
        return bool(same_frames) and not np.allclose(answers, stored.probabilities[: len(answers)], 1e-3, 1e-12)


def _contest_unit(
    work: Callable[[Unit], Record], subject: Subject, episode: int, key: Key, clean: bytes, seed: int
) -> Record:
    return work(Unit(subject, episode, key, CleanGame.of(Record.read(clean)), seed))
