from importlib.resources import files

import numpy as np
import pytest
import torch

import fewpix
from fewpix_policies import distill


@pytest.mark.parametrize(("name", "score"), [("breakout", 15), ("pong", 5), ("pong-robust", 5)])
def test_bundled_policies_are_small_and_play_well(name, score):
    assert len((files("fewpix_policies.bundled") / f"{name}.safetensors").read_bytes()) < 2_000_000
    found = fewpix.inspect_policy(fewpix.load_policy(f"bundled:{name}"), episodes=1, max_steps=600)
    assert found.scores[0] >= score
    assert not found.no_better_than_random
    assert found.info.assumed == {}


def test_wrong_preprocessing_is_noticed():
    broken = fewpix.load_policy("bundled:pong", transpose=True)
    assert fewpix.inspect_policy(broken, episodes=1, max_steps=600).no_better_than_random


def test_interval_bounds_hold_and_are_tight_at_zero(frames):
    torch.manual_seed(0)
    student, inputs = distill.make_student(4, 6), torch.tensor(frames) / 255
    actions = student(inputs).argmax(dim=1)

    def margins(inputs):
        return student(inputs) - student(inputs).gather(1, actions[:, None])

    assert torch.allclose(distill.worst_margins(student, inputs, actions, 0), margins(inputs), atol=1e-5)
    noisy = (inputs + torch.randn_like(inputs).sign() / 255).clamp(0, 1)
    assert (distill.worst_margins(student, inputs, actions, 1 / 255) >= margins(noisy) - 1e-6).all()


def test_the_recipe_teaches_a_loadable_student(breakout, tmp_path, monkeypatch):
    monkeypatch.setattr(distill, "GAMES_AT_ONCE", 4)
    plain, robust = distill.distill(breakout, frames=120, robust=True, seed=0)
    assert not torch.equal(plain[0].weight, robust[0].weight)
    distill.save(plain, breakout, tmp_path / "student.safetensors")
    student, frames = fewpix.load_policy(tmp_path / "student.safetensors"), fewpix.play_frames(breakout, 20)
    assert student.game == "Breakout"
    assert -(breakout(frames) * np.log(student(frames))).sum(axis=1).mean() < np.log(4)
