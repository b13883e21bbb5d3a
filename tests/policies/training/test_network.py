import numpy as np
import pytest
import torch

import fewpix
from fewpix_policies.distill import student_margins
from fewpix_policies.training.network import LAYERS, QNetwork, hinge, make_network, write_agent

SHAPE = (4, 84, 84)


@pytest.fixture
def network():
    torch.manual_seed(0)
    network = QNetwork(SHAPE, 6, mean=40.0, deviation=55.0)
    torch.nn.init.normal_(network.head.weight, std=0.05)
    return network


def margins(scores, actions):
    return scores - scores.gather(1, actions[:, None])


def test_the_head_is_dueling(network, frames):
    frames = torch.tensor(frames)
    outputs = network.head(network.middle(network.first((frames - 40.0) / 55)))
    value, advantages = outputs[:, :1], outputs[:, 1:]
    assert torch.allclose(network(frames), value + advantages - advantages.mean(dim=1, keepdim=True), atol=1e-5)


def test_the_exported_file_gives_the_trained_q_values(network, frames, tmp_path):
    path, how = tmp_path / "agent.safetensors", fewpix.Preprocessing(action_set="first")
    write_agent(network.plain().state_dict(), path, SHAPE, how, {"game": "BankHeist", "outputs": "q-values", **LAYERS})
    policy = fewpix.load_policy(path)
    assert (policy.game, policy.preprocessing, policy.info.assumed) == ("BankHeist", how, {})
    expected = network(torch.tensor(frames)).softmax(dim=1).detach()
    np.testing.assert_allclose(policy(frames), expected, atol=2e-4)


def test_a_q_network_takes_over_the_function_of_a_plain_one(network, frames):
    other = QNetwork(SHAPE, 6, mean=90.0, deviation=20.0)
    other.load_plain(network.plain())
    assert torch.allclose(other(torch.tensor(frames)), network(torch.tensor(frames)), atol=1e-4)


def test_a_q_networks_bounds_hold_against_the_gradient_and_are_tight_at_zero(network, frames):
    inputs = torch.tensor(frames).float().requires_grad_()
    features, values = network.features(torch.tensor(frames)), network.plain()(inputs / 255)
    actions = values.argmax(dim=1)
    assert torch.allclose(network.margins(features, actions, 0), margins(values, actions), atol=1e-4)
    (gradient,) = torch.autograd.grad(margins(values, actions).sum(), inputs)
    attacked = network.plain()((inputs + gradient.sign()) / 255)
    assert (network.margins(features, actions, 1) >= margins(attacked, actions) - 1e-4).all()


def test_a_q_networks_bounds_are_a_students_away_from_black_and_white(network, frames):
    frames, actions = torch.tensor(frames).clamp(1, 254), torch.arange(len(frames)) % 6
    expected = student_margins(network.plain(), frames / 255, actions, 1 / 255)
    assert torch.allclose(network.margins(network.features(frames), actions, 1), expected, rtol=1e-3, atol=1e-3)


def test_a_students_bounds_hold_and_are_tight_at_zero(frames):
    torch.manual_seed(0)
    student, inputs = make_network(SHAPE, 6), torch.tensor(frames) / 255
    actions = student(inputs).argmax(dim=1)
    assert torch.allclose(student_margins(student, inputs, actions, 0), margins(student(inputs), actions), atol=1e-5)
    noisy = (inputs + torch.randn_like(inputs).sign() / 255).clamp(0, 1)
    assert (student_margins(student, inputs, actions, 1 / 255) >= margins(student(noisy), actions) - 1e-6).all()


def test_the_hinge_takes_the_best_rival_and_is_floored():
    bounds = torch.tensor([[0.0, 0.5, -3.0], [-4.0, 0.0, -2.0]])
    assert hinge(bounds, torch.tensor([0, 1]), lead=1) == (0.5 - 1) / 2
