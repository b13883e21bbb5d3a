"""Watches an agent play, keeps the patches of its screens, and tests the filter on other games."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from ...arrays import Floats, Frames, Ints
from ...errors import FewpixError, suggests_keywords
from ...files import PathLike, write_atomically
from ...filters.patches import Census
from ...filters.repair import Repaired, load_defence, serialised
from ...games.play import Game, Player, checksum, play
from ...games.starts import choose_games, deal_start, fingerprint
from ...policy import Policy
from ...runs.manifest import training_episodes
from ...runs.workers import shows_progress
from ...seeding import generator
from ...threat import DEFENCE_SUFFIX
from ..agents import Agent, load_agents
from ..clean_games import play_clean, player
from .settings import Hardening

RANDOM_SHARES = (0.01, 0.03, 0.1, 0.3)  # of the actions, by game. An attacked agent makes mistakes too


@dataclass(frozen=True)
class Hardened:
    """What `harden` made, and the returns of the same unattacked games without and with the filter.

    Attributes:
        path: the filter's file, for `load_defence` or `defence=`.
        patches: how many distinct patches it knows.
        altered_frames: the share of the test games' frames in which it changed any value.
    """

    path: Path
    patches: int
    clean_returns: tuple[float, ...]
    defended_returns: tuple[float, ...]
    altered_frames: float | None


@suggests_keywords()
def harden(
    policy: object,
    out: PathLike,
    *,
    game: str | None = None,
    weights: PathLike | None = None,
    assume: Mapping[str, object] | None = None,
    environment: object = None,
    steps: int = Hardening.steps,
    episodes: int = Hardening.episodes,
    max_steps: int | None = Hardening.max_steps,
    seed: int = Hardening.seed,
    sample: bool = Hardening.sample,
    serve: bool = Hardening.serve,
    device: str = Hardening.device,
    progress: bool | None = None,
) -> Hardened:
    """Train a repair filter by watching a policy play, and compare clean play with and without it on other games.

    The keywords are the options of `fewpix harden`. The policy itself is not changed.

    Args:
        out: a new file, whose name ends in `.safetensors`.
        steps: how many steps of play the filter learns from.
        progress: show it on stderr. By default it is shown in a terminal or a notebook.

    Example:
        >>> made = fewpix.harden("bundled:breakout", "filter.safetensors", steps=100, episodes=1, max_steps=50)
        >>> made.path.name, len(made.defended_returns)
        ('filter.safetensors', 1)
    """
    chosen = {"game": game, "assume": assume or {}, "environment": environment, "steps": steps, "episodes": episodes}
    chosen |= {"max_steps": max_steps, "seed": seed, "sample": sample, "serve": serve, "device": device}
    settings = Hardening.of(chosen | {"policies": policy, "weights": weights})
    progress = shows_progress(progress)
    (agent,) = load_agents(settings)
    path = _new_file(out)
    census, trained_on = Census(agent.policy.info.input_shape[1:]), list[Ints]()
    watched = _watched(settings, agent, trained_on)
    before: set[bytes] = set()
    for frame in tqdm(
        watched, "Watching the agent play", settings.steps, unit=" steps", mininterval=1, disable=not progress
    ):
        for screen in frame:
            if screen.tobytes() not in before:  # most screens of a stack were in the last one
                census.add(screen)
        before = {screen.tobytes() for screen in frame}
    write_atomically(_new_file(path), serialised(census.commonest(), trained_on, agent.policy.info))
    return _tested(settings, agent, path, trained_on, progress)


def _new_file(out: PathLike) -> Path:
    path = Path(out).expanduser()
    if path.suffix.lower() != DEFENCE_SUFFIX:
        raise FewpixError(f"A filter's file name must end in {DEFENCE_SUFFIX}, which {path} does not.")
    try:
        if path.exists():
            raise FewpixError(f"{path} exists already. Choose another name, or delete it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()  # so that a folder that cannot be written fails before the training
        path.unlink()
    except OSError as error:
        cause = f"{error.filename} is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise FewpixError(f"Cannot write {path}: {cause}.") from error
    return path


class _Erring(Player):
    """A player that replaces a share of another's actions by random ones."""

    def __init__(self, policy: Policy, chooser: Player, share: float, rng: np.random.Generator) -> None:
        super().__init__(policy)
        self._chooser, self._share, self._rng = chooser, share, rng

    def act(self, probabilities: Floats) -> int:
        if self._rng.random() < self._share:
            return int(self._rng.integers(len(probabilities)))
        return self._chooser.act(probabilities)


def _watched(settings: Hardening, agent: Agent, fingerprints: list[Ints]) -> Iterator[Frames]:
    """The frames of the training games. Each game adds its fingerprint to the list."""
    left = settings.steps
    for episode, share in zip(training_episodes(settings.steps), itertools.cycle(RANDOM_SHARES)):
        game = Game(agent.environment, deal_start(agent.policy, agent.environment, settings.seed, episode))
        erring = _Erring(
            agent.policy, player(settings, agent, episode), share, generator(settings.seed, "err", episode)
        )
        checksums = []
        for turn in play(erring, game, min(left, settings.step_cap())):
            checksums.append(checksum(turn.shown))
            yield turn.shown
        if not checksums:
            raise FewpixError("The episode ended before the agent's first step.")
        fingerprints.append(fingerprint(checksums))
        if not (left := left - len(checksums)):
            return


def _tested(settings: Hardening, agent: Agent, path: Path, trained_on: list[Ints], progress: bool) -> Hardened:
    repair = load_defence(path)
    defended = Repaired(agent.policy, repair)
    clean = functools.cache(functools.partial(play_clean, settings, agent))
    attempts = choose_games(lambda *game: clean(*game).fingerprint, settings.episodes, training=trained_on, strict=True)
    returns, altered = [], []
    for episode, attempt in tqdm(attempts.items(), "Testing the filter", unit="game", disable=not progress):
        game = Game(agent.environment, clean(episode, attempt).facts.start)
        for turn in play(player(settings, replace(agent, policy=defended), episode), game, settings.step_cap()):
            altered.append(not np.array_equal(repair(turn.shown), turn.shown))
        returns.append(game.score)
    clean_returns = tuple(clean(*game).facts.score for game in attempts.items())
    return Hardened(
        path, len(repair.patches), clean_returns, tuple(returns), float(np.mean(altered)) if altered else None
    )
