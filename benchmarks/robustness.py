"""Whole games of each POLICY, clean and with a 10-step PGD attack at 1/255 on every frame.

Without a POLICY it measures the bundled Pong pair.
"""

from collections import Counter
from statistics import fmean

import click
import numpy as np
import pandas as pd
import torch

import fewpix
from fewpix.games.environments import environment_for
from fewpix.games.play import Game
from fewpix.games.starts import deal_start

from .common import show

EPSILON, STEPS = 1 / 255, 10


def pgd(policy: fewpix.Differentiable, frames: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """Frames in 0..1 that raise the cross-entropy of the clean actions, as in SA-DQN's evaluation."""
    low, high = (frames - EPSILON).clamp(min=0), (frames + EPSILON).clamp(max=1)
    seen = frames.clone()
    for _ in range(STEPS):
        seen.requires_grad_()
        loss = torch.nn.functional.cross_entropy(policy.logits(seen), actions, reduction="sum")
        (gradient,) = torch.autograd.grad(loss, seen)
        seen = (seen.detach() + 2.5 * EPSILON / STEPS * gradient.sign()).clamp(low, high)
    return seen


def measure(policy: fewpix.Differentiable, games: list[Game], max_steps: int, *, attacked: bool) -> dict[str, object]:
    """Play the games side by side, since PGD is several times faster on a batch."""
    histories: dict[Game, list[int]] = {game: [] for game in games}
    flips = 0
    for _ in range(max_steps):
        playing = [game for game in games if not game.stopped]
        if not playing:
            break
        frames = torch.from_numpy(np.stack([game.frame for game in playing]))
        frames = frames.contiguous(memory_format=torch.channels_last) / 255
        clean = policy.logits(frames).argmax(dim=1)
        actions = policy.logits(pgd(policy, frames, clean)).argmax(dim=1) if attacked else clean
        flips += int((actions != clean).sum())
        for game, action in zip(playing, actions.tolist(), strict=True):
            game.step(action)
            histories[game].append(action)
    taken = Counter(action for history in histories.values() for action in history)
    return {
        "mean": fmean(game.score for game in games),
        "games": " ".join(f"{game.score:g}" for game in games),
        "different": len(set(map(tuple, histories.values()))),
        "flipped, %": 100 * flips / taken.total(),
        "commonest action, %": 100 * max(taken.values()) / taken.total(),
    }


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("policies", metavar="[POLICY]...", nargs=-1)
@click.option("--episodes", type=click.IntRange(1), default=5)
@click.option("--first-episode", type=click.IntRange(0), default=0, help="From 4 on, games open with random actions.")
@click.option("--max-steps", type=click.IntRange(1), default=3000)
def main(policies: tuple[str, ...], episodes: int, first_episode: int, max_steps: int) -> None:
    torch.set_num_threads(1)
    rows = {}
    for name in policies or ("bundled:pong", "bundled:pong-robust"):
        policy = fewpix.load_policy(name)
        if not isinstance(policy, fewpix.Differentiable):
            raise click.ClickException(f"PGD needs gradients, which {name} does not give.")
        environment = environment_for(policy)
        starts = [deal_start(policy, environment, 0, first_episode + episode) for episode in range(episodes)]
        for kind in ("clean", "PGD"):
            games = [Game(environment, start) for start in starts]
            rows[name, kind] = measure(policy, games, max_steps, attacked=kind == "PGD")
    show("Return", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
