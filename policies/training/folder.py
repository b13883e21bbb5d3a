"""A run's folder holds the state that it resumes from, with the settings that it must keep."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from fewpix import FewpixError
from fewpix.plugin import one_line

from .dqn import Trainer
from .export import read_agent

STATE = "state.pt"
_MAY_CHANGE = ("steps", "anneal_steps")
_INHERITED = ("game", "actions", "games", "memory", "horizon")  # what the networks and the memory are laid out by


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
        seconds, unfinished = time.process_time() - began, folder / f"{STATE}.part"
        torch.save(trainer.state_dict() | {"settings": settings, "seconds": seconds}, unfinished)
        unfinished.replace(folder / STATE)
        yield seconds


def _restore(trainer: Trainer, folder: Path, settings: Mapping[str, object], start_from: Path | None) -> float:
    """Load what there is to go on from, and return the seconds that this run has taken before."""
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
