"""The options of `fewpix inspect`."""

from .options import Option, frozen_options
from .settings import ENVIRONMENT, EPISODES, MAX_STEPS, SEED


@frozen_options
class Inspecting:
    """Show what was understood of a policy, and how well it plays."""

    environment: Option[object] = ENVIRONMENT.but()
    episodes: Option[int] = EPISODES.but(default=3)
    max_steps: Option[int | None] = MAX_STEPS.but(default=3000)
    seed: Option[int] = SEED.but()
