import subprocess
import sys

import numpy as np
import torch

import fewpix
from fewpix_policies import distill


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
