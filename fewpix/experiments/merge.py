"""`merge`: joins runs, for instance from several machines, in a new folder.

Runs must agree on each component's version and each episode's game. A merged run of a suite that mixes numbers of
training episodes cannot be extended: its parts must be extended, and merged again.
"""

import os
from collections.abc import Iterable
from dataclasses import replace

from ..errors import FewpixError, suggests_keywords
from ..files import PathLike
from ..runs.combine import carry_over, place_of, united
from ..runs.folder import Inventory, RunFolder, check_unused
from ..runs.formats import StoredFolder, open_folder
from ..runs.manifest import FORMAT, ContestantIdentity, Key, Manifest
from .agents import policy_labels
from .catalogue import find_kind
from .contestants import check_distinct
from .execute import work_in
from .filter_files import with_common_filters
from .rebuild import growing_lists, replanned, with_defaults
from .run import Run
from .settings import Continuing, Execution


@suggests_keywords()
def merge(
    paths: Iterable[PathLike],
    out: PathLike | None = None,
    *,
    trust_code: bool = Continuing.trust_code,
    report: bool = Execution.report,
) -> Run:
    """Join runs whose rows can be compared. They are only read, and no unit is run.

    The new run has every combination of their policies, optimizers, initializers and sizes, and the most episodes.
    If none of them holds some combination, the new run is partial, and `resume` does the rest.

    Args:
        paths: two or more run folders.
        out: a new or empty folder; by default a uniquely named one under `runs/`.
        trust_code: import the modules that a run names, if it is so old that it stores no identities.

    Example:
        >>> attacks = [fewpix.Attack(pixels=n, episodes=1, max_steps=20) for n in (1, 4)]
        >>> paths = [attack.run(workers=1, report=False).path for attack in attacks]
        >>> fewpix.merge(paths, report=False).summary.pixels.tolist()
        [1, 4]
    """
    folders = [] if isinstance(paths, str | os.PathLike) else [open_folder(path) for path in paths]
    if len(folders) < 2:
        raise FewpixError("Give a list of at least two runs to merge.")
    check_unused(out)
    manifests = with_common_filters([_identified(folder, trust_code) for folder in folders])
    kind = find_kind(manifests[0].command)
    manifests = kind.reconciled(manifests)
    runs = [(folder.path, manifest) for folder, manifest in zip(folders, manifests, strict=True)]
    merged = united(runs, growing_lists(kind.settings_class))
    _check_agreement(folders, manifests, merged)
    labels = policy_labels(merged.policies)
    policies = [replace(policy, label=label) for policy, label in zip(merged.policies, labels, strict=True)]
    keys = kind(kind.settings_class.restored(merged.settings)).merged_contestants(merged.contestants)
    merged = replace(merged, format=FORMAT, policies=policies, contestants=keys, identities=_identities(merged, keys))
    check_distinct(merged)
    target = RunFolder.create(out, merged)

    def copy_units() -> None:
        for folder, manifest in zip(folders, manifests, strict=True):
            indices = [place_of(policy, merged.policies) or 0 for policy in manifest.policies]
            carry_over(folder, target, indices, [merged.contestants.index(key) for key in manifest.contestants])

    return work_in(target, copy_units, report=report)


def _identified(folder: StoredFolder, trust_code: bool) -> Manifest:
    """A run's manifest, with all identities and all of today's options."""
    if not folder.manifest.clean_games:
        raise FewpixError(f"{folder.path} analyses another run. Merge the runs that were analysed instead.")
    return with_defaults(folder.manifest) if folder.has_identities else replanned(folder, {}, trust_code, grow=False)[1]


def _identities(merged: Manifest, keys: list[Key]) -> list[ContestantIdentity]:
    """The identity of each key. A combination that no run had is made of the components that they do have."""
    known = {(role, key[role]): part for key, role, part in merged.components()}
    identities = []
    for key in keys:
        if key in merged.contestants:
            identities.append(merged.identities[merged.contestants.index(key)])
        else:
            roles = () if key["access"] == "control" else key  # a control only borrows an optimizer's name
            parts = {role: known[role, key[role]] for role in roles if (role, key[role]) in known}
            identities.append(ContestantIdentity.of(key, parts))
    return identities


def _check_agreement(folders: list[StoredFolder], manifests: list[Manifest], merged: Manifest) -> None:
    """Refuse runs that disagree on a clean game or a unit that both hold, whatever their identities say."""
    first: dict[tuple[object, ...], tuple[RunFolder, str]] = {}
    for folder, manifest in zip(folders, manifests, strict=True):
        inventory = Inventory(folder)
        held = {(p, episode, "the clean game"): name for (p, episode), name in inventory.clean.items()}
        held |= {(p, episode, str(manifest.contestants[c])): name for (p, episode, c), name in inventory.units.items()}
        for (p, episode, what), name in held.items():
            policy = manifest.policies[p]
            other, known = first.setdefault((place_of(policy, merged.policies), episode, what), (folder, name))
            if other is not folder and not other.read(known).agrees_with(folder.read(name)):
                raise FewpixError(
                    f"{other.path} and {folder.path} cannot be merged: episode {episode} of {policy.label} "
                    f"is a different game in each, for {what}."
                )
