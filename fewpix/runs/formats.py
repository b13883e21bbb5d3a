"""Opens a run folder of any format. Earlier formats are migrated here, and no other module knows them.

`run.json` is migrated in memory as it is read, one format at a time. Nothing is written until the run is continued.

A converted run keeps its games, settings and seeds. Those include its three games of random play, so its shares kept
have wider intervals than a new run's. Format 1's units, with names like `p0-e3-c2.npz`, are copied to their new names,
and its manifest is kept as `run.format1.json`. It stored no digests, so edits to a user's code from before its
conversion go unnoticed, unless they change a rerun unit or a policy's answers. A format newer than this one is refused.

When `run.json` changes, raise `FORMAT` in manifest.py and add a migration here.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Ints
from ..errors import FewpixError, one_line
from ..files import PathLike, write_atomically
from ..games.starts import ATTEMPTS, Fingerprints, mostly_repeats
from .combine import carry_over
from .folder import Record, RunFolder
from .manifest import FORMAT, ContestantIdentity, Manifest, UnitIndex, hashed

Json = dict[str, Any]

_SEARCHING = ("compare-optimizers", "attack")
_SEARCH_REVISION = 5  # of those two experiments, when format 4 began
_MAY_BE_DOUBTED = ("sticky", "scale", "colour", "activation", "outputs", "crop", "transpose", "topology")
_LATER_FACTS = {"lingering": 0, "distinct_queries": None, "simulated_steps": 0}  # of an attacked game


def open_folder(path: PathLike) -> "StoredFolder":
    """An existing run. Opening it reads `run.json`, and imports nothing that it names."""
    file = Path(path).expanduser() / "run.json"
    if not file.is_file():
        raise FewpixError(f"{file.parent} is not a run folder: it has no run.json.")
    content = file.read_bytes()
    try:
        stored = json.loads(content)
        version = int(stored["format"])
        for number in range(version, FORMAT):
            _MIGRATIONS[number](stored)
        manifest = Manifest.from_dict(stored) if version <= FORMAT else None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise FewpixError(f"{file} is damaged ({one_line(error)}).") from None
    if manifest is None:
        raise FewpixError(
            f"{file.parent} is in run format {version}, newer than this fewpix's {FORMAT}. Upgrade fewpix."
        )
    folder_class = _Format1Folder if version == 1 else StoredFolder
    return folder_class(file.parent, manifest, content)


def _from_format1(stored: Json) -> None:
    """Format 1 named its units by their indices, and stored no identities."""
    settings = stored["settings"]
    frames_from = 0 if settings.get("same_states") else None
    for p, policy in enumerate(stored["policies"]):
        policy.update(id=f"p{p}", code="unknown", frames_from=frames_from)
    stored["makeups"] = []
    for c, key in enumerate(stored["contestants"]):
        parts = {field: {"code": "unknown"} for field in ("optimizer", "init") if ":" in str(key[field])}
        stored["makeups"].append({"id": f"c{c}", "parts": parts})
    stored.update(shared={}, clean_games=settings.get("source") is None, dealt_together=settings["episodes"])


def _from_format2(stored: Json) -> None:
    """Format 2 probed its policies on noise, and did not store the measure that an objective is ranked by."""
    for policy in stored["policies"]:
        policy["probe"] = []
    objective = stored["shared"].get("objective")
    if objective and objective["name"] in ("faint", "fewpix.objectives:faint") and objective["code"] is None:
        objective["ranked_by"] = "amplitude"


def _from_format3(stored: Json) -> None:
    """Format 3 had other digests, and gave an experiment a revision that depended on its settings."""
    stored["identities"] = stored.pop("makeups")
    if episodes := stored.pop("dealt_together"):
        stored["legacy"] = [{"format": 1, "episodes": episodes}]
    shared = stored["shared"]
    for policy in stored["policies"]:
        if policy["sha256"] and policy["layers"]:  # every file's layers were taken to form a chain
            policy["assumed"]["topology"] = "chain"
    if stored["command"] in _SEARCHING:
        common_seeds = stored["settings"].setdefault("common_seeds", False)
        if shared:
            shared["common_seeds"] = common_seeds
            _renumber(shared, probed=all(policy["probe"] for policy in stored["policies"]))
    elif stored["command"] == "audit":
        shared["procedure"] = {"revision": 1}
    elif isinstance(shared.get("source"), dict):  # a spectrum's copy of another run's identity, in the old numbers
        shared["source"].pop("experiment", None)


_MIGRATIONS = {1: _from_format1, 2: _from_format2, 3: _from_format3}


def _renumber(shared: Json, *, probed: bool) -> None:
    """Raise the revision of a comparison or an attack to that of format 4, unless a correction concerns the run.

    Args:
        probed: all its policies have a probe, which one behind a random defence has not.
    """
    revision = shared["experiment"]["revision"]
    corrections = [
        revision < 2 and shared.get("persist"),
        revision < 3 and "max_attacks" in shared and shared["objective"]["code"],  # an attack showed its failures
        revision < 4 and (shared.get("surrogates") or shared.get("defence")),
        shared.get("defence") and not probed,  # a frame that recurred got the same noise
        shared["common_seeds"] and not shared.get("suite"),  # they depended on the agent's name
        _misplaced_starts(shared),
    ]
    if not any(corrections):
        shared["experiment"] = {"revision": _SEARCH_REVISION}


def _misplaced_starts(shared: Json) -> bool:
    """Whether the `age` and `distance` of a run's starts were measured from the wrong searches."""
    borrows_history = shared.get("train_episodes") or shared.get("shared_history")
    return bool(borrows_history and shared["experiment"]["revision"] < _SEARCH_REVISION)


