"""The kinds of experiment, by name. Their settings import quickly, as `--help` needs, and the rest on demand."""

from typing import TYPE_CHECKING, Any

from ..errors import FewpixError
from .attack.settings import Attack
from .audit.settings import Audit
from .comparison.settings import Comparison
from .spectrum.settings import Spectrum
from .stuck.settings import Stuck

if TYPE_CHECKING:
    from .kind import Kind

EXPERIMENTS = (Audit, Comparison, Attack, Stuck, Spectrum)


def kinds() -> "list[type[Kind[Any]]]":
    """The class that runs and reports each of the EXPERIMENTS."""
    from .attack.kind import AttackKind
    from .audit.kind import AuditKind
    from .comparison.kind import ComparisonKind
    from .spectrum.kind import SpectrumKind
    from .stuck.kind import StuckKind

    return [AuditKind, ComparisonKind, AttackKind, StuckKind, SpectrumKind]


def find_kind(command: str) -> "type[Kind[Any]]":
    """The kind of experiment that a command runs."""
    for kind in kinds():
        if kind.settings_class.command == command:
            return kind
    raise FewpixError(f"This fewpix has no '{command}' experiment. Upgrade it.")
