import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fewpix
from fewpix import PixelSpace, PolicyInfo
from fewpix.arrays import softmax
from fewpix_policies import operations as ops
from fewpix_policies.dense import DeviceOracle
from fewpix_policies.graph import ACTIVATIONS, Graph
from fewpix_policies.incremental.oracle import IncrementalOracle
from fewpix_policies.network_policy import NetworkPolicy
from fewpix_policies.zoo import agents
from tests import toys

PUBLIC = [f"{game}-{kind}" for game in ("breakout", "pong", "qbert", "seaquest") for kind in ("a2c", "ppo", "acktr")]
PUBLIC += ["spaceinvaders-a2c", "spaceinvaders-ppo", "pong-ddqn", "pong-a2c-advtrained", "pong-ppo-advtrained"]

threats = st.fixed_dictionaries(
    {"paint": st.sampled_from(["replace", "add"]), "channels": st.sampled_from(["all", "newest"])}
)


def awkward(space, rng, count=7):
    """Random candidates, some with pixels in the corners, at one position, or side by side."""
    candidates = space.sample(rng, count)
    candidates[0, :, :2] = rng.integers(0, 2, (space.pixels, 2)) * space.high[:2]
    candidates[1, :, :2] = candidates[1, 0, :2]
    candidates[2, :, :2] = np.minimum(candidates[2, 0, :2] + rng.integers(0, 3, (space.pixels, 2)), space.high[:2])
    candidates[3, :, 2] = rng.choice([0, 255], space.pixels)
    return candidates


def agrees(policy, frame, pixels, threat, rng):
    space = PixelSpace(pixels=pixels, shape=frame.shape, **threat)
    oracle, candidates = policy.bind(frame, space=space), awkward(space, rng)
    assert isinstance(oracle, IncrementalOracle)
    assert oracle.clean == pytest.approx(policy(frame[None])[0], abs=1e-5)
    assert oracle(candidates) == pytest.approx(policy(space.apply(frame, candidates)), abs=1e-4)


@pytest.mark.parametrize("name", PUBLIC)
def test_public_policies_reproduce_the_reference_and_bind_agrees(checkpoints, name):
    policy, reference = fewpix.load_policy(checkpoints / agents()[name].file), np.load(checkpoints / "reference.npz")
    frames = reference[f"{name}/frames"]
    assert policy(frames) == pytest.approx(softmax(reference[f"{name}/logits"]), abs=1e-5)

    @given(st.integers(0, 7), st.integers(1, 10), threats, st.integers(0, 999))
    def check(index, pixels, threat, seed):
        agrees(policy, frames[index], pixels, threat, np.random.default_rng(seed))

    check()


def random_policy(rng, activations=ACTIVATIONS):
    """A chain of any geometry, which may end in two streams and atoms."""
    shape = (int(rng.integers(1, 5)), int(rng.integers(14, 30)), int(rng.integers(14, 30)))

    def weights(*size):
        weight = rng.normal(0, 2 / np.sqrt(np.prod(size[1:])), size)
        return weight.astype(np.float32), rng.normal(0, 0.3, size[0]).astype(np.float32)

    def stream(x, outputs):
        for width in rng.choice([5, 64, 150], rng.integers(0, 3)):
            x = ops.function(ops.dense(x, *weights(width, x.size)), rng.choice(activations))
        return ops.dense(x, *weights(outputs, x.size))

    x = ops.source("frame", shape)
    for _ in range(rng.integers(1, 4)):
        kernel = tuple(np.minimum(rng.integers(1, 6, 2), x.shape[1:]).tolist())
        window = ops.Window(kernel, tuple(rng.integers(1, 4, 2).tolist()), tuple(rng.integers(0, 3, 4).tolist()))
        x = ops.conv(x, *weights(rng.choice([3, 16, 40, 70]), x.shape[0], *kernel), window)
        x = ops.function(x, rng.choice(activations))
    x = ops.reshape(x, -1)
    if rng.random() < 0.3:
        atoms = ops.along(ops.combine("add", ops.reshape(stream(x, 35), 5, 7), stream(x, 7)), "softmax", [-1])
        scores = ops.along(ops.affine(atoms, np.linspace(-3, 3, 7)), "sum", [-1])
    else:
        scores = stream(x, 5)
    info = PolicyInfo(name="random", format="", input_shape=shape, actions=5)
    return NetworkPolicy(info, Graph(scores, None, 1 / 255))


@given(st.integers(0, 9999), st.integers(1, 10), threats)
def test_bind_agrees_on_any_stack_of_layers(seed, pixels, threat):
    rng = np.random.default_rng(seed)
    policy = random_policy(rng)
    agrees(policy, rng.integers(0, 256, policy.info.input_shape, dtype=np.uint8), pixels, threat, rng)


