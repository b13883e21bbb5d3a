"""Train an Atari agent by Double DQN, and write it to FOLDER/agent.safetensors.

Giving the same command again resumes a run that was stopped, and a larger --steps trains it further.
For example: python -m fewpix_policies.training runs/roadrunner --game RoadRunner
"""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import click
import torch

from fewpix import FewpixError, Preprocessing, load_policy
from fewpix.plugin import Atari, game_name, one_line

from .dqn import Recipe, Trainer
from .games import Teacher
from .network import LAYERS, read_agent, write_agent

STATE = "state.pt"
_MAY_CHANGE = ("steps", "anneal_steps")
_INHERITED = ("game", "actions", "games", "memory", "horizon")  # what the networks and the memory are laid out by
AGENT = "agent.safetensors"
RECENT_GAMES = 16

_RECIPE_OPTIONS: list[click.Parameter] = [
    click.Option(
        [f"--{setting.name.replace('_', '-')}"],
        default=setting.default,
        is_flag=setting.type is bool,
        help=setting.metadata["help"],
    )
    for setting in fields(Recipe)
]


def train(
    trainer: Trainer, folder: Path, about: Mapping[str, object], *, save_every: int, start_from: Path | None = None
) -> Iterator[float]:
    """Train to the recipe's last step. A run that the folder holds already goes on from its last save.

    Args:
        about: the settings besides the recipe, such as the game. A run that is resumed must have the same.
        save_every: in steps.
        start_from: what a new run begins with: another run's folder, with its memory, or only an agent's file.

    Yields:
        The processor seconds that the run has taken: once it is ready to train, and after each save.
    """
    settings = {**asdict(trainer.recipe), **about}
    began = time.process_time() - _restore(trainer, folder, settings, start_from)
    folder.mkdir(parents=True, exist_ok=True)
    yield time.process_time() - began
    while trainer.step < trainer.recipe.steps:
        stop = min(trainer.step + save_every, trainer.recipe.steps)
        while trainer.step < stop:
            trainer.advance()
        seconds = time.process_time() - began
        unfinished = folder / f"{STATE}.part"
        torch.save(trainer.state_dict() | {"settings": settings, "seconds": seconds}, unfinished)
        unfinished.replace(folder / STATE)
        yield seconds


def _restore(trainer: Trainer, folder: Path, settings: Mapping[str, object], start_from: Path | None) -> float:
    """Load the saved run or the starting point, if any, and return the processor seconds spent on this run so far."""
    if (folder / STATE).exists():
        state = _read(folder, {name: value for name, value in settings.items() if name not in _MAY_CHANGE})
        trainer.load_state_dict(state)
        return state["seconds"]
    if start_from is not None and start_from.is_file():
        trainer.start_from_agent(read_agent(start_from, trainer.network.shape, len(trainer.environment.action_names)))
    elif start_from is not None:
        trainer.start_from(_read(start_from, {name: value for name, value in settings.items() if name in _INHERITED}))
    return 0.0


def _read(folder: Path, required: Mapping[str, object]) -> dict[str, Any]:
    try:
        state = torch.load(folder / STATE, weights_only=True)
        stored = state["settings"]
    except Exception as error:  # torch fails in many ways on a damaged file
        raise FewpixError(f"{folder} holds no training run that can be read ({one_line(error)}).") from error
    for name, value in required.items():
        if stored.get(name) != value:
            raise FewpixError(f"The run in {folder} has {name}={stored.get(name)}, not {value}.")
    return state


@click.command(help=__doc__, params=_RECIPE_OPTIONS, context_settings={"show_default": True})
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--game", required=True, help="The Atari game.")
@click.option("--actions", type=click.IntRange(2), help="Use only the first so many of the game's actions.")
@click.option("--teacher", help="A trained policy that plays some of the first games, to fill the memory.")
@click.option("--assume", multiple=True, metavar="KEY=VALUE", help="What the teacher's checkpoint cannot say.")
@click.option("--start-from", type=click.Path(path_type=Path), help="A run's folder or an agent's file to begin with.")
@click.option("--save-every", type=click.IntRange(1), default=20_000, help="Steps between saves.")
def main(
    folder: Path,
    game: str,
    actions: int | None,
    teacher: str | None,
    assume: tuple[str, ...],
    start_from: Path | None,
    save_every: int,
    **settings: Any,
) -> None:
    try:
        recipe, atari = Recipe(**settings), _atari(game, actions)
        guide = None if teacher is None else _teacher(teacher, dict(map(_assumption, assume)), atari)
        trainer = Trainer(atari, recipe, guide)
        about = {"game": atari.game, "actions": atari.actions, "teacher_sha256": guide and guide.policy.info.sha256}
        for seconds in train(trainer, folder, about, save_every=save_every, start_from=start_from):
            tensors = trainer.network.plain().state_dict()
            tensors["7.weight"] = tensors["7.weight"].half()  # the hidden dense layer is 93% of the weights
            training = asdict(recipe) | about | {"steps": trainer.step}
            facts = {"game": atari.game, "training": training, "outputs": "q-values", **LAYERS}
            write_agent(tensors, folder / AGENT, atari.shape, atari.preprocessing, facts)
            click.echo(_progress(trainer, seconds))
    except (FewpixError, OSError) as error:
        raise click.ClickException(str(error)) from error


def _atari(game: str, actions: int | None) -> Atari:
    preprocessing = Preprocessing(action_set="minimal" if actions is None else "first")
    atari = Atari(game=game_name(game), preprocessing=preprocessing, actions=actions)
    return replace(atari, actions=len(atari.action_names))


def _assumption(text: str) -> tuple[str, object]:
    key, equals, value = text.partition("=")
    if not equals:
        raise FewpixError(f"--assume takes KEY=VALUE, not {text!r}.")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _teacher(ref: str, assume: dict[str, object], atari: Atari) -> Teacher:
    """Load a teacher. Its preprocessing may differ from the learner's, but its emulator must stay in step."""
    policy = load_policy(ref, game=atari.game, **assume)
    environment = replace(
        atari, shape=policy.info.input_shape, preprocessing=policy.preprocessing, actions=policy.info.actions
    )
    if (policy.preprocessing.frame_skip, policy.preprocessing.sticky) != (atari.preprocessing.frame_skip, 0):
        raise FewpixError(f"A teacher must skip {atari.preprocessing.frame_skip} frames, without sticky actions.")
    if policy.recurrent:
        raise FewpixError("A recurrent policy cannot be a teacher.")
    if missing := [name for name in atari.action_names if name not in environment.action_names]:
        raise FewpixError(f"The teacher lacks the actions {', '.join(missing)}. Leave them out with --actions.")
    return Teacher(policy, environment)


def _progress(trainer: Trainer, seconds: float) -> str:
    line = f"{trainer.step:,} steps in {seconds:,.0f} processor seconds."
    if recent := [score for _, score in trainer.scores[-RECENT_GAMES:]]:
        line += f" The learner's last {len(recent)} games scored {fmean(recent):,.1f} on average."
    return line
