"""Lets a stored run find its repair filters by their hashes, wherever their files lie and whatever they are called.

An audit lists its filters by path, and labels its contestants by the files' names. Neither decides a result, so both
are brought up to date before the run is compared with another, or with what the user gives now.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from ..components.specs import described, distinct, object_label
from ..filters.repair import filter_hash
from ..runs.manifest import Manifest
from .agents import defence_component
from .audit.settings import Audit
from .options import options_of


def with_moved_filters(stored: Manifest, given: Mapping[str, object]) -> tuple[Manifest, Mapping[str, object]]:
    """The manifest with its filters where `given["defence"]` has them, and `given` as that kind of run takes it."""
    value = given.get("defence", ())
    if stored.command != Audit.command:  # it has one defence, but the command line of `extend` gives a list
        return stored, {**given, "defence": value[0]} if isinstance(value, list) and len(value) == 1 else given
    defences = cast("Sequence[object]", options_of(Audit)["defence"].parse(value))
    offered = {filter_hash(defence): described(defence) for defence in defences}
    return _placed(stored, {sha256: offered.get(sha256, item) for sha256, item in _filters(stored).items()}), given


def with_common_filters(manifests: Sequence[Manifest]) -> list[Manifest]:
    """The manifests, with each filter where the first of them to hold it has it."""
    if any(manifest.command != Audit.command for manifest in manifests):
        return list(manifests)
    places: dict[str, object] = {}
    for manifest in manifests:
        filters = _filters(manifest).items()
        places |= {sha256: item for sha256, item in filters if sha256 not in places and item not in places.values()}
    return [_placed(manifest, places) for manifest in manifests]


def _placed(manifest: Manifest, places: Mapping[str, object]) -> Manifest:
    """The manifest with each filter listed once, and labelled, as `places` gives it for its hash."""
    listed = zip(_listed(manifest), _listed_hashes(manifest), strict=True)
    items = {sha256 or index: places.get(sha256 or "", item) for index, (item, sha256) in enumerate(listed)}
    labels = dict(zip(places, _labels(list(places.values())), strict=True))
    keys = [
        key | {"defence": labels.get(sha256 or "", key["defence"])}
        for key, sha256 in zip(manifest.contestants, _contestants_hashes(manifest), strict=True)
    ]
    return replace(manifest, settings=manifest.settings | {"defence": list(items.values())}, contestants=keys)


def _filters(manifest: Manifest) -> dict[str, object]:
    """From the hash of each of an audit's filters to its first item in the list of defences."""
    hashes = _listed_hashes(manifest)
    return {sha256: _listed(manifest)[hashes.index(sha256)] for sha256 in hashes if sha256}


def _listed(manifest: Manifest) -> Sequence[object]:
    return Audit.restored(manifest.settings).defence


def _labels(items: Sequence[object]) -> list[str]:
    return distinct(object_label(item) or defence_component(item).label for item in items)


def _listed_hashes(manifest: Manifest) -> list[str | None]:
    """For each listed defence, the hash of the filter that the run played behind; None if it is no filter."""
    hashes = dict(zip((key["defence"] for key in manifest.contestants), _contestants_hashes(manifest), strict=True))
    items = _listed(manifest)
    return [hashes.get(label) or filter_hash(item) for label, item in zip(_labels(items), items, strict=True)]


def _contestants_hashes(manifest: Manifest) -> list[str | None]:
    return [cast("str | None", each.parts.get("defence", {}).get("sha256")) for each in manifest.identities]