def _with_new_digests(old: Any, new: Any) -> Any:
    """A stored identity, in which each digest of an earlier format is replaced by the one in today's identity."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(_with_new_digests, old, new))
    if not isinstance(old, dict) or not isinstance(new, dict):
        return old
    inner = {key: _with_new_digests(value, new.get(key)) for key, value in old.items() if key != "parameters"}
    return old | inner | ({"code": new.get("code")} if _is_old_digest(old.get("code")) else {})


def _is_old_digest(code: object) -> bool:
    return isinstance(code, str) and len(code) <= 16  # today's are longer


def settled_options(stored: Manifest) -> list[Json]:
    """For each policy, the options that load it as it was played. They confirm what today's readers would doubt."""
    settled = []
    for policy in stored.policies:
        confirmed = {key: policy.assumed[key] for key in _MAY_BE_DOUBTED if key in policy.assumed}
        if stored.settings["environment"] and not confirmed.get("colour"):  # that may have been wrong, and is checked
            confirmed.pop("colour", None)
        settled.append(confirmed | policy.options)
    return settled


class StoredFolder(RunFolder):
    """An existing run. Whatever its format, it may hold units that an earlier one stored.

    Attributes:
        has_identities: whether it can be compared with another run without being planned again.
    """

    has_identities = True

    def read(self, name: str, only: Sequence[str] | None = None) -> Record:
        """A unit's record, with the columns that earlier formats lacked filled in."""
        record = super().read(name, [*only, "searches"] if only and "steps" in only else only)
        steps, searches, starts = map(record.tables.get, ("steps", "searches", "starts"))
        if searches:
            searches.setdefault("distinct_queries", np.full(len(searches["step"]), np.nan))
        if starts and self.manifest.command in _SEARCHING and _misplaced_starts(self.manifest.shared):
            starts["age"] = starts["distance"] = np.full(len(starts["age"]), np.nan)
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

    def content(self, name: str) -> bytes:
        return self.read(name).to_bytes() if self.manifest.legacy else super().content(name)

    def choose_games(self, fingerprint: Fingerprints, avoided: list[Ints], first: int = 0) -> dict[int, int]:
        """Episodes that began in format 1 keep its rule, which judged all first attempts before any second one."""
        count = max((run["episodes"] for run in self.manifest.legacy), default=0)
        chosen, accepted, waiting = {}, list(avoided), list(range(count))
        for attempt in range(ATTEMPTS):
            repeating = []
            for episode in waiting:
                chosen[episode] = attempt
                hashes = fingerprint(episode, attempt)
                if hashes is None:
                    continue
                repeats = mostly_repeats(hashes, accepted)
                if repeats and attempt + 1 < ATTEMPTS:
                    repeating.append(episode)
                elif repeats and self.manifest.distinct_games:
                    del chosen[episode]
                else:
                    accepted.append(hashes)
            waiting = repeating
        return chosen | super().choose_games(fingerprint, accepted, count)

    def identified(self, stored: Manifest, now: Manifest) -> Manifest:
        """This run's manifest `stored`, with today's digests in place of those that cannot be compared with them.

        An edit then shows only when stored units are rerun as a check.
        """
        policies = [
            replace(old, code=new.code) if _is_old_digest(old.code) else old
            for old, new in zip(stored.policies, now.policies, strict=False)
        ]
        identities = [
            replace(old, parts=_with_new_digests(old.parts, now.parts_of(key)))
            for key, old in zip(stored.contestants, stored.identities, strict=True)
        ]
        shared = _with_new_digests(stored.shared, now.shared)
        return replace(stored, shared=shared, policies=policies, identities=identities)

    def continue_as(self, stored: Manifest, manifest: Manifest) -> RunFolder:
        """Replace `run.json` with `manifest`, and return the folder to work in. `stored` is what `identified` gave."""
        content = manifest.to_json()
        write_atomically(self.path / "run.json", content)
        return StoredFolder(self.path, manifest, content)


