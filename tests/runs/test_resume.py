"""However a run is split up or broken, it ends with the same rows."""

import errno
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib.resources import files
from types import SimpleNamespace

import pytest

import fewpix
from fewpix import FewpixError
from fewpix.games.starts import deal_start
from fewpix.runs.formats import open_folder
from tests import toys

SETTINGS = {"optimizers": "tests.toys:Slow,deap,recall", "initializers": "random,previous", "episodes": 4}
OPTIONS = ["--optimizers", SETTINGS["optimizers"], "--init", SETTINGS["initializers"]]
OPTIONS += ["--episodes", "4", "--frames", "5", "--budget", "30", "--no-report"]


@pytest.fixture
def unbroken(tmp_path):
    return toys.untimed(toys.comparison(**SETTINGS).run(tmp_path / "unbroken", workers=1, report=False).rows)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def attacks_done(folder):
    return len(list(folder.glob("units/*-game*.npz")))


@pytest.fixture
def launch(tmp_path):
    """Starts Python modules whose Slow optimizer stays slow, and ends them with the test."""
    (tmp_path / "brake").touch()
    environment = os.environ | {"TOYS_BRAKE": str(tmp_path / "brake"), "PYTHONPATH": str(toys.ROOT)}
    with ExitStack() as stack:

        def start(*arguments, **options):
            # A shell makes its background jobs ignore Ctrl-C, and they pass that on.
            options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
            process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], env=environment, **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def test_two_workers_give_the_rows_of_one(unbroken, tmp_path):
    assert toys.untimed(toys.comparison(**SETTINGS).run(tmp_path / "run", workers=2, report=False).rows) == unbroken


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes(blow, launch, unbroken, tmp_path):
    folder = tmp_path / "my run"
    driver = launch(
        "fewpix", "compare-optimizers", *toys.CLI, *OPTIONS, "--workers", 2, "--out", folder, stderr=subprocess.PIPE
    )
    wait_for(lambda: attacks_done(folder) >= 2)
    with pytest.raises(FewpixError, match="Another process is working"), open_folder(folder).locked():
        pass
    driver.send_signal(blow)
    complaint = driver.communicate()[1].decode()  # it returns only once the workers, which share the pipe, have gone
    if blow == signal.SIGINT:
        assert driver.returncode == 130, complaint
        assert "fewpix resume" in complaint
        assert "Traceback" not in complaint

    partial = fewpix.load_run(folder).write_report(figures=False)
    assert 0 < partial.missing < 24
    assert "partial" in partial.notes[0]
    kept = {path: path.stat().st_mtime_ns for path in folder.glob("units/*.npz")}
    assert toys.untimed(fewpix.resume(folder, trust_code=True, workers=1, report=False).rows) == unbroken
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in kept.items())


