"""Defences, against filtering painted frames by other means."""

import gymnasium
import numpy as np
import pytest
from scipy.ndimage import maximum_filter, median_filter, minimum_filter, uniform_filter

import fewpix
from fewpix.filters.defences import BitDepth, Defended, Despeckle, Median, Noise, behind
from tests import toys
from tests.release import toys as exact
from tests.toys import QUICK, untimed

DRIFT = {"policies": "py:tests.release.toys:Counter", "environment": "tests.release.toys:Drift", "max_steps": 30}
DRIFT |= {"episodes": 2, "budget": 30, "optimizers": "random"}
RING = np.array([[[[1, 1, 1], [1, 0, 1], [1, 1, 1]]]])


def despeckled(frames):
    low = minimum_filter(frames, footprint=RING, mode="constant", cval=255)
    return frames.clip(low, maximum_filter(frames, footprint=RING, mode="constant"))


def blurred(frame):
    return (uniform_filter(frame * 25.0, (1, 5, 5), mode="constant").round() // 25).astype(np.uint8)


blurred.reach = 2
BY_HAND = [
    (Despeckle(), despeckled),
    (Median(size=5), lambda frames: median_filter(frames, (1, 1, 5, 5), mode="nearest")),
    (blurred, lambda frames: np.array(list(map(blurred, frames)))),
    (Median(), lambda frames: median_filter(frames, (1, 1, 3, 3), mode="nearest")),
    (BitDepth(bits=1), lambda frames: np.where(frames < 128, 0, 255).astype(np.uint8)),
]


def blank(frame):
    return np.zeros_like(frame)


class Coin(fewpix.Policy):
    """It reads the parity of one value, which noise makes a coin's toss."""

    def __init__(self):
        super().__init__(fewpix.PolicyInfo(name="coin", format="toy", input_shape=exact.SHAPE, actions=3))

    def forward(self, frames):
        return np.array([[0.7, 0.2, 0.1], [0.2, 0.7, 0.1]])[frames[:, 0, 0, 0] % 2]


def scrambled(frame, *, rng):
    return rng.integers(0, 256, frame.shape, dtype=np.uint8)


@pytest.mark.parametrize(("defence", "by_hand"), BY_HAND)
@pytest.mark.parametrize("source", ["bundled:breakout", exact.CounterWithOracle()])
def test_a_query_is_the_policy_on_the_filtered_painted_frame(source, defence, by_hand):
    policy, rng = fewpix.load_policy(source), np.random.default_rng(0)
    frame = rng.integers(0, 256, policy.info.input_shape, dtype=np.uint8)
    space = fewpix.PixelSpace(pixels=3, shape=frame.shape)
    candidates, oracle = space.sample(rng, 12), Defended(policy, defence, 0).bind(frame)
    np.testing.assert_allclose(oracle(candidates), policy(by_hand(space.apply(frame, candidates))), atol=1e-4)
    np.testing.assert_allclose(oracle.clean, policy(by_hand(frame[None]))[0], atol=1e-4)


@pytest.mark.parametrize(("defence", "by_hand"), BY_HAND)
@pytest.mark.parametrize("shape", [(2, 14, 19), (1, 2, 90), (3, 95, 2)])
def test_filtering_a_neighbourhood_gives_the_whole_filtered_frame(defence, by_hand, shape):
    rng = np.random.default_rng(0)
    policy = fewpix.load_policy(lambda frames: np.ones((len(frames), 2)), outputs="logits", input_shape=shape)
    frame, defended = (rng.integers(0, 3, shape) * 120).astype(np.uint8), Defended(policy, defence, 0)
    filtered = defended.filter(frame)
    for pixels in (1, 2, 6):
        space = fewpix.PixelSpace(pixels=pixels, shape=shape)
        candidates = space.sample(rng, 150)
        passed = defended.passing(frame, filtered)(space.edits(frame, candidates))
        np.testing.assert_array_equal(passed.apply(filtered), by_hand(space.apply(frame, candidates)))


@pytest.mark.parametrize(
    "defence",
    [lambda frame: blurred(frame), lambda frame: frame[:, ::-1], lambda frame: frame * np.eye(84, dtype=np.uint8)],
)
def test_a_wrong_reach_is_refused(defence):
    defence.reach = 1
    with pytest.raises(fewpix.FewpixError, match="declares a reach of 1"):
        behind(fewpix.load_policy("bundled:breakout"), defence, 0)


def brightest(frames):
    """The second action is taken once any value is white."""
    return np.column_stack([np.ones(len(frames)), 2.0 * (frames == 255).any(axis=(1, 2, 3))])


def without_one_position(frame):
    return np.where(np.arange(frame[0].size).reshape(frame.shape[1:]) == 147, 0, frame).astype(np.uint8)


def without_white_in_the_dark(frame):
    return np.where((frame == 255) & (frame[:, :1, :1] == 7), 7, frame).astype(np.uint8)


def without_the_first_white(frame):
    cleaned = frame.flatten()
    cleaned[np.flatnonzero(cleaned == 255)[:1]] = 7
    return cleaned.reshape(frame.shape)


@pytest.mark.parametrize("defence", [without_one_position, without_white_in_the_dark, without_the_first_white])
def test_a_false_reach_is_refused_at_the_moment_of_use(defence, monkeypatch):
    monkeypatch.setattr(defence, "reach", 0, raising=False)
    frame = np.zeros((1, 20, 20), np.uint8)
    frame[0, 0, 0] = 7
    policy = fewpix.load_policy(brightest, outputs="logits", input_shape=frame.shape)
    oracle = Defended(policy, defence, 0).bind(frame)
    np.testing.assert_array_equal(oracle([[[7, 7, 255]]]), oracle.clean[None])  # the victim gets the whole frame's
    with pytest.raises(fewpix.FewpixError, match="declares a reach of 0"):
        oracle(np.array([[[7, column, value]] for column in range(20) for value in (255, 1)]))


def test_a_true_reach_saves_most_of_the_filtering():
    filtered = []

    def counted(frame):
        filtered.append(frame.size)
        return blurred(frame)

    counted.reach = 2
    frame = np.zeros((1, 60, 60), np.uint8)
    policy = fewpix.load_policy(brightest, outputs="logits", input_shape=frame.shape)
    Defended(policy, counted, 0).bind(frame)(fewpix.PixelSpace(shape=frame.shape).sample(np.random.default_rng(0), 300))
    assert sum(filtered) < 300 * frame.size / 8


class Still(exact.Drift):
    """Every game shows one frame, again and again, and the first action pays."""

    def step(self, action):
        return self.look(), float(action == 0), False, False, {}

    def look(self):
        return np.zeros(exact.SHAPE, np.uint8)


def test_a_recurring_frame_gets_fresh_noise_at_every_step():
    game = {"environment": Still, "defence": scrambled, "max_steps": 100, "trigger": "always", "budget": 1}
    first, second = (fewpix.attack_game(Coin(), **game) for _ in range(2))
    assert 35 < first.clean_return < 65 and 35 < first.attacked_return < 65
    np.testing.assert_array_equal(first.attacked_scores, second.attacked_scores)


def test_noise_has_its_deviation_and_is_drawn_anew_for_every_answer():
    grey = np.full(exact.SHAPE, 100, np.uint8)
    noisy = Noise(sigma=5)(np.full((4, 84, 84), 100, np.uint8), rng=np.random.default_rng(0))
    assert (noisy.mean(), noisy.std()) == pytest.approx((100, 5), abs=0.1)
    first, second = (Defended(exact.Counter(), Noise(), 0).bind(grey)(np.zeros((3, 1, 3), int)) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert len(np.unique(first, axis=0)) == 3


def test_a_random_victim_is_judged_on_a_fresh_draw(tmp_path):
    settings = DRIFT | {"policies": Coin(), "defence": scrambled, "max_steps": 100, "episodes": 1}
    run = fewpix.Comparison(**settings, initializers="random", trigger="always", frames=100).run(tmp_path, **QUICK)
    assert run.searches.queries.max() < 30  # every search met a lucky draw
    assert 0.3 < run.rows[0]["success_rate"] == run.rows[0]["flip_rate"] < 0.7


def test_the_clean_game_is_defended_too_and_a_changed_defence_is_noticed(tmp_path):
    run = fewpix.Attack(**DRIFT, defence=blank).run(tmp_path / "run", **QUICK)
    assert set(run.clean_game(0, 0).actions) == {2}  # the bias alone decides
    assert run.rows[0]["attacked_return"] == run.rows[0]["clean_return"]
    assert any("behind the defence blank" in note for note in run.notes)
    assert untimed(fewpix.resume(run.path, defence=blank, trust_code=True, **QUICK).rows) == untimed(run.rows)
    with pytest.raises(fewpix.FewpixError, match="defence"):
        fewpix.resume(run.path, defence="median", trust_code=True, **QUICK)


def test_a_defended_game_is_not_taken_from_the_cache_of_the_undefended_one(tmp_path):
    runs = [
        fewpix.Attack(episodes=1, max_steps=8, max_attacks=0, defence=own).run(tmp_path / str(i), **QUICK)
        for i, own in enumerate([None, "bit-depth(bits=2)", "bit-depth(bits=3)"])
    ]
    assert len({run.clean.mean_entropy[0] for run in runs}) == 3


@pytest.mark.parametrize(
    ("defence", "complaint"),
    [("median(size=4)", "must be odd"), ("blur", "Unknown defence"), (lambda frame: frame / 255, "must return uint8")],
)
def test_a_wrong_defence_is_refused_before_the_run(defence, complaint, tmp_path):
    with pytest.raises(fewpix.FewpixError, match=complaint):
        toys.attack(defence=defence).run(tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()


class Traffic(exact.Drift):
    """Three channels that grow brighter at each step. With `order` (0, 1, 2) or its reverse they are a stack."""

    observation_space = gymnasium.spaces.Box(0, 255, (3, 4, 4), np.uint8)

    def __init__(self, order):
        self.order = order

    def look(self):
        newest = self.steps + np.array(self.order)
        return np.broadcast_to(newest[:, None, None], (3, 4, 4)).astype(np.uint8)


@pytest.mark.parametrize("game", [None, "Pong"])
@pytest.mark.parametrize(("order", "coloured"), [((0, 1, 2), False), ((2, 1, 0), False), ((90, 30, 0), True)])
def test_the_environment_decides_on_colour_whether_or_not_a_game_is_named(order, coloured, game, tmp_path):
    own = {"policies": "py:tests.filters.test_defences:channel_means", "environment": lambda: Traffic(order)}
    own |= {"assume": {"outputs": "logits", "input_shape": (3, 4, 4)}, "game": game, "episodes": 1, "max_steps": 3}
    run = fewpix.Attack(**own, budget=2).run(tmp_path, **QUICK)
    assert run.policies[0].coloured_pixels == coloured
    again = fewpix.extend(run.path, environment=own["environment"], pixels=2, trust_code=True, **QUICK)
    assert again.policies[0].coloured_pixels == coloured and not any("corrected" in note for note in again.notes)


def channel_means(frames):
    return frames.mean(axis=(2, 3))
