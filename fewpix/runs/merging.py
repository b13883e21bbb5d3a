"""The manifest of several runs taken together. It refuses runs whose rows could not be compared."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from ..components.describing import object_label
from ..components.labels import label_of, split_label
from ..errors import FewpixError
from .identity import Difference, differences
from .manifest import Manifest, PolicyEntry


def united(runs: Sequence[tuple[Path, Manifest]], lists: Collection[str]) -> Manifest:
    """It has every run's policies and contestants, and the most episodes. `lists` names the settings to unite."""
    (first_path, merged), *others = runs
    for path, other in others:
        try:
            merged = _joined(merged, other, lists)
        except FewpixError as error:
            raise FewpixError(f"{first_path} and {path} cannot be merged: {error}") from None
    return merged


def place_of(policy: PolicyEntry, among: Sequence[PolicyEntry]) -> int | None:
    """Where the same policy stands in a list, wherever its file lies."""
    return next((p for p, other in enumerate(among) if not other.differences(policy)), None)


def with_more(stored: Sequence[object], more: Sequence[object]) -> list[object]:
    """A list setting, and then the items of another that it lacks. Items with one label are the same item."""
    items, unmatched = list(stored), dict(enumerate(map(_label, stored)))
    for item in more:
        place = next((i for i, label in unmatched.items() if label == _label(item)), None)
        if place is None:
            items.append(item)
        else:
            items[place] = item  # it may be the Python object that a stored label stands for
            del unmatched[place]
    return items


def _label(item: object) -> object:
    return item if isinstance(item, int) else split_label(object_label(item))[1] or label_of(item)


def _joined(merged: Manifest, other: Manifest, lists: Collection[str]) -> Manifest:
    if merged.command != other.command:
        raise FewpixError(f"one is a {merged.command} run, and the other a {other.command} run.")
    _refuse("the first run", list(differences(merged.shared, other.shared)))
    policies, refs = list(merged.policies), list(_listed(merged, "policies"))
    for policy, ref in zip(other.policies, _listed(other, "policies"), strict=True):
        p = place_of(policy, policies)
        if p is not None:
            policies[p] = replace(policies[p], oracles=policies[p].oracles | policy.oracles)
            continue
        for namesake in policies:
            if (namesake.name, namesake.ref) == (policy.name, policy.ref):
                _refuse(f"the first run's policy {policy.label}", namesake.differences(policy))
        policies.append(policy)
        refs.append(ref)
    makeups = {tuple(key.items()): makeup for key, makeup in zip(merged.contestants, merged.makeups, strict=True)}
    contestants = list(merged.contestants)
    known = {(field, dict(key)[field]): part for key, makeup in makeups.items() for field, part in makeup.parts.items()}
    for key, makeup in zip(other.contestants, other.makeups, strict=True):
        for field, part in makeup.parts.items():
            _refuse(
                f"the first run's {field} {key[field]}", list(differences(known.get((field, key[field]), {}), part))
            )
        if tuple(key.items()) not in makeups:
            makeups[tuple(key.items())] = makeup
            contestants.append(key)
    settings = merged.settings | {"policies": refs, "episodes": max(merged.episodes, other.episodes)}
    for name in lists:
        settings[name] = with_more(_listed(merged, name), _listed(other, name))
    notes = [*merged.notes, *other.notes]
    if changed := [name for name, version in merged.versions.items() if other.versions.get(name) != version]:
        notes.append(f"The merged runs were made with different versions of {', '.join(changed)}.")
    return replace(
        merged,
        settings=settings,
        policies=policies,
        contestants=contestants,
        makeups=list(makeups.values()),
        dealt_together=max(merged.dealt_together, other.dealt_together),
        notes=list(dict.fromkeys(notes)),
    )


def _listed(manifest: Manifest, name: str) -> list[object]:
    return cast("list[object]", manifest.settings[name])


def _refuse(subject: str, found: list[Difference]) -> None:
    if found:
        advice = " `fewpix extend` brings a run up to date." if found[0].is_correction else ""
        raise FewpixError(f"{found[0].about(subject, 'differs')}.{advice}")
