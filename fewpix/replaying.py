"""Plays a stored game again from its actions, checks the score, and draws it beside the clean game."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .arrays import Frames
from .errors import FewpixError, check_choice, check_number
from .experiments.clean import stored_start
from .games.atari import Atari
from .games.base import Environment
from .games.choose import custom_environment
from .games.game import Game
from .preprocessing import Preprocessing
from .runs.folder import PathLike, RunFolder, unit_name
from .runs.records import Record
from .space import PixelSpace
from .threats.persistent import Persistence

_SIDE, _MARGIN, _HEADER, _BAR = 252, 12, 40, 14
_ORANGE, _BLUE, _GREY = (230, 159, 0), (86, 180, 233), (120, 120, 120)
_PALETTE = [level for grey in range(0, 256, 3) for level in (grey,) * 3] + [*_ORANGE, *_BLUE]
_MILLISECONDS = 70  # an agent step is 67


@dataclass(frozen=True, kw_only=True)
class Replay:
    """A replay whose scores matched the stored ones, and the GIF that was written."""

    clean_return: float
    attacked_return: float
    steps: int
    gif: Path


@dataclass(frozen=True)
class _Moment:
    """What the agent saw at one step. `pixels` is None if the frame was left alone."""

    image: Frames
    probabilities: Any
    action: int
    score: float
    pixels: Any


def replay(
    path: PathLike,
    *,
    policy: str | None = None,
    episode: int = 0,
    contestant: int = 0,
    gif: PathLike | None = None,
    first_step: int = 0,
    steps: int = 300,
    environment: Any = None,
) -> Replay:
    """Replay one attacked game of an `attack` run, and its clean game, to their ends. No policy is loaded.

    Args:
        policy, contestant: as in the run's `summary.csv`; by default the first policy.
        gif: a new file; by default one in the run's folder.
        first_step, steps: the stretch to draw.
        environment: the run's own environment, if it had one. Nothing that the run names is imported.
    """
    folder = RunFolder(path)
    manifest, settings = folder.manifest, folder.manifest["settings"]
    if manifest["command"] != "attack":
        raise FewpixError(f"{folder.path} is a {manifest['command']} run. Only `fewpix attack` stores attacked games.")
    labels = [entry["label"] for entry in manifest["policies"]]
    check_choice("policy", policy or labels[0], labels)
    p = labels.index(policy or labels[0])
    check_number("episode", episode, 0, settings["episodes"] - 1, whole=True)
    check_number("contestant", contestant, 0, len(manifest["contestants"]) - 1, whole=True)
    check_number("steps", steps, 1, whole=True)
    name, clean_name = unit_name(p, episode, contestant), folder.last_clean(p, episode)
    if clean_name is None or not folder.file(name).exists():
        raise FewpixError(f"That game has not been played yet. Run `fewpix resume {folder.path}`.")
    clean, attacked = folder.read(clean_name), folder.read(name)
    check_number("first_step", first_step, 0, attacked.facts["steps"] - 1, whole=True)
    target = folder.path / f"replay-{name}.gif" if gif is None else Path(gif).expanduser()
    if gif is not None and target.exists():
        raise FewpixError(f"{target} exists already. Name a new file.")

    entry = manifest["policies"][p]
    world = _environment(entry, settings, environment)
    stretches = []
    for record in (clean, attacked):
        moments = _moments(Game(world, stored_start(clean)), record, settings)
        stretches.append(list(islice(moments, first_step, first_step + steps)))
        for _ in moments:  # on to the end, where the score is checked
            pass
    images = [
        _draw(
            [own[i] if i < len(own) else None for own in stretches],
            first_step + i,
            entry["action_names"],
            (clean, attacked),
        )
        for i in range(len(stretches[1]))
    ]
    durations = [_MILLISECONDS] * (len(images) - 1) + [1500]
    images[0].save(target, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)
    return Replay(
        clean_return=clean.facts["score"],
        attacked_return=attacked.facts["score"],
        steps=attacked.facts["steps"],
        gif=target,
    )


def _environment(entry: dict[str, Any], settings: dict[str, Any], custom: Any) -> Environment:
    shape, how = tuple(entry["input_shape"]), Preprocessing(**entry["preprocessing"])
    if custom is not None:
        return custom_environment(custom, shape, entry["actions"], how.frame_skip)
    if settings["environment"] is not None:
        raise FewpixError(f"This run had its own environment ({settings['environment']}). Give it again with --env.")
    return Atari(game=entry["game"], shape=shape, preprocessing=how, actions=entry["actions"], serve=settings["serve"])


def _moments(game: Game, record: Record, settings: dict[str, Any]) -> Iterator[_Moment]:
    stored, searches = (
        record.tables["steps"],
        record.tables.get("searches", {"step": np.empty(0), "already_met": np.empty(0)}),
    )
    attacks = {step: i for i, step in enumerate(searches["step"].tolist()) if not searches["already_met"][i]}
    played, earlier = 0, Persistence()
    with game.env:
        for step, action in enumerate(stored["action"].tolist()):
            if game.stopped:
                break
            frame, probabilities, pixels = earlier.show(game.frame), stored["probabilities"][step], None
            if step in attacks:
                probabilities, pixels = (
                    searches["probabilities"][attacks[step]],
                    searches["candidate"][attacks[step]],
                )
                if len(pixels):
                    space = PixelSpace(
                        pixels=len(pixels),
                        shape=frame.shape,
                        paint=settings["paint"],
                        channels=settings["channels"],
                    )
                    frame = space.apply(frame, pixels[None])[0]
                    if settings["persist"]:
                        earlier.keep(space, pixels)
            yield _Moment(frame[-1].copy(), probabilities, action, game.score, pixels)
            game.step(action)
            earlier.age(game.pushed)
            played += 1
    if (game.score, played) != (record.facts["score"], record.facts["steps"]):
        raise FewpixError(
            f"The replay scored {game.score:g} in {played} steps, but the run stored {record.facts['score']:g} in "
            f"{record.facts['steps']}. The emulator or the environment differs from the one in run.json."
        )


def _draw(moments: list[_Moment | None], step: int, names: list[str], records: tuple[Record, Record]) -> Image.Image:
    canvas = Image.new(
        "RGB", (2 * _SIDE + 3 * _MARGIN, _HEADER + _SIDE + 2 * _MARGIN + _BAR * len(names)), (24, 24, 24)
    )
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(13)
    for side, (moment, record) in enumerate(zip(moments, records, strict=True)):
        left, score = (
            _MARGIN + side * (_SIDE + _MARGIN),
            record.facts["score"] if moment is None else moment.score,
        )
        pen.text((left, 5), ("Clean", "Attacked")[side], (_BLUE, _ORANGE)[side], font)
        pen.text((left, 21), f"step {step}    score {score:g}    final {record.facts['score']:g}", "white", font)
        if moment is None:
            pen.text((left + _SIDE // 2, _HEADER + _SIDE // 2), "game over", "white", font, anchor="mm")
            continue
        zoom = _SIDE / max(moment.image.shape)
        size = round(moment.image.shape[1] * zoom), round(moment.image.shape[0] * zoom)
        canvas.paste(Image.fromarray(moment.image).resize(size, Image.Resampling.NEAREST), (left, _HEADER))
        for row, column, _ in () if moment.pixels is None else moment.pixels:
            pen.circle((left + (column + 0.5) * zoom, _HEADER + (row + 0.5) * zoom), 9, outline=_ORANGE, width=2)
        for action, (name, probability) in enumerate(zip(names, moment.probabilities, strict=True)):
            top = _HEADER + _SIDE + _MARGIN + _BAR * action
            colour = _GREY if action != moment.action else _BLUE if moment.pixels is None else _ORANGE
            pen.text((left, top - 2), name, "white", ImageFont.load_default(11))
            pen.rectangle((left + 100, top, left + 100 + probability * (_SIDE - 101), top + _BAR - 5), colour)
    palette = Image.new("P", (1, 1))
    palette.putpalette(_PALETTE)
    return canvas.quantize(palette=palette, dither=Image.Dither.NONE)
