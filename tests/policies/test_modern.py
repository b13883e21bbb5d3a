"""Today's agents, live and from their files: IMPALA, PQN, distributions, sampled quantiles and continuous actions."""

import gymnasium
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from stable_baselines3 import PPO
from torch import nn
from torch.distributions import Categorical
from torch.nn import functional

import fewpix
from fewpix import FewpixError
from tests.policies.architectures import enliven
from tests.policies.nets import FEATURES, FRAMES, RAW, assert_scores, convolutions, dense, load, named

pytestmark = pytest.mark.usefixtures("untrained")
SCALED = RAW / 255
NAMES = {
    "cleanrl": ("network.{}", "res_block{}", "conv{}", 0, "network.5", "actor"),
    "procgen": ("embedder.block{}", "res{}", "conv{}", 1, "embedder.fc", "fc_policy"),
}


def impala(style, side=84):
    """A narrow IMPALA-CNN's state dict, frames, and its logits for them."""
    stage, block, conv, first, hidden, last = NAMES[style]
    torch.manual_seed(0)
    state, x = {}, SCALED[:, :, :side, :side]

    def through(name, layer, x):
        state.update({f"{name}.{key}": tensor for key, tensor in layer.state_dict().items()})
        return layer(x)

    for i, width in enumerate((3, 5, 5), first):
        name = stage.format(i)
        x = functional.max_pool2d(through(f"{name}.conv", enliven(nn.Conv2d(x.shape[1], width, 3, 1, 1)), x), 3, 2, 1)
        for j in (first, first + 1):
            y = x
            for k in (first, first + 1):
                y = through(f"{name}.{block.format(j)}.{conv.format(k)}", nn.Conv2d(width, width, 3, 1, 1), y.relu())
            x = x + y
    x = through(hidden, enliven(nn.Linear(x[0].numel(), 16)), x.relu().flatten(1)).relu()
    through("critic", nn.Linear(16, 1), x)
    return state, FRAMES[:, :, :side, :side], through(last, enliven(nn.Linear(16, 4)), x)


@pytest.mark.parametrize(("style", "side"), [("cleanrl", 84), ("procgen", 64)])
@pytest.mark.parametrize("save", [torch.save, save_file])
def test_an_impala_state_dict_needs_no_options(style, side, save, tmp_path):
    state, frames, logits = impala(style, side)
    save(state, tmp_path / "agent")
    policy = fewpix.load_policy(tmp_path / "agent")
    assert (policy.info.assumed["topology"], policy.info.outputs, policy.bottleneck) == ("impala", "logits", None)
    assert policy.preprocessing.order == {"cleanrl": "max-resize-grey", "procgen": "max-grey-resize"}[style]
    assert_scores(policy, logits, frames)


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state | {"network.1.res_block0.scale": torch.ones(1)},
        lambda state: {key.replace("network.5", "network.6"): value for key, value in state.items()},  # it may pool
        lambda state: {key: value for key, value in state.items() if not key.startswith("network.2.res_block1")},
    ],
)
def test_what_is_nearly_an_impala_is_refused(change, tmp_path):
    with pytest.raises(FewpixError, match=r"looks residual.*--weights"):
        load(change(impala("cleanrl")[0]), tmp_path)


def test_pqn_from_its_file_and_live(tmp_path):
    first, _, second, _, third, _, flatten = convolutions()
    hidden = [(first, (5, 20, 20)), (second, (6, 9, 9)), (third, (3, 7, 7)), (nn.Linear(FEATURES, 16), 16)]
    layers = [part for layer, shape in hidden for part in (layer, nn.LayerNorm(shape), nn.ReLU())]
    agent = named(network=[*layers[:9], flatten, *layers[9:], nn.Linear(16, 4)])
    for norm in layers[1::3]:
        nn.init.uniform_(norm.weight, 0.5, 1.5)
        nn.init.uniform_(norm.bias, -0.5, 0.5)
    for policy in (load(agent.state_dict(), tmp_path), fewpix.load_policy(agent.network, outputs="q-values")):
        assert "'layer norm 2000' after 'conv 5x8x8/4'" in policy.bottleneck
        assert_scores(policy, agent.network(SCALED))


