"""Continues a stored run as it is planned today, and carries units from one folder to another."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..errors import FewpixError
from ..games.starts import ATTEMPTS
from .folder import RunFolder
from .identity import Difference, differences, hashed
from .manifest import Manifest, Place


class _Changes:
    """Decides about each thing that has changed: its units are done again, or the run is refused."""

    def __init__(self, redo: bool, other_python: bool) -> None:
        self.redo, self.other_python = redo, other_python
        self.sentences: dict[str, None] = {}

    def stale(self, subject: str, found: list[Difference]) -> bool:
        if not found:
            return False
        if correction := next((difference for difference in found if difference.is_correction), None):
            revisions = f"revision {correction.old} to {correction.new}"
            self.sentences[f"{correction.owner(subject)} has been corrected since the run began ({revisions})."] = None
            return True
        what = found[0].about(subject, "has changed")
        if not self.redo:
            hint = " So has the version of Python, which changes all code." if self.other_python else ""
            raise FewpixError(
                f"{what}.{hint} Results from before and after the change would not mix. Restore what has changed, "
                "or add --redo-changed to do again what depends on it."
            )
        self.sentences[f"{what}."] = None
        return True


def continued(
    stored: Manifest, now: Manifest, changed_policies: Collection[int], *, redo: bool
) -> tuple[Manifest, list[str]]:
    """Today's manifest, in which whatever has not changed keeps its units, and a sentence on each thing that has.

    A corrected method gets new units. Any other change is refused, unless `redo` is set.

    Args:
        now: it holds the stored policies first, and may hold more of them, more contestants and more episodes.
        changed_policies: the places of those that are known to have changed, whatever their identities say.
    """
    changes = _Changes(redo, stored.versions.get("python") != now.versions["python"])
    all_stale = changes.stale("The run", list(differences(stored.shared, now.shared)))
    policies = list(now.policies)
    for p, (old, new) in enumerate(zip(stored.policies, now.policies, strict=False)):
        found = old.differences(new)
        if p in changed_policies:
            found.append(Difference(("code",), old.code, new.code))
        if changes.stale(f"The checkpoint of {old.label}", found) or all_stale:
            policies[p] = replace(new, id=hashed(new.id, old.id))
        else:
            policies[p] = replace(old, ref=new.ref, label=new.label, oracles=new.oracles)
    makeups = list(now.makeups)
    for key, makeup in zip(stored.contestants, stored.makeups, strict=True):
        if key not in now.contestants:
            raise FewpixError(f"The run has the contestant {' '.join(map(str, key.values()))}, which is gone now.")
        c = now.contestants.index(key)
        stale = [
            changes.stale(f"The {field} {key[field]}", list(differences(part, now.makeups[c].parts.get(field, {}))))
            for field, part in makeup.parts.items()
        ]
        if not any(stale):
            makeups[c] = makeup
    notes = [f"{sentence} Its games were done again, and the old ones are kept." for sentence in changes.sentences]
    if other := [name for name, version in stored.versions.items() if now.versions.get(name) != version]:
        notes.append(f"The run began with other versions of {', '.join(other)}; results may differ.")
    manifest = replace(
        now,
        shared=now.shared if all_stale else stored.shared,
        policies=policies,
        makeups=makeups,
        versions=stored.versions,
        dealt_together=stored.dealt_together,
        notes=list(dict.fromkeys([*stored.notes, *notes])),
    )
    return manifest, list(changes.sentences)


def carry_over(source: RunFolder, target: RunFolder, policies: Sequence[int], contestants: Sequence[int]) -> None:
    """Copy the units that the target lacks. The lists give the target's place for each of the source's."""
    names = {name: name for name in source.manifest.attachments}
    for p, new in enumerate(policies):
        names.update(zip(source.training_names(p), target.training_names(new), strict=True))
    for p, episode, attempt in np.ndindex(len(policies), source.manifest.episodes, ATTEMPTS):
        names[source.clean_name(p, episode, attempt)] = target.clean_name(policies[p], episode, attempt)
        for c, new in enumerate(contestants):
            old_name = source.unit_name(Place(p, episode, c), attempt)
            names[old_name] = target.unit_name(Place(policies[p], episode, new), attempt)
    for old_name, new_name in names.items():
        if source.has(old_name) and not target.has(new_name):
            target.store(new_name, source.file(old_name).read_bytes())
