import subprocess
import sys

import numpy as np
import torch

import fewpix
from fewpix_policies.training import distillation


def test_the_recipe_teaches_a_loadable_student(breakout, tmp_path, monkeypatch):
    monkeypatch.setattr(distillation, "GAMES_AT_ONCE", 4)
    plain, robust = distillation.distill(breakout, frames=120, robust=True, seed=0)
    assert not torch.equal(plain[0].weight, robust[0].weight)
    distillation.save(plain, breakout, tmp_path / "student.safetensors")
    student, frames = fewpix.load_policy(tmp_path / "student.safetensors"), fewpix.play_frames(breakout, 20)
    assert student.game == "Breakout"
    assert -(breakout(frames) * np.log(student(frames))).sum(axis=1).mean() < np.log(4)


def test_the_command_keeps_its_released_name():
    command = [sys.executable, "-m", "fewpix_policies.distill", "--help"]
    assert "--robust-out" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
