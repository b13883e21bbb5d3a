"""GRUs and LSTMs, against torch's own."""

import numpy as np
import pytest
import torch
from torch import nn

import fewpix
from fewpix import FewpixError, PixelSpace
from tests.policies.architectures import enliven
from tests.policies.nets import load

pytestmark = pytest.mark.usefixtures("untrained")
SHAPE = (2, 12, 12)
FRAMES = np.random.default_rng(0).integers(0, 256, (5, *SHAPE), dtype=np.uint8)
MEMORIES = {
    "GRUCell": lambda: nn.GRUCell(75, 7),
    "LSTMCell": lambda: nn.LSTMCell(75, 7),
    "GRU": lambda: nn.GRU(75, 7, 2, bias=False),
    "LSTM": lambda: nn.LSTM(75, 7, 2),
}


class Agent(nn.Module):
    def __init__(self, memory, between=None):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.memory, self.between = nn.Conv2d(2, 3, 3, 2), MEMORIES[memory](), between
        self.critic, self.actor = nn.Linear(7, 1), nn.Sequential(nn.Linear(7, 9), nn.ELU(), nn.Linear(9, 4))

    def forward(self, frames, state):
        features = nn.functional.elu(self.conv(frames))
        features = (self.between(features) if self.between else features).flatten(1)
        if isinstance(self.memory, nn.RNNBase):
            outputs, state = self.memory(features[None], state)
            return self.actor(outputs[0]), state
        state = self.memory(features, None if isinstance(self.memory, nn.GRUCell) and state is None else state[:])
        return self.actor(state[0] if isinstance(state, tuple) else state), state


def assert_follows(policy, agent):
    """Through a game in which every frame is attacked, and the agent remembers the attacked one."""
    space, rng = PixelSpace(pixels=2, shape=SHAPE), np.random.default_rng(0)
    ours, theirs = None, (torch.zeros(1, 7),) * 2 if isinstance(agent.memory, nn.LSTMCell) else None
    for frame in FRAMES:
        candidates = space.sample(rng, 5)
        painted = space.apply(frame, candidates)
        with torch.no_grad():
            answers = [agent(torch.tensor(seen[None]) / 255, theirs) for seen in painted]
        oracle = policy.bind(frame, state=ours)
        expected = np.concatenate([scores.softmax(dim=1) for scores, _ in answers])
        assert oracle(candidates) == pytest.approx(expected, abs=1e-5)
        ours, theirs = policy.next_state(painted[0], ours), answers[0][1]
        assert (ours.dtype, ours.ndim) == (np.float32, 1)
    assert np.abs(policy.bind(frame).clean - oracle.clean).max() > 1e-3  # the state matters


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_saved_recurrent_network(memory, tmp_path):
    agent = enliven(Agent(memory))
    policy = load(agent.state_dict(), tmp_path, strides=2, activation="elu", input_shape=SHAPE)
    assert policy.recurrent
    assert_follows(policy, agent)
    assert_follows(policy.dense, agent)


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize(("between", "oracle"), [(nn.MaxPool2d(3, 1, 1), "incremental"), (nn.Upsample(5), "dense")])
def test_a_live_recurrent_module(memory, between, oracle):
    agent = enliven(Agent(memory, between))
    policy = fewpix.load_policy(agent, outputs="logits", input_shape=SHAPE)
    assert (policy.recurrent, policy.oracle_kind(1)) == (True, oracle)
    assert_follows(policy, agent)


class Forgetful(Agent):
    def forward(self, frames, state):
        scores, state = super().forward(frames, state)
        return scores, state.clamp(-0.1, 0.1)


def test_a_module_may_alter_its_state():
    agent = enliven(Forgetful("GRUCell"))
    policy = fewpix.load_policy(agent, outputs="logits", input_shape=SHAPE)
    assert policy.oracle_kind(1) == "incremental"
    assert_follows(policy, agent)


def test_a_state_means_the_same_to_a_module_and_its_file_and_to_gradients(tmp_path):
    agent = enliven(Agent("LSTM"))
    live = fewpix.load_policy(agent, outputs="logits", input_shape=SHAPE)
    saved = load(agent.state_dict(), tmp_path, strides=2, activation="elu", input_shape=SHAPE)
    state = live.next_state(FRAMES[0], None)
    assert saved.next_state(FRAMES[0], None) == pytest.approx(state, abs=1e-6)
    found = saved.logits(torch.tensor(FRAMES) / 255, state).softmax(dim=1)
    assert found.numpy() == pytest.approx(np.array([live.bind(f, state=state).clean for f in FRAMES]), abs=1e-5)


def test_a_search_holds_the_state_and_answers_do_not_depend_on_their_batch():
    policy = fewpix.load_policy(enliven(Agent("LSTM")), outputs="logits", input_shape=SHAPE)
    state, candidates = policy.next_state(FRAMES[0], None), PixelSpace(shape=SHAPE).sample(np.random.default_rng(0), 70)
    oracle = policy.bind(FRAMES[1], state=state)
    together = oracle(candidates)
    state[:] = 0
    assert np.array_equal(np.concatenate([oracle(candidate[None]) for candidate in candidates]), together)
    assert oracle(candidates[:0]).shape == (0, 4)


def test_wrong_uses_of_a_state_are_refused(breakout, frames):
    policy = fewpix.load_policy(Agent("GRUCell"), outputs="logits", input_shape=SHAPE)
    with pytest.raises(FewpixError, match="must be 7 finite numbers"):
        policy.bind(FRAMES[0], state=np.zeros(8, np.float32))
    with pytest.raises(FewpixError, match="recurrent"):
        fewpix.carlini_wagner(policy, FRAMES)
    with pytest.raises(FewpixError, match="takes no state"):
        breakout.bind(frames[0], state=np.zeros(7, np.float32))
    assert (breakout.recurrent, breakout.next_state(frames[0], None)) == (False, None)
