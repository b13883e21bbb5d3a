"""A kind of experiment: its settings, its units, and how its records become rows, sentences and figures."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from ..analysis.rows import Row
from ..errors import FewpixError
from ..report.cast import Cast
from ..report.drawing import Picture
from ..report.tables import TextTable
from ..runs.driver import Plan
from ..runs.manifest import Manifest
from .folders import import_from_each
from .plan import EpisodePlan
from .results import Results
from .settings import Settings
from .work import OwnSettings, Work


class Kind(Work[OwnSettings]):
    """A subclass sets `settings_class`, and defines `contestants` and `rows`. Defining it is all that registers it.

    Attributes:
        legend, overall_legend: what a reader of each policy's tables, and of the overall ones, must know.
        replays: its records hold whole games, which `replay` can play again.
    """

    settings_class: ClassVar[type[Settings]]
    legend: ClassVar[str] = ""
    overall_legend: ClassVar[str] = ""
    replays: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "settings_class" in vars(cls):
            _KINDS[cls.settings_class.command] = cls  # type: ignore[assignment]

    def plan(self, settings: OwnSettings) -> Plan:
        """Load the policies, and check every setting against them."""
        return EpisodePlan(settings, self)

    @classmethod
    def completed(cls, merged: Manifest) -> Manifest:
        """A merged run's manifest, with the contestants that its settings give, in their order."""
        return merged

    @abstractmethod
    def rows(self, results: Results) -> list[Row]:
        """One for each policy and contestant."""

    def overall(self, results: Results, rows: list[Row]) -> list[Row]:
        """One for each contestant, over all policies."""
        return []

    def findings(self, rows: list[Row]) -> list[str]:
        """What the run shows, in sentences."""
        return []

    def overall_findings(self, overall: list[Row]) -> list[str]:
        """The same over all policies."""
        return []

    def notes(self, rows: list[Row]) -> Iterable[str]:
        """Warnings about the run as a whole."""
        return []

    def policy_notes(self, rows: list[Row]) -> Iterable[str]:
        """Warnings about one policy, given its rows."""
        return []

    def tables(self, rows: list[Row]) -> list[TextTable]:
        """What people read: on a terminal, on the page and in LaTeX."""
        return [TextTable("Results", [{key: str(value) for key, value in row.items()} for row in rows])]

    def overall_tables(self, overall: list[Row]) -> list[TextTable]:
        """The same over all policies."""
        return []

    def details(self, rows: list[Row]) -> list[TextTable]:
        """Further tables, which the page folds away."""
        return []

    def cast(self, rows: list[Row], overall: list[Row]) -> Cast:
        """The contestants' order and colours, and who must not be left out of a long table."""
        return Cast()

    def pictures(self, results: Results, rows: list[Row], overall: list[Row]) -> Iterable[Picture]:
        """The report's figures."""
        return []

    def files(self, results: Results, rows: list[Row]) -> Iterable[tuple[str, str]]:
        """Further files for the run's folder: each one's relative path and its text."""
        return []


_KINDS: dict[str, type[Kind[Settings]]] = {}


def find_kind(command: str) -> type[Kind[Settings]]:
    """The kind that a command makes. The name in a stored run never causes an import of its own."""
    if command not in _KINDS:
        import_from_each("kind")
    if command not in _KINDS:
        raise FewpixError(f"This fewpix has no '{command}' experiment. Upgrade it, or import the module that has one.")
    return _KINDS[command]
