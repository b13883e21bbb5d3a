"""The repair filter and `harden`, against a search through every patch."""

import itertools
import json
import pickle
import shutil
from functools import partial

import gymnasium
import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner
from numpy.lib.stride_tricks import sliding_window_view

import fewpix
from fewpix.cli import main
from fewpix.experiments.audit import units
from fewpix.filters.patches import Census
from fewpix.filters.repair import Repaired, serialised
from fewpix.games.base import Start
from fewpix.games.environments import environment_for
from fewpix.games.starts import mostly_repeats
from tests import toys
from tests.experiments import audits
from tests.toys import QUICK, untimed

SMALL = {"steps": 400, "episodes": 1, "max_steps": 200, "workers": 1}
PONG = {"policies": "bundled:pong", "episodes": 1, "max_steps": 4}
RUNS = {
    "attack": partial(fewpix.Attack, max_attacks=0),
    "comparison": partial(fewpix.Comparison, optimizers="random", initializers="random", frames=1, budget=1),
    "audit": fewpix.Audit,
}


@pytest.fixture(scope="module")
def hardened(tmp_path_factory):
    return fewpix.harden("bundled:pong", tmp_path_factory.mktemp("a, b (c)") / "My Pong.safetensors", **SMALL)


def patches_of(screen):
    return sliding_window_view(np.pad(screen, 2), (5, 5)).reshape(-1, 5, 5)


def by_hand(known, screen):
    repaired = []
    for patch in patches_of(screen):
        distances = (known != patch).sum(axis=(1, 2))
        neighbours = np.sort(np.delete(patch[1:4, 1:4], 4))
        clamped = patch[2, 2].clip(neighbours[1], neighbours[-2])
        repaired.append(known[distances.argmin(), 2, 2] if distances.min() <= 4 else clamped)
    return np.reshape(repaired, screen.shape)


@pytest.mark.parametrize("seed", range(6))
def test_frames_and_queries_are_those_of_a_search_through_every_patch(seed):
    rng = np.random.default_rng(seed)
    shape = (3, *rng.integers(1, 15, 2))
    screens = (rng.integers(1, 3, (30, *shape[1:])) * 100 * (rng.random((30, *shape[1:])) < 0.15)).astype(np.uint8)
    census = Census(shape[1:])
    for screen in screens[:25]:
        census.add(screen)
    known = census.commonest()
    assert sorted(map(bytes, known)) == sorted(
        {bytes(patch) for screen in screens[:25] for patch in patches_of(screen)}
    )
    repair = fewpix.Repair(known, {"input_shape": shape}, str(seed), "toy")
    np.testing.assert_array_equal(repair(screens[:3]), screens[:3])
    for frame in screens[24:27], screens[[28, 28, 29]]:
        passed = repair.passing(frame, repair(frame))
        for channels, pixels in ("all", 1), ("newest", 1), ("all", min(5, frame[0].size)):
            space = fewpix.PixelSpace(pixels=pixels, shape=shape, channels=channels)
            candidates = space.sample(rng, 4)
            candidates[:2, :, 2] = [[0], [100]]
            expected = [[by_hand(known, screen) for screen in painted] for painted in space.apply(frame, candidates)]
            np.testing.assert_array_equal(passed(space.edits(frame, candidates)).apply(repair(frame)), expected)
            np.testing.assert_array_equal(repair(space.apply(frame, candidates)), expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_nearest_patch_and_the_rivals_are_found_among_many_that_differ_only_in_their_greys(seed):
    rng = np.random.default_rng(seed)
    greys = rng.choice(256, 12, replace=False).astype(np.uint8)
    originals = rng.choice(greys, (3, 5, 5), p=[0.67, *[0.03] * 11])

    def varied(count, share):
        shape = count, 5, 5
        return np.where(rng.random(shape) < share, rng.choice(greys, shape), rng.choice(originals, count))

    known = varied(2000, 0.2)
    repair = fewpix.Repair(known, {"input_shape": (1, 5, 5)}, f"greys {seed}", "toy")
    distances = set()
    for patch in varied(400, 0.15):
        apart = (known != patch).sum(axis=(1, 2))
        if apart.min() <= 4:
            distances.add(apart.min())
            assert repair(patch[None])[0, 2, 2] == known[apart.argmin(), 2, 2]
    assert distances == {0, 1, 2, 3, 4}
    for patch, differing in zip(varied(60, 0.15), itertools.cycle(range(10)), strict=False):
        contrast = np.abs(known[:, 2, 2].astype(int) - patch[2, 2])
        near = np.flatnonzero(((known != patch).sum(axis=(1, 2)) <= differing) & (contrast > 0))
        expected = known[near[np.argsort(-contrast[near], kind="stable")[:8]]]
        np.testing.assert_array_equal(repair.rivals(patch, differing, 8), expected)


@pytest.mark.parametrize("seed", range(4))
def test_every_pixel_and_many_groups_come_through_as_when_the_whole_frame_is_repaired(seed):
    rng = np.random.default_rng(seed)
    screens = (rng.integers(1, 3, (300, 8, 8)) * 100 * (rng.random((300, 8, 8)) < 0.08)).astype(np.uint8)
    census = Census((8, 8))
    for screen in screens[1:]:
        census.add(screen)
    repair, frame = fewpix.Repair(census.commonest(), {"input_shape": (3, 8, 8)}, f"all {seed}", "toy"), screens[:3]
    singles = np.argwhere(np.ones((8, 8, 4)))[:, None] * (1, 1, 50)
    for candidates in singles, *(singles[rng.integers(len(singles), size=(500, n)), 0] for n in (2, 4, 6)):
        space = fewpix.PixelSpace(pixels=candidates.shape[1], shape=frame.shape)
        passed = repair.passing(frame, repair(frame))(space.edits(frame, candidates)).apply(repair(frame))
        np.testing.assert_array_equal(passed, repair(space.apply(frame, candidates)))
        assert 0 < (passed != repair(frame)).any(axis=(1, 2, 3)).mean() < 1


def test_it_restores_painted_frames_of_another_game_and_the_agent_answers_as_before(hardened):
    policy, repair = fewpix.load_policy("bundled:pong"), fewpix.load_defence(hardened.path)
    frame, space = fewpix.play_frames(policy, 40, seed=5)[-1], fewpix.PixelSpace()
    candidates = space.sample(np.random.default_rng(0), 100, extreme=True)
    painted = space.apply(frame, candidates)
    repaired = repair(painted)
    assert (repaired == repair(frame)).all(axis=(1, 2, 3)).mean() > 0.9
    np.testing.assert_allclose(Repaired(policy, repair).bind(frame)(candidates), policy(repaired), atol=1e-4)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(repair))(painted), repaired)
    assert len(hardened.clean_returns) == len(hardened.defended_returns) == 1


