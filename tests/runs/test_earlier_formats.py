"""Runs of formats 2 and 3 resume to their own rows, and are rerun only where a correction concerns them."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import fewpix
from fewpix import FewpixError
from fewpix.runs.formats import open_folder
from tests import toys
from tests.release.observe import assert_same_row
from tests.toys import QUICK, untimed

STORED = Path(__file__).parent / "stored"
pytestmark = pytest.mark.filterwarnings("ignore:The run began with other versions")


def as_format3(run, revision=1):
    """Rewrite a new run's manifest as the last release would have stored it."""

    def with_old_digests(pairs):
        return {key: "0123456789abcdef" if key == "code" and value else value for key, value in pairs}

    stored = json.loads((run.path / "run.json").read_text(), object_pairs_hook=with_old_digests)
    stored |= {"format": 3, "makeups": stored.pop("identities"), "dealt_together": 0}
    stored["shared"]["experiment"]["revision"] = revision
    del stored["legacy"], stored["plug_ins"], stored["settings"]["weights"]
    (run.path / "run.json").write_text(json.dumps(stored))
    return run.path


@pytest.mark.parametrize("name", ["format2/attack", "format3/attack", "format3/spectrum"])
def test_a_released_run_that_lost_a_unit_resumes_to_its_rows(name, tmp_path):
    run = fewpix.load_run(shutil.copytree(STORED / name, tmp_path / "run"))
    rows = untimed(run.rows)
    run.file(run.finished[-1]).unlink()
    resumed = fewpix.resume(run.path, trust_code=True, **QUICK)
    assert resumed.manifest["format"] == 4
    for row, stored in zip(resumed.rows, rows, strict=True):
        assert_same_row(row, {key: stored[key] for key in stored if stored[key] is not None}, 1e-2, corrected=False)


def test_old_digests_are_replaced_once_and_are_never_taken_for_new_ones(tmp_path):
    settings = toys.comparison(optimizers="tests.toys:Sampler", episodes=1, common_seeds=False)
    old, other = (as_format3(settings.run(tmp_path / name, **QUICK)) for name in ("old", "other"))
    new = settings.run(tmp_path / "new", **QUICK)
    with pytest.raises(FewpixError, match="`fewpix extend` brings an older run up to date"):
        fewpix.merge([old, new.path], tmp_path / "refused")
    both = fewpix.merge([old, other], tmp_path / "both", report=False).path
    before = toys.stamps(both)
    upgraded = fewpix.extend(both, trust_code=True, **QUICK)
    assert toys.stamps(both) == before
    assert upgraded.manifest["identities"][0]["parts"] == new.manifest["identities"][0]["parts"]
    assert untimed(fewpix.merge([both, new.path], tmp_path / "all", report=False).rows) == untimed(new.rows)


@pytest.mark.parametrize(
    ("name", "revision", "shared", "is_current"),
    [
        ("attack", 1, {}, True),
        ("attack", 1, {"persist": True}, False),
        ("attack", 2, {"persist": True}, True),
        ("attack", 2, {"objective": {"name": "mine:goal", "code": "0123456789abcdef"}}, False),
        ("attack", 3, {"objective": {"name": "mine:goal", "code": "0123456789abcdef"}}, True),
        ("attack", 3, {"defence": {"name": "median"}}, False),
        ("attack", 4, {"defence": {"name": "median"}}, True),
        ("attack", 3, {"train_episodes": 1}, False),
        ("comparison", 1, {"objective": {"name": "mine:goal", "code": "0123456789abcdef"}}, True),
        ("comparison", 1, {"shared_history": True}, False),
        ("comparison", 1, {"common_seeds": True}, False),
        ("comparison", 1, {"common_seeds": True, "suite": {"name": "quick"}}, True),
    ],
)
def test_a_released_run_is_current_unless_a_correction_concerns_it(name, revision, shared, is_current, tmp_path):
    stored = json.loads((STORED / "format3" / name / "run.json").read_text())
    plain = {"persist": False, "defence": None, "train_episodes": 0, "shared_history": False, "common_seeds": False}
    stored["shared"] |= plain | shared | {"experiment": {"revision": revision}}
    stored["settings"]["common_seeds"] = stored["shared"]["common_seeds"]
    (tmp_path / "run.json").write_text(json.dumps(stored))
    assert open_folder(tmp_path).manifest.shared["experiment"]["revision"] == (5 if is_current else revision)


def test_a_stored_checkpoint_needs_no_confirmed_topology(tmp_path):
    torch.manual_seed(0)
    layers = {"conv": torch.nn.Conv2d(4, 2, 8), "fc1": torch.nn.Linear(800, 8)}
    layers |= {"fc2": torch.nn.Linear(8, 8), "head": torch.nn.Linear(8, 6)}
    torch.save(torch.nn.ModuleDict(layers).state_dict(), file := tmp_path / "square.pt")
    settings = {"policies": file, "game": "Pong", "episodes": 1, "max_steps": 3, "budget": 2, "common_seeds": False}
    assume = {"scale": 1 / 255, "strides": (4,), "activation": "relu", "outputs": "logits"}
    with pytest.raises(FewpixError, match="topology=chain"):
        fewpix.Attack(**settings, assume=assume).run(tmp_path / "run", **QUICK)
    run = fewpix.Attack(**settings, assume=assume | {"topology": "chain"}).run(tmp_path / "run", **QUICK)
    manifest = as_format3(run) / "run.json"
    manifest.write_text(manifest.read_text().replace(', "topology": "chain"', ""))
    assert "topology" not in manifest.read_text()
    assert fewpix.extend(run.path, episodes=2, **QUICK).rows[0]["episodes"] == 2


def test_misplaced_starts_are_blank_until_they_are_rerun(tmp_path):
    settings = toys.comparison(optimizers="ga", initializers="archive", train_episodes=1, common_seeds=False)
    run = settings.run(tmp_path, **QUICK)
    right = run.table("starts").distance
    assert right.notna().any()
    assert fewpix.load_run(as_format3(run, revision=3)).table("starts").distance.isna().all()
    with pytest.warns(UserWarning, match="has been corrected"):
        assert fewpix.extend(tmp_path, trust_code=True, **QUICK).table("starts").distance.equals(right)
