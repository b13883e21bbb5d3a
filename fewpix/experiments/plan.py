"""Splits an experiment into units: first the clean games, then every contestant on each of them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..arrays import Ints
from ..games.fingerprints import mostly_repeats
from ..games.starts import PREFIX_LENGTHS
from ..runs.driver import Stage
from ..runs.folder import RunFolder, clean_name, unit_name
from ..runs.manifest import Manifest
from ..runs.records import Record
from ..runs.workers import Job, Task
from ..seeding import generator
from .clean import WITHOUT_FRAMES, CleanGame, clean_unit
from .settings import Settings
from .subjects import Subject, load_subjects
from .work import Contestant, Unit, Work


class EpisodePlan:
    """Making one loads the policies and checks the settings, so mistakes surface before any work."""

    def __init__(self, settings: Settings, work: Work) -> None:
        self.settings, self.work = settings, work
        self.contestants = work.contestants()
        self.subjects = load_subjects(settings)
        work.check(self.subjects)

    def manifest(self) -> Manifest:
        keys = [contestant.key for contestant in self.contestants]
        sizes = sorted({size for key in keys if isinstance(size := key.get("pixels"), int)})
        refs = [subject.policy.info.ref or {"object": subject.label} for subject in self.subjects]
        return Manifest.now(
            command=self.settings.command,
            settings=self.settings.described() | {"policies": refs},
            policies=[subject.entry(sizes) for subject in self.subjects],
            contestants=keys,
        )

    def stages(self, folder: RunFolder) -> Iterator[Stage]:
        episodes = [(p, episode) for p in range(len(self.subjects)) for episode in range(self.settings.episodes)]
        accepted: list[list[Ints]] = [[] for _ in self.subjects]
        final: dict[tuple[int, int], str] = {}
        pending = episodes
        for attempt in range(len(PREFIX_LENGTHS)):
            title = f"Repeated games, new start {attempt}" if attempt else "Clean games"
            yield Stage(title, [self._clean_job(p, episode, attempt) for p, episode in pending])
            played, pending = pending, []
            for p, episode in played:
                unit = clean_name(p, episode, attempt)
                if not folder.file(unit).exists():  # it failed
                    continue
                fingerprint = CleanGame.of(folder.read(unit, WITHOUT_FRAMES)).fingerprint
                again = attempt + 1 < len(PREFIX_LENGTHS) and mostly_repeats(fingerprint, accepted[p])
                if again != folder.file(clean_name(p, episode, attempt + 1)).exists():
                    self._discard_after(folder, p, episode, attempt)
                if again:
                    pending.append((p, episode))
                else:
                    accepted[p].append(fingerprint)
                    final[p, episode] = unit
            if not pending:
                break
        jobs = []
        for episode in range(self.settings.episodes):  # episodes first, so that a partial run covers every row
            for p, subject in enumerate(self.subjects):
                if clean := final.get((self.work.frames_from(p), episode)):
                    for c, contestant in enumerate(self.contestants):
                        description = f"{subject.label}, episode {episode}, {self.work.name(contestant.key)}"
                        load = partial(self._contest_task, contestant, subject, episode, folder.file(clean))
                        jobs.append(Job(unit_name(p, episode, c), description, load))
        yield Stage("Attacks", jobs)

    def _discard_after(self, folder: RunFolder, p: int, episode: int, attempt: int) -> None:
        """Drop what rests on another choice of game. There is some only if a clean unit failed before a resume."""
        users = [q for q in range(len(self.subjects)) if self.work.frames_from(q) == p]
        names = [unit_name(q, episode, c) for q in users for c in range(len(self.contestants))]
        for unit in names + [clean_name(p, episode, later) for later in range(len(PREFIX_LENGTHS), attempt, -1)]:
            folder.file(unit).unlink(missing_ok=True)

    def _clean_job(self, p: int, episode: int, attempt: int) -> Job:
        subject = self.subjects[p]
        choose = self.work.frame_chooser(episode, generator(self.settings.seed, "frames", episode))
        task = partial(clean_unit, self.settings.for_workers(), subject, episode, attempt, choose)
        return Job(clean_name(p, episode, attempt), f"{subject.label}, episode {episode}, clean", lambda: task)

    def _contest_task(self, contestant: Contestant, subject: Subject, episode: int, clean: Path) -> Task:
        return partial(_contest_unit, contestant, subject, episode, clean.read_bytes(), self.settings.seed)


def _contest_unit(contestant: Contestant, subject: Subject, episode: int, clean: bytes, seed: int) -> Record:
    return contestant.work(Unit(subject, episode, contestant.key, CleanGame.of(Record.read(clean)), seed))
