"""The live networks of Stable-Baselines3, Tianshou and CleanRL, known by their classes. None of these is imported."""

import inspect
from typing import Any

from torch import Tensor, nn

from fewpix import FewpixError

from ..facts import Facts
from .calling import Memory

Foreign = Any  # an object of one of those libraries

_SB3 = {"stable_baselines3", "sb3_contrib"}


def _packages(item: object) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(item).__mro__}


def acting_part(module: Foreign, facts: Facts) -> nn.Module:
    """The part of a library's agent that scores actions. Any other module is returned as it is."""
    if _packages(module) & _SB3:
        return _from_sb3(module, facts)
    if any("tianshou" in _packages(part) for part in module.modules()):
        facts.format, facts.conventions["scale"] = "Tianshou module", 1
        if hasattr(module, "learn") or hasattr(module, "map_action"):
            raise FewpixError("It is a Tianshou policy, which takes a Batch. Pass its actor or its model.")
    elif hasattr(module, "network") and hasattr(module, "actor") and _lacks_forward(module):
        facts.format, facts.conventions["scale"] = "CleanRL module", 1
        facts.conventions |= {"outputs": "logits", "order": "max-resize-grey"}
        return _CleanRlRecurrent(module) if hasattr(module, "lstm") else _CleanRlActor(module)
    return module


def _lacks_forward(module: nn.Module) -> bool:
    return inspect.getattr_static(module, "forward") is nn.Module.forward


class _CleanRlActor(nn.Module):
    """CleanRL's PPO agent has no forward. This is the part of its methods that gives the logits."""

    def __init__(self, agent: Foreign) -> None:
        super().__init__()
        self.agent = agent

    def forward(self, frames: Tensor) -> Tensor:
        return self.agent.actor(self.agent.network(frames / 255))


class _CleanRlRecurrent(nn.Module):
    def __init__(self, agent: Foreign) -> None:
        super().__init__()
        self.agent = agent

    def forward(self, frames: Tensor, state: Memory) -> tuple[Tensor, Memory]:
        hidden, state = self.agent.lstm(self.agent.network(frames / 255)[None], state)
        return self.agent.actor(hidden[0]), state


def _from_sb3(module: Foreign, facts: Facts) -> nn.Module:
    if not hasattr(module, "observation_space"):  # an extractor, which gets frames that are scaled already
        return module
    if not hasattr(module.action_space, "n") or len(module.observation_space.shape or ()) != 3:
        raise FewpixError("It does not map single images to discrete actions.")
    facts.format, facts.stated["input_shape"] = "Stable-Baselines3 module", module.observation_space.shape
    facts.conventions["first_stack"] = "zeros"
    if module.observation_space.dtype == "uint8":
        facts.stated["scale"] = 1
    else:
        facts.conventions["scale"] = float(module.observation_space.high.max()) / 255
    if hasattr(module, "action_net"):
        facts.stated["outputs"] = "logits"
        return _Sb3Recurrent(module) if hasattr(module, "lstm_actor") else _Sb3Actor(module)
    facts.stated["outputs"] = "q-values"
    for name in ("q_net", "quantile_net"):
        if hasattr(module, f"{name}_target"):
            module = getattr(module, name)
    return _MeanQuantile(module) if hasattr(module, "n_quantiles") else module


class _Sb3Actor(nn.Module):
    def __init__(self, policy: Foreign) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, frames: Tensor) -> Tensor:
        return _sb3_logits(self.policy, _sb3_features(self.policy, frames))


class _Sb3Recurrent(nn.Module):
    def __init__(self, policy: Foreign) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, frames: Tensor, state: Memory) -> tuple[Tensor, Memory]:
        hidden, state = self.policy.lstm_actor(_sb3_features(self.policy, frames)[None], state)
        return _sb3_logits(self.policy, hidden[0]), state


def _sb3_features(policy: Foreign, frames: Tensor) -> Tensor:
    features = policy.extract_features(frames)
    return features[0] if isinstance(features, tuple) else features  # the actor's, then the critic's


def _sb3_logits(policy: Foreign, features: Tensor) -> Tensor:
    return policy.action_net(policy.mlp_extractor.forward_actor(features))


class _MeanQuantile(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor) -> Tensor:
        return self.network(frames).mean(dim=1)
