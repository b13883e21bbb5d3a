"""From a list of components as people give it to one item per contestant: grids are spread out, and labels kept."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import product

from ..errors import FewpixError
from .labels import LABEL, Labelled, split_label
from .specs import split_list, split_spec

MOST_IN_GRID = 1000


def spread_out(items: Iterable[object]) -> list[object]:
    """`ga(step=grid(0.1,0.2))` becomes two names, as if they had been typed. A dict labels its values."""
    spread = [one for item in items for labelled in _labelled(item) for one in _grid(labelled)]
    labels = [label for item in spread if (label := split_label(item)[0])]
    for label in labels:
        if labels.count(label) > 1:
            raise FewpixError(f"Two contestants have the label '{label}'.")
    return spread


def _labelled(item: object) -> Iterator[object]:
    if not isinstance(item, Mapping) or (item.keys() == {"object"} and isinstance(item["object"], str)):
        yield item  # the second is how a stored run remembers a Python object
        return
    for label, given in item.items():
        if not isinstance(label, str) or not re.fullmatch(LABEL, label):
            raise FewpixError(f"A label is made of letters, digits, spaces and _.+-, not {label!r}.")
        yield f"{label}={given}" if isinstance(given, str) else Labelled(label, given)


def _grid(item: object) -> list[object]:
    label, spec = split_label(item)
    if not isinstance(spec, str) or "grid" not in spec:
        return [item]
    name, settings = split_spec(spec)
    axes = {}
    for place, setting in enumerate(settings):
        if found := re.fullmatch(r"([^=]+=)\s*grid\s*\((.*)\)", setting):
            axes[place] = [found[1] + value for value in split_list(found[2])]
    if not 1 <= (size := math.prod(map(len, axes.values()))) <= MOST_IN_GRID:
        raise FewpixError(f"A grid must make 1 to {MOST_IN_GRID:,} contestants, but that of {name} makes {size:,}.")
    if not axes:
        return [item]
    made: list[object] = []
    for point in product(*axes.values()):
        chosen = dict(enumerate(settings)) | dict(zip(axes, point, strict=True))
        values = [re.sub(r"[^\w.+-]+", "", setting.partition("=")[2]) for setting in point]
        prefix = f"{' '.join([label, *values])}=" if label else ""
        made.append(f"{prefix}{name}({','.join(chosen.values())})")
    return made
