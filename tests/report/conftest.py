"""One tiny run of each kind, with its report, for all the tests of what people read."""

from functools import cache

import pytest

import fewpix
from tests import toys
from tests.experiments import audits

HOSTILE = "=cmd|<script>$x_1$ & 5%</script>"
KINDS = {
    "comparison": lambda: toys.comparison(
        assume=toys.ASSUME | {"name": HOSTILE}, optimizers="ga,random,random-extreme", episodes=6, frames=2, budget=12
    ),
    "attack": lambda: toys.attack(
        optimizers="random", thresholds="0.3,0.9", defence="bit-depth", episodes=3, max_steps=24, budget=5
    ),
    "stuck": lambda: fewpix.Stuck(**toys.settings(pixels=1, episodes=3, max_steps=24, frames=2, shortlist=1)),
    "spectrum": lambda: fewpix.Spectrum(**toys.settings(states=3, episodes=3, rounds=1, steps=10)),
    "audit": lambda: fewpix.Audit(**toys.settings(pixels="1,2", defence="none,bit-depth", episodes=3, max_steps=24)),
}


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    @cache
    def run(kind):
        with pytest.MonkeyPatch.context() as patch:
            audits.only(patch, "confident", budget=4)
            return KINDS[kind]().run(tmp_path_factory.mktemp(kind), workers=1)

    return run


@pytest.fixture(params=KINDS)
def each_kind(request, reported):
    return reported(request.param)
