"""Opens a run folder of any format. Earlier formats are translated here, on reading, and no other module knows them.

Format 1 named its units by their indices, stored no identities, and lacked some columns. Format 2 did not store the
measure that an objective is ranked by, and its digests of code cannot be compared with today's. Both probed their
policies on noise.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FewpixError, one_line
from ..files import PathLike, write_atomically
from ..games.starts import ATTEMPTS
from .combine import carry_over
from .folder import Record, RunFolder
from .manifest import FORMAT, UNKNOWN, ContestantIdentity, Identity, Manifest, UnitIndex, hashed

_LATER_FACTS = {"lingering": 0, "distinct_queries": None, "simulated_steps": 0}  # of an attacked game


def open_folder(path: PathLike) -> RunFolder:
    """An existing run. Opening it reads `run.json`, and imports nothing that it names."""
    file = Path(path).expanduser() / "run.json"
    if not file.is_file():
        raise FewpixError(f"{file.parent} is not a run folder: it has no run.json.")
    content = file.read_bytes()
    try:
        stored = json.loads(content)
        version = int(stored["format"])
        if version <= FORMAT:
            translate = {1: _from_format1, 2: _from_format2}.get(version, dict)
            manifest = Manifest.from_dict(translate(stored))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise FewpixError(f"{file} is damaged ({one_line(error)}).") from None
    if version > FORMAT:
        raise FewpixError(
            f"{file.parent} is in run format {version}, newer than this fewpix's {FORMAT}. Upgrade fewpix."
        )
    folder_class = _Format1Folder if version == 1 else _StoredFolder
    return folder_class(file.parent, manifest, content)


def _from_format1(stored: dict[str, Any]) -> dict[str, Any]:
    settings = stored["settings"]
    if stored["command"] == "compare-optimizers":
        settings["common_seeds"] = False
    implicit: dict[str, object] = {
        "code": UNKNOWN,
        "probe": [],
        "frames_from": 0 if settings.get("same_states") else None,
    }
    keys = stored["contestants"]
    parts = [{field: {"code": UNKNOWN} for field in ("optimizer", "init") if ":" in str(key[field])} for key in keys]
    return stored | {
        "policies": [policy | implicit | {"id": f"p{p}"} for p, policy in enumerate(stored["policies"])],
        "makeups": [{"id": f"c{c}", "parts": users_parts} for c, users_parts in enumerate(parts)],
        "clean_games": settings.get("source") is None,
        "dealt_together": settings["episodes"],
    }


def _from_format2(stored: dict[str, Any]) -> dict[str, Any]:
    objective = stored["shared"].get("objective")
    if objective and objective["name"] in ("faint", "fewpix.objectives:faint") and objective["code"] is None:
        objective["ranked_by"] = "amplitude"
    return stored | {
        "policies": [policy | {"code": policy["code"] and UNKNOWN, "probe": []} for policy in stored["policies"]]
    }


class _StoredFolder(RunFolder):
    """Any folder may hold units that an earlier format stored. Their missing columns are filled in as they are read."""

    def read(self, name: str, only: Sequence[str] | None = None) -> Record:
        record = super().read(name, [*only, "searches"] if only and "steps" in only else only)
        steps, searches = record.tables.get("steps"), record.tables.get("searches")
        if searches:
            searches.setdefault("distinct_queries", np.full(len(searches["step"]), np.nan))
        if "start" in record.facts and steps:  # a clean game
            steps.setdefault("checksum", np.empty(0, np.int64))
        if "triggered" not in record.facts:
            return record
        if searches:
            shown = searches.setdefault("shown", ~searches["already_met"])
            if steps and "seen" not in steps:
                steps["seen"] = steps["probabilities"].copy()
                steps["seen"][searches["step"][shown]] = searches["probabilities"][shown]
        if "searches" not in record.facts:
            met = super().read(name, ["searches"]).tables["searches"]["already_met"]
            record.facts["searches"] = int(np.sum(~met))
        return Record(_LATER_FACTS | record.facts, record.tables)

    def identified(self, now: Manifest) -> Manifest:
        """Today's digests stand in for those of format 2. A resume verifies that by rerunning stored units."""
        stored = self.manifest
        if stored.format == FORMAT:
            return stored
        parts = {tuple(key.items()): identity.parts for key, identity in zip(now.contestants, now.makeups, strict=True)}
        makeups = [
            replace(identity, parts=_with_digests(identity.parts, parts.get(tuple(key.items()))))
            for key, identity in zip(stored.contestants, stored.makeups, strict=True)
        ]
        policies = [replace(old, code=new.code) for old, new in zip(stored.policies, now.policies, strict=False)]
        return replace(stored, shared=_with_digests(stored.shared, now.shared), policies=policies, makeups=makeups)

    def content(self, name: str) -> bytes:
        return self.read(name).to_bytes() if self.manifest.dealt_together else super().content(name)


class _Format1Folder(_StoredFolder):
    def unit_name(self, index: UnitIndex, attempt: int) -> str:
        """Format 1 did not name a unit's game. That was the last attempt, so on any other the unit does not exist."""
        player = self.manifest.games_of(index.policy)
        played = [tried for tried in range(ATTEMPTS) if self.has(self.clean_name(player, index.episode, tried))]
        suffix = "" if attempt == max(played, default=0) else f"-game{attempt}"
        return f"p{index.policy}-e{index.episode}-c{index.contestant}{suffix}"

    def identified(self, now: Manifest) -> Manifest:
        """Today's identities stand in for those that were not stored. Every method was then at its first revision."""
        stored, shared = self.manifest, _first_revision(now.shared)
        policies = []
        for old, new in zip(stored.policies, now.policies, strict=False):
            policy = replace(old, code=new.code)
            policies.append(replace(policy, id=hashed(stored.command, shared, policy.identity)))
        makeups = []
        for key in stored.contestants:
            parts = now.makeups[now.contestants.index(key)].parts if key in now.contestants else {}
            makeups.append(ContestantIdentity.of(key, {name: _first_revision(part) for name, part in parts.items()}))
        return replace(stored, shared=shared, policies=policies, makeups=makeups)

    def continue_as(self, stored: Manifest, manifest: Manifest) -> RunFolder:
        """Copy the units under today's names, then replace `run.json`. The folder opens after every step."""
        write_atomically(self.path / "run.format1.json", (self.path / "run.json").read_bytes())
        renamed = _StoredFolder(self.path, stored, b"")
        carry_over(self, renamed, range(len(stored.policies)), range(len(stored.contestants)))
        return renamed.continue_as(stored, manifest)


def _first_revision(identity: Identity) -> Identity:
    first = {key: _first_revision(value) if isinstance(value, dict) else value for key, value in identity.items()}
    return first | {"revision": 1} if "revision" in first else first


def _with_digests(old: Any, new: Any) -> Any:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(_with_digests, old, new))
    if not isinstance(old, dict) or not isinstance(new, dict):
        return old
    return {key: new.get(key) if key == "code" else _with_digests(value, new.get(key)) for key, value in old.items()}
