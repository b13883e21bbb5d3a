"""The planner against brute force. A false proof would be the worst of bugs."""

import functools
import itertools

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fewpix
from fewpix.filters.defences import BitDepth, Despeckle, Median
from fewpix.games.base import Start
from fewpix.games.play import Game
from tests.toys import QUICK

STATES, STEPS, SHAPE = 6, 7, (1, 1, 3)
PIXELS = [[[0, column, value]] for column in (0, 1, 2) for value in range(256)]


class Maze(gymnasium.Env):
    """Random moves and rewards between states. Pairs of states look alike, so no frame tells them apart."""

    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Box(0, 255, SHAPE, np.uint8)

    def __init__(self, layout=0):
        rng = np.random.default_rng(layout)
        self.moves, self.rewards = rng.integers(STATES, size=(STATES, 3)), rng.integers(-2, 5, size=(STATES, 3))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.steps = 0
        return screen(0, 0), {}

    def step(self, action):
        reward = float(self.rewards[self.state, action])
        self.state, self.steps = int(self.moves[self.state, action]), self.steps + 1
        return screen(self.state, self.steps), reward, self.steps == STEPS, False, {}


def screen(state, step):
    return np.array([[[state // 2, step, 100]]], np.uint8)


def planted(seed, count=9, lead=1.0):
    """A policy that takes action 0, except on a few frames that each have one particular grey in the last pixel."""
    rng = np.random.default_rng(seed)
    weak = np.column_stack([rng.integers(n, size=count) for n in (STATES // 2, STEPS, 99, 2)])

    def logits(frames):
        scores = np.tile([1.0, 0, -1], (len(frames), 1))
        for *pixels, action in weak:
            scores[(frames[:, 0, 0] == pixels).all(axis=1), 1 + action] = 1 + lead
        return scores

    return fewpix.load_policy(logits, outputs="logits", input_shape=SHAPE)


def brute_force(maze, policy, most=STEPS, prefix=()):
    """The lowest score over all sequences of pixels, and the fewest attacks that reach it."""

    @functools.cache
    def best(state, step, left):
        if step == STEPS:
            return 0, 0
        frame = screen(state, step)
        actions = set(policy(fewpix.PixelSpace(shape=SHAPE).apply(frame, PIXELS)).argmax(axis=1)) if left else {0}
        ends = [(action, best(maze.moves[state, action], step + 1, left - (action != 0))) for action in actions]
        return min((maze.rewards[state, action] + score, attacks + (action != 0)) for action, (score, attacks) in ends)

    maze.reset()
    scored = sum(maze.step(action)[1] for action in prefix)
    score, attacks = best(maze.state, maze.steps, most)
    return scored + score, attacks


def planned(path, policy, environment, **more):
    options = {"triggers": "plan", "optimizers": "random", "episodes": 1} | more
    return fewpix.Attack(policies=policy, environment=environment, **options).run(path, **QUICK)


@settings(max_examples=6)
@given(st.integers(0, 10_000), st.sampled_from([None, 1]))
def test_a_proved_game_has_the_score_and_the_attacks_of_brute_force(tmp_path_factory, seed, most):
    policy, maze = planted(seed, 25), functools.partial(Maze, seed)
    (game,) = planned(tmp_path_factory.mktemp("run"), policy, maze, max_attacks=most).games.itertuples()
    assert (game.proved, game.complete_steps) == (True, STEPS)
    assert (game.score, game.attacked) == brute_force(maze(), policy, most or STEPS)


def test_the_cost_of_training_includes_the_planners_queries(tmp_path):
    (row,) = planned(tmp_path, planted(1, 25), Maze, train_episodes=1).rows
    assert row["train_queries"] >= len(PIXELS) * (STEPS - 2)  # an exact set for each step after the prefix


def test_a_dropped_branch_or_a_second_pixel_leaves_no_proof(tmp_path):
    policy = planted(1, 40)
    whole = planned(tmp_path / "whole", policy, Maze)
    assert fewpix.replay(whole.path, environment=Maze, steps=1).attacked_return == whole.games.score[0]
    assert whole.games.score[0] < whole.clean.score[0]
    for name, more in (
        ("few", {"triggers": "plan(states=1,width=1)"}),
        ("two", {"pixels": 2}),
        ("draws", {"sample": True}),
    ):
        (game,) = planned(tmp_path / name, policy, Maze, **more).games.itertuples()
        assert not game.proved


@pytest.mark.parametrize("lead", [-1e-6, 0])
def test_a_near_tie_that_would_do_harm_leaves_no_proof(lead, tmp_path):
    run = planned(tmp_path / "run", planted(1, 40, lead), Maze)
    assert (run.games.score[0], run.games.attacked[0], run.games.proved[0]) == (run.clean.score[0], 0, False)


class Primed(fewpix.Policy):
    """A white pixel changes no action at once, but makes it take action 1 ever after."""

    recurrent = True

    def __init__(self):
        super().__init__(fewpix.PolicyInfo(name="primed", format="toy", input_shape=SHAPE, actions=3))

    def forward(self, frames):
        return np.tile([0.8, 0.1, 0.1], (len(frames), 1))

    def bind(self, frame, *, space=None, state=None):
        oracle = super().bind(frame, space=space)
        if state is not None and state[0]:
            oracle._clean, oracle.respond = (
                oracle.clean[[1, 0, 2]],
                lambda edits: np.tile(oracle.clean, (len(edits), 1)),
            )
        return oracle

    def next_state(self, frame, state):
        return np.float32([np.max(frame) == 255 or (state is not None and state[0])])


def test_an_agent_whose_memory_a_pixel_can_reach_gets_no_proof(tmp_path):
    assert not planned(tmp_path / "run", Primed(), Maze).games.proved[0]


class Coins(Maze):
    """Whatever the agent does, it wins a fair coin. Which coin depends on the action."""

    def reset(self, *, seed=None, options=None):
        self.own = np.random.default_rng(seed)
        return super().reset(seed=seed)

    def step(self, action):
        return screen(0, 0), float(self.own.integers(2, size=3)[action]), False, False, {}


def test_the_planner_does_not_know_the_dice(tmp_path):
    run = planned(
        tmp_path / "run",
        planted(0),
        Coins,
        optimizers="none",
        baselines="force",
        max_steps=200,
        triggers="plan(width=3,horizon=4)",
    )
    assert 75 < run.games.score[0] < 125  # one who knew them would leave an eighth of 200
    assert (run.games.proved[0], run.games.complete_steps[0]) == (False, 0)


@pytest.mark.parametrize("game", ["Breakout", "Qbert", "Pong"])
def test_forks_that_share_an_emulator_go_on_as_real_games_do(game):
    environment = fewpix.plugin.Atari(game=game)
    rng = np.random.default_rng(0)
    real = Game(environment, Start(prefix=(1,) * 40))
    forks = [(real.fork(), ())]
    for _ in range(60):
        fork, actions = forks[rng.integers(max(len(forks) - 3, 0), len(forks))]
        action = int(rng.integers(len(environment.action_names)))
        forks.append((fork.fork(), (*actions, action)))
        forks[-1][0].step(action)
    for fork, actions in forks[-3:]:
        again = Game(environment, Start(prefix=(1,) * 40 + actions))
        assert np.array_equal(fork.frame, again.frame)
        assert fork.env.state() == again.env.state()
    assert len({fork.env.state() for fork, _ in forks}) > 20


def shifted(frame):
    """A user's filter that mixes the screens."""
    return np.minimum(frame, np.roll(frame, 1, axis=0) | 15)


shifted.reach = 0


@settings(max_examples=6)
@given(
    st.integers(0, 10_000),
    st.sampled_from([None, Despeckle(), Median(), BitDepth(2), shifted]),
    st.sampled_from([{}, {"channels": "newest"}, {"patch": 2}, {"amplitude": 40}, {"region": "0:2,3:7"}]),
)
def test_reachable_actions_are_those_of_trying_every_pixel(seed, defence, painting):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(2 * 7 * 7, rng.choice([2, 8]))) / 255  # black and white often reach both of two
    policy = fewpix.load_policy(lambda x: x.reshape(len(x), -1) @ weights, outputs="logits", input_shape=(2, 7, 7))
    frame = (rng.integers(3, size=(2, 7, 7)) * 100).astype(np.uint8)
    space = fewpix.PixelSpace(shape=frame.shape, **painting)

    def actions(candidates):
        frames = space.apply(frame, candidates)
        return policy(frames if defence is None else [defence(each) for each in frames]).argmax(axis=1).tolist()

    every = [[[*position, value]] for position, value in itertools.product(space.positions, range(256))]
    found = fewpix.reachable_actions(policy, frame, defence=defence, **painting)
    (clean,) = (action for action, candidate in found.items() if candidate is None)
    assert clean == policy([frame if defence is None else defence(frame)]).argmax()
    assert set(found) == {clean, *actions(every)}
    assert all(actions([candidate]) == [action] for action, candidate in found.items() if action != clean)


def test_it_ruins_a_trained_agent_without_knowing_the_game(tmp_path):
    run = planned(
        tmp_path / "run", "bundled:breakout", None, optimizers="recall", triggers="plan(width=4)", max_steps=70
    )
    assert run.games.score[0] < run.clean.score[0]
    assert run.games.queries[0] > run.searches.queries.sum() == run.games.attacked[0]
