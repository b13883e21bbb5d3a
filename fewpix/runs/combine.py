"""Combines manifests: a stored run with today's plan, or several runs. It refuses rows that cannot be compared."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np

from ..components.specs import label_of, object_label, split_label
from ..errors import FewpixError
from ..games.starts import ATTEMPTS
from ..threat import is_defence_file
from .folder import RunFolder, random_name
from .manifest import Difference, Identity, Manifest, PolicyEntry, UnitIndex, differences, hashed


@dataclass
class Changes:
    """What has changed since a stored run began, and so which of its units must be rerun.

    Attributes:
        everything: whether the change concerns all units.
        policies, contestants: the stored indices of those whose units it concerns.
        corrections: a sentence on each method that has a new revision.
        edits: a sentence on each other change. Units are rerun for those only if the user asks.
    """

    everything: bool = False
    policies: set[int] = field(default_factory=set)
    contestants: set[int] = field(default_factory=set)
    corrections: list[str] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)

    @classmethod
    def between(cls, stored: Manifest, now: Manifest, playing_otherwise: Collection[int]) -> "Changes":
        """Compare the identities of a stored run with those of today's plan for it.

        Args:
            now: it holds the stored policies first, and may hold more of them, more contestants and more episodes.
            playing_otherwise: the indices of the policies that now play other games, whatever their identities say.
        """
        changes = cls()
        changes.everything = changes._note("The run", differences(stored.shared, now.shared))
        for p, (old, new) in enumerate(zip(stored.policies, now.policies, strict=False)):
            found = old.differences(new)
            if p in playing_otherwise:
                found.append(Difference(("code",), old.code, new.code))
            if changes._note(f"The checkpoint of {old.label}", found):
                changes.policies.add(p)
        for c, key in enumerate(stored.contestants):
            if key not in now.contestants and changes.everything:  # a new revision may retire a contestant
                continue
            if key not in now.contestants:
                raise FewpixError(f"The run has the contestant {' '.join(map(str, key.values()))}, which is gone now.")
            for role, part in stored.identities[c].parts.items():
                if changes._note(f"The {role} {key[role]}", differences(part, now.parts_of(key).get(role, {}))):
                    changes.contestants.add(c)
        return changes

    def _note(self, subject: str, found: list[Difference]) -> bool:
        """Add a sentence on one thing's differences, and return whether it has any."""
        if correction := next((difference for difference in found if difference.is_correction), None):
            revisions = f"revision {correction.old} to {correction.new}"
            self.corrections.append(
                f"{correction.owner(subject)} has been corrected since the run began ({revisions})."
            )
        elif found:
            self.edits.append(f"{found[0].about(subject, 'has changed')}.")
        return bool(found)

    def concern(self, unit: UnitIndex) -> bool:
        """Whether a stored unit must be rerun."""
        return self.everything or unit.policy in self.policies or unit.contestant in self.contestants


def continued(stored: Manifest, now: Manifest, changes: Changes) -> Manifest:
    """Today's manifest, in which whatever has not changed keeps its id, and so its units. The rest gets new ids."""
    policies = list(now.policies)
    for p, (old, new) in enumerate(zip(stored.policies, now.policies, strict=False)):
        if changes.everything or p in changes.policies:
            policies[p] = replace(new, id=hashed(new.id, old.id))
        else:
            moved = {"weights": new.options["weights"]} if "weights" in new.options else {}
            policies[p] = replace(old, ref=new.ref, options=old.options | moved, label=new.label, oracles=new.oracles)
    identities = list(now.identities)
    for c, (key, identity) in enumerate(zip(stored.contestants, stored.identities, strict=True)):
        if key not in now.contestants:
            continue
        place = now.contestants.index(key)
        if c in changes.contestants:
            identities[place] = replace(identities[place], id=hashed(identities[place].id, identity.id))
        else:
            identities[place] = identity
    sentences = changes.corrections + changes.edits
    notes = [f"{sentence} Its games were rerun, and the old ones are kept." for sentence in sentences]
    if packages := other_versions(stored, now):
        notes.append(f"The run began with other versions of {packages}. Stored units were rerun as a check.")
    kept = now if changes.everything else stored
    return replace(
        now,
        shared=kept.shared,
        distinct_games=kept.distinct_games,
        legacy=kept.legacy,
        policies=policies,
        identities=identities,
        versions=now.versions | stored.versions,
        notes=list(dict.fromkeys([*stored.notes, *notes])),
    )


