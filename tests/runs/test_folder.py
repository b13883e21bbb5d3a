import json
import shlex
import shutil
from pathlib import Path

import pytest

import fewpix
from fewpix import FewpixError
from tests import toys
from tests.release.observe import assert_same_row

STORED = sorted((Path(__file__).parent / "stored").glob("format*/*/"))


@pytest.fixture
def run(tmp_path):
    return toys.comparison(episodes=1).run(tmp_path / "run", workers=1, report=False)


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_runs_stored_by_a_release_open_whole(folder, tmp_path):
    run = fewpix.load_run(shutil.copytree(folder, tmp_path / "run")).write_report(figures=False)
    expected = json.loads((folder / "rows.json").read_text())
    assert run.missing == 0
    for row, stored in zip(run.rows + run.overall, expected["rows"] + expected.get("overall", []), strict=True):
        assert_same_row(row, stored, 1e-6, corrected=folder.parent.name == "format1")
    assert len(run.table({"spectrum": "states", "stuck": "map", "audit": "steps"}.get(run.command, "traces"))) > 0
    assert fewpix.resume(run.path, trust_code=True, workers=1, report=False).rows == run.rows
    if run.command in ("attack", "stuck"):
        assert fewpix.replay(run.path, steps=1).attacked_return == run.games.score[0]


def test_there_is_a_stored_run_of_every_kind_in_every_format():
    stored = {(run.manifest["format"], run.command) for run in map(fewpix.load_run, STORED)}
    first = ("compare-optimizers", "attack", "spectrum")
    kinds = {1: first, 2: (*first, "stuck"), 3: (*first, "stuck", "audit")}
    assert stored == {(number, kind) for number in kinds for kind in kinds[number]}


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
    (run.path / "run.json").write_text(json.dumps(run.manifest | {"format": 5}))
    with pytest.raises(FewpixError, match=r"format 5.*Upgrade fewpix"):
        use(run.path)
    huge = run.manifest | {"settings": run.settings | {"episodes": 10**12}}
    outside = run.manifest | {"policies": [run.manifest["policies"][0] | {"id": "../../x"}]}
    for content in ('{"form', '{"format": 1}', "[]", *map(json.dumps, (huge, outside, run.manifest | {"policies": 3}))):
        (run.path / "run.json").write_text(content)
        with pytest.raises(FewpixError, match="damaged"):
            use(run.path)


def test_a_damaged_unit_is_named(run):
    file = toys.unit_file(run, contestant=1)
    for content in (b"PK\x03\x04 cut", b"", b"not even a zip", file.read_bytes()[:-30]):
        file.write_bytes(content)
        with pytest.raises(FewpixError, match=rf"{file.name} is damaged\. Delete it") as caught:
            fewpix.load_run(run.path).write_report(figures=False)
        assert "pickle" not in str(caught.value)


@pytest.mark.parametrize("content", ["", "{}", "[1]", '[{"unit": 1}]'])
def test_a_damaged_list_of_failures_loses_nothing(run, content):
    (run.path / "failures.json").write_text(content)
    again = fewpix.load_run(run.path)
    assert (again.failures, again.rows) == ([], run.rows)


def test_the_hint_to_resume_can_be_typed_as_it_is(tmp_path):
    for settings, flags in [(toys.attack(episodes=1), ["--trust-code"]), (fewpix.Attack(episodes=1, max_steps=3), [])]:
        run = settings.run(tmp_path / f"it's run {len(flags)}", **toys.QUICK)
        toys.unit_file(run).unlink()
        hint = fewpix.load_run(run.path).notes[0].split("`")[1]
        assert shlex.split(hint) == ["fewpix", "resume", str(run.path), *flags]
