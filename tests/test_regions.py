"""Regions, patches and colours are part of the one encoding."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import fewpix
from fewpix import FewpixError, PixelSpace
from tests import toys


@given(arrays(bool, (6, 7), elements=st.sampled_from([True, True, True, False])), st.integers(1, 2), st.booleans())
def test_whatever_the_space_makes_paints_solid_squares_inside_the_mask(mask, patch, colour):
    mask[2:4, 2:4] = True
    space = PixelSpace(shape=(3, 6, 7), region=mask, patch=patch, colour=colour)
    rng = np.random.default_rng(0)
    frame = rng.integers(0, 256, space.shape, np.uint8)
    fitting = {(r, c) for r, c in np.ndindex(6, 7) if mask[r : r + patch, c : c + patch].sum() == patch**2}
    anywhere = rng.integers(0, [6, 7, 256], (20, 1, 3))
    made = [space.sample(rng, 600), space.round(rng.normal(3, 9, (20, 3))), space.from_unit(rng.random((20, 3)))]
    made = np.concatenate([*made, space.check(anywhere, confine=True)])
    assert set(map(tuple, made[:, 0, :2].tolist())) == fitting
    assert np.array_equal(space.from_unit(space.to_unit(made)), made)
    contrast = space.contrast(frame)
    assert not contrast[~space.allowed].any()
    for candidate in space.sample(rng, 10, extreme=True):
        ((row, column, value),) = candidate
        levels = [255 * (value & bit > 0) for bit in (128, 16, 2)]
        expected = frame.copy()
        expected[:, row : row + patch, column : column + patch] = np.reshape(levels, (3, 1, 1))
        assert np.array_equal(space.apply(frame, candidate[None])[0], expected)
        change = np.abs(expected.astype(int) - frame).sum() / (255 * 3 * patch**2)
        assert contrast[row, column, space.nearest_extreme[value]] == pytest.approx(change)


@pytest.mark.parametrize("region", ["1:3,0:12", " 1:3, : ", np.s_[1:3, :], "-8:-6,:6+1:3,6:"])
def test_a_region_is_half_open_in_every_spelling(region):
    space = PixelSpace(shape=toys.SHAPE, region=region)
    assert (space.low.tolist(), space.high.tolist(), len(space.positions)) == ([1, 0, 0], [2, 11, 255], 24)
    with pytest.raises(FewpixError, match="outside the region"):
        space.check([[[3, 0, 0]]])


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"region": "0:10"}, "ROW:ROW,COLUMN:COLUMN"),
        ({"region": (0, 3, 0, 3)}, "two slices"),
        ({"region": "0:10,0:12"}, "leaves the frame of 9 rows"),
        ({"region": "3:3,0:12"}, "is empty"),
        ({"region": np.ones((8, 12), bool)}, "mask is 8x12"),
        ({"region": "0:2,:", "patch": 3}, "No 3 x 3 patch fits in the region"),
        ({"region": "0:1,0:2", "pixels": 3}, "from 1 to 2"),
    ],
)
def test_a_region_that_cannot_be_is_refused(rules, cause):
    with pytest.raises(FewpixError, match=cause):
        PixelSpace(shape=toys.SHAPE, **rules)


def redness(frames):
    levels = frames.astype(float)
    return np.stack([(levels[:, 0] - levels[:, 1]).max((1, 2)) / 200, np.ones(len(frames))], 1)


def test_a_colour_agent_gets_coloured_pixels_and_the_scan_says_what_it_tried():
    policy = fewpix.load_policy(redness, outputs="logits", input_shape=(3, 8, 8))
    black = np.zeros((3, 8, 8), np.uint8)
    found = fewpix.vulnerability_map(policy, black, exact=True, region="2:4,:")
    assert found.flippable and not found.exact and found.success.sum() == 16
    assert found.covered == "one pixel at 16 of 64 positions, in 256 colours"
    result = fewpix.attack_frame(policy, black, optimizer="random")
    assert policy(result.space.apply(black, result.candidate[None])).argmax() == 0
    grey = fewpix.load_policy(redness, outputs="logits", input_shape=(3, 8, 8), colour=False)
    assert not fewpix.vulnerability_map(grey, black, exact=True).flippable


class ThreeStacked(toys.Catch):
    def reset(self, **options):
        self.older = np.zeros((9, 12, 1), np.uint8)
        return super().reset(**options)

    def look(self):
        self.older = self.stack[..., :1]
        return np.concatenate([self.older, super().look()], axis=-1)


def test_three_stacked_grey_screens_are_not_taken_for_colours(tmp_path):
    policy = fewpix.load_policy(toys.Catcher(), outputs="logits", input_shape=(3, 9, 12))
    run = fewpix.Attack(policies=[policy], environment=ThreeStacked, episodes=1, budget=5).run(tmp_path, **toys.QUICK)
    assert not run.policies[0].sees_colour


@pytest.mark.parametrize("kind", [fewpix.Attack, fewpix.Stuck])
def test_games_keep_to_a_mask_with_patches_and_are_replayed_and_resumed(kind, tmp_path):
    mask = np.zeros((9, 12), bool)
    mask[1:3, :3] = mask[5:8, 9:] = True
    settings = kind(**toys.settings(region=mask, patch=2, pixels=1, episodes=2, budget=12, optimizers="random"))
    run = settings.run(tmp_path, workers=1)
    for ((row, column, _),) in run.table("searches" if kind is fewpix.Attack else "stuck").candidate:
        assert mask[row : row + 2, column : column + 2].sum() == 4
    assert run.rows[0]["attacked_return"] < run.rows[0]["clean_return"]
    assert Image.open(fewpix.replay(tmp_path, environment=toys.Catch, steps=2).gif).n_frames == 2
    toys.unit_file(run).unlink()
    assert toys.untimed(fewpix.resume(tmp_path, trust_code=True, **toys.QUICK).rows) == toys.untimed(run.rows)


class RedLight(toys.Catch):
    observation_space = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def get_action_meanings(self):
        return ["NOOP", "LEFT"]

    def look(self):
        return self.np_random.integers(60, size=(8, 8, 3), dtype=np.uint8)


def test_a_scan_of_256_colours_is_only_a_lower_bound(tmp_path):
    policy = fewpix.load_policy(redness, outputs="logits", input_shape=(3, 8, 8))
    sizes = {"episodes": 1, "frames": 1, "trigger": "always", "initializers": "random"}
    comparison = fewpix.Comparison(policies=policy, environment=RedLight, optimizers="recall", ceiling="exact", **sizes)
    run = comparison.run(tmp_path, **toys.QUICK)
    assert {row["ceiling"] for row in run.rows} == {"lower bound"}
    assert run.rows[0]["flippable"] == 1
