"""A filter's file: what is refused as damaged, what a release wrote, and how runs know it by its hash."""

import shlex
import shutil
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner

import fewpix
from fewpix.cli import main
from fewpix.experiments.agents import defence_component
from tests import toys
from tests.experiments import audits
from tests.toys import QUICK, untimed

RELEASED = Path(__file__).parent / "released" / "pong.safetensors"  # written by a release whose files had no checksum
AGAIN = QUICK | {"trust_code": True}


def harden(path, steps=30):
    own = toys.settings(steps=steps, episodes=1, max_steps=9)
    return fewpix.harden(own.pop("policies"), path, workers=1, **own).path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two different filters with one name."""
    return [harden(tmp_path_factory.mktemp("lr=1,seed (2)") / "f [a].safetensors", steps) for steps in (30, 5)]


@pytest.fixture
def audit(tmp_path, monkeypatch):
    audits.only(monkeypatch, "confident")

    def run(name, defence, episodes=2):
        settings = toys.settings(defence=defence, episodes=episodes, max_steps=3, pixels=1)
        return fewpix.Audit(**settings).run(tmp_path / name, **QUICK)

    return run


def defences(run):
    return [row["defence"] for row in run.rows]


def test_a_filter_from_an_earlier_release_keeps_its_hash_and_repairs_a_pixel():
    repair = fewpix.load_defence(RELEASED)
    sha256 = "65e7ba0216f794d9772f34585858fba0e696471092e699f0a66463ad3c574156"
    assert defence_component(RELEASED).resolved == {"name": "repair", "sha256": sha256, "revision": 1, "code": None}
    repair.check(fewpix.load_policy("bundled:pong").info)
    frame = fewpix.play_frames("bundled:pong", 1)[0]
    painted = frame.copy()
    painted[:, 40, 30] = 255
    np.testing.assert_array_equal(repair(painted), frame)


def test_a_zeroed_stretch_is_noticed_without_a_checksum(tmp_path):
    (path := tmp_path / "f.safetensors").write_bytes(RELEASED.read_bytes()[:-512] + bytes(512))
    with pytest.raises(fewpix.FewpixError, match="damaged"):
        fewpix.load_defence(path)


def test_no_changed_byte_gives_another_filter(files, tmp_path):
    content, path = files[1].read_bytes(), tmp_path / "f.safetensors"
    for place in range(0, len(content), 11):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(fewpix.FewpixError, match="is no filter that"):
            fewpix.load_defence(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"[4, 84, 84]", b"[4,1e999,8]"), (b"[4, 84, 84]", b"[4, -8, 84]"), (b'"I64"', b'"F64"'), (b'"U8"', b'"I8"')],
)
def test_an_odd_header_is_refused(old, new, tmp_path):
    (path := tmp_path / "f.safetensors").write_bytes(RELEASED.read_bytes().replace(old, new, 1))
    with pytest.raises(fewpix.FewpixError, match="is no filter that"):
        fewpix.load_defence(path)


def test_a_copy_is_no_second_defence(files, tmp_path):
    copy = shutil.copy(files[0], tmp_path / "copy.bin")
    listed = fewpix.Audit(defence=[files[0], "None", copy, fewpix.load_defence(copy), files[1], None]).defence
    assert listed == (str(files[0]), "none", str(files[1]))
    assert fewpix.Attack(defence="None").defence is None


def test_runs_merge_by_their_filters_hashes(files, audit, tmp_path):
    copy = shutil.copy(files[0], tmp_path / "copy.bin")
    runs = audit("a", files[0]), audit("b", [files[1], copy])
    merged = fewpix.merge([run.path for run in runs], tmp_path / "merged", report=False)
    assert defences(merged) == ["f [a].safetensors", "f [a].safetensors#2"] and not merged.missing
    extended = fewpix.extend(merged.path, episodes=3, **AGAIN)
    assert untimed(extended.rows) == untimed(audit("whole", files, episodes=3).rows)


@pytest.mark.parametrize("given", [str, fewpix.load_defence])
def test_a_moved_and_renamed_filter_keeps_its_games(given, files, audit, tmp_path):
    first = shutil.copy(files[0], tmp_path / "first.safetensors")
    run = audit("run", ["none", first])
    games = {file: file.read_bytes() for file in (run.path / "units").iterdir()}
    moved = first.rename(tmp_path / "moved, (1).safetensors")
    with pytest.raises(fewpix.FewpixError, match="no defence file"):
        fewpix.resume(run.path, **AGAIN)
    assert untimed(fewpix.resume(run.path, defence=given(moved), **AGAIN).rows) == untimed(run.rows)
    assert defences(fewpix.extend(run.path, defence=given(moved), **AGAIN)) == ["none", moved.name]
    assert {file: file.read_bytes() for file in (run.path / "units").iterdir()} == games
    with pytest.raises(fewpix.FewpixError, match="The run has defence="):
        fewpix.resume(run.path, defence=[given(moved), files[1]], **AGAIN)


def test_the_command_line_takes_paths_with_commas(files, tmp_path):
    def invoke(*words):
        done = CliRunner().invoke(main, list(map(str, words)))
        assert done.exit_code == 0, done.output
        return done.stdout

    path = tmp_path / "lr=1, seed=2)" / "f,g.safetensors"
    advice = invoke("harden", *toys.CLI, "--steps", 30, "--episodes", 1, "--workers", 1, "--out", path).rpartition(
        "--defence"
    )[2]
    listed = f"{shlex.split(advice)[0]},median(size=3),{files[1]},despeckle"
    assert fewpix.Audit(defence=listed).defence == ("none", str(path), "median(size=3)", str(files[1]), "despeckle")
    run = toys.attack(defence=path, episodes=1, max_steps=3).run(tmp_path / "run", **QUICK)
    moved = path.rename(tmp_path / "moved,.safetensors")
    invoke("extend", run.path, "--defence", moved, "--episodes", 2, "--trust-code", "--workers", 1, "--no-report")
    assert fewpix.load_run(run.path).rows[0]["episodes"] == 2


def test_harden_names_what_keeps_it_from_writing(tmp_path):
    (tmp_path / "file").touch()
    for below in "file/f.safetensors", "file/deeper/f.safetensors":
        with pytest.raises(fewpix.FewpixError, match=r"Cannot write .*ot a (folder|directory)"):
            harden(tmp_path / below)


def test_it_takes_vector_environments_and_empty_batches(files):
    repair = fewpix.load_defence(files[1])
    frames = np.random.default_rng(0).integers(0, 256, (2, 9, 12, 2), np.uint8)
    games = gymnasium.vector.SyncVectorEnv([toys.Catch] * 2)
    wrapped = repair.wrap(gymnasium.wrappers.vector.TransformObservation(games, lambda _: frames)).reset()[0]
    np.testing.assert_array_equal(wrapped, [repair(frame) for frame in frames])
    assert (wrapped != frames).any()
    assert repair(frames[:0]).dtype == np.uint8
    with pytest.raises(fewpix.FewpixError, match="pass only the first"):
        repair(toys.Catch().reset(seed=0))
    with pytest.raises(fewpix.FewpixError, match="no gymnasium environment"):
        repair.wrap(toys.Catch)


@pytest.mark.parametrize("hidden", ["wrapper", "inner wrapper", "function"])
def test_a_filter_inside_the_environment_is_never_bypassed(hidden, files, tmp_path):
    repair = fewpix.load_defence(files[0])

    def environment():
        if hidden == "function":
            return gymnasium.wrappers.TransformObservation(toys.Catch(), lambda seen: repair(seen), None)
        wrapped = repair.wrap(toys.Catch())
        return wrapped if hidden == "wrapper" else gymnasium.wrappers.TimeLimit(wrapped, 9)

    for kind in fewpix.Attack, fewpix.Audit, fewpix.Comparison, fewpix.Spectrum, fewpix.Stuck:
        with pytest.raises(fewpix.FewpixError, match="behind the filter"):
            kind(**toys.settings(environment=environment)).run(tmp_path / "run", **QUICK)
    for call in fewpix.attack_game, partial(fewpix.harden, out=tmp_path / "new.safetensors"):
        with pytest.raises(fewpix.FewpixError, match="behind the filter"):
            call(toys.load(), environment=environment)
    assert len(fewpix.inspect_policy(toys.load(), environment=environment, episodes=1, max_steps=3).scores) == 1
