"""The kinds of experiment, by the name of their command."""

from typing import Any

from ..errors import FewpixError
from .attack.kind import AttackKind
from .audit.kind import AuditKind
from .comparison.kind import ComparisonKind
from .kind import Kind
from .spectrum.kind import SpectrumKind
from .stuck.kind import StuckKind

KINDS: list[type[Kind[Any]]] = [AuditKind, ComparisonKind, AttackKind, StuckKind, SpectrumKind]


def find_kind(command: str) -> type[Kind[Any]]:
    """The class that runs and reports the experiment of this command."""
    for kind in KINDS:
        if kind.settings_class.command == command:
            return kind
    raise FewpixError(f"This fewpix has no '{command}' experiment. Upgrade it.")
