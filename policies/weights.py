"""Loads a file's tensors into a copy of the user's own module, strictly."""

import copy
from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import nn

from fewpix import FewpixError

from .readers.saved import unwrap


@torch.no_grad()
def with_weights(module: nn.Module, arrays: Mapping[str, np.ndarray]) -> nn.Module:
    """Return a copy of a module, in single precision, that has exactly these tensors."""
    module = copy.deepcopy(module).float()
    slots = module.state_dict(keep_vars=True)
    unsaved = {name: buffer for name, buffer in module.named_buffers() if name not in slots}  # a whole module has them
    places = slots | unsaved
    tensors = dict(zip(_own_names(list(arrays), places), map(torch.tensor, arrays.values()), strict=True))
    for name, tensor in tensors.items():
        if name in places and not nn.parameter.is_lazy(places[name]) and tensor.shape != places[name].shape:
            raise FewpixError(
                f"Its '{name}' has the shape {list(tensor.shape)}, and the module's {list(places[name].shape)}. "
                "Give the module's arguments, as in py:module:Class(actions=6)."
            )
    for name in unsaved.keys() & tensors.keys():
        unsaved[name].copy_(tensors.pop(name))
    missing, unexpected = module.load_state_dict(tensors, strict=False)
    filled = {id(slots[name]) for name in tensors if name in slots}
    missing = [name for name in missing if id(slots.get(name)) not in filled]  # safetensors has shared weights once
    if missing or unexpected:
        raise FewpixError(f"It lacks {_some(missing)} of the module's tensors, and has {_some(unexpected)} besides.")
    return module


def _own_names(saved: list[str], own: Iterable[str]) -> list[str]:
    """The module's name for each saved one, which may begin with a prefix that all share, or have wrappers' levels."""
    own_name = {unwrap(name): name for name in own}
    names = [unwrap(name) for name in saved]
    while not own_name.keys() & names and len({name.partition(".")[0] for name in names}) == 1 and all(names):
        names = [name.partition(".")[2] for name in names]
    renamed = [own_name.get(name, original) for name, original in zip(names, saved, strict=True)]
    return renamed if len(set(renamed)) == len(saved) else saved


def _some(names: list[str]) -> str:
    if not names:
        return "none"
    return f"{len(names)} ({', '.join(names[:3])}{', ...' if len(names) > 3 else ''})"
