"""The adversary that an SA-DDQN is trained against: gradient steps on the frame, as in Zhang et al.'s PGD variant."""

import numpy as np
import torch

from .bounds import hinge
from .network import QNetwork

ITERATIONS = 2


def leads(values: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """`Q[a] - Q[action]`, as `[B, A]`."""
    return values - values.gather(1, actions[:, None])


def worst_change(
    network: QNetwork, features: torch.Tensor, actions: torch.Tensor, levels: float, rng: np.random.Generator
) -> torch.Tensor:
    """For each frame, a change of up to so many grey levels a pixel that puts a rival action far ahead.

    It starts from noise. Otherwise the network could learn to be flat at the exact colour of the background.
    """
    noise = torch.from_numpy(rng.uniform(-levels, levels, network.shape))
    change = network.as_input(noise.expand(len(actions), *network.shape))
    for _ in range(ITERATIONS):
        change.requires_grad_()
        values = network.values(network.moved(features.detach(), change))
        (gradient,) = torch.autograd.grad(hinge(leads(values, actions), actions, torch.inf), change)
        change = change.detach().add(gradient.sign(), alpha=levels).clamp_(-levels, levels)
    return change
