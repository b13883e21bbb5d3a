"""Files written by `torch.save`: state dicts, however nested, and whole modules."""

import io
import pickle
import re
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from fewpix import FewpixError

from ..dense import ACTIVATION_MODULES
from ..facts import Facts
from .archives import open_archive
from .inert import Inert, no_weights, stand_in
from .sequential import has_default_slope, is_plain_convolution
from .state_dict import Tensors

_ACTIVATIONS = {kind.__name__: name for name, kind in ACTIVATION_MODULES.items()}
_HARMLESS = {
    "Conv2d",
    "Linear",
    "Sequential",
    "ModuleList",
    "ModuleDict",
    "Flatten",
    "Identity",
    "Dropout",
    "Softmax",
}


def read_torch_file(content: bytes, facts: Facts) -> Tensors:
    """The tensors of the network in the file, as float32. What a whole module says goes into `facts`."""
    named: list[str] = []
    if content.startswith(b"PK"):
        if any(name.endswith(("constants.pkl", "archive_format")) for name in open_archive(content).namelist()):
            raise FewpixError(
                "It is TorchScript or torch.export, which run code as they load. "
                "Save its state_dict() instead, or load it in your own code and name it as py:module:name."
            )
        named = sorted(torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content)))
    try:
        with (
            torch.serialization.safe_globals([(stand_in(name), name) for name in named]),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore", UserWarning)  # about pickle protocols
            loaded = torch.load(io.BytesIO(content), weights_only=True, map_location="cpu")
    except pickle.UnpicklingError as error:
        code = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"would run code ({code[1]})" if code else "needs more of pickle than is safe"
        raise FewpixError(f"Loading it {cause}. None of it was run. Save the network's state_dict() alone.") from None
    found = {path: item for path, item in _networks(loaded, "") if not re.search("target|optim|critic", path.lower())}
    if not found:
        raise no_weights(named)
    if len(found) > 1:
        raise FewpixError(f"It holds several networks ({', '.join(found)}). Save the one to attack alone.")
    network = next(iter(found.values()))
    if isinstance(network, Inert):
        network = _open_module(network, facts)
    return {name: tensor.detach().float().numpy() for name, tensor in network.items() if torch.is_tensor(tensor)}


def _is_module(item: Any) -> bool:
    return isinstance(item, Inert) and isinstance(item.state, dict) and "_modules" in item.state


def _networks(item: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Every module and state dict in nested lists and dicts, with the keys that lead to it."""
    if _is_module(item) or (
        isinstance(item, dict) and any(str(key).endswith("weight") and torch.is_tensor(item[key]) for key in item)
    ):
        yield path, item
    elif isinstance(item, dict | list | tuple):
        for key, inner in item.items() if isinstance(item, dict) else enumerate(item):
            yield from _networks(inner, f"{path}/{key}".lstrip("/"))


def _parts(module: Inert, prefix: str = "") -> Iterator[tuple[str, Inert]]:
    yield prefix, module
    for name, part in module.state["_modules"].items():
        if _is_module(part):
            yield from _parts(part, f"{prefix}{name}.")


def _open_module(module: Inert, facts: Facts) -> dict[str, Any]:
    """A pickled module's state dict. Its strides, padding and activation need not be assumed."""
    tensors, convolutions, activations = {}, [], set()
    for prefix, part in _parts(module):
        for name, tensor in (part.state["_parameters"] | part.state["_buffers"]).items():
            tensors[prefix + name] = tensor
        kind = part.origin.rpartition(".")[2]
        if kind == "Conv2d":
            convolutions.append(part.state)
        if kind in _ACTIVATIONS.keys() - _HARMLESS and has_default_slope(part.state):
            activations.add(_ACTIVATIONS[kind])
        elif part.origin.startswith("torch.nn.") and kind not in _HARMLESS and not part.state["_parameters"]:
            raise _unsupported(f"a {kind} layer")
    if len(activations) > 1:
        raise _unsupported("several kinds of activation")
    for state in convolutions:
        if not is_plain_convolution(state) or len(set(state["stride"])) > 1 or len(set(state["padding"])) > 1:
            raise _unsupported("a dilated, grouped or uneven convolution")
    facts.stated["strides"] = [state["stride"][0] for state in convolutions]
    facts.stated["padding"] = [state["padding"][0] for state in convolutions]
    facts.stated |= {"activation": activation for activation in activations}  # noqa: B035
    return tensors


def _unsupported(what: str) -> FewpixError:
    return FewpixError(f"It has {what}. Build the network in your own code and name it as py:module:name.")
