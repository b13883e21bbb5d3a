"""The activations of the fast path, by name: `relu`, or with a slope, `leaky_relu(0.2)`."""

import re
from collections.abc import Mapping

from fewpix.plugin import check_choice, check_number

# Their classes in torch.nn. All map 0 to 0, which the kernel relies on.
ACTIVATION_CLASSES = {
    "relu": "ReLU",
    "identity": "Identity",
    "tanh": "Tanh",
    "elu": "ELU",
    "leaky_relu": "LeakyReLU",
    "selu": "SELU",
    "gelu": "GELU",
    "silu": "SiLU",
    "mish": "Mish",
}
ACTIVATIONS = tuple(ACTIVATION_CLASSES)
SLOPES = {"elu": 1.0, "leaky_relu": 0.01}  # torch's defaults


def parse_activation(text: str) -> tuple[str, float]:
    """Its name and its slope below zero, which is 0 where it has none."""
    sloped = re.fullmatch(r"(elu|leaky_relu)\((-?\d*\.?\d+(?:e[-+]?\d+)?)\)", text)
    if sloped is None:
        check_choice("activation", text, ACTIVATIONS)
        return text, SLOPES.get(text, 0.0)
    check_number(f"The slope of {sloped[1]}", float(sloped[2]), -100, 100)
    return sloped[1], float(sloped[2])


def activation_of(kind: str, settings: Mapping[str, object]) -> str | None:
    """The activation that a class of torch.nn computes with these attributes; None if the fast path lacks it."""
    name = next((name for name, known in ACTIVATION_CLASSES.items() if known == kind), None)
    if name is None or settings.get("approximate", "none") != "none":
        return None
    slope = settings.get("negative_slope", settings.get("alpha"))
    if name not in SLOPES or slope in (None, SLOPES[name]):
        return name
    return f"{name}({slope})"