def test_it_is_deployed_as_a_function_or_a_wrapper_in_any_usual_layout(hardened):
    repair = fewpix.load_defence(hardened.path)
    frames = np.random.default_rng(0).integers(0, 256, (2, 4, 84, 84), np.uint8)
    expected = np.array([repair(frame) for frame in frames])
    assert (expected != frames).any()
    np.testing.assert_array_equal(repair(frames[..., None]), expected[..., None])
    np.testing.assert_array_equal(repair(frames.transpose(0, 2, 3, 1)), expected.transpose(0, 2, 3, 1))
    env = environment_for(fewpix.load_policy("bundled:pong")).make(Start())
    painted = gymnasium.wrappers.TransformObservation(env, lambda _: frames[0], env.observation_space)
    with repair.wrap(painted) as wrapped:
        np.testing.assert_array_equal(wrapped.reset()[0], expected[0])
        np.testing.assert_array_equal(wrapped.step(0)[0], expected[0])
    for wrong in frames / 255, frames[0, 0]:
        with pytest.raises(fewpix.FewpixError, match="after the screens are stacked"):
            repair(wrong)


def test_the_command_gives_one_filter_with_any_workers_and_overwrites_nothing(hardened, tmp_path):
    def run(out, *more):
        small = ["--steps", "400", "--episodes", "1", "--max-steps", "200", "--workers", "2"]
        return CliRunner().invoke(main, ["harden", "--policy", "bundled:pong", *small, "--out", str(out), *more])

    again = run(tmp_path / "new" / "again.safetensors", "--json")
    assert json.loads(again.stdout)["defended_returns"] == list(hardened.defended_returns)
    assert (tmp_path / "new" / "again.safetensors").read_bytes() == hardened.path.read_bytes()
    assert "exists already" in run(hardened.path).stderr
    assert "must end in .safetensors" in run(tmp_path / "pong.pt").stderr
    assert "one policy" in run(tmp_path / "two.safetensors", "--policy", "bundled:breakout").stderr


