"""Every method, and a user's own subclasses, search as they did in the first release, on any processor."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import fewpix
from fewpix.components.component import Component
from tests.release import toys
from tests.release.observe import pinned, searches

# The searches of later revisions and methods, by "name@revision". A change needs a new entry, never an edit.
LATER = json.loads(Path(__file__).with_name("revisions.json").read_text())
REVISIONS = {f"{name}@1": results for name, results in pinned("optimizers").items()} | LATER


class Sloped(toys.Counter):
    """Its slopes are whole numbers, so a white-box optimizer too searches alike on every processor."""

    device = "cpu"

    def logits(self, frames):
        return torch.einsum("bchw,achw->ba", frames, torch.tensor(toys.WEIGHTS).float())


@pytest.mark.parametrize("name", fewpix.available()["optimizers"])
def test_seeded_optimizers_change_only_with_their_revision(name):
    recipe = Component.of("optimizer", name)
    revision, policy = getattr(recipe.make(), "revision", 1), Sloped if recipe.is_white_box else toys.Counter
    assert [searches(name, policy=policy, pixels=pixels) for pixels in (1, 3)] == REVISIONS[f"{name}@{revision}"]
    assert f"{name}@{revision + 1}" not in REVISIONS


@pytest.mark.parametrize("name", pinned("initializers"))
def test_seeded_initializers(name):
    assert searches(init=name) == pinned("initializers")[name]


def test_a_users_own_oracle_gives_the_searches_of_the_dense_one():
    assert searches(policy=toys.CounterWithOracle, init="previous") == pinned("initializers")["previous"]


def test_a_users_own_policy_and_oracle_work_everywhere(tmp_path):
    policy = toys.CounterWithOracle()
    frame = fewpix.play_frames(policy, 3, environment=toys.Drift)[-1]
    space = fewpix.PixelSpace(shape=toys.SHAPE, paint="add", channels="newest")
    candidates = space.sample(np.random.default_rng(0), 5)
    expected = policy(space.apply(frame, candidates))
    assert np.array_equal(policy.bind(frame, space=space)(candidates), expected)
    assert np.array_equal(toys.Counter().bind(frame).answer(space, candidates), expected)
    custom, dense = (fewpix.vulnerability_map(subject, frame) for subject in (policy, toys.Counter()))
    assert np.array_equal(custom.values, dense.values)

    run = fewpix.Attack(policies=policy, environment=toys.Drift, episodes=1, max_steps=10).run(tmp_path, workers=1)
    assert run.rows[0]["oracle"] == "own"
    assert fewpix.replay(tmp_path, environment=toys.Drift).attacked_return == run.rows[0]["attacked_return"]
