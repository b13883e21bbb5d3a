"""Who is attacked, and who is searched: a policy with its surface and defence, and the surrogates."""

from dataclasses import dataclass

from ..components.component import Component
from ..components.digest import digest
from ..components.labels import distinct
from ..errors import FewpixError
from ..loading import load_policy
from ..policy import Policy, PolicyInfo
from ..runs.identity import Identity
from ..threats.defences import Defence, Defended
from ..threats.screen import OnScreen
from .experiment import PixelExperiment
from .searching import SearchExperiment
from .settings import Settings

_GEOMETRY = ("crop", "transpose", "colour", "screen")


def defence_of(settings: Settings) -> Component[Defence] | None:
    """The run's defence, if it has one."""
    given = settings.defence if isinstance(settings, PixelExperiment) else None
    return None if given is None else Component.of("defence", given)


def victim(settings: Settings, policy: Policy) -> Policy:
    """The policy as the run attacks it: screens are shrunk first, and the defence gets the frame."""
    if defence := defence_of(settings):
        policy = Defended(policy, defence.make(), settings.seed)
    return _on_surface(settings, policy)


def _on_surface(settings: Settings, policy: Policy) -> Policy:
    if not isinstance(settings, PixelExperiment) or settings.surface == "frame":
        return policy
    if settings.environment is not None:
        raise FewpixError("--surface screen needs the Atari emulator's screens, so it cannot go with --env.")
    return OnScreen(policy)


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
    policies = [_on_surface(settings, load_policy(given).on(settings.device)) for given in settings.surrogates]
    return list(map(Surrogate, distinct(policy.info.name for policy in policies), policies))
