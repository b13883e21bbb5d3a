"""Small networks that no layout fits, for the game `tests.toys:Catch`."""

import torch
from torch import nn


class Gated(nn.Module):
    """A skip connection and a functional normalisation, neither of which its state dict shows."""

    def __init__(self, actions=3, width=8):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3)
        self.first, self.second, self.head = nn.Linear(210, width), nn.Linear(width, width), nn.Linear(width, actions)
        self.register_buffer("mask", (torch.rand(width) < 0.8).long())

    def forward(self, frames):
        hidden = self.first(self.norm(self.conv(frames * 8)).relu().flatten(1))
        hidden = hidden + self.second(hidden).tanh() * self.mask
        return self.head(nn.functional.layer_norm(hidden, hidden.shape[1:]))


def trained(seed=0, **arguments):
    torch.manual_seed(seed)
    module = Gated(**arguments)
    module(torch.rand(4, 2, 9, 12))  # moves the batch norm's statistics
    return module.eval()


def made():
    return Gated()


def needs_width(width):
    return Gated(width=width)


INSTANCE = Gated()
