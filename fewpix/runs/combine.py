"""Combines manifests: a stored run with today's plan, or several runs. It refuses rows that cannot be compared."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from ..components.specs import label_of, object_label, split_label
from ..errors import FewpixError
from ..games.starts import ATTEMPTS
from .folder import RunFolder
from .manifest import Difference, Manifest, PolicyEntry, UnitIndex, differences, hashed


def continued(
    stored: Manifest,
    now: Manifest,
    changed_policies: Collection[int],
    changed_contestants: Collection[int] = (),
    *,
    redo: bool,
) -> tuple[Manifest, list[str]]:
    """Today's manifest, in which whatever has not changed keeps its units, and a sentence on each thing that has.

    A corrected method gets new units. Any other change is refused, unless `redo` is set.

    Args:
        now: it holds the stored policies first, and may hold more of them, more contestants and more episodes.
        changed_policies, changed_contestants: the stored indices of those whose results now differ, whatever their
            identities say.
    """
    sentences: dict[str, None] = {}
    other_versions = ", ".join(name for name, version in stored.versions.items() if now.versions.get(name) != version)

    def is_stale(subject: str, found: list[Difference]) -> bool:
        if correction := next((difference for difference in found if difference.is_correction), None):
            revisions = f"revision {correction.old} to {correction.new}"
            sentences[f"{correction.owner(subject)} has been corrected since the run began ({revisions})."] = None
        elif found:
            what = found[0].about(subject, "has changed")
            if not redo:
                hint = f" The run began with other versions of {other_versions}." if other_versions else ""
                raise FewpixError(
                    f"{what}.{hint} Results from before and after the change would not mix. Restore what has changed, "
                    "or add --redo-changed to rerun what depends on it."
                )
            sentences[f"{what}."] = None
        return bool(found)

    all_stale = is_stale("The run", differences(stored.shared, now.shared))
    policies = list(now.policies)
    for p, (old, new) in enumerate(zip(stored.policies, now.policies, strict=False)):
        found = old.differences(new)
        if p in changed_policies:
            found.append(Difference(("code",), old.code, new.code))
        if is_stale(f"The checkpoint of {old.label}", found) or all_stale:
            policies[p] = replace(new, id=hashed(new.id, old.id))
        else:
            policies[p] = replace(old, ref=new.ref, label=new.label, oracles=new.oracles)
    makeups = list(now.makeups)
    for index, (key, makeup) in enumerate(zip(stored.contestants, stored.makeups, strict=True)):
        if key not in now.contestants:
            raise FewpixError(f"The run has the contestant {' '.join(map(str, key.values()))}, which is gone now.")
        c = now.contestants.index(key)
        stale = [
            is_stale(f"The {field} {key[field]}", differences(part, now.makeups[c].parts.get(field, {})))
            for field, part in makeup.parts.items()
        ]
        if index in changed_contestants:
            names = " + ".join(str(key[field]) for field in makeup.parts)
            is_stale(f"The contestant {names}", [Difference(("results",), None, None)])
            makeups[c] = replace(makeups[c], id=hashed(makeups[c].id, makeup.id))
        elif not any(stale):
            makeups[c] = makeup
    notes = [f"{sentence} Its games were rerun, and the old ones are kept." for sentence in sentences]
    if other_versions:
        notes.append(f"The run began with other versions of {other_versions}. Stored units were rerun as a check.")
    manifest = replace(
        now,
        shared=now.shared if all_stale else stored.shared,
        policies=policies,
        makeups=makeups,
        versions=stored.versions,
        dealt_together=stored.dealt_together,
        distinct_games=now.distinct_games if all_stale else stored.distinct_games,
        notes=list(dict.fromkeys([*stored.notes, *notes])),
    )
    return manifest, list(sentences)


def carry_over(source: RunFolder, target: RunFolder, policies: Sequence[int], contestants: Sequence[int]) -> None:
    """Copy the units that the target lacks. The lists give the target's index for each of the source's."""
    names = {name: name for name in source.manifest.attachments}
    for p, new in enumerate(policies):
        names.update(zip(source.training_names(p), target.training_names(new), strict=True))
    for p, episode, attempt in np.ndindex(len(policies), source.manifest.episodes, ATTEMPTS):
        names[source.clean_name(p, episode, attempt)] = target.clean_name(policies[p], episode, attempt)
        for c, new in enumerate(contestants):
            old_name = source.unit_name(UnitIndex(p, episode, c), attempt)
            names[old_name] = target.unit_name(UnitIndex(policies[p], episode, new), attempt)
    for old_name, new_name in names.items():
        if source.has(old_name) and not target.has(new_name):
            target.store(new_name, source.file(old_name).read_bytes())


def united(runs: Sequence[tuple[Path, Manifest]], lists: Collection[str]) -> Manifest:
    """One manifest with all runs' policies and contestants, and the most episodes. `lists` are settings to unite."""
    (first_path, merged), *others = runs
    for path, other in others:
        try:
            merged = _joined(merged, other, lists)
        except FewpixError as error:
            advice = " `fewpix extend` brings an older run up to date." if merged.format != other.format else ""
            raise FewpixError(f"{first_path} and {path} cannot be merged: {error}{advice}") from None
    return merged


def _joined(merged: Manifest, other: Manifest, lists: Collection[str]) -> Manifest:
    if merged.command != other.command:
        raise FewpixError(f"one is a {merged.command} run, and the other a {other.command} run.")
    _refuse("the first run", differences(merged.shared, other.shared))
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
    known = {(field, dict(key)[field]): part for key, makeup in makeups.items() for field, part in makeup.parts.items()}
    for key, makeup in zip(other.contestants, other.makeups, strict=True):
        for field, part in makeup.parts.items():
            _refuse(f"the first run's {field} {key[field]}", differences(known.get((field, key[field]), {}), part))
        makeups.setdefault(tuple(key.items()), makeup)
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
        contestants=[dict(key) for key in makeups],
        makeups=list(makeups.values()),
        dealt_together=max(merged.dealt_together, other.dealt_together),
        attachments=list(dict.fromkeys(merged.attachments + other.attachments)),
        distinct_games=merged.distinct_games and other.distinct_games,
        notes=list(dict.fromkeys(notes)),
    )


def _listed(manifest: Manifest, name: str) -> list[object]:
    return cast("list[object]", manifest.settings[name])


def _refuse(subject: str, found: list[Difference]) -> None:
    if found:
        advice = " `fewpix extend` brings a run up to date." if found[0].is_correction else ""
        raise FewpixError(f"{found[0].about(subject, 'differs')}.{advice}")


def place_of(policy: PolicyEntry, among: Sequence[PolicyEntry]) -> int | None:
    """The index of the same policy in a list, wherever its file lies; None if it is not there."""
    return next((p for p, other in enumerate(among) if not other.differences(policy)), None)


def with_more(stored: Sequence[object], more: Sequence[object]) -> list[object]:
    """A list setting, and then the items of another that it lacks. Items with one label are the same item."""
    items, unmatched = list(stored), dict(enumerate(map(_label, stored)))
    for item in more:
        index = next((i for i, label in unmatched.items() if label == _label(item)), None)
        if index is None:
            items.append(item)
        else:
            items[index] = item  # it may be the Python object that a stored label stands for
            del unmatched[index]
    return items


def _label(item: object) -> object:
    return item if isinstance(item, int) else split_label(object_label(item))[1] or label_of(item)
