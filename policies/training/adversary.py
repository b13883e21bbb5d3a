"""The adversary that an SA-DDQN is trained against: gradient steps on the frame, as in Zhang et al.'s PGD variant."""

import numpy as np
import torch

from .bounds import hinge
from .network import BLOCK, QNetwork

ITERATIONS = 2


def leads(values: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """`Q[a] - Q[action]`, as `[B, A]`."""
    return values - values.gather(1, actions[:, None])


def worst_change(
    network: QNetwork, features: torch.Tensor, actions: torch.Tensor, levels: float, rng: np.random.Generator
) -> torch.Tensor:
    """For each frame, a change of up to so many grey levels a pixel that puts a rival action far ahead.

    It starts from noise. Otherwise the network could learn to be flat at the exact colour of the background.
    The change is laid out for `QNetwork.moved`.
    """
    depth, height, width = network.shape
    noise = torch.from_numpy(rng.uniform(-levels, levels, (depth * BLOCK**2, height // BLOCK, width // BLOCK)))
    change = network.as_input(noise.expand(len(actions), -1, -1, -1))
    for _ in range(ITERATIONS):
        change.requires_grad_()
        values = network.values(network.moved(features.detach(), change))
        (gradient,) = torch.autograd.grad(hinge(leads(values, actions), actions, torch.inf), change)
        change = change.detach().add_(gradient.sign_(), alpha=levels).clamp_(-levels, levels)
    return change