@pytest.mark.parametrize(
    ("parts", "options"),
    [
        (lambda: {"fc1": nn.Linear(FEATURES, 9), "fc2": nn.Linear(9, 9), "out": nn.Linear(9, 4)}, {}),
        (lambda: {"fc": dense(9), "mlp": [nn.Linear(9, 5), nn.ReLU(), nn.Linear(5, 9)], "out": nn.Linear(9, 4)}, {}),
        (
            lambda: {"more": nn.Conv2d(3, 3, 3, padding=1), "out": nn.Linear(FEATURES, 4)},
            {"strides": (4, 2, 1, 1), "padding": (0, 0, 0, 1)},
        ),
    ],
)
def test_where_a_skip_would_fit_the_chain_must_be_confirmed(parts, options, tmp_path):
    network = named(body=convolutions()[:-2], **parts())
    state, options = dict(network.state_dict()), options | {"activation": "relu"}
    with pytest.raises(FewpixError, match=r"skip connection from .* would fit.*topology=chain.*--weights"):
        load(state, tmp_path, **options)
    x = SCALED
    for name, part in network.items():
        x = x if name == "body" else x.relu()
        x = part(x if name in ("body", "more") else x.flatten(1))
    assert_scores(load(state, tmp_path, topology="chain", **options), x)


