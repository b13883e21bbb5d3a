"""An extended or merged run has the rows of the same run made whole, and pays for no unit twice."""

import functools
import os
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import fewpix
from fewpix import FewpixError
from tests import toys
from tests.toys import QUICK, untimed

WHOLE = {
    "policies": ["py:tests.release.toys:Counter", "py:tests.toys:Mirrored"],
    "optimizers": ["random", "sparse-rs"],
    "initializers": ["random", "previous"],
    "pixels": [1, 2],
}
# Its episodes collide, so the choice of games is at stake too.
COMMON = {"environment": "tests.release.toys:FewGames", "max_steps": 20, "budget": 4}
KINDS = {
    "comparison": functools.partial(fewpix.Comparison, **COMMON, frames=2),
    "attack": functools.partial(fewpix.Attack, **COMMON, max_attacks=2, thresholds="mean,30%"),
}
SMALLEST = {name: items[:1] for name, items in WHOLE.items()} | {"episodes": 2}


def rows_made_whole(kind, folder, **settings):
    return untimed(KINDS[kind](**settings).run(tempfile.mkdtemp(dir=folder), **QUICK).rows)


@pytest.mark.parametrize("kind", KINDS)
def test_extending_does_only_the_new_units(kind, tmp_path):
    settings, folder = dict(SMALLEST), tmp_path / "run"
    KINDS[kind](**settings).run(folder, **QUICK)
    for name, more in [*((name, items[1:]) for name, items in WHOLE.items()), ("episodes", 3)]:
        before = toys.stamps(folder)
        run = fewpix.extend(folder, trust_code=True, **QUICK, **{name: more})
        assert before.items() < toys.stamps(folder).items()
        assert len(list(folder.glob("units/*-game*"))) == len(run.finished)
    assert untimed(run.rows) == rows_made_whole(kind, tmp_path, **WHOLE, episodes=3)
    before = toys.stamps(folder)
    assert fewpix.extend(folder, trust_code=True, **QUICK, **WHOLE).rows == run.rows
    assert toys.stamps(folder) == before


@pytest.mark.parametrize("kind", KINDS)
def test_merging_gives_every_combination_and_resume_does_what_no_run_had(kind, tmp_path):
    extra = {"baselines": "force"} if kind == "attack" else {}
    same = {"ceiling": "extreme"} if kind == "comparison" else {}
    first = KINDS[kind](**SMALLEST | same).run(tmp_path / "first", **QUICK)
    other = {"optimizers": "sparse-rs", "pixels": [2, 1], "episodes": 3}
    second = KINDS[kind](**SMALLEST | same | extra | other).run(tmp_path / "second", **QUICK)
    merged = fewpix.merge([first.path, second.path], tmp_path / "merged", report=False)
    assert merged.missing == (8 if kind == "attack" else 4)
    whole = SMALLEST | same | extra | {"optimizers": "random,sparse-rs", "pixels": [1, 2], "episodes": 3}
    assert merged.contestants == fewpix.resume(merged.path, trust_code=True, **QUICK).contestants
    assert untimed(fewpix.load_run(merged.path).rows) == rows_made_whole(kind, tmp_path, **whole)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"budget": 5}, "has budget=4, not 5"),
        ({"seed": 1}, "has seed=0, not 1"),
        ({"objective": "margin"}, "has objective=discrepancy, not margin"),
        ({"objective": "discrepancy", "threshold": 0.99}, "trigger entropy has threshold=mean, not 0.99"),
        ({"environment": "tests.release.toys:Drift"}, "has environment="),
    ],
)
def test_runs_that_cannot_be_compared_are_not_merged(change, named, tmp_path):
    runs = [KINDS["comparison"](**SMALLEST | own).run(tmp_path / str(len(own)), **QUICK).path for own in ({}, change)]
    with pytest.raises(FewpixError, match=f"cannot be merged: .*{named}"):
        fewpix.merge(runs, tmp_path / "merged")
    assert not (tmp_path / "merged").exists()


def test_two_versions_of_one_optimizer_are_not_merged(tmp_path):
    for batch in (1, 2):
        optimizer = toys.Sampler()
        optimizer.batch = batch
        toys.comparison(optimizers=optimizer, episodes=1).run(tmp_path / str(batch), **QUICK)
    with pytest.raises(FewpixError, match="optimizer Sampler differs in its code"):
        fewpix.merge([tmp_path / "1", tmp_path / "2"], tmp_path / "merged")


