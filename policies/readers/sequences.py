"""Which saved modules say everything that they compute."""

from .saved import Saved

_LAYERS = "Sequential Conv2d Linear Flatten Identity Dropout Dropout2d AlphaDropout Softmax LogSoftmax"
_NORMS = "BatchNorm1d BatchNorm2d LayerNorm GroupNorm InstanceNorm2d"
_POOLS = "MaxPool2d AvgPool2d AdaptiveMaxPool2d AdaptiveAvgPool2d ZeroPad2d ReflectionPad2d ReplicationPad2d"
_ACTIVATIONS = "ReLU ReLU6 LeakyReLU PReLU ELU CELU SELU GELU SiLU Mish Tanh Sigmoid Softplus Softsign Hardswish"

REBUILT = frozenset(f"{_LAYERS} {_NORMS} {_POOLS} {_ACTIVATIONS}".split())  # classes of torch.nn


def is_plain_sequence(saved: Saved) -> bool:
    """Whether it is an `nn.Sequential` of nothing but those classes, without hooks."""
    return (
        bool(saved.modules)
        and saved.modules.get("") is not None
        and saved.modules[""].kind == "Sequential"
        and all(module.is_torchs and module.kind in REBUILT for module in saved.modules.values())
        and not any(
            module.settings.get(hooks)
            for module in saved.modules.values()
            for hooks in ("_forward_hooks", "_forward_pre_hooks")
        )
    )
