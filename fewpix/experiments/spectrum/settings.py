"""The options of `spectrum`."""

from ..experiment import Experiment
from ..options import Option, Real, Switch, Whole, frozen_options
from ..settings import EPISODES, MAX_STEPS, POLICIES


@frozen_options
class Spectrum(Experiment):
    """Find the spatial frequencies at which a policy is easiest to fool.

    Each field is an option of `fewpix spectrum`.

    Example:
        >>> spectrum = fewpix.Spectrum(policy="bundled:pong", states=2, rounds=1, episodes=1, max_steps=50)
        >>> len(spectrum.run(workers=1, report=False).states)
        2
    """

    policies: Option[tuple[object, ...]] = POLICIES.but(default=("bundled:pong", "bundled:pong-robust"))
    episodes: Option[int] = EPISODES.but(grows=False)  # the states are shared out among them
    max_steps: Option[int | None] = MAX_STEPS.but(shown="1000")
    states: Option[int] = Whole(500, 1, 100_000, "How many frames are attacked, drawn equally from each game.")
    bound: Option[float] = Real(
        1 / 255, "Keep the perturbations whose L-infinity norm is below this, with pixels in 0..1.", shown="1/255"
    )
    same_states: Option[bool] = Switch(False, "Attack every policy on the first one's frames.")
    target: Option[int | None] = Whole[int | None](None, 0, 1_000_000, "An action to reach, instead of any other.")
    rounds: Option[int] = Whole(5, 1, 100, "How many values of its constant c Carlini-Wagner tries.")
    steps: Option[int] = Whole(30, 2, 100_000, "The gradient steps for each.")
    source: Option[object] = Option(
        None, "Analyse the perturbations of this few-pixel run instead. Only --bound then applies.", metavar="DIR"
    )

    command = "spectrum"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "episodes", min(self.episodes, self.states))
