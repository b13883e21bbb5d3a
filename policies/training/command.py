"""Train an Atari agent by Double DQN, and write it to FOLDER/agent.safetensors.

Giving the same command again resumes a run that was stopped, and a larger --steps trains it further.
"""

import json
from dataclasses import asdict, fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import click

from fewpix import FewpixError, Preprocessing, load_policy
from fewpix.plugin import Atari, game_name

from .dqn import Trainer
from .export import export
from .folder import train
from .games import Teacher
from .recipe import Recipe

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
            export(
                trainer.network.plain(),
                folder / AGENT,
                game=atari.game,
                shape=atari.shape,
                preprocessing=atari.preprocessing,
                outputs="q-values",
                origin={"training": asdict(recipe) | about | {"steps": trainer.step}},
                half=True,
            )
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
    """It may see the screen in its own way, but its emulator must stay in step with the learner's."""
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
