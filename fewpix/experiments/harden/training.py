"""Watches an agent play, keeps the patches of its screens, and tests the filter on other games."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from tqdm.auto import tqdm

from ...arrays import Frames, Ints
from ...errors import FewpixError, suggests_keywords
from ...files import PathLike, write_atomically
from ...filters.patches import Census
from ...filters.repair import serialised
from ...games.play import checksum
from ...games.starts import choose_games, fingerprint
from ...runs.folder import Record
from ...runs.workers import Runner, open_workers, shows_progress
from ...threat import DEFENCE_SUFFIX
from ..agents import Agent, load_agents
from ..clean_games import CleanFacts, CleanGame, play_clean
from ..settings import Execution
from .games import defended_game, in_order, training_games
from .settings import Hardening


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
    workers: int | None = Execution.workers,
    progress: bool | None = None,
) -> Hardened:
    """Train a repair filter by watching a policy play, and compare clean play with and without it on other games.

    The keywords are the options of `fewpix harden`. The policy itself is not changed.

    Args:
        out: a new file, whose name ends in `.safetensors`.
        steps: how many steps of play the filter learns from.
        workers: the local processes that play the games. The filter is the same with any number.
        progress: show it on stderr. By default it is shown in a terminal or a notebook.

    Example:
        >>> made = fewpix.harden("bundled:breakout", "filter.safetensors", steps=99, episodes=1, max_steps=9, workers=1)
        >>> made.path.name, len(made.defended_returns)
        ('filter.safetensors', 1)
    """
    chosen = {"game": game, "assume": assume or {}, "environment": environment, "steps": steps, "episodes": episodes}
    chosen |= {"max_steps": max_steps, "seed": seed, "sample": sample, "serve": serve, "device": device}
    settings = Hardening.of(chosen | {"policies": policy, "weights": weights})
    progress = shows_progress(progress)
    (agent,) = load_agents(settings)
    path = _new_file(out)
    with open_workers(Execution(workers=workers).workers, None, settings.device) as runner:
        patches, trained_on = _learnt(settings, agent, runner, progress)
        write_atomically(_new_file(path), serialised(patches, trained_on, agent.policy.info))
        clean = _test_games(settings, agent, runner, trained_on)
        whole = path.absolute()  # a worker may have another working directory
        tasks = [partial(defended_game, settings.for_workers(), agent, whole, e, clean[e].start) for e in clean]
        records = tqdm(in_order(runner, tasks), "Testing the filter", len(tasks), unit="game", disable=not progress)
        defended = pd.DataFrame([record.facts for record in records], columns=["score", "steps", "altered"])
    altered = float(defended.altered.sum() / defended.steps.sum()) if clean else None
    returns = tuple(facts.score for facts in clean.values())
    return Hardened(path, len(patches), returns, tuple(defended.score.tolist()), altered)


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


def _learnt(settings: Hardening, agent: Agent, runner: Runner, progress: bool) -> tuple[Frames, list[Ints]]:
    """The commonest patches of the training games, and those games' fingerprints."""
    census, fingerprints = Census(agent.policy.info.input_shape[1:]), []
    before: set[bytes] = set()
    with tqdm(desc="Watching the agent play", total=settings.steps, unit=" steps", disable=not progress) as bar:
        for frames in training_games(settings.for_workers(), agent, runner):
            checksums = []
            for frame in frames:
                checksums.append(checksum(frame))
                for screen in frame:
                    if screen.tobytes() not in before:  # most screens of a stack were in the last one
                        census.add(screen)
                before = {screen.tobytes() for screen in frame}
            fingerprints.append(fingerprint(checksums))
            bar.update(len(checksums))
    return census.commonest(), fingerprints


def _test_games(settings: Hardening, agent: Agent, runner: Runner, trained_on: list[Ints]) -> dict[int, CleanFacts]:
    """By episode, the clean games that repeat neither each other nor a training game."""
    played: dict[tuple[int, int], CleanGame] = {}

    def known(*game: int) -> Ints | None:
        return played[game].fingerprint if game in played else None

    while True:
        chosen = choose_games(known, settings.episodes, training=trained_on, strict=True).items()
        if not (new := [game for game in chosen if game not in played]):
            return {episode: played[episode, attempt].facts for episode, attempt in chosen}
        tasks = [partial(_clean_record, settings.for_workers(), agent, *game) for game in new]
        played.update(zip(new, map(CleanGame.of, in_order(runner, tasks)), strict=True))


def _clean_record(settings: Hardening, agent: Agent, episode: int, attempt: int) -> Record:
    return play_clean(settings, agent, episode, attempt).record()
