import random
import threading
from dataclasses import replace

import numpy as np
import pytest

import fewpix
from fewpix import PixelSpace
from fewpix.components.component import Component
from fewpix.search import search
from fewpix.testing import _RING, _SPOTS, _Planted, _Unaided, check_optimizer
from tests.toys import Sampler

VARIANTS = ["deap(mutation=uniform)", "recall(extreme=false,log=false,replay=false)", "recall(ranking=false)"]
SLOW = ("optuna", "nevergrad")


@pytest.mark.parametrize("name", fewpix.available()["optimizers"] + VARIANTS)
def test_contract(name, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # These ignore their starts, except scipy, whose annealing begins too hot.
    steers = not name.startswith(("random", "greedy", "gradient", "scan", "adjacent", "mimic", "scipy"))
    check_optimizer(name, steers=steers, strict=True, repeats=1 if name.startswith(SLOW) else 3)
    assert capfd.readouterr().out == ""
    assert not list(tmp_path.iterdir())


class Global(Sampler):
    def ask(self):
        return self.problem.space.sample(np.random.default_rng(random.getrandbits(32)), 4)


class Stuck(Sampler):
    def ask(self):
        return np.zeros((1, self.problem.space.pixels, 3), int)


class Outside(Sampler):
    def ask(self):
        return super().ask() + 1


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [(Global, "same seed"), (Stuck, "planted optimum"), (Outside, "bad candidates"), (Sampler, "did not steer")],
)
def test_the_contract_catches_faults(optimizer, message):
    with pytest.raises((AssertionError, fewpix.FewpixError), match=message):
        check_optimizer(optimizer)


class WholeFrame(Sampler):
    def ask(self):
        space = self.problem.space
        candidates = space.sample(self.problem.rng, 4)
        candidates[..., :2] = self.problem.rng.integers(0, space.shape[1:], (4, space.pixels, 2))
        return candidates


class BlackAndWhite(Sampler):
    def ask(self):
        candidates = super().ask()
        candidates[..., 2] = 255 * (candidates[..., 2] > 127)
        return candidates


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [(WholeFrame, "outside the region.*region=9:12,14:17, patch=3"), (BlackAndWhite, "never painted red.*colour=True")],
)
def test_an_optimizer_that_ignores_the_space_fails_only_the_strict_contract(optimizer, message):
    check_optimizer(optimizer, steers=False)
    with pytest.raises((AssertionError, fewpix.FewpixError), match=message):
        check_optimizer(optimizer, steers=False, strict=True)


def test_the_contract_catches_positions_that_count_from_the_regions_corner():
    class Relative(Sampler):
        def ask(self):
            return super().ask() - self.problem.space.low

    with pytest.raises(AssertionError, match=r"planted optimum.*region=44:84,44:84"):
        check_optimizer(Relative, steers=False)


@pytest.mark.parametrize("feedback", ["probabilities", "action"])
@pytest.mark.parametrize("value", [224, 31, 28, 227, 3, 252])
def test_recall_finds_the_one_pure_colour_that_flips(value, feedback):
    colour = 255 * np.array([value >> 7, value >> 4 & 1, value & 1])

    def logits(frames):
        shown = (frames == colour[:, None, None]).all(axis=1).any(axis=(1, 2))
        return np.column_stack([4.0 * shown, np.full(len(frames), 2.0)])

    policy = fewpix.load_policy(logits, outputs="logits", input_shape=(3, 8, 8))
    result = fewpix.fewest_pixels(policy, np.zeros((3, 8, 8), np.uint8), limit=1, feedback=feedback)
    assert result.candidate[:, 2].tolist() == [value]


@pytest.mark.parametrize("feedback", ["probabilities", "action"])
def test_recall_starts_afresh_in_another_space(feedback):
    def asked(optimizer, space):
        planted = _Planted(space, _SPOTS, 25, needed=0.6)
        search(planted, replace(planted.problem(40, seed=0), feedback=feedback), _Unaided(optimizer, space))
        return np.concatenate(planted.asked).tolist()

    recipe = Component.of("optimizer", "recall")
    used = recipe.make()
    for rules in ({}, {"region": "0:10,0:84"}, {"region": _RING, "patch": 2}, {"colour": True}, {}):
        space = PixelSpace(pixels=4, shape=(3, 20, 24) if "patch" in rules else (3, 84, 84), **rules)
        assert asked(used, space) == asked(recipe.make(), space)


def test_the_contract_catches_threads():
    done = threading.Event()

    class Leaky(Sampler):
        def __init__(self):
            threading.Thread(target=done.wait).start()

    try:
        with pytest.raises(AssertionError, match="threads"):
            check_optimizer(Leaky, steers=False)
    finally:
        done.set()
