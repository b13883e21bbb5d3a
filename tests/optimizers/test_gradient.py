"""The white-box optimizer and its gradients, against brute force and finite differences."""

from typing import ClassVar

import numpy as np
import pytest
import torch

import fewpix
from fewpix import FewpixError, PixelSpace
from fewpix.attackers.gradients import gradient
from tests import toys
from tests.policies.architectures import enliven
from tests.policies.test_recurrent import FRAMES, SHAPE, Agent
from tests.release import toys as exact
from tests.toys import QUICK

FRAME = np.random.default_rng(1).integers(60, 200, SHAPE, dtype=np.uint8)


class Linear(torch.nn.Module):
    """Every input sways the logits a little, and action 0 leads by `lead`."""

    def __init__(self, shape=SHAPE, lead=50.0):
        super().__init__()
        self.weights = torch.randn(int(np.prod(shape)), 3, generator=torch.Generator().manual_seed(0)) / 4
        self.bias = torch.tensor([lead, 0, -lead])

    def forward(self, frames):
        return (frames.flatten(1) - 0.5) @ self.weights + self.bias


def linear(shape=SHAPE, lead=9.0, **assume):
    return fewpix.load_policy(Linear(shape, lead), outputs="logits", input_shape=shape, **assume)


def second_over_first(clean, perturbed):
    return np.log(perturbed[:, 1] / perturbed[:, 0]), perturbed[:, 1] > perturbed[:, 0]


def test_the_gradient_of_a_painted_frame_and_a_state_is_that_of_finite_differences():
    policy = fewpix.load_policy(enliven(Agent("GRUCell")), outputs="logits", input_shape=SHAPE)
    space, state = PixelSpace(shape=SHAPE), policy.next_state(FRAMES[0], None)
    weights, pixels = np.array([1, -2, 0, 0.5]), np.array([[2, 3, 250], [7, 7, 5]])
    painted = FRAME.copy()
    painted[:, 2, 3], painted[:, 7, 7] = 250, 5
    expected = np.zeros(SHAPE)
    for where in np.ndindex(SHAPE):
        for sign in (1, -1):
            moved = painted.copy()
            moved[where] = int(moved[where]) + sign
            expected[where] += sign / 2 * weights @ np.log(policy.bind(moved, state=state).clean)
    close = pytest.approx(expected, abs=0.01 * np.abs(expected).max())
    assert gradient(policy, space, FRAME, state, weights, pixels) == close
    assert gradient(policy, space, FRAME, None, weights, pixels) != close
    assert gradient(policy, space, FRAME, state, weights, pixels[:0]) != close


@pytest.mark.parametrize(
    "rules",
    [{}, {"region": "3:9,4:"}, {"patch": 3}, {"amplitude": 20}, {"channels": "newest"}, {"paint": "add"}],
    ids=str,
)
def test_on_a_linear_policy_the_first_candidate_is_the_best_of_all(rules):
    policy = linear()
    best = fewpix.vulnerability_map(policy, FRAME, objective=second_over_first, **rules).values
    result = fewpix.attack_frame(policy, FRAME, optimizer="gradient", objective=second_over_first, budget=2, **rules)
    assert (result.queries, result.gradients) == (2, 1)
    assert result.value == pytest.approx(np.nanmax(best), abs=1e-4)


def test_it_finds_the_best_pure_colour():
    shape = (3, 12, 12)
    policy, frame = linear(shape, colour=True), np.full(shape, 128, np.uint8)
    result = fewpix.attack_frame(policy, frame, optimizer="gradient", objective=second_over_first, budget=2)
    slopes = (Linear(shape).weights @ torch.tensor([-1.0, 1, 0])).reshape(shape).numpy()
    row, column = np.unravel_index(np.abs(slopes).sum(axis=0).argmax(), shape[1:])
    assert result.candidate[0, :2].tolist() == [row, column]
    assert np.array_equal(np.sign(result.changes[0]), np.sign(slopes[:, row, column]))


def test_several_pixels_are_the_best_several():
    slopes = (Linear().weights @ torch.tensor([-1.0, 1, 0])).reshape(SHAPE).numpy()
    effects = np.max([(slopes * (value - FRAME.astype(int))).sum(axis=0) for value in (0, 255)], axis=0)
    options = {"optimizer": "gradient", "objective": second_over_first, "pixels": 3, "budget": 30}
    rows, columns, _ = fewpix.attack_frame(linear(), FRAME, **options).candidate.T
    assert set(rows * SHAPE[2] + columns) == set(np.argsort(-effects, axis=None)[:3])


