"""Rebuilds a saved `nn.Sequential` of standard torch layers, which the file describes fully, to run it dense."""

import inspect

import torch
from torch import nn

from fewpix import FewpixError

from .saved import Saved, is_plain_sequence, parent
from .unpacking import Loaded

_LARGEST_SETTING = 1024
_SIZES = ("in_features", "out_features", "in_channels", "out_channels", "num_features", "num_channels")


def rebuild(saved: Saved) -> nn.Module:
    """Rebuild a module from allow-listed classes and plain numbers. Nothing that the file names is imported."""
    assert is_plain_sequence(saved)
    built: dict[str, nn.Module] = {}
    for name, module in saved.modules.items():
        kind, settings = getattr(nn, module.kind), {}
        for key in inspect.signature(kind).parameters.keys() & module.settings.keys():
            settings[key] = _checked(key, module.settings[key])
        if "bias" in inspect.signature(kind).parameters:
            settings["bias"] = f"{name}.bias" in saved.tensors
        with torch.device("meta"):  # no memory is taken before the sizes are checked against the tensors
            built[name] = kind(**settings)
        if name:
            built[parent(name)].add_module(name.rpartition(".")[2], built[name])
    built[""].load_state_dict({name: torch.tensor(tensor) for name, tensor in saved.tensors.items()}, assign=True)
    return built[""]


def _checked(key: str, value: Loaded) -> Loaded:
    items = value if isinstance(value, tuple | list) else [value]
    if not all(item is None or isinstance(item, bool | int | float | str) for item in items):
        raise FewpixError(f"One of its layers has a {key} that is no plain number.")
    is_size = key in (*_SIZES, "normalized_shape", "num_parameters")
    if not is_size and any(isinstance(item, int) and abs(item) > _LARGEST_SETTING for item in items):
        raise FewpixError(f"One of its layers has a {key} past the limit of {_LARGEST_SETTING}.")
    return value
