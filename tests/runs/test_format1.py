"""Folders that the first release wrote resume on their own games, and grow like any other."""

import json
import os
import shutil

import pytest

import fewpix
from tests import toys
from tests.release.observe import PINS, assert_same_row, pinned
from tests.toys import QUICK, untimed

GAMES = {"policies": "py:tests.release.toys:Counter", "environment": "tests.release.toys:Rails", "max_steps": 30}
GAMES |= {"budget": 40, "max_attacks": 4, "common_seeds": False}
corrected = pytest.mark.filterwarnings("ignore:.*has been corrected")


@pytest.fixture
def colliding(tmp_path):
    """Its second episode took three attempts. By today's rule it takes two, and the third episode takes two."""
    return shutil.copytree(PINS / "colliding", tmp_path / "run")


def row_of(rows, optimizer):
    (row,) = (row for row in untimed(rows) if row["optimizer"] == optimizer)
    return {key: value for key, value in row.items() if key not in ("rank", "verdict", "p_value")}


def test_a_whole_run_opens_and_stays_as_it_is(colliding):
    before = (colliding / "run.json").read_bytes(), toys.stamps(colliding)
    with pytest.warns(UserWarning, match="deap has been corrected.*The run is complete"):
        run = fewpix.resume(colliding, trust_code=True, **QUICK)
    for row, released in zip(run.rows, pinned("colliding-rows").values(), strict=True):
        assert_same_row(row, released, 1e-9, corrected=True)
    assert ((colliding / "run.json").read_bytes(), toys.stamps(colliding)) == before


@corrected
@pytest.mark.parametrize("lost", ["p0-e3-c0", "p0-e1-clean2", "p0-e0-clean0", "p0-e1-clean[12]"])
def test_an_unfinished_run_keeps_its_games_and_redoes_what_was_corrected(lost, colliding):
    released = fewpix.load_run(colliding)
    games, old_deap = released.clean, row_of(released.rows, "deap")
    for file in colliding.glob(f"units/{lost}.npz"):
        file.unlink()
    kept = toys.stamps(colliding)
    assert fewpix.load_run(colliding).missing > 0
    run = fewpix.resume(colliding, trust_code=True, **QUICK)
    assert run.clean[["score", "noops", "prefix"]].equals(games[["score", "noops", "prefix"]])
    assert_same_row(row_of(run.rows, "ga"), row_of(pinned("colliding-rows").values(), "ga"), 1e-9, corrected=True)
    assert old_deap["distinct_queries"] is None
    assert row_of(run.rows, "deap")["distinct_queries"] > 0  # it is known only if every unit is new
    assert any("deap has been corrected" in note and "old ones are kept" in note for note in run.notes)
    assert kept.items() < toys.stamps(colliding).items()
    assert json.loads((colliding / "run.format1.json").read_text())["format"] == 1


@corrected
@pytest.mark.parametrize("writes", [0, 5, 15, 16, 18])
def test_a_full_disk_during_the_upgrade_loses_nothing(writes, colliding, monkeypatch):
    left = iter(range(writes))

    def fsync(descriptor):
        if next(left, None) is None:
            raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(fewpix.FewpixError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        fewpix.extend(colliding, trust_code=True, **QUICK)
    released = row_of(pinned("colliding-rows").values(), "ga")
    assert_same_row(row_of(fewpix.load_run(colliding).rows, "ga"), released, 1e-9, corrected=True)
    assert fewpix.extend(colliding, trust_code=True, **QUICK).missing == 0


@corrected
def test_a_persisting_attack_is_done_again_since_its_flips_were_miscounted(tmp_path):
    folder = shutil.copytree(PINS / "persist", tmp_path / "run")
    (folder / "units" / "p0-e1-c0.npz").unlink()
    whole = fewpix.Attack(**GAMES, optimizers="ga", episodes=2, persist=True).run(tmp_path / "whole", **QUICK)
    assert untimed(fewpix.resume(folder, trust_code=True, **QUICK).rows) == untimed(whole.rows)


def test_it_merges_with_a_new_run_unless_their_games_differ(colliding, tmp_path):
    for episodes in (1, 4):
        fewpix.Attack(**GAMES, optimizers="random", episodes=episodes, seed=21).run(tmp_path / str(episodes), **QUICK)
    merged = fewpix.merge([colliding, tmp_path / "1"], tmp_path / "merged", trust_code=True, report=False)
    assert {row["optimizer"]: row["episodes"] for row in merged.rows} == {"ga": 4, "deap": 4, "random": 1}
    with pytest.raises(fewpix.FewpixError, match=r"episode 1 of counter is a different game"):
        fewpix.merge([colliding, tmp_path / "4"], tmp_path / "refused", trust_code=True)


def test_a_setting_that_differs_from_the_stored_one_is_refused(colliding):
    with pytest.raises(fewpix.FewpixError, match="objective=discrepancy, not margin"):
        fewpix.resume(colliding, trust_code=True, objective="margin")
