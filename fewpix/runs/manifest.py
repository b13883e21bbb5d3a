"""`run.json`: what a run is, and what it was made with."""

import json
import platform
from dataclasses import asdict, dataclass
from importlib.metadata import version

from pydantic import TypeAdapter

from ..policy import PolicyInfo

FORMAT = 1

Key = dict[str, str | int | float | None]  # what tells a contestant from the others

_PACKAGES = ("fewpix", "numpy", "numba", "torch", "gymnasium", "ale-py", "deap", "pymoo", "nevergrad", "scipy")


@dataclass(frozen=True, kw_only=True)
class PolicyEntry(PolicyInfo):
    """A policy as a run stores it.

    Attributes:
        label: its name in the run's tables.
        oracles: for each number of pixels, which oracle answered.
        probe: its probabilities for a fixed frame of noise.
    """

    label: str
    action_names: tuple[str, ...]
    oracles: dict[int, str]
    probe: list[float]


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """Units refer to policies and contestants by their places in these lists.

    Attributes:
        settings: every field of the experiment's settings class, as JSON.
        versions: of the packages that can change a result.
    """

    format: int = FORMAT
    command: str
    settings: dict[str, object]
    policies: list[PolicyEntry]
    contestants: list[Key]
    versions: dict[str, str]
    machine: str

    @classmethod
    def now(
        cls, *, command: str, settings: dict[str, object], policies: list[PolicyEntry], contestants: list[Key]
    ) -> "Manifest":
        """For a run on this machine, exactly as it will be read back."""
        manifest = cls(
            command=command,
            settings=settings,
            policies=policies,
            contestants=contestants,
            versions={"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
            machine=platform.machine(),
        )
        return cls.from_json(manifest.to_json())

    @staticmethod
    def from_json(content: bytes) -> "Manifest":
        """Raises ValueError if anything is missing or of the wrong type."""
        manifest = _READER.validate_python(json.loads(content))
        if not isinstance(manifest.settings.get("episodes"), int) or "policies" not in manifest.settings:
            raise ValueError("its settings are incomplete")
        return manifest

    def to_json(self) -> bytes:
        """The content of `run.json`."""
        return json.dumps(asdict(self), indent=1, default=lambda number: number.item()).encode()

    @property
    def episodes(self) -> int:
        """For each policy."""
        return int(str(self.settings["episodes"]))


_READER = TypeAdapter(Manifest)
