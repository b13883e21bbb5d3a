"""Folders of format 1, whose units are named by their places. They are read as they are."""

from dataclasses import replace

from .manifest import FORMAT, Identity, Makeup, Manifest, hashed


def completed(stored: Manifest) -> Manifest:
    """With what format 1 left implicit in its settings."""
    frames_from = 0 if stored.settings.get("same_states") else None
    return replace(
        stored,
        policies=[replace(policy, frames_from=frames_from) for policy in stored.policies],
        clean_games=stored.settings.get("source") is None,
        dealt_together=stored.episodes,
    )


def identified(stored: Manifest, now: Manifest) -> Manifest:
    """A format 1 manifest with identities, taken from the same experiment as it is planned today.

    Format 1 kept no digests, so today's stand in for them. Every method was then at its first revision.
    """
    shared = _first_revision(now.shared)
    policies = []
    for old, new in zip(stored.policies, now.policies, strict=False):
        policy = replace(old, code=new.code)
        policies.append(replace(policy, id=hashed(stored.command, shared, policy.identity)))
    makeups = []
    for key in stored.contestants:
        parts = now.makeups[now.contestants.index(key)].parts if key in now.contestants else {}
        makeups.append(Makeup.of(key, {name: _first_revision(part) for name, part in parts.items()}))
    return replace(stored, format=FORMAT, shared=shared, policies=policies, makeups=makeups)


def _first_revision(identity: Identity) -> Identity:
    first = {key: _first_revision(value) if isinstance(value, dict) else value for key, value in identity.items()}
    return first | {"revision": 1} if "revision" in first else first