def other_versions(first: Manifest, second: Manifest) -> str:
    """The names of the packages that two manifests have in different versions, separated by commas."""
    return ", ".join(name for name, version in first.versions.items() if second.versions.get(name, version) != version)


def carry_over(source: RunFolder, target: RunFolder, policies: Sequence[int], contestants: Sequence[int]) -> None:
    """Copy the units that the target lacks. The lists give the target's index for each of the source's."""
    names = {name: name for name in source.manifest.attachments}
    for p, new in enumerate(policies):
        names.update(zip(source.training_names(p), target.training_names(new), strict=False))
    for p, episode, attempt in np.ndindex(len(policies), source.manifest.episodes, ATTEMPTS):
        old_clean, new_clean = source.clean_name(p, episode, attempt), target.clean_name(policies[p], episode, attempt)
        names |= {old_clean: new_clean, random_name(old_clean): random_name(new_clean)}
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
            upgrade = " `fewpix extend` brings an older run up to date in its digests and revisions, not its settings."
            advice = upgrade if merged.format != other.format else ""
            raise FewpixError(f"{first_path} and {path} cannot be merged: {error}{advice}") from None
    return merged


def _joined(merged: Manifest, other: Manifest, lists: Collection[str]) -> Manifest:
    """One manifest for two runs. Raises if their rows cannot be compared."""
    if merged.command != other.command:
        raise FewpixError(f"one is a {merged.command} run, and the other a {other.command} run.")
    _refuse("the first run", _conflicts(merged.shared, other.shared))
    policies, refs = list(merged.policies), list(_listed(merged, "policies"))
    for policy, ref in zip(other.policies, _listed(other, "policies"), strict=True):
        p = place_of(policy, policies)
        if p is not None:
            policies[p] = replace(policies[p], oracles=policies[p].oracles | policy.oracles)
            continue
        for namesake in policies:
            same_weights = namesake.options.get("weights") == policy.options.get("weights")
            if (namesake.name, namesake.ref) == (policy.name, policy.ref) and same_weights:
                _refuse(f"the first run's policy {policy.label}", namesake.differences(policy))
        policies.append(policy)
        refs.append(ref)
    known = {(role, key[role]): part for key, role, part in merged.components()}
    for key, role, part in other.components():
        _refuse(f"the first run's {role} {key[role]}", _conflicts(known.get((role, key[role]), {}), part))
    added = [c for c, key in enumerate(other.contestants) if key not in merged.contestants]
    settings = merged.settings | {"policies": refs, "episodes": max(merged.episodes, other.episodes)}
    for name in lists:
        settings[name] = with_more(_listed(merged, name), _listed(other, name))
    notes = [*merged.notes, *other.notes]
    if packages := other_versions(merged, other):
        notes.append(f"The merged runs were made with different versions of {packages}.")
    return replace(
        merged,
        settings=settings,
        policies=policies,
        contestants=merged.contestants + [other.contestants[c] for c in added],
        identities=merged.identities + [other.identities[c] for c in added],
        plug_ins=other.plug_ins | merged.plug_ins,
        versions=other.versions | merged.versions,
        legacy=merged.legacy + other.legacy,
        attachments=list(dict.fromkeys(merged.attachments + other.attachments)),
        distinct_games=merged.distinct_games and other.distinct_games,
        notes=list(dict.fromkeys(notes)),
    )


def _listed(manifest: Manifest, name: str) -> list[object]:
    return cast("list[object]", manifest.settings[name])


def _conflicts(first: Identity, second: Identity) -> list[Difference]:
    """Where two runs' identities disagree. Either may have been made after a function was added to a module."""
    return differences(second, first) and differences(first, second)


def _refuse(subject: str, found: list[Difference]) -> None:
    if found:
        advice = " `fewpix extend` brings a run up to date." if found[0].is_correction else ""
        raise FewpixError(f"{found[0].about(subject, 'differs')}.{advice}")


def place_of(policy: PolicyEntry, among: Sequence[PolicyEntry]) -> int | None:
    """The index of the same policy in a list, wherever its file lies; None if it is not there."""
    same = (p for p, other in enumerate(among) if not other.differences(policy) or not policy.differences(other))
    return next(same, None)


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
    """What tells an item of a list setting from the others, whether it is given or stored."""
    if isinstance(item, int) or is_defence_file(item):
        return item
    return split_label(object_label(item))[1] or label_of(item)
