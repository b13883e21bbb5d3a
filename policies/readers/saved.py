"""One network as a file holds it: named tensors and, as far as the file says, the modules that own them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from fewpix import FewpixError

from ..graph import Weights
from .unpacking import Loaded

Tensors = dict[str, Weights]
_LAYERS = "Sequential Conv2d Linear Flatten Identity Dropout Dropout2d AlphaDropout Softmax LogSoftmax"
_NORMS = "BatchNorm1d BatchNorm2d LayerNorm GroupNorm InstanceNorm2d"
_POOLS = "MaxPool2d AvgPool2d AdaptiveMaxPool2d AdaptiveAvgPool2d ZeroPad2d ReflectionPad2d ReplicationPad2d"
_ACTIVATIONS = "ReLU ReLU6 LeakyReLU PReLU ELU CELU SELU GELU SiLU Mish Tanh Sigmoid Softplus Softsign Hardswish"

REBUILT = frozenset(f"{_LAYERS} {_NORMS} {_POOLS} {_ACTIVATIONS}".split())  # classes of torch.nn


class NotAChain(FewpixError):
    """A saved network is more than a chain of the layers that the readers know."""


@dataclass(frozen=True)
class Module:
    """A module's class, as `package.Class`, and its attributes. A state dict gives neither."""

    origin: str = ""
    settings: Mapping[str, Loaded] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return self.origin.rpartition(".")[2]

    @property
    def is_torchs(self) -> bool:
        return self.origin.startswith("torch.nn.")

    @property
    def hooks(self) -> list[Loaded]:
        keys = ("_forward_hooks", "_forward_pre_hooks")
        return [hook for key in keys for hook in self.settings.get(key, {}).values()]


@dataclass(frozen=True)
class Saved:
    """A saved network, with torch's names: `conv.0.weight` belongs to the module `conv.0`, and the root is "".

    Attributes:
        modules: every module, with or without tensors, in the order of definition. Empty if the file has no list.
        ordered: the tensors are in the order of definition.
        code: the words of the network's source code, where a file holds that.
    """

    tensors: Tensors
    modules: dict[str, Module] = field(default_factory=dict)
    ordered: bool = True
    code: frozenset[str] = frozenset()

    @property
    def is_whole(self) -> bool:
        """Whether the modules' classes are known."""
        return any(module.origin for module in self.modules.values())

    def only(self, wanted: Callable[[str], bool]) -> "Saved":
        """The tensors and modules whose names pass a test. A module's name is given with a final dot."""
        return replace(
            self,
            tensors={name: tensor for name, tensor in self.tensors.items() if wanted(name)},
            modules={name: module for name, module in self.modules.items() if wanted(f"{name}.")},
        )

    def unwrapped(self) -> "Saved":
        """Remove the levels that DataParallel, torch.compile and K-FAC's SplitBias put into the names."""
        tensors = {
            re.sub(r"add_bias\._bias$", "bias", unwrap(name)): tensor.ravel() if name.endswith("._bias") else tensor
            for name, tensor in self.tensors.items()
        }
        modules = {unwrap(name): module for name, module in self.modules.items() if not name.endswith(".add_bias")}
        if len(tensors) < len(self.tensors):  # here `module` is a name like any other
            return self
        return replace(self, tensors=tensors, modules=modules)


def unwrap(name: str) -> str:
    """A name without the levels that DataParallel and torch.compile add."""
    return ".".join(part for part in name.split(".") if part not in ("module", "_orig_mod"))


def parent(name: str) -> str:
    """The module that holds this tensor or module."""
    return name.rpartition(".")[0]


def is_under(name: str, container: str) -> bool:
    return container == "" or name.startswith(f"{container}.")


def words(name: str) -> set[str]:
    """Split a name into lower-case words: `fc_valueHead2` gives fc, value and head."""
    return set(re.findall("[a-z]+", re.sub("([a-z])([A-Z][a-z])", r"\1_\2", name).lower()))


def is_plain_sequence(saved: Saved) -> bool:
    """Whether the network is an `nn.Sequential` of only the classes in REBUILT, without hooks."""
    if saved.modules.get("", Module()).kind != "Sequential":
        return False
    return all(module.is_torchs and module.kind in REBUILT and not module.hooks for module in saved.modules.values())
