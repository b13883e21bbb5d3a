import json
import shutil
from pathlib import Path

import pytest

import fewpix
from fewpix import FewpixError
from tests import toys

STORED = sorted((Path(__file__).parent / "stored").glob("format*/*/"))


@pytest.fixture
def run(tmp_path):
    return toys.comparison(episodes=1).run(tmp_path / "run", workers=1, report=False)


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_runs_stored_by_a_release_open_whole(folder, tmp_path):
    run = fewpix.load_run(shutil.copytree(folder, tmp_path / "run")).write_report(figures=False)
    expected = json.loads((folder / "rows.json").read_text())["rows"]
    assert run.missing == 0
    for row, stored in zip(run.rows, expected, strict=True):
        assert {key: row[key] for key in stored} == pytest.approx(stored)
    assert len(run.states if run.command == "spectrum" else run.traces) > 0
    assert fewpix.resume(run.path, trust_code=True, workers=1, report=False).rows == run.rows
    if run.command == "attack":
        assert fewpix.replay(run.path, steps=1).attacked_return == run.games.score[0]


def test_there_is_a_stored_run_of_every_kind():
    assert {fewpix.load_run(folder).command for folder in STORED} == {"compare-optimizers", "attack", "spectrum"}


def test_nothing_is_overwritten(run, tmp_path):
    before = (run.path / "run.json").read_bytes()
    with pytest.raises(FewpixError, match="never overwritten: finish it with `fewpix resume"):
        toys.comparison().run(run.path)
    with pytest.raises(FewpixError, match="never overwritten"):
        toys.comparison().run(run.path / "run.json")
    assert (run.path / "run.json").read_bytes() == before


def test_default_folders_are_unique(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {toys.comparison(episodes=1).run(workers=1, report=False).path for _ in range(2)}
    assert paths == set(Path("runs").iterdir())
    assert len(paths) == 2


def test_reading_imports_nothing_that_the_run_names(run):
    manifest = run.path / "run.json"
    manifest.write_text(
        json.dumps(run.manifest | {"settings": json.loads(json.dumps(run.settings).replace("tests.toys", "absent"))})
    )
    assert fewpix.load_run(run.path).write_report(figures=False).rows == run.rows


@pytest.mark.parametrize("use", [fewpix.load_run, fewpix.resume, fewpix.replay])
def test_folders_that_cannot_be_read(use, run, tmp_path):
    with pytest.raises(FewpixError, match="not a run folder"):
        use(tmp_path)
    (run.path / "run.json").write_text(json.dumps(run.manifest | {"format": 2}))
    with pytest.raises(FewpixError, match=r"format 2.*Upgrade fewpix"):
        use(run.path)
    (run.path / "run.json").write_text('{"form')
    with pytest.raises(FewpixError, match="damaged"):
        use(run.path)


def test_a_damaged_unit_is_named(run):
    run.folder.file("p0-e0-c1").write_bytes(b"PK\x03\x04 cut")
    with pytest.raises(FewpixError, match=r"p0-e0-c1\.npz is damaged.*Delete it"):
        fewpix.load_run(run.path).write_report(figures=False)