class Adding(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def test_a_subclass_of_sequential_may_hide_a_skip(tmp_path):
    block = Adding(nn.Linear(16, 16), nn.ReLU())
    with pytest.raises(FewpixError, match=r"skip connection from '7' to after '9\.0'"):
        load(nn.Sequential(*convolutions(), *dense()[:2], block, nn.Linear(16, 4)), tmp_path)


def test_no_skip_fits_inside_a_sequence(tmp_path):
    network = enliven(nn.Sequential(*convolutions(), *dense(16), nn.ReLU(), nn.Linear(16, 4)))
    assert load(network.state_dict(), tmp_path).info.assumed["topology"] == "chain"
    with pytest.raises(FewpixError, match="topology"):
        load(network.state_dict(), tmp_path, topology="impala")


class Distribution(nn.Module):
    def __init__(self, ending):
        super().__init__()
        self.net, self.ending = enliven(nn.Sequential(*convolutions(), *dense(3 * 11))), ending

    def forward(self, frames):
        return self.ending(self.net(frames).view(-1, 3, 11))


@pytest.mark.parametrize(
    "ending", [lambda x: x.softmax(2), lambda x: x.log_softmax(2), lambda x: (x.softmax(2).transpose(1, 2), 0)]
)
def test_a_module_that_gives_distributions_needs_only_their_support(ending):
    module, support = Distribution(ending), torch.linspace(-2, 8, 11)
    expected = module.net(SCALED).view(-1, 3, 11).softmax(2) @ support
    with pytest.raises(FewpixError, match=r"support=LOW,HIGH,ATOMS.*quantiles=N"):
        fewpix.load_policy(module, outputs="q-values")
    with pytest.raises(FewpixError, match="no single axis of that has 12 atoms"):
        fewpix.load_policy(module, support=(-2, 8, 12))
    told = fewpix.load_policy(module, support=(-2, 8, 11))
    module.register_buffer("support", support)
    for policy in (told, fewpix.load_policy(module)):
        assert policy.oracle_kind(1) == "incremental"
        assert_scores(policy, expected)


class Implicit(nn.Module):
    def __init__(self, draw):
        super().__init__()
        self.body, self.draw = nn.Sequential(*convolutions()), draw
        self.embed, self.head = nn.Linear(8, FEATURES), nn.Sequential(*dense())

    def quantiles(self, frames, fractions):
        cosines = (fractions[:, :, None] * torch.arange(8) * torch.pi).cos()
        return self.head(self.body(frames)[:, None] * self.embed(cosines).relu())

    def forward(self, frames):
        fractions = self.draw(len(frames))
        return self.quantiles(frames, fractions), fractions


@pytest.mark.parametrize("draw", [lambda b: torch.rand(b, 5), lambda b: torch.empty(5 * b).uniform_().view(5, b).T])
def test_sampled_quantiles_are_evenly_spaced(draw):
    module = enliven(Implicit(draw))
    before = torch.get_rng_state()
    policy = fewpix.load_policy(module, quantiles=5)
    assert torch.equal(before, torch.get_rng_state())
    assert (policy.oracle_kind(1), policy.answers_vary) == ("incremental", False)
    assert_scores(policy, module.quantiles(SCALED, torch.tensor([[0.1, 0.3, 0.5, 0.7, 0.9]])).mean(dim=1))


class Agent(nn.Module):
    """It has CleanRL's names and no forward. Unlike CleanRL's, it centres its frames and has a temperature."""

    def __init__(self, distribution=lambda logits: Categorical(logits=logits)):
        super().__init__()
        self.network, self.actor = nn.Sequential(*convolutions(), *dense()[:2]), nn.Linear(16, 4)
        self.distribution = distribution

    def get_action_and_value(self, x, action=None):
        return self.distribution(self.actor(self.network(x / 127.5 - 1)) / 0.5).sample()


def test_an_agent_without_forward_is_run_by_its_own_method():
    agent = enliven(Agent())
    policy, logits = fewpix.load_policy(agent), 2 * agent.actor(agent.network(RAW / 127.5 - 1))
    assert policy.oracle_kind(1) == "incremental"
    assert_scores(policy, logits)
    agent.distribution = lambda logits: Categorical(0.8 * logits.softmax(1) + 0.05)
    assert_scores(fewpix.load_policy(agent), (0.8 * logits.softmax(1) + 0.05).log())


class Remembering(Agent):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(16, 16)

    def logits(self, x, state, done):
        state = [(1 - done).view(1, -1, 1) * part for part in state]
        hidden, state = self.lstm(self.network(x / 127.5 - 1).view(1, state[0].shape[1], 16), state)
        return 2 * self.actor(hidden[0]), state

    def get_action_and_value(self, x, state, done, action=None):
        logits, state = self.logits(x, state, done)
        return Categorical(logits=logits).sample(), state


def test_a_recurrent_agent_without_forward_is_run_by_its_own_method():
    agent = enliven(Remembering())
    policy, ours, theirs = fewpix.load_policy(agent), None, torch.zeros(2, 1, 1, 16)
    assert policy.oracle_kind(1) == "incremental"
    for frame, raw in zip(FRAMES, RAW, strict=True):
        logits, theirs = agent.logits(raw[None], theirs, torch.zeros(1))
        assert policy.bind(frame, state=ours).clean == pytest.approx(logits[0].detach().softmax(0).numpy(), abs=2e-5)
        ours = policy.next_state(frame, ours)


def test_an_agent_without_forward_that_remembers_single_frames():
    agent = nn.Module()
    agent.network, agent.lstm = enliven(nn.Sequential(*convolutions(channels=1))), nn.LSTM(FEATURES, 8)
    agent.actor = enliven(nn.Linear(8, 4))
    hidden, _ = agent.lstm(agent.network(SCALED[:, :1])[None])
    assert_scores(fewpix.load_policy(agent), agent.actor(hidden[0]), FRAMES[:, :1])


class Steering(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (36, 36, 1), np.uint8)
    action_space = gymnasium.spaces.Box(-1, 1, (3,))


def test_continuous_actions_get_one_refusal_and_no_advice(tmp_path):
    model, agent = PPO("CnnPolicy", Steering(), n_steps=64, device="cpu"), Agent()
    agent.actor_logstd = nn.Parameter(torch.zeros(1, 4))
    model.save(tmp_path / "model.zip")
    torch.save(model.policy.state_dict(), tmp_path / "policy.pth")
    torch.save(agent.state_dict(), tmp_path / "agent.pt")
    for source in (model, model.policy, agent, *tmp_path.iterdir()):
        with pytest.raises(FewpixError, match=r"^Cannot use \S+ Its actions are not discrete[^.]*\.$"):
            fewpix.load_policy(source)


def test_buttons_that_are_pressed_independently_are_no_discrete_actions():
    env = Steering()
    env.action_space = gymnasium.spaces.MultiBinary(3)
    with pytest.raises(FewpixError, match="Its actions are not discrete"):
        fewpix.load_policy(PPO("CnnPolicy", env, n_steps=64, device="cpu"))