def test_objects_are_passed_again_beside_what_is_new(catcher, tmp_path):
    objects = {"policies": catcher, "environment": toys.Catch}
    fewpix.Attack(**objects, optimizers=toys.Sampler(), episodes=1, budget=3).run(tmp_path, **QUICK)
    with pytest.raises(FewpixError, match=r"optimizers came from Python \(Sampler\)"):
        fewpix.extend(tmp_path, **objects, optimizers="ga", **QUICK)
    run = fewpix.extend(tmp_path, **objects, optimizers=["ga", toys.Sampler()], **QUICK)
    assert [key["optimizer"] for key in run.contestants] == ["Sampler", "ga"]
    assert len(toys.stamps(tmp_path)) == 4  # with the clean game and the random play


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"episodes": 1}, "can only be raised"),
        ({"budget": 9}, "has budget=4, not 9"),
        ({"optimizers": "gaa"}, "Did you mean 'ga'"),
        ({"pixel": 3}, "Did you mean 'pixels'"),
        ({"game": "Pong"}, "Add --policy"),
    ],
)
def test_a_mistaken_extension_changes_nothing(more, message, tmp_path):
    KINDS["comparison"](**SMALLEST).run(tmp_path, **QUICK)
    before = (tmp_path / "run.json").read_bytes()
    with pytest.raises(FewpixError, match=message):
        fewpix.extend(tmp_path, trust_code=True, **QUICK, **more)
    assert (tmp_path / "run.json").read_bytes() == before


def test_a_spectrum_takes_more_policies_but_no_more_episodes(tmp_path):
    fewpix.Spectrum(**toys.settings(states=2, episodes=1, rounds=1, steps=2)).run(tmp_path, **QUICK)
    with pytest.raises(FewpixError, match="takes no more episodes"):
        fewpix.extend(tmp_path, episodes=2, trust_code=True, **QUICK)
    run = fewpix.extend(tmp_path, policies="py:tests.toys:Catcher", assume={"name": "twin"}, trust_code=True, **QUICK)
    assert [row["against"] for row in run.rows] == [None, "py:tests.toys:Catcher"]


class Killed(BaseException):
    pass


@contextmanager
def killed_at(write, monkeypatch):
    """Stop at that write, before its file appears."""
    left = iter(range(write))

    def fsync(descriptor):
        if next(left, None) is None:
            raise Killed

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(os, "fsync", fsync)
        yield


@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_kills_resumes_extensions_and_merges_ends_with_the_same_rows(seed, tmp_path, monkeypatch):
    rng, kind = np.random.default_rng(seed), list(KINDS)[seed % 2]
    settings, folder = dict(SMALLEST), tmp_path / "first"
    with killed_at(rng.integers(1, 6), monkeypatch):
        KINDS[kind](**settings).run(folder, **QUICK)
    for step, name in enumerate(rng.permutation([*WHOLE, "episodes"])[:3].tolist()):
        more = {name: 4 if name == "episodes" else WHOLE[name][1:]}
        kept = toys.stamps(folder)
        if rng.random() < 0.5:
            with killed_at(rng.integers(1, 12), monkeypatch):
                fewpix.extend(folder, trust_code=True, **QUICK, **more)
            assert kept.items() <= toys.stamps(folder).items()
        else:
            other, merged = tmp_path / f"other{step}", tmp_path / f"merged{step}"
            with killed_at(rng.integers(1, 12), monkeypatch):
                KINDS[kind](**SMALLEST | more).run(other, **QUICK)
            with killed_at(rng.integers(1, 25), monkeypatch):
                fewpix.merge([folder, other], merged, report=False)
            assert kept == toys.stamps(folder)
            folder = merged
        settings[name] = 4 if name == "episodes" else WHOLE[name]
        if rng.random() < 0.5:
            with killed_at(rng.integers(0, 12), monkeypatch):
                fewpix.resume(folder, trust_code=True, **QUICK)
        if (units := sorted(Path(folder).glob("units/*.npz"))) and rng.random() < 0.5:
            units[rng.integers(len(units))].unlink()
    assert untimed(fewpix.resume(folder, trust_code=True, **QUICK).rows) == rows_made_whole(kind, tmp_path, **settings)
