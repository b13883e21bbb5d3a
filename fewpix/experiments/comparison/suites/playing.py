"""Holds a run to its suite: the same agents, and the same games."""

import numpy as np

from ....errors import FewpixError
from ....runs.manifest import training_episodes
from ...clean import Script
from ...subjects import Subject
from . import StoredGame, Suite


def check_agent(suite: Suite, subject: Subject, train_episodes: int) -> None:
    """Refuse a policy that is not one of the suite's agents, exactly."""
    entry = subject.entry(())
    if entry.name not in suite.agents:
        refs = ", ".join(suite.agent(name).ref for name in suite.agents)
        raise FewpixError(f"{subject.label} is not in the suite {suite.name}, whose agents are {refs}.")
    agent = suite.agent(entry.name)
    same_network = len(entry.probe) == len(agent.probe) and np.allclose(entry.probe, agent.probe, atol=1e-4)
    if entry.sha256 != agent.sha256 or not same_network:
        raise FewpixError(f"{subject.label} is not the suite's {agent.ref}: its file or its options differ.")
    if train_episodes > len(agent.training):
        raise FewpixError(f"The suite {suite.name} has {len(agent.training)} training episodes, not {train_episodes}.")


def script(suite: Suite, name: str, episode: int) -> Script:
    """An agent's game."""
    agent = suite.agent(name)
    games = dict(enumerate(agent.episodes)) | dict(
        zip(training_episodes(len(agent.training)), agent.training, strict=True)
    )
    return _script(games[episode])


def _script(game: StoredGame) -> Script:
    return Script(game.start, tuple(int(digit, 36) for digit in game.actions), game.frames)
