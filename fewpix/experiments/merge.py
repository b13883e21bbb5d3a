"""`merge`: joins runs, for instance from several machines, in a new folder."""

import os
from collections.abc import Iterable
from dataclasses import replace

from ..components.specs import described
from ..errors import FewpixError, suggests_keywords
from ..files import PathLike
from ..runs.combine import carry_over, place_of, united
from ..runs.folder import Inventory, RunFolder, check_unused
from ..runs.formats import open_folder
from ..runs.manifest import FORMAT, Manifest
from .agents import policy_labels
from .catalogue import find_kind
from .contestants import check_distinct
from .execute import work_in
from .options import Listed, options_of
from .resume import replanned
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
    """
    folders = [] if isinstance(paths, str | os.PathLike) else [open_folder(path) for path in paths]
    if len(folders) < 2:
        raise FewpixError("Give a list of at least two runs to merge.")
    check_unused(out)
    manifests = [_identified(folder, trust_code) for folder in folders]
    kind = find_kind(manifests[0].command)
    options = options_of(kind.settings_class).items()
    lists = [name for name, option in options if option.grows and isinstance(option, Listed) and name != "policies"]
    merged = united([(folder.path, manifest) for folder, manifest in zip(folders, manifests, strict=True)], lists)
    _check_agreement(folders, manifests, merged)
    labels = policy_labels(merged.policies)
    policies = [replace(policy, label=label) for policy, label in zip(merged.policies, labels, strict=True)]
    merged = kind.completed(replace(merged, policies=policies))

    check_distinct(merged)
    target = RunFolder.create(out, replace(merged, format=FORMAT))

    def copy_units() -> None:
        for folder, manifest in zip(folders, manifests, strict=True):
            indices = [place_of(policy, merged.policies) or 0 for policy in manifest.policies]
            carry_over(folder, target, indices, [merged.contestants.index(key) for key in manifest.contestants])

    return work_in(target, copy_units, report=report)


def _identified(folder: RunFolder, trust_code: bool) -> Manifest:
    """A run's manifest with all identities, and with the default of every option that its release lacked."""
    if not folder.manifest.clean_games:
        raise FewpixError(f"{folder.path} analyses another run. Merge the runs that were analysed instead.")
    manifest = folder.manifest if folder.manifest.shared else replanned(folder, {}, trust_code, grow=False)[1]
    options = options_of(find_kind(manifest.command).settings_class)
    newer = {name: described(option.default) for name, option in options.items() if name not in manifest.settings}
    return replace(manifest, settings=newer | manifest.settings, shared=newer | manifest.shared)


def _check_agreement(folders: list[RunFolder], manifests: list[Manifest], merged: Manifest) -> None:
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