def test_a_run_knows_the_file_by_its_hash(hardened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(hardened.path, "copy.safetensors")
    first = fewpix.Attack(**PONG, defence="copy.safetensors", budget=5).run(tmp_path / "first", **QUICK)
    second = fewpix.Attack(**PONG, defence=hardened.path, budget=5, pixels=2).run(tmp_path / "second", **QUICK)
    assert len(fewpix.merge([first.path, second.path], tmp_path / "merged", report=False).rows) == 2
    monkeypatch.chdir(first.path)
    assert untimed(fewpix.resume(first.path, **QUICK).rows) == untimed(first.rows)
    (tmp_path / "copy.safetensors").unlink()
    fewpix.harden("bundled:pong", tmp_path / "copy.safetensors", steps=5, episodes=1, max_steps=5, workers=1)
    with pytest.raises(fewpix.FewpixError, match="defence"):
        fewpix.extend(first.path, episodes=2, **QUICK)


def test_an_audit_gives_its_patches_to_the_attack_that_can_use_them(hardened, tmp_path, monkeypatch):
    from fewpix_optimizers import mimic

    audits.only(monkeypatch, "mimic")
    monkeypatch.setattr(units, "random_scores", lambda *_: [-21.0])
    mimic._rivals.cache_clear()
    run = fewpix.Audit(**PONG | {"episodes": 2}, sample=True, defence=str(hardened.path), pixels=1).run(
        tmp_path, **QUICK
    )
    assert run.rows[0]["defence"] == "My Pong.safetensors"
    assert mimic._rivals.cache_info().misses


def test_an_audit_keeps_the_filter_that_it_began_with(hardened, tmp_path, monkeypatch):
    audits.only(monkeypatch, "mimic")
    monkeypatch.setattr(units, "random_scores", lambda *_: [-21.0])
    file, play = shutil.copy(hardened.path, tmp_path / "filter.safetensors"), units.unattacked_game

    def spoiling(*arguments):
        file.write_bytes(b"something else")
        return play(*arguments)

    monkeypatch.setattr(units, "unattacked_game", spoiling)
    run = fewpix.Audit(**PONG | {"episodes": 2}, sample=True, defence=file, pixels=1).run(tmp_path / "run", **QUICK)
    assert file.read_bytes() == b"something else"
    assert run.games.score.count() == 4


@pytest.mark.parametrize("kind", [*RUNS, "extended"])
def test_no_run_tests_a_filter_on_a_game_that_it_was_trained_on(hardened, kind, tmp_path, monkeypatch):
    audits.only(monkeypatch, "confident", budget=1)
    settings = PONG | {"max_steps": 20, "pixels": 1}
    repair = fewpix.load_defence(hardened.path)
    assert set(repair.trained_on[:, 0]) == {0, 1}
    bare = fewpix.Audit(**settings).run(tmp_path / "bare", **QUICK)
    trained_on, file = [np.arange(5), bare.clean_game(0, 0).fingerprint], tmp_path / "seen.safetensors"
    file.write_bytes(serialised(repair.patches, trained_on, bare.policies[0]))
    if kind == "extended":
        run = fewpix.extend(bare.path, defence=file, **QUICK)
    else:
        run = RUNS[kind](**settings, defence=file).run(tmp_path / "run", **QUICK)
    assert run.rows and not run.missing
    assert not mostly_repeats(run.clean_game(0, 0).fingerprint, trained_on)


def test_mimic_forges_a_known_patch_that_the_frame_does_not_show():
    from fewpix_optimizers.mimic import Mimic

    frame = np.zeros((2, 24, 24), np.uint8)
    frame[1, 8:16, 8:16] = 200
    decoy = np.zeros((24, 24), np.uint8)
    decoy[5, 5:8] = 31, 57, 93
    census = Census((24, 24))
    for screen in (*frame, decoy):
        census.add(screen)

    def logits(frames):
        return np.column_stack([np.ones(len(frames)), 2.0 * (frames == 57).any(axis=(1, 2, 3))])

    policy = fewpix.load_policy(logits, outputs="logits", input_shape=frame.shape)
    purpose = json.loads(json.dumps(fewpix.filters.repair._purpose(policy.info)))
    repair = fewpix.Repair(census.commonest(), purpose, "decoy", "toy")
    for optimizer, fooled in (Mimic(repair), True), ("mimic", False), ("recall", False):
        assert fewpix.attack_frame(policy, frame, pixels=2, optimizer=optimizer, defence=repair).success == fooled


def test_it_serves_a_users_own_environment(tmp_path):
    own = toys.settings(steps=30, episodes=2, max_steps=9)
    made = fewpix.harden(own.pop("policies"), tmp_path / "own.safetensors", workers=1, **own)
    run = fewpix.Attack(**toys.settings(defence=made.path)).run(tmp_path / "run", **QUICK)
    assert made.patches and run.rows[0]["episodes"]


def test_a_file_for_other_frames_or_of_another_kind_is_refused(hardened, tmp_path):
    def attack(defence, **more):
        fewpix.Attack(**PONG | more, defence=defence).run(tmp_path / "run", **QUICK)

    with pytest.raises(fewpix.FewpixError, match="game=Pong, but bundled:breakout has game=Breakout"):
        attack(hardened.path, policies="bundled:breakout")
    with pytest.raises(fewpix.FewpixError, match="max_pool=True"):
        attack(hardened.path, assume={"max_pool": False})
    file = tmp_path / "other.safetensors"
    with pytest.raises(fewpix.FewpixError, match="no defence file"):
        attack(file)
    purpose = {"fewpix-repair-1": '{"input_shape": [4, 84, 84]}'}
    for content in (
        pickle.dumps(print),
        hardened.path.read_bytes()[:-9],
        safetensors.numpy.save({"weight": np.zeros(3)}),
        safetensors.numpy.save({"patches": np.zeros((2, 3, 3), np.uint8)}, purpose),
        safetensors.numpy.save({"patches": np.zeros((2, 5, 5), np.uint8)}, {"fewpix-repair-1": "[]"}),
    ):
        file.write_bytes(content)
        with pytest.raises(fewpix.FewpixError, match="is no filter that"):
            attack(file)
    assert not (tmp_path / "run").exists()
