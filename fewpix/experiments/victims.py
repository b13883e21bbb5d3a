"""A policy as a run attacks it: on its surface, and behind its defence."""

from ..components.component import Component
from ..errors import FewpixError
from ..policy import Policy
from ..threats.defences import Defence, Defended
from ..threats.screen import OnScreen
from .settings import PixelSettings, Settings


def defence_of(settings: Settings) -> Component[Defence] | None:
    """The run's defence, if it has one."""
    given = settings.defence if isinstance(settings, PixelSettings) else None
    return None if given is None else Component.of("defence", given)


def victim(settings: Settings, policy: Policy) -> Policy:
    """The policy as the run attacks it: screens are shrunk first, and the defence gets the frame."""
    if defence := defence_of(settings):
        policy = Defended(policy, defence.make(), settings.seed)
    return on_surface(settings, policy)


def on_surface(settings: Settings, policy: Policy) -> Policy:
    """The policy itself, or one that takes whole screens."""
    if not isinstance(settings, PixelSettings) or settings.surface == "frame":
        return policy
    if settings.environment is not None:
        raise FewpixError("--surface screen needs the Atari emulator's screens, so it cannot go with --env.")
    return OnScreen(policy)
