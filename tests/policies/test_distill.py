import subprocess
import sys

import numpy as np
import torch

import fewpix
from fewpix_policies import distill
from fewpix_policies.training.impala import Impala


def test_the_recipe_teaches_a_loadable_student(breakout, tmp_path, monkeypatch):
    monkeypatch.setattr(distill, "GAMES_AT_ONCE", 4)
    plain, robust = distill.distill(breakout, frames=120, robust=True, seed=0)
    assert not torch.equal(plain[0].weight, robust[0].weight)
    distill.save(plain, breakout, tmp_path / "student.safetensors")
    student, frames = fewpix.load_policy(tmp_path / "student.safetensors"), fewpix.play_frames(breakout, 20)
    assert student.game == "Breakout"
    assert -(breakout(frames) * np.log(student(frames))).sum(axis=1).mean() < np.log(4)


def test_the_command_runs_as_a_module():
    command = [sys.executable, "-m", "fewpix_policies.distill", "--help"]
    assert "--robust-out" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_an_impala_student_is_written_as_the_plain_network_that_it_computes(breakout, frames, tmp_path, monkeypatch):
    monkeypatch.setattr(distill, "GAMES_AT_ONCE", 2)
    monkeypatch.setattr(distill, "BATCH", 2)
    monkeypatch.setattr(distill, "IMPALA_WARM_UP", 1)
    (student,) = distill.distill(breakout, frames=6, robust=False, seed=0, impala=True)
    distill.save(student, breakout, tmp_path / "student.safetensors")
    written = fewpix.load_policy(Impala, weights=tmp_path / "student.safetensors", outputs="logits", scale=1 / 255)
    with torch.no_grad():
        expected = student.agent(torch.tensor(frames) / 255).softmax(dim=1).numpy()
    assert written.game == "Breakout"
    assert np.abs(expected - 0.25).max() > 0.01
    np.testing.assert_allclose(written(frames), expected, atol=1e-3)
