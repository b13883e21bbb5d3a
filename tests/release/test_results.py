"""Whatever ran on the first release gives the same numbers, on any processor."""

import shutil

import pytest

import fewpix
from tests.release.observe import COMMANDS, PINS, assert_same_row, pinned, run_command


def assert_released_rows(run, name):
    tolerance = 1e-3 if name == "spectrum" else 1e-9  # Carlini-Wagner works in float32
    for row, released in zip(run.rows, pinned(f"{name}-rows").values(), strict=True):
        assert_same_row(row, released, tolerance, corrected=True)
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
    assert_released_rows(fewpix.resume(folder, trust_code=True, workers=1, report=False), name)