def test_a_dask_cluster_that_loses_a_worker(launch, unbroken, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    launch("dask", "scheduler", "--port", port, *local, cwd=tmp_path)
    workers = [launch("dask", "worker", address, "--nthreads", 1, "--no-nanny", *local, cwd=tmp_path) for _ in range(2)]
    from distributed import Client

    with Client(address, timeout=120) as client:
        client.wait_for_workers(2, timeout=120)
    folder = tmp_path / "run"
    options = ["--scheduler", address, "--out", folder, "--json"]
    driver = launch("fewpix", "compare-optimizers", *toys.CLI, *OPTIONS, *options, stdout=subprocess.PIPE)
    wait_for(lambda: attacks_done(folder) >= 2)
    workers[0].kill()
    assert attacks_done(folder) < 24
    assert toys.untimed(json.loads(driver.communicate()[0])["rows"]) == unbroken
    assert driver.returncode == 0


@pytest.mark.parametrize(
    ("how", "workers", "cause"),
    [("raise", 1, r"RuntimeError: out of ideas \(in ask, toys.py"), ("die", 2, "worker died")],
)
def test_a_failing_unit_stops_no_other(how, workers, cause, tmp_path, monkeypatch):
    settings = toys.comparison(optimizers="tests.toys:Fragile,ga", episodes=1)
    monkeypatch.setenv("TOYS_FAIL", how)
    with pytest.raises(fewpix.IncompleteRun, match=cause) as caught:
        settings.run(tmp_path / "run", workers=workers, report=False)
    assert [row["optimizer"] for row in caught.value.run.rows] == ["ga"]
    monkeypatch.delenv("TOYS_FAIL")
    resumed = fewpix.resume(tmp_path / "run", trust_code=True, workers=1, report=False)
    assert toys.untimed(resumed.rows) == toys.untimed(settings.run(tmp_path / "again", workers=1, report=False).rows)
    assert resumed.failures == []


@pytest.mark.parametrize("room", [2, 9])
def test_a_full_disk(room, unbroken, tmp_path, monkeypatch):
    writes = iter(range(room))

    def fsync(descriptor):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(FewpixError, match=r"No space left.*fewpix resume"):
        patch.setattr(os, "fsync", fsync)
        toys.comparison(**SETTINGS).run(tmp_path / "run", workers=1, report=False)
    assert len(list((tmp_path / "run" / "units").iterdir())) == room - 1
    assert toys.untimed(fewpix.resume(tmp_path / "run", trust_code=True, workers=1, report=False).rows) == unbroken


@pytest.mark.parametrize(
    "settings", [toys.attack(thresholds="0.2,mean"), fewpix.Spectrum(**toys.settings(states=4, rounds=1))]
)
def test_attacks_and_spectra_resume_too(settings, tmp_path):
    run = settings.run(tmp_path, workers=1, report=False)
    rows = toys.untimed(run.rows)
    for file in (toys.unit_file(run, episode=1), toys.unit_file(run, episode=2), toys.clean_file(run, episode=2)):
        file.unlink()
    assert toys.untimed(fewpix.resume(tmp_path, trust_code=True, workers=1, report=False).rows) == rows


def test_code_is_imported_only_when_trusted_and_objects_are_passed_again(catcher, tmp_path):
    toys.comparison().run(tmp_path / "named", workers=1, report=False)
    with pytest.raises(FewpixError, match="--trust-code"):
        fewpix.resume(tmp_path / "named")

    objects = {"policies": catcher, "environment": toys.Catch, "objective": toys.impossible}
    run = fewpix.Comparison(**objects, optimizers="ga", episodes=1, frames=2, budget=5).run(
        tmp_path / "objects", workers=1, report=False
    )
    rows = toys.untimed(run.rows)
    toys.unit_file(run).unlink()
    with pytest.raises(FewpixError, match=r"Pass it again: fewpix.resume\(path, policies="):
        fewpix.resume(run.path)
    with pytest.raises(FewpixError, match="The run has budget=5, not 6"):
        fewpix.resume(run.path, **objects, budget=6)
    with pytest.raises(FewpixError, match="has changed"):
        fewpix.resume(run.path, **objects | {"policies": fewpix.load_policy(toys.Catcher(), **toys.ASSUME, scale=1e-4)})
    assert toys.untimed(fewpix.resume(run.path, **objects, workers=1, report=False).rows) == rows


def test_a_changed_checkpoint_is_refused_and_a_moved_one_is_not(tmp_path):
    bundled, path = files("fewpix_policies.bundled"), tmp_path / "agent.safetensors"
    shutil.copy(bundled / "pong.safetensors", path)
    run = fewpix.Attack(policies=path, episodes=1, max_steps=5).run(tmp_path / "run", workers=1, report=False)
    path.rename(tmp_path / "moved")
    shutil.copy(bundled / "pong-robust.safetensors", path)
    with pytest.raises(FewpixError, match="The checkpoint of agent has changed"):
        fewpix.resume(run.path)
    assert fewpix.resume(run.path, policies=[tmp_path / "moved"], workers=1, report=False).rows == run.rows


def test_only_chosen_games_get_random_play_and_no_attack_counts_without_it(tmp_path, monkeypatch):
    class TwoGames(toys.Catch):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed % 2)

    settings = toys.attack(environment=TwoGames, episodes=4, triggers="always")
    unbroken = settings.run(tmp_path / "unbroken", workers=1, report=False)
    units = unbroken.path / "units"
    assert len(list(units.glob("*-clean?.npz"))) > len(list(units.glob("*-random.npz"))) == len(unbroken.clean)

    with monkeypatch.context() as patch, pytest.raises(fewpix.IncompleteRun, match="random") as caught:
        patch.setattr("fewpix.experiments.clean_games.random_scores", lambda *_: 1 / 0)
        settings.run(tmp_path / "run", workers=1, report=False)
    assert caught.value.run.games.empty
    merged = fewpix.merge([tmp_path / "run", unbroken.path], tmp_path / "merged", report=False, trust_code=True)
    resumed = fewpix.resume(tmp_path / "run", trust_code=True, workers=1, report=False, environment=TwoGames)
    assert toys.untimed(resumed.rows) == toys.untimed(merged.rows) == toys.untimed(unbroken.rows)
    next(units.glob("*-random.npz")).unlink()  # as the reader of a damaged one is told to
    assert fewpix.load_run(unbroken.path).missing == 2
    again = fewpix.resume(unbroken.path, trust_code=True, workers=1, report=False, environment=TwoGames)
    assert toys.untimed(again.rows) == toys.untimed(resumed.rows)
    assert again.clean.random_score.notna().all()


def test_a_failed_clean_game_stops_no_other_and_is_mended_by_resuming(tmp_path, monkeypatch):
    first_seed = deal_start(None, SimpleNamespace(openings=None), 0, 0).seed

    class OneGame(toys.Catch):
        """Every seed gives the same game, so the second episode is a repeat only once the first is there."""

        def reset(self, *, seed=None, options=None):
            if os.environ.get("TOYS_FAIL") and seed == first_seed:
                raise RuntimeError("no such level")
            return super().reset(seed=0)

    settings = toys.attack(environment=OneGame, episodes=2, triggers="always")
    unbroken = settings.run(tmp_path / "unbroken", workers=1, report=False)
    monkeypatch.setenv("TOYS_FAIL", "raise")
    with pytest.raises(fewpix.IncompleteRun, match="no such level") as caught:
        settings.run(tmp_path / "run", workers=1, report=False)
    assert caught.value.run.games.episode.tolist() == [1]
    monkeypatch.delenv("TOYS_FAIL")
    resumed = fewpix.resume(tmp_path / "run", trust_code=True, workers=1, environment=OneGame)
    assert resumed.clean.episode.tolist() == [0] and resumed.left_out == [(0, 1)]
    assert toys.untimed(resumed.rows) == toys.untimed(unbroken.rows)
