"""The policies that are searched in a victim's place."""

from dataclasses import dataclass

from ..components.digest import digest
from ..components.labels import distinct
from ..errors import FewpixError
from ..loading import load_policy
from ..policy import Policy, PolicyInfo
from ..runs.identity import Identity
from .searching import SearchExperiment
from .victims import on_surface

_GEOMETRY = ("crop", "transpose", "colour", "screen")


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The attacker's own policy. It has no defence, since the attacker knows of none."""

    label: str
    policy: Policy

    @property
    def identity(self) -> Identity:
        """As for a victim, it does not hold the file's path."""
        info = self.policy.info
        code = None if info.sha256 else digest([self.policy], used_in_place=True, ignore=(PolicyInfo,))
        return {"name": info.name, "sha256": info.sha256, "code": code, "layers": list(info.layers)}

    def check(self, label: str, attacked: Policy) -> None:
        """Refuse a victim whose frames or actions mean something else."""
        own, other = self.policy.info, attacked.info
        unlike = [name for name in ("input_shape", "actions") if getattr(own, name) != getattr(other, name)]
        unlike += [name for name in _GEOMETRY if getattr(own.preprocessing, name) != getattr(other.preprocessing, name)]
        if own.game and other.game and own.game != other.game:
            unlike.insert(0, "game")
        if unlike:
            raise FewpixError(f"The surrogate {self.label} cannot stand in for {label}: they differ in {unlike[0]}.")
        if self.policy.recurrent:
            raise FewpixError(f"The surrogate {self.label} is recurrent, and would have no state to search from.")


def surrogates(settings: SearchExperiment) -> list[Surrogate]:
    """Loaded, in the order given."""
    policies = [on_surface(settings, load_policy(given).on(settings.device)) for given in settings.surrogates]
    return list(map(Surrogate, distinct(policy.info.name for policy in policies), policies))