class _Format1Folder(StoredFolder):
    """A run whose units are named by their indices, until it is first continued."""

    has_identities = False

    def unit_name(self, index: UnitIndex, attempt: int) -> str:
        """Format 1 did not name a unit's game. That was the last attempt, so on any other the unit does not exist."""
        player = self.manifest.games_of(index.policy)
        played = [tried for tried in range(ATTEMPTS) if self.has(self.clean_name(player, index.episode, tried))]
        suffix = "" if attempt == max(played, default=0) else f"-game{attempt}"
        return f"p{index.policy}-e{index.episode}-c{index.contestant}{suffix}"

    def identified(self, stored: Manifest, now: Manifest) -> Manifest:
        """Today's identities stand in for those that were not stored, so the settings must be the same."""
        for name in stored.settings.keys() & {*now.shared, "threshold"}:
            if stored.settings[name] != now.settings[name]:
                raise FewpixError(f"The run has {name}={stored.settings[name]}, not {now.settings[name]}.")
        shared = _first_revision(now.shared)
        if stored.command in _SEARCHING:
            _renumber(shared, probed=False)
        policies = [
            replace(policy, id=hashed(stored.command, shared, policy.identity))
            for policy in super().identified(stored, now).policies
        ]
        identities = [ContestantIdentity.of(key, _first_revision(now.parts_of(key))) for key in stored.contestants]
        return replace(stored, shared=shared, policies=policies, identities=identities)

    def continue_as(self, stored: Manifest, manifest: Manifest) -> RunFolder:
        """Copy the units under today's names, then replace `run.json`. The folder opens after every step."""
        write_atomically(self.path / "run.format1.json", (self.path / "run.json").read_bytes())
        renamed = RunFolder(self.path, stored, b"")
        carry_over(self, renamed, range(len(stored.policies)), range(len(stored.contestants)))
        return super().continue_as(stored, manifest)


def _first_revision(identity: Json) -> Json:
    """An identity as it was in format 1, when every method was at its first revision."""
    first = {key: _first_revision(value) if isinstance(value, dict) else value for key, value in identity.items()}
    return first | {"revision": 1} if "revision" in first else first
