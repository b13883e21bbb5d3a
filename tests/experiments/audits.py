"""Audits of a few attacks, since a whole protocol takes too long for most tests."""

from dataclasses import replace

from fewpix.experiments.audit.protocol import EFFORTS

STANDARD = EFFORTS["standard"]


def only(monkeypatch, *names, budget=None):
    """Make the standard protocol consist of these attacks, with at most this budget in place of 400."""
    attacks = [recipe for recipe in STANDARD.attacks if recipe.name in names]
    assert {recipe.name for recipe in attacks} == set(names)
    if budget:
        attacks = [each.but(budget=budget) if (each.options.get("budget") or 0) > budget else each for each in attacks]
    smaller = replace(STANDARD, attacks=tuple(attacks), confident_frames=1, scanned_frames=2, all_values=False)
    monkeypatch.setitem(EFFORTS, "standard", smaller)
