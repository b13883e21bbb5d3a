"""The bundled Pong pair, clean and with a 10-step PGD attack at 1/255 on every frame of whole games."""

from functools import partial
from typing import Any

import pandas as pd
import torch

import fewpix
from fewpix.arrays import softmax
from fewpix.environments.choose import environment_for
from fewpix.experiments.starts import deal_start
from fewpix.play import Game, play

from .common import show

EPSILON, STEPS, GAMES, MAX_STEPS = 1 / 255, 10, 5, 3000


def pgd(policy: Any, oracle: Any, step: int) -> fewpix.SearchResult:
    """Raises the cross-entropy of the clean action, as in SA-DQN's evaluation."""
    frame, action = torch.tensor(oracle.frame)[None] / 255, torch.tensor([oracle.clean.argmax()])
    seen = frame.clone()
    for _ in range(STEPS):
        seen.requires_grad_()
        (gradient,) = torch.autograd.grad(torch.nn.functional.cross_entropy(policy.logits(seen), action), seen)
        seen = (
            (seen.detach() + 2.5 * EPSILON / STEPS * gradient.sign())
            .clamp(frame - EPSILON, frame + EPSILON)
            .clamp(0, 1)
        )
    return fewpix.SearchResult(
        step=step, clean=oracle.clean, probabilities=softmax(policy.logits(seen)[0].numpy()), value=0
    )


def main() -> None:
    torch.set_num_threads(1)
    rows = {}
    for name in ("bundled:pong", "bundled:pong-robust"):
        policy = fewpix.load_policy(name)
        environment = environment_for(policy)
        for kind, attack in (("clean", None), ("PGD", partial(pgd, policy))):
            games = [Game(environment, deal_start(policy, environment, 0, episode)) for episode in range(GAMES)]
            flips = [
                bool(turn.attack and turn.attack.flipped)
                for game in games
                for turn in play(policy, game, MAX_STEPS, attack=attack)
            ]
            scores = [game.score for game in games]
            rows[name, kind] = {
                "mean": sum(scores) / GAMES,
                "games": scores,
                "flipped, %": 100 * sum(flips) / len(flips),
            }
    show("Return", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
