"""Plays a stored game again from its actions, checks the score, and draws it beside the clean game."""

from dataclasses import dataclass
from pathlib import Path

from ..components.registry import trusting
from ..errors import FewpixError, check_choice, check_number
from ..files import PathLike
from ..games.atari import Atari
from ..games.base import Environment
from ..games.choose import custom_environment
from ..games.game import Game
from ..runs.manifest import Place, PolicyEntry
from .gif import Side, Still, write_gif
from .kind import find_kind
from .recording import Recording
from .results import Results
from .settings import Replaying, Settings


@dataclass(frozen=True, kw_only=True)
class Replay:
    """A replay whose scores matched the stored ones, and the GIF that was written."""

    clean_return: float
    attacked_return: float
    steps: int
    gif: Path


def replay(
    path: PathLike,
    *,
    policy: str | None = Replaying.policy,
    episode: int = Replaying.episode,
    contestant: int = Replaying.contestant,
    gif: PathLike | None = None,
    first_step: int = Replaying.first_step,
    steps: int = Replaying.steps,
    environment: object = Replaying.environment,
    trust_code: bool = Replaying.trust_code,
) -> Replay:
    """Replay one attacked game of an `attack` or `stuck` run, and its clean game, to their ends. No policy is loaded.

    Args:
        policy: its name in the run's `summary.csv`; by default the first.
        contestant: its number there.
        gif: a new file; by default one in the run's folder.
        first_step: where the GIF begins.
        steps: the GIF's length.
        environment: the run's own environment, if it had one.
        trust_code: import the screen function that the run names, if it names one. Nothing else is ever imported.
    """
    Replaying(episode=episode, contestant=contestant, first_step=first_step, steps=steps)
    results = Results(path)
    manifest = results.folder.manifest
    if not find_kind(manifest.command).replays:
        raise FewpixError(
            f"{results.path} is a {manifest.command} run. Only `attack` and `stuck` store attacked games."
        )
    settings, label = Settings.restored(manifest.settings), policy or results.labels[0]
    check_choice("policy", label, results.labels)
    check_number("episode", episode, 0, settings.episodes - 1, whole=True)
    check_number("contestant", contestant, 0, len(results.contestants) - 1, whole=True)
    place, entry = Place(results.labels.index(label), episode, contestant), results.policy(label)
    clean_game = results.clean_game(place.policy, episode)
    if clean_game is None or place not in results.finished:
        raise FewpixError(f"That game has not been played yet. Run `{results.folder.resume_command()}`.")
    clean = Recording(clean_game.record(), manifest)
    attacked = Recording(results.record(place, "steps", "searches", "stuck"), manifest)
    check_number("first_step", first_step, 0, len(attacked) - 1, whole=True)
    target = (
        results.path / f"replay-p{place.policy}-e{episode}-c{contestant}.gif" if gif is None else Path(gif).expanduser()
    )
    if gif is not None and target.exists():
        raise FewpixError(f"{target} exists already. Name a new file.")

    world, drawn = _environment(entry, settings, environment), range(first_step, first_step + steps)

    def side(recording: Recording) -> Side:
        turns = recording.turns(Game(world, clean_game.facts.start))  # to the end, where the score is checked
        return Side([Still.of(turn) for turn in turns if turn.moment.step in drawn], recording.score)

    with trusting(trust_code, [environment]):
        sides = side(clean), side(attacked)
    write_gif(target, *sides, first_step, entry.action_names)
    return Replay(clean_return=clean.score, attacked_return=attacked.score, steps=len(attacked), gif=target)


def _environment(entry: PolicyEntry, settings: Settings, custom: object) -> Environment:
    how = entry.preprocessing
    if custom is not None:
        return custom_environment(custom, entry.input_shape, entry.actions, how.frame_skip)
    if settings.environment is not None or entry.game is None:
        raise FewpixError(f"This run had its own environment ({settings.environment}). Give it again with --env.")
    return Atari(
        game=entry.game, shape=entry.input_shape, preprocessing=how, actions=entry.actions, serve=settings.serve
    )
