"""Whatever ran on the first release gives the same numbers, on any processor."""

import json
import shutil

import numpy as np
import pytest

import fewpix
from tests.release import toys
from tests.release.observe import COMMANDS, PINS, run_command, searches


def pinned(name):
    return json.loads((PINS / f"{name}.json").read_text())


def assert_released_rows(run, name):
    tolerance = 1e-3 if name == "spectrum" else 1e-9  # Carlini-Wagner works in float32
    for row, released in zip(run.rows, pinned(f"{name}-rows").values(), strict=True):
        assert released.keys() <= row.keys()
        for key, value in released.items():
            if "seconds" not in key:
                assert row[key] == (pytest.approx(value, rel=tolerance) if isinstance(value, float) else value), key
    for table, columns in pinned("columns")[name].items():
        assert set(columns) <= set(getattr(run, table))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_released_command_gives_the_same_rows(name, tmp_path):
    assert_released_rows(run_command(COMMANDS[name], tmp_path), name)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_stored_run_opens_loses_units_and_resumes(name, tmp_path):
    folder = shutil.copytree(PINS / name, tmp_path / "run")
    assert_released_rows(fewpix.load_run(folder), name)
    for unit in ("p0-e0-c0", "p0-e1-c0", "p0-e1-clean0"):
        (folder / "units" / f"{unit}.npz").unlink()
    assert fewpix.load_run(folder).missing >= 2
    assert_released_rows(fewpix.resume(folder, trust_code=True, workers=1), name)


@pytest.mark.parametrize("name", pinned("optimizers"))
def test_seeded_optimizers(name):
    assert [searches(name, pixels=pixels) for pixels in (1, 3)] == pinned("optimizers")[name]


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
    own, dense = (fewpix.vulnerability_map(subject, frame) for subject in (policy, toys.Counter()))
    assert np.array_equal(own.values, dense.values)

    run = fewpix.Attack(policies=policy, environment=toys.Drift, episodes=1, max_steps=10).run(tmp_path, workers=1)
    assert run.rows[0]["oracle"] == "own"
    assert fewpix.replay(tmp_path, environment=toys.Drift).attacked_return == run.rows[0]["attacked_return"]
