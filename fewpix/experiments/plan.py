"""Splits an experiment into units: first the clean games and random play, then every contestant on each of them."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from operator import attrgetter

import numpy as np

from ..games.play import Game, Player, checksum
from ..games.starts import WINDOW, fingerprint
from ..runs.folder import Inventory, RunFolder, chosen_attempts, random_name
from ..runs.manifest import Manifest, PolicyEntry, UnitIndex
from ..runs.packages import with_packages
from ..runs.workers import Job, Stage, Task
from ..seeding import generator
from .agents import Agent, load_agents
from .clean_games import WITHOUT_FRAMES, CleanFacts, CleanGame, CleanUnit, RandomUnit, cache_name
from .contestants import Assignment, Contestant, Unit
from .kind import Kind
from .settings import Settings


class EpisodePlan:
    """The usual plan of a run. Making one loads the policies and checks the settings, before any work."""

    def __init__(self, settings: Settings, kind: Kind[Settings]) -> None:
        self.settings, self.kind = settings, kind
        self.contestants = kind.contestants()
        known = [] if self.contestants else kind.known_policies(settings)
        self.agents = [] if known else load_agents(settings)
        kind.check(self.agents)
        self.manifest = self._manifest(known)
        self._cache_names = [cache_name(settings, policy) for policy in self.manifest.policies]
        self._token = uuid.uuid4().hex  # workers may outlive a run

    def _manifest(self, known: list[PolicyEntry]) -> Manifest:
        """The manifest of the agents that were loaded, or else of the `known` policies."""
        sizes = sorted({size for each in self.contestants if isinstance(size := each.key.get("pixels"), int)})
        policies = known or [
            replace(agent.entry(sizes, self.settings.threat.patch), frames_from=self.kind.frames_from())
            for agent in self.agents
        ]
        shared = self.kind.shared()
        if (source := self.kind.frames_from()) is not None:
            shared["games of"] = policies[source].identity
        contestants = [(contestant.key, contestant.parts) for contestant in self.contestants]
        refs = [policy.ref or {"object": policy.label} for policy in policies]
        settings = self.settings.described() | {"policies": refs}
        manifest = with_packages(Manifest.now(self.settings.command, settings, shared, policies, contestants))
        scripted = bool(known) or self.kind.script(self.agents[0], 0) is not None
        return replace(manifest, attachments=list(self.kind.attachments()), distinct_games=not scripted)

    def stages(self, folder: RunFolder) -> Iterator[Stage]:
        """Yield rounds of clean games, since each episode's attempt depends on earlier games; then the attacks."""
        for name, make in self.kind.attachments().items():
            if not folder.has(name):
                folder.store(name, make().to_bytes())
        if not self.contestants:
            return
        tried: set[str] = set()
        while jobs := [job for job in self._clean_jobs(folder) if job.name not in tried]:
            tried.update(job.name for job in jobs)
            yield Stage("Playing clean games", jobs)
        yield Stage("Playing random games", list(self._random_jobs(folder)))
        attempts = [chosen_attempts(folder, p) for p in range(len(self.agents))]
        waiting = len(self.contestants)
        for contestants in self._rounds(folder.manifest):
            waiting -= len(contestants)
            jobs = list(self._contest_jobs(folder, contestants, attempts))
            yield Stage(self.kind.activity, jobs, waiting * sum(map(len, attempts)))

    def _rounds(self, manifest: Manifest) -> list[list[int]]:
        """The contestants' indices, in groups that each come after all whose records they need."""
        depths: dict[int, int] = {}
        for contestant in self.contestants:
            before = [depths[manifest.contestants.index(key)] for key in contestant.after]
            depths[manifest.contestants.index(contestant.key)] = max(before, default=-1) + 1
        return [[c for c in sorted(depths) if depths[c] == depth] for depth in sorted(set(depths.values()))]

    def _clean_jobs(self, folder: RunFolder) -> Iterator[Job]:
        for p, agent in enumerate(self.agents):
            for episode, attempt in chosen_attempts(folder, p).items():
                load = partial(self._clean_task, p, episode, attempt)
                yield Job(folder.clean_name(p, episode, attempt), f"{agent.label}, episode {episode}, clean", load)
            for number, episode in enumerate(self.manifest.training):
                load = partial(self._clean_task, p, episode, 0)
                yield Job(folder.clean_name(p, episode, 0), f"{agent.label}, training episode {number}, clean", load)

    def _random_jobs(self, folder: RunFolder) -> Iterator[Job]:
        """Yield the random play that the chosen games lack. Discarded attempts need none."""
        for (p, episode), clean in Inventory(folder).without_random.items():
            agent, facts = self.agents[p], folder.read(clean, []).facts_as(CleanFacts)
            play = agent.environment, facts.start, self.settings.step_cap(), facts.random_games, self._cache_names[p]
            yield Job(random_name(clean), f"{agent.label}, episode {episode}, random", partial(RandomUnit, *play))

    def _contest_jobs(self, folder: RunFolder, contestants: list[int], attempts: list[dict[int, int]]) -> Iterator[Job]:
        """Yield the jobs of these contestants in the order of episodes, so that a partial run covers every row.

        With training they are in the order of contestants, so that a worker can reuse what it has just trained.
        """
        ranges = range(len(self.agents)), range(self.settings.episodes), contestants
        indices = [UnitIndex(*index) for index in product(*ranges)]
        indices.sort(key=attrgetter("policy", "contestant") if self.manifest.training else attrgetter("episode"))
        for index in indices:
            attempt = attempts[folder.manifest.games_of(index.policy)].get(index.episode)
            if attempt is not None and (job := self._job(folder, index, attempt)):
                yield job

    def job(self, folder: RunFolder, index: UnitIndex) -> Job | None:
        return self._job(folder, index, chosen_attempts(folder, folder.manifest.games_of(index.policy))[index.episode])

    def _job(self, folder: RunFolder, index: UnitIndex, attempt: int) -> Job | None:
        """The job of the folder's unit with this index, or None while a record that it needs is missing."""
        keys = folder.manifest.contestants
        contestant = self.contestants[self.manifest.contestants.index(keys[index.contestant])]
        source = folder.manifest.games_of(index.policy)
        games = [folder.clean_name(source, index.episode, attempt), *folder.training_names(source)]
        earlier = [folder.unit_name(index._replace(contestant=keys.index(key)), attempt) for key in contestant.after]
        if not all(map(folder.has, games + earlier)):
            return None
        agent, name = self.agents[index.policy], Contestant.of(contestant.key).name
        load = partial(self._contest_task, index, contestant, folder, games, earlier)
        return Job(folder.unit_name(index, attempt), f"{agent.label}, episode {index.episode}, {name}", load)

    def _clean_task(self, p: int, episode: int, attempt: int) -> Task:
        choose = self.kind.frame_chooser(episode, generator(self.settings.seed, "frames", episode))
        agent, script = self.agents[p], self.kind.script(self.agents[p], episode)
        settings, cached_as = self.settings.for_workers(), self._cache_names[p]
        return CleanUnit(settings, agent, episode, attempt, choose, cached_as, script, self.kind.random_games)

    def _contest_task(
        self, index: UnitIndex, contestant: Assignment, folder: RunFolder, games: list[str], earlier: list[str]
    ) -> Task:
        """The task of one unit. `games` names its episode's clean game, and then those of its training."""
        agent = self.agents[index.policy]
        unit, *training = (
            Unit(agent, episode, contestant.key, folder.content(game), self.settings.seed)
            for episode, game in zip([index.episode, *self.manifest.training], games, strict=True)
        )
        unit = replace(unit, training=tuple(training), training_id=f"{self._token}-{index.policy}")
        return partial(contestant.work, replace(unit, earlier=tuple(map(folder.content, earlier))))

    def changed_policies(self, folder: RunFolder) -> list[int]:
        """The indices of the agents whose first stored game now begins with other frames or other answers."""
        first_games: dict[int, str] = {}
        for (p, _), name in Inventory(folder).clean.items():
            first_games.setdefault(p, name)
        games = {p: CleanGame.of(folder.read(name, WITHOUT_FRAMES)) for p, name in first_games.items()}
        return [p for p, game in games.items() if not _plays_alike(self.agents[p], game)]


def _plays_alike(agent: Agent, stored: CleanGame) -> bool:
    """Whether the first actions of a stored game still give its frames, and the agent its answers on them."""
    if stored.facts.repeatable is False:
        return True
    victim = Player(agent.policy)
    game = Game(agent.environment, stored.facts.start)
    answers, checksums = [], []
    with game.env:
        for action in stored.actions[: 4 * WINDOW].tolist():
            if game.stopped:
                return False
            answers.append(victim.look(game.frame).clean)
            checksums.append(checksum(game.frame))
            victim.remember(game.frame, None)
            game.step(action)
    same_answers = agent.policy.answers_vary or np.allclose(answers, stored.probabilities[: len(answers)], 1e-3, 1e-30)
    return bool(same_answers and np.isin(fingerprint(checksums), stored.fingerprint).all())