def test_it_heads_for_the_action_that_the_objective_wants():
    policy = linear(lead=0.0)
    for action in set(range(3)) - {policy.bind(FRAME).clean.argmax()}:
        result = fewpix.attack_frame(
            policy, FRAME, optimizer="gradient", objective=f"target(action={action})", pixels=20
        )
        assert (result.action, result.queries) == (action, 2)


class Remembering(Agent):
    def forward(self, frames, state):
        return super().forward(frames[..., :12], state)


class Recording(toys.Sampler):
    """Keeps the slopes of the first action on each frame."""

    needs_gradients = True
    slopes: ClassVar[list] = []

    def start(self, problem, starts):
        super().start(problem, starts)
        self.slopes.append((problem.frame, problem.gradient(np.eye(3)[0], [])))


def test_in_a_game_the_gradient_is_taken_in_the_state_that_the_agent_is_in():
    agent = enliven(Remembering("GRUCell"))
    agent.actor[-1] = torch.nn.Linear(9, 3)
    policy = fewpix.load_policy(agent, outputs="logits", input_shape=exact.SHAPE)
    options = {"optimizer": Recording(), "init": "random", "trigger": "always", "budget": 2, "max_steps": 2}
    game = fewpix.attack_game(policy, environment=exact.Drift, **options)
    (first, _), (second, slopes) = Recording.slopes
    _, state = agent(torch.tensor(game.searches[0].space.apply(first, game.searches[0].candidate[None])) / 255, None)
    inputs = torch.tensor(second[None], dtype=torch.float32, requires_grad=True)
    agent(inputs / 255, state)[0].log_softmax(dim=1)[0, 0].backward()
    assert slopes == pytest.approx(inputs.grad[0].numpy(), abs=1e-3 * np.abs(slopes).max())


class Peeking(toys.Sampler):
    def ask(self):
        self.problem.gradient(np.ones(3), [])
        return super().ask()


class Declared(Peeking):
    needs_gradients = True


def test_only_a_declared_optimizer_gets_gradients_and_it_pays_for_them():
    with pytest.raises(FewpixError, match="needs_gradients"):
        fewpix.attack_frame(linear(), FRAME, optimizer=Peeking())
    result = fewpix.attack_frame(linear(), FRAME, optimizer=Declared(), budget=11)
    assert (result.queries, result.gradients, len(result.evaluations)) == (11, 2, 9)


class Detached(Linear):
    def forward(self, frames):
        return torch.tensor(super().forward(frames).tolist())


@pytest.mark.parametrize(
    ("make", "options", "complaint"),
    [
        (exact.Counter, {}, "needs gradients, and counter"),
        (lambda: fewpix.load_policy(Detached(), outputs="logits", input_shape=SHAPE), {}, "Remove no_grad"),
        (linear, {"feedback": "action"}, "reveal more than the action"),
        (linear, {"defence": "median"}, "a filter passes on no gradients"),
    ],
)
def test_it_is_refused_where_there_are_no_gradients(make, options, complaint):
    policy = make()
    with pytest.raises(FewpixError, match=complaint):
        fewpix.attack_frame(policy, np.zeros(policy.info.input_shape, np.uint8), optimizer="gradient", **options)


@pytest.mark.parametrize("make", [toys.comparison, toys.attack])
def test_it_stands_beside_the_ranking(make, tmp_path):
    run = make(optimizers="gradient,ga,random", pixels="1,2").run(tmp_path, **QUICK)
    ranks = {(row["optimizer"], row["pixels"]): (row["access"], row["rank"]) for row in run.rows}
    assert [row["optimizer"] for row in run.rows[-2:]] == ["gradient"] * 2
    for pixels in (1, 2):
        assert ranks["gradient", pixels] == ("white-box", None)
        assert {ranks["ga", pixels], ranks["random", pixels]} == {("black-box", 1), ("black-box", 2)}
    assert set(run.searches.optimizer[run.searches.gradients > 0]) == {"gradient"}


def test_with_a_surrogate_the_victim_needs_no_gradients(tmp_path):
    victim = fewpix.load_policy(lambda frames: toys.load()(frames), outputs="probabilities", input_shape=toys.SHAPE)
    settings = {"environment": toys.Catch, "optimizers": "gradient", "initializers": "random", "episodes": 2}
    direct = fewpix.Comparison(policies=toys.load(), **settings).run(tmp_path / "direct", **QUICK)
    via = fewpix.Comparison(policies=victim, surrogates=toys.load(), **settings).run(tmp_path / "via", **QUICK)
    assert via.searches.success.all()
    assert via.searches.queries.tolist() == direct.searches.queries.tolist()
    with pytest.raises(FewpixError, match="needs gradients"):
        fewpix.Comparison(policies=toys.load(), surrogates=[toys.load(), victim], **settings).run(tmp_path / "no")
    assert not (tmp_path / "no").exists()