@given(st.integers(0, 9999))
def test_an_answer_does_not_depend_on_the_frames_bound_before_or_after(seed):
    rng = np.random.default_rng(seed)
    policy = random_policy(rng)
    space = PixelSpace(pixels=2, shape=policy.info.input_shape)
    frames = [np.zeros(space.shape, np.uint8)]
    for share in rng.choice([0, 0.001, 0.01, 1], 5):
        levels = rng.integers(0, 256, space.shape, dtype=np.uint8) * (rng.random(space.shape) < 0.7)
        frames.append(np.where(rng.random(space.shape) < share, levels, frames[-1]))
    oracles, candidates = [policy.bind(frame) for frame in frames], awkward(space, rng)
    for frame, oracle in zip(frames, oracles, strict=True):
        alone = NetworkPolicy(policy.info, policy.graph).bind(frame)
        assert oracle.clean == pytest.approx(policy(frame[None])[0], abs=1e-5)
        assert np.array_equal(oracle.clean, alone.clean)
        assert np.array_equal(oracle(candidates), alone(candidates))


@pytest.mark.parametrize("pixels", [1, 4])
def test_an_answer_does_not_depend_on_its_batch(breakout, frames, pixels):
    oracle, candidates = breakout.bind(frames[3]), PixelSpace(pixels=pixels).sample(np.random.default_rng(0), 203)
    together = oracle(candidates)
    breakout.bind(frames[0])(candidates)  # oracles share scratch memory
    for size in (1, 2, 3, 10):
        assert np.array_equal(np.concatenate([oracle(candidates[i : i + size]) for i in range(0, 203, size)]), together)
    assert oracle(candidates[:0]).shape == (0, 4)


def test_a_candidate_that_changes_nothing_gives_exactly_the_clean_answer(breakout, frames):
    oracle = breakout.bind(frames[0], space=PixelSpace(paint="add"))
    assert np.array_equal(oracle([[[40, 40, 0]]])[0], oracle.clean)


def test_many_pixels_go_to_the_dense_network(breakout, frames):
    assert [breakout.oracle_kind(pixels) for pixels in (1, 1000, 4000)] == ["incremental", "incremental", "dense"]
    space, oracle = PixelSpace(pixels=4000), breakout.bind(frames[0])
    candidates = space.sample(np.random.default_rng(0), 3)
    assert np.array_equal(oracle(candidates), breakout(space.apply(frames[0], candidates)))
    assert oracle.multiply_adds == 0


@given(st.integers(1, 5), threats)
def test_painting_on_the_device_is_the_same_painting(breakout, frames, pixels, threat):
    space = PixelSpace(pixels=pixels, **threat)
    candidates = awkward(space, np.random.default_rng(pixels))
    assert np.array_equal(
        DeviceOracle(breakout.dense, frames[0], space)(candidates), breakout(space.apply(frames[0], candidates))
    )


def test_a_missing_device_is_explained(breakout):
    with pytest.raises(fewpix.FewpixError, match="cannot use the device 'cuda:99'"):
        breakout.on("cuda:99")


def test_the_kernel_answers_alike_with_and_without_avx512s_widths(breakout, frames, tmp_path):
    candidates = PixelSpace(pixels=3).sample(np.random.default_rng(0), 21)
    script = (
        "import pickle, sys; from fewpix_policies.incremental import vectors; vectors.AVX512 = not vectors.AVX512\n"
        "policy, frame, candidates = pickle.load(sys.stdin.buffer)\n"
        "pickle.dump(policy.bind(frame)(candidates), sys.stdout.buffer)"
    )
    afresh, given = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, pickle.dumps((breakout, frames[0], candidates))
    answer = subprocess.check_output([sys.executable, "-c", script], input=given, env=afresh, cwd=toys.ROOT)
    assert np.array_equal(pickle.loads(answer), breakout.bind(frames[0])(candidates))


@given(st.integers(0, 9999), threats, st.sampled_from([None, 40]))
def test_following_a_pixels_value_agrees_with_asking_for_each(seed, threat, amplitude):
    rng = np.random.default_rng(seed)
    policy = random_policy(rng, ["relu"])
    space = PixelSpace(shape=policy.info.input_shape, amplitude=amplitude, **threat)
    oracle, candidates = policy.bind(rng.integers(0, 256, space.shape, dtype=np.uint8)), awkward(space, rng, 4)
    candidates = candidates.repeat(256, axis=1)
    candidates[:, :, 2] = np.arange(256)
    assert policy.evaluator.lines is not None
    followed = oracle.answer_levels(space, candidates)
    assert np.abs(followed - oracle.answer(space, candidates.reshape(-1, 1, 3))).max() < 1e-4


@pytest.mark.parametrize("objective", ["discrepancy", "faint"])
def test_the_exact_scan_has_the_answers_of_asking_for_every_value(objective):
    rng = np.random.default_rng(2)
    policy = random_policy(rng, ["relu"])
    frame = rng.integers(0, 256, policy.info.input_shape, dtype=np.uint8)
    quick = fewpix.vulnerability_map(policy, frame, exact=True, objective=objective)
    policy.evaluator.lines = None
    plain = fewpix.vulnerability_map(policy, frame, exact=True, objective=objective)
    assert 0 < plain.success.mean() < 1
    assert np.array_equal(quick.success, plain.success)
    assert np.array_equal(quick.paint, plain.paint)
    assert np.array_equal(quick.values, plain.values)
