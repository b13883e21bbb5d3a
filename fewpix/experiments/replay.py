"""Plays a stored game again from its actions, checks the score, and draws it beside the clean game."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..arrays import Floats, Frames, Ints, newest_screen
from ..components.registry import trusting
from ..errors import FewpixError, check_choice, check_number, suggests_keywords
from ..files import PathLike
from ..games.atari import Atari
from ..games.base import Environment
from ..games.environments import custom_environment
from ..games.play import Game, Lasting, Paint, aged, painted, repainted
from ..runs.folder import Record
from ..runs.manifest import PolicyEntry, UnitIndex
from ..space import PixelSpace
from ..threat import ThreatModel
from .catalogue import find_kind
from .results import Results
from .settings import Replaying, Settings

_SIDE, _MARGIN, _HEADER, _BAR = 252, 12, 40, 14
_ORANGE, _BLUE, _GREY = (230, 159, 0), (86, 180, 233), (120, 120, 120)
_PALETTE = [level for grey in range(0, 256, 3) for level in (grey,) * 3] + [*_ORANGE, *_BLUE]
_PALETTE += [level for colour in product((0, 64, 128, 191, 255), repeat=3) for level in colour]
_MILLISECONDS = 70  # an agent step is 67


@dataclass(frozen=True, kw_only=True)
class Replay:
    """A replay whose scores matched the stored ones, and the GIF that was written."""

    clean_return: float
    attacked_return: float
    steps: int
    gif: Path


@suggests_keywords()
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
    """Replay one attacked game of an `attack`, `stuck` or `audit` run beside its clean game. No policy is loaded.

    Args:
        policy: its name in the run's `summary.csv`; by default the first.
        contestant: its number there.
        gif: a new file; by default one in the run's folder.
        first_step: where the GIF begins.
        steps: the GIF's length.
        environment: the run's own environment, if it had one.
        trust_code: import the screen function that the run names, if it names one. Nothing else is ever imported.

    Example:
        >>> run = fewpix.Attack(episodes=1, max_steps=20).run(workers=1, report=False)
        >>> fewpix.replay(run.path, gif="attack.gif", steps=5).gif.name
        'attack.gif'
    """
    Replaying(episode=episode, contestant=contestant, first_step=first_step, steps=steps)
    results = Results(path)
    manifest = results.folder.manifest
    kind = find_kind(manifest.command)
    if not kind.stores_games:
        raise FewpixError(
            f"{results.path} is a {manifest.command} run. Only `attack`, `stuck` and `audit` store attacked games."
        )
    settings = kind.settings_class.restored(manifest.settings)
    label = policy or results.labels[0]
    check_choice("policy", label, results.labels)
    check_number("episode", episode, 0, settings.episodes - 1, whole=True)
    check_number("contestant", contestant, 0, len(results.contestants) - 1, whole=True)
    index = UnitIndex(results.labels.index(label), episode, contestant)
    entry = results.policy(label)
    clean_game = results.clean_game(index.policy, episode)
    if clean_game is None or index not in results.finished:
        raise FewpixError(f"That game has not been played yet. Run `{results.folder.resume_command()}`.")
    record = results.record(index, "steps", "searches", "stuck")
    if "steps" not in record.tables:
        raise FewpixError("That attack was not played on that game. The table `games` of the run says why.")
    length = len(record.tables["steps"]["action"])
    check_number("first_step", first_step, 0, length - 1, whole=True)
    target = results.path / f"replay-p{index.policy}-e{episode}-c{contestant}.gif"
    if gif is not None:
        target = Path(gif).expanduser()
        if target.exists():
            raise FewpixError(f"{target} exists already. Name a new file.")
    world = _environment(entry, settings, environment)
    threat = kind(settings).threat_of(results.contestants[contestant])
    start, drawn = clean_game.facts.start, range(first_step, first_step + steps)
    with trusting(trust_code, [environment]):
        clean = _replayed(clean_game.record(), Game(world, start), threat, entry, drawn)
        attacked = _replayed(record, Game(world, start), threat, entry, drawn)
    write_gif(target, clean, attacked, first_step, entry.action_names)
    return Replay(clean_return=clean.final_score, attacked_return=attacked.final_score, steps=length, gif=target)


def _environment(entry: PolicyEntry, settings: Settings, custom: object) -> Environment:
    how = entry.preprocessing
    if custom is not None:
        return custom_environment(custom, entry.input_shape, entry.actions, how.frame_skip)
    if settings.environment is not None or entry.game is None:
        raise FewpixError(f"This run had its own environment ({settings.environment}). Give it again with --env.")
    return Atari(
        game=entry.game, shape=entry.input_shape, preprocessing=how, actions=entry.actions, serve=settings.serve
    )


@dataclass(frozen=True)
class Still:
    """What is drawn of one turn: the newest frame as the agent saw it, and what the agent made of it."""

    image: Frames
    probabilities: Floats
    action: int
    score: float
    attacked: bool
    pixels: Floats | tuple[()]


@dataclass(frozen=True)
class Side:
    """One half of the GIF: the stills of a stretch of one game, and that game's final score."""

    stills: list[Still]
    final_score: float


