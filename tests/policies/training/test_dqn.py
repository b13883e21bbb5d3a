from dataclasses import dataclass, replace

import gymnasium
import numpy as np
import pytest
import torch

import fewpix
from fewpix_policies.training.command import train
from fewpix_policies.training.dqn import Recipe, Trainer
from fewpix_policies.training.games import Teacher
from fewpix_policies.training.network import write_agent

SHAPE, DOORS, ROOMS = (1, 36, 36), 3, 4
QUICK = Recipe(
    steps=2400,
    games=8,
    batch=16,
    memory=2000,
    warm_up=100,
    horizon=2,
    discount=0.9,
    target_period=20,
    learning_rate=1e-3,
    explore_steps=1200,
)


def room(door, inverted=False):
    frame = np.zeros(SHAPE, np.uint8)
    frame[:, :, 12 * door : 12 * door + 12] = 200
    return 255 - frame if inverted else frame


class Corridor(gymnasium.Env):
    """Each room has one lit door, and a wrong one ends the game. Only the last room pays: random play wins 1 in 81."""

    def __init__(self, inverted):
        self.inverted = inverted

    def reset(self, *, seed=None, options=None):
        self.doors = np.random.default_rng(seed).integers(DOORS, size=ROOMS + 1).tolist()
        return room(self.doors[0], self.inverted), {}

    def step(self, action):
        right = action == self.doors.pop(0)
        won = right and len(self.doors) == 1
        return room(self.doors[0], self.inverted), 10.0 * won, won or not right, False, {}


@dataclass(frozen=True)
class Toy:
    inverted: bool = False
    action_names = ("LEFT", "MIDDLE", "RIGHT")

    def make(self, start):
        return Corridor(self.inverted)


def darkest_door(frames):
    return -frames[:, 0, 0, ::12].astype(float)


def trained(recipe, teacher=None):
    trainer = Trainer(Toy(), recipe, teacher)
    while trainer.step < recipe.steps:
        trainer.advance()
    return trainer


def same_weights(one, other):
    return all(map(torch.equal, one.network.parameters(), other.network.parameters()))


ALL_ROOMS = torch.tensor(np.stack([room(door) for door in range(DOORS)]))


def test_it_learns_a_game_that_pays_only_at_the_end():
    trainer = trained(QUICK)
    scores = [score for _, score in trainer.scores]
    assert np.mean(scores[:50]) < 1
    assert np.mean(scores[-50:]) > 9
    values = trainer.network(ALL_ROOMS)
    assert values.argmax(dim=1).tolist() == [0, 1, 2]
    assert 0.5 < values.max() < 1.1  # a discounted reward of 1, since rewards are clipped


def test_the_hinge_certifies_an_agent_that_plain_training_does_not(tmp_path):
    list(train(Trainer(Toy(), QUICK), tmp_path / "base", {}, save_every=QUICK.steps))
    # Without annealing, the bounds swing about the hinge's edge, and the last batch would decide the test.
    worst, further = {}, replace(QUICK, steps=1600, explore_steps=0, hinge_steps=800, anneal_steps=400)
    for weight in (0.0, 0.1):
        trainer = Trainer(Toy(), replace(further, hinge_weight=weight))
        list(train(trainer, tmp_path / str(weight), {}, save_every=QUICK.steps, start_from=tmp_path / "base"))
        network = trainer.network
        assert network(ALL_ROOMS).argmax(dim=1).tolist() == [0, 1, 2]
        worst[weight] = network.margins(network.features(ALL_ROOMS), torch.arange(DOORS), 1).max()
    assert worst[0.1] == 0 < worst[0.0]  # an action's margin over itself is 0


def test_a_run_may_start_from_an_agents_file(tmp_path):
    path, earlier = tmp_path / "agent.safetensors", trained(replace(QUICK, steps=320))
    write_agent(earlier.network.plain().state_dict(), path, SHAPE, fewpix.Preprocessing(), {})
    trainer = Trainer(Toy(), replace(QUICK, seed=1))
    next(train(trainer, tmp_path / "run", {}, save_every=80, start_from=path))
    assert torch.allclose(trainer.target(ALL_ROOMS), earlier.network(ALL_ROOMS), atol=1e-5)
    path.write_text("no weights")
    with pytest.raises(fewpix.FewpixError, match="no agent of this trainer"):
        next(train(trainer, tmp_path / "other", {}, save_every=80, start_from=path))


def test_a_teacher_that_sees_the_game_its_own_way_fills_the_memory_with_wins():
    policy = fewpix.load_policy(darkest_door, outputs="logits", input_shape=SHAPE)
    recipe = replace(QUICK, steps=320, warm_up=1000, teacher_steps=10**9, teacher_exploration=0)
    trainer = trained(recipe, Teacher(policy, Toy(inverted=True)))
    assert trainer.replay.rewards.sum() == recipe.steps / ROOMS
    assert set(np.unique(trainer.replay.frames)) == {0, 200}  # the learner's view
    assert trainer.scores == []  # which are the learner's own


def test_a_stopped_run_resumes_as_if_it_had_never_stopped(tmp_path):
    teacher = Teacher(fewpix.load_policy(darkest_door, outputs="logits", input_shape=SHAPE), Toy(inverted=True))
    recipe = replace(QUICK, steps=480, teacher_steps=480, anneal_steps=300, hinge_weight=0.01)
    stopped = Trainer(Toy(), recipe, teacher)
    for _ in train(stopped, tmp_path, {}, save_every=200):
        if stopped.step:
            break
    resumed = Trainer(Toy(), recipe, teacher)
    assert [resumed.step for _ in train(resumed, tmp_path, {}, save_every=200)] == [200, 400, 480]
    straight = trained(recipe, teacher)
    assert same_weights(resumed, straight)
    assert resumed.scores == straight.scores
    assert not same_weights(stopped, straight)


def test_a_run_may_grow_but_not_change(tmp_path):
    def steps(folder, start_from=None, game="Toy", **changes):
        trainer = Trainer(Toy(), replace(QUICK, **changes))
        return [trainer.step for _ in train(trainer, folder, {"game": game}, save_every=100, start_from=start_from)]

    assert steps(tmp_path, steps=16) == [0, 16]
    assert steps(tmp_path, steps=32) == [16, 32]
    with pytest.raises(fewpix.FewpixError, match="has seed=0, not 1"):
        steps(tmp_path, seed=1)
    with pytest.raises(fewpix.FewpixError, match="has game=Toy, not Pong"):
        steps(tmp_path / "next", start_from=tmp_path, game="Pong")
    with pytest.raises(fewpix.FewpixError, match="holds no training run"):
        steps(tmp_path / "next", start_from=tmp_path / "missing")
