"""Every command that takes a policy takes `--weights`, and a run knows them by their hash."""

import hashlib
import json
import shlex
import shutil

import pytest
import torch
from click.testing import CliRunner

import fewpix
from fewpix.cli import main
from fewpix.experiments.run import command_line
from tests.experiments import audits
from tests.policies.own_agents import trained

GATED = "py:tests.policies.own_agents:Gated(actions=3, width=5)"
OWN_GAME = ["--env", "tests.toys:Catch", "--outputs", "logits", "--assume", "input_shape=2,9,12"]
OWN_GAME += ["--episodes", "2", "--max-steps", "16"]
QUIET = ["--workers", "1", "--no-report", "--json"]
ATTACK = ["attack", "--budget", "10", "--trigger", "always", *OWN_GAME, *QUIET]


def cli(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def rows(*words):
    """The rows that a command prints, without their times."""
    result = cli(*words)
    assert result.exit_code == 0, result.output
    printed = json.loads(result.stdout)["rows"]
    return [{key: value for key, value in row.items() if "seconds" not in key} for row in printed]


def live():
    return trained(width=5)


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(live().state_dict(), "my agent, v2.pt")
    return tmp_path / "my agent, v2.pt"


@pytest.mark.parametrize(
    "line",
    [
        "attack --budget 10 --trigger always",
        "compare-optimizers --optimizers random --frames 2 --budget 10",
        "stuck --pixels 1",
        "spectrum --states 1 --rounds 1 --steps 3",
        "audit",
    ],
)
def test_an_experiment_gives_the_rows_of_the_live_module(line, weights, monkeypatch):
    audits.only(monkeypatch, "confident")
    words = [*line.split(), *OWN_GAME, *QUIET]
    loaded = rows(*words, "--policy", GATED, "--weights", weights.name, "--out", "loaded")
    named = ["--assume", f"name={weights.stem}"]
    assert loaded == rows(*words, "--policy", f"py:{__name__}:live", *named, "--out", "live")


def test_inspect_shows_the_hash_and_only_what_applies(weights):
    text = cli("inspect", GATED, "--weights", weights, *OWN_GAME).stdout
    assert hashlib.sha256(weights.read_bytes()).hexdigest() in text
    assert "preprocessing  the environment's own" in text
    assert "frame_skip" not in text
    assert "scale=" in text


def test_inspect_leaves_out_what_a_screen_function_replaces():
    screen = "screen=fewpix_policies.screens:gymnasium_resize_grey"
    text = cli("inspect", "bundled:breakout", "--assume", screen, "--episodes", 1, "--max-steps", 2).stdout
    assert "frame_skip=4" in text
    assert "order=" not in text


def test_harden_writes_the_filter_of_the_live_module(weights):
    words = ["harden", *OWN_GAME, "--steps", 40, "--workers", 1]
    assert cli(*words, "--policy", GATED, "--weights", weights, "--out", "loaded.safetensors").exit_code == 0
    assert cli(*words, "--policy", f"py:{__name__}:live", "--out", "live.safetensors").exit_code == 0
    assert fewpix.load_defence("loaded.safetensors") == fewpix.load_defence("live.safetensors")


def test_a_run_follows_moved_weights_and_refuses_changed_ones(weights):
    first = rows(*ATTACK, "--policy", GATED, "--weights", weights, "--out", "run")
    resume = ["resume", "run", "--trust-code", *QUIET]
    assert rows(*resume) == first
    moved = shutil.move(weights, "elsewhere.pt")
    assert "my agent, v2.pt" in cli(*resume).stderr
    assert rows(*resume, "--weights", moved) == first
    torch.save(trained(1, width=5).state_dict(), moved)
    refused = cli(*resume, "--weights", moved)
    assert refused.exit_code == 1
    assert "has changed" in refused.stderr


def test_each_policy_has_its_own_weights_and_the_repeat_command_has_them(weights):
    torch.save(trained(1, width=5).state_dict(), "other.pt")
    policies = ["--policy", GATED, "--policy", "py:tests.toys:Catcher", "--policy", GATED]
    first = rows(*ATTACK, *policies, "--weights", weights, "--weights", "none", "--weights", "other.pt", "--out", "run")
    assert [row["policy"] for row in first] == [weights.stem, "py:tests.toys:Catcher", "other"]
    repeat = shlex.split(command_line(fewpix.Attack, fewpix.load_run("run").folder.manifest))
    assert repeat[repeat.index("--weights") + 1] == str(weights)
    assert rows(*repeat[1:], *QUIET, "--out", "again") == first


def test_a_run_records_a_preset_and_is_the_same_run_as_with_its_fields(tmp_path):
    def run(name, **assume):
        attack = fewpix.Attack(assume=assume, episodes=1, max_steps=3, budget=2)
        return attack.run(tmp_path / name, workers=1, report=False)

    named = run("named", preprocessing="ale-vector")
    (entry,), (by_hand,) = named.policies, run("fields", order="grey-max-resize", first_stack="zeros").policies
    assert "preprocessing=ale-vector" in command_line(fewpix.Attack, named.folder.manifest)
    assert entry.preprocessing == by_hand.preprocessing
    assert not entry.differences(by_hand)