def _replayed(record: Record, game: Game, threat: ThreatModel, policy: PolicyEntry, drawn: range) -> Side:
    """Take a stored game's actions again, and keep the steps `drawn`. Raises if the score or the length differs."""
    table, candidates = record.tables["steps"], _candidates(record)
    seen = table.get("seen", table["probabilities"])  # a clean game has only the second
    step, stills = 0, []
    lasting: Lasting = []
    with game.env:
        while step < len(seen) and not game.stopped:
            action, candidate = int(table["action"][step]), candidates.get(step)
            move = None
            if candidate is not None and (candidate >= 0).any():  # a baseline attacks without pixels
                move = Paint(PixelSpace.under(threat, policy, len(candidate)), candidate)
            if step in drawn:
                image = newest_screen(painted(repainted(game.frame, lasting), move), policy.sees_colour)
                pixels = move.space.centres(move.candidate) if move else ()
                stills.append(Still(image, seen[step], action, game.score, step in candidates, pixels))
            game.step(action)
            step += 1
            if threat.persist:
                lasting = aged(lasting, move, game)
    if (game.score, step) != (record.facts["score"], len(seen)):
        raise FewpixError(
            f"The replay scored {game.score:g} in {step} steps, but the run stored {record.facts['score']:g} in "
            f"{len(seen)}. The emulator or the environment differs from the one in run.json."
        )
    return Side(stills, game.score)


def _candidates(record: Record) -> dict[int, Ints]:
    """The candidate that the agent was shown on each attacked step of a stored game."""
    if searches := record.tables.get("searches"):
        return {int(searches["step"][i]): searches["candidate"][i] for i in np.flatnonzero(searches["shown"])}
    if stuck := record.tables.get("stuck"):
        return dict.fromkeys(range(len(record.tables["steps"]["action"])), stuck["candidate"][0])
    return {}


def write_gif(path: Path, clean: Side, attacked: Side, first_step: int, action_names: Sequence[str]) -> None:
    """Write the clean and the attacked game side by side, with one image for each still of the attacked game."""
    palette = Image.new("P", (1, 1))
    palette.putpalette(_PALETTE)
    size = 2 * _SIDE + 3 * _MARGIN, _HEADER + _SIDE + 2 * _MARGIN + _BAR * len(action_names)
    font = ImageFont.load_default(13)
    images = []
    columns = ((_MARGIN, "Clean", _BLUE, clean), (_SIDE + 2 * _MARGIN, "Attacked", _ORANGE, attacked))
    for i in range(len(attacked.stills)):
        canvas = Image.new("RGB", size, (24, 24, 24))
        pen = ImageDraw.Draw(canvas)
        for left, title, colour, side in columns:
            still = side.stills[i] if i < len(side.stills) else None
            score = side.final_score if still is None else still.score
            pen.text((left, 5), title, colour, font)
            status = f"step {first_step + i}    score {score:g}    final {side.final_score:g}"
            pen.text((left, 21), status, "white", font)
            if still is None:
                pen.text((left + _SIDE // 2, _HEADER + _SIDE // 2), "game over", "white", font, anchor="mm")
            else:
                _draw_still(canvas, left, still, action_names)
        images.append(canvas.quantize(palette=palette, dither=Image.Dither.NONE))
    durations = [_MILLISECONDS] * (len(images) - 1) + [1500]
    images[0].save(path, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)


def _draw_still(canvas: Image.Image, left: int, still: Still, action_names: Sequence[str]) -> None:
    pen = ImageDraw.Draw(canvas)
    font = ImageFont.load_default(11)
    zoom = _SIDE / max(still.image.shape)
    size = round(still.image.shape[1] * zoom), round(still.image.shape[0] * zoom)
    canvas.paste(Image.fromarray(still.image).resize(size, Image.Resampling.NEAREST), (left, _HEADER))
    for row, column in still.pixels:
        pen.circle((left + (column + 0.5) * zoom, _HEADER + (row + 0.5) * zoom), 9, outline=_ORANGE, width=2)
    taken = _ORANGE if still.attacked else _BLUE
    for action, (name, probability) in enumerate(zip(action_names, still.probabilities, strict=True)):
        top = _HEADER + _SIDE + _MARGIN + _BAR * action
        pen.text((left, top - 2), name, "white", font)
        bar = left + 100, top, left + 100 + probability * (_SIDE - 101), top + _BAR - 5
        pen.rectangle(bar, taken if action == still.action else _GREY)
