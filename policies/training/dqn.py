"""Double DQN (van Hasselt et al., 2016) and, with the hinge regulariser, SA-DDQN (Zhang et al., 2020)."""

import copy
import math
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np
import torch
from torch.nn import functional

from fewpix import FewpixError
from fewpix.plugin import Ints, check_flag, check_number

from .games import Environment, Teacher, TrainingGame, draw_start
from .network import QNetwork, hinge
from .replay import Batch, Replay

FIRST_RADIUS = 1e-4  # at one grey level, a plain agent's interval bounds are thousands of times its Q-values

_Number = TypeVar("_Number", int, float)
LEAST_DEVIATION = 16.0  # grey levels; a game may open on a blank screen
LARGEST_GRADIENT = 10.0


def _setting(default: _Number, meaning: str, low: float = 0, high: float = math.inf) -> _Number:
    return field(default=default, metadata={"help": meaning, "range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides a run's weights, besides the game, the teacher and the run that it starts from."""

    steps: int = _setting(300_000, "Agent steps, over all games.", 1)
    seed: int = _setting(0, "Seeds the first weights, the starts, exploration and the batches.")
    games: int = _setting(16, "Games played at once. One batch is learnt after one step of each.", 1)
    batch: int = _setting(64, "Steps in a batch.", 1)
    memory: int = _setting(200_000, "Frames in the replay memory, at 7 kB each.", 1)
    warm_up: int = _setting(4_000, "Frames in the memory before the first batch.")
    horizon: int = _setting(5, "Rewards that are summed before the target network's value is added.", 1)
    discount: float = _setting(0.99, "The discount per step.", 0, 1)
    target_period: int = _setting(100, "Batches between copies to the target network.", 1)
    learning_rate: float = _setting(3e-4, "Adam's learning rate.")
    anneal_steps: int = _setting(0, "Over this many last steps, the learning rate falls to zero.")
    exploration: float = _setting(0.01, "The final share of random actions.", 0, 1)
    explore_steps: int = _setting(40_000, "Over this many first steps, the share of random actions falls from 1.")
    teacher_steps: int = _setting(100_000, "Over this many first steps, the teacher's share of new games falls to 0.")
    teacher_exploration: float = _setting(0.2, "The learner's share of the actions in the teacher's games.", 0, 1)
    hinge_weight: float = _setting(0.0, "The weight of the state-adversarial hinge. Above 0, the agent is an SA-DDQN.")
    hinge_lead: float = _setting(0.5, "The lead of the best action, in Q, at which the hinge is content.", 1e-3)
    hinge_steps: int = _setting(60_000, "Over this many first steps, the hinge's radius grows to 1/255.")
    bfloat16: bool = field(default=False, metadata={"help": "Compute in bfloat16: faster, if the processor has it."})

    def __post_init__(self) -> None:
        check_flag("bfloat16", self.bfloat16)
        for setting in fields(self):
            if setting.type is not bool:
                low, high = setting.metadata["range"]
                check_number(setting.name, getattr(self, setting.name), low, high, whole=setting.type is int)
        least = self.games * (self.horizon + 16)  # each game's ring must hold a stack and a return
        if self.memory < least:
            raise FewpixError(f"memory must be at least {least} for {self.games} games, not {self.memory}.")

    def learning_rate_at(self, step: int) -> float:
        """Adam's learning rate at this step."""
        return self.learning_rate * _ramp(max(0, self.steps - step), self.anneal_steps)

    def exploration_at(self, step: int) -> float:
        """The probability that the learner acts at random."""
        return max(self.exploration, 1 - _ramp(step, self.explore_steps))

    def guidance_at(self, step: int) -> float:
        """The probability that a new game is the teacher's."""
        return 1 - _ramp(step, self.teacher_steps)

    def radius_at(self, step: int) -> float:
        """The hinge's radius in grey levels. It grows geometrically, or the loose early bounds flatten the network."""
        return FIRST_RADIUS ** (1 - _ramp(step, self.hinge_steps))


def _ramp(step: int, length: int) -> float:
    return 1.0 if step >= length else step / length


class Trainer:
    """A Double DQN trainer that alternates one step in every game with one batch of learning.

    Attributes:
        step: agent steps so far.
        scores: the step at which each of the learner's own games ended, and its unclipped score.
    """

    def __init__(self, environment: Environment, recipe: Recipe, teacher: Teacher | None = None) -> None:
        self.environment, self.recipe, self.teacher = environment, recipe, teacher
        self.rng = np.random.default_rng(recipe.seed)
        self.step = 0
        self.scores: list[tuple[int, float]] = []
        self.games = [self._new_game() for _ in range(recipe.games)]
        frames = np.stack([game.frame for game in self.games])
        shape, actions = self.games[0].frame.shape, len(environment.action_names)
        mean, deviation = float(frames.mean().round()), max(float(frames.std()), LEAST_DEVIATION)
        with torch.random.fork_rng(devices=[]):  # the default would start CUDA on every GPU
            torch.default_generator.manual_seed(recipe.seed)
            self.network = QNetwork(shape, actions, mean, deviation, bfloat16=recipe.bfloat16)
        self.target = copy.deepcopy(self.network)
        self.adam = torch.optim.Adam(self.network.parameters(), eps=1e-5, fused=True)
        self.replay = Replay(recipe.games, recipe.memory, shape, horizon=recipe.horizon, discount=recipe.discount)

    def advance(self) -> None:
        """Take one step in every game, and learn from one batch."""
        self._play()
        self.step += self.recipe.games
        if self.replay.written.sum() >= self.recipe.warm_up and self.replay.priorities.any():
            self._learn(self.replay.sample(self.recipe.batch, self.rng))
        if self.step % (self.recipe.games * self.recipe.target_period) == 0:
            self.target.load_state_dict(self.network.state_dict())

    def _new_game(self) -> TrainingGame:
        guided = self.rng.random() < self.recipe.guidance_at(self.step)
        return TrainingGame(self.environment, draw_start(self.rng), self.teacher if guided else None)

    def _play(self) -> None:
        frames = np.stack([game.frame for game in self.games])
        with torch.no_grad():
            actions = self.network(torch.from_numpy(frames)).argmax(dim=1).numpy()
        at_random = self.rng.random(len(actions)) < self.recipe.exploration_at(self.step)
        actions[at_random] = self.rng.integers(len(self.environment.action_names), size=at_random.sum())
        self._guide(actions)
        rewards, ends = zip(*map(TrainingGame.step, self.games, actions.tolist()), strict=True)
        self.replay.add(frames, actions, np.array(rewards), list(ends))
        for i, game in enumerate(self.games):
            if game.over:
                if not game.guided:
                    self.scores.append((self.step, game.score))
                self.games[i] = self._new_game()

    def _guide(self, actions: Ints) -> None:
        """Substitute the teacher's actions in its games. The teacher only explores: no loss imitates it."""
        share = 1 - self.recipe.teacher_exploration
        guided = [i for i, game in enumerate(self.games) if game.guided and self.rng.random() < share]
        if self.teacher and guided:
            frames = np.stack([self.games[i].teacher_frame for i in guided])
            actions[guided] = self.teacher.choose(frames, self.environment.action_names)

    def _learn(self, batch: Batch) -> None:
        with torch.no_grad():
            best = self.network(batch.later).argmax(dim=1, keepdim=True)
            targets = batch.returns + batch.discounts * self.target(batch.later).gather(1, best)[:, 0]
        features = self.network.features(batch.frames)
        values = self.network.values(features)
        taken = values.gather(1, batch.actions[:, None])[:, 0]
        loss = (batch.weights * functional.huber_loss(taken, targets, reduction="none")).mean()
        if self.recipe.hinge_weight:
            loss = loss + self._regulariser(batch.frames, features, values)
        self.adam.param_groups[0]["lr"] = self.recipe.learning_rate_at(self.step)
        self.adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), LARGEST_GRADIENT)
        self.adam.step()
        self.replay.prioritise(batch.places, (targets - taken).detach().double().numpy())

    def _regulariser(self, frames: torch.Tensor, features: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Asks that the target network's greedy action lead, on the clean frame and all over the ball around it.

        The hinge on the ball is least for a network that ignores the frame. The smooth hinge on the clean frame keeps
        it from becoming one. The bounds are costly, so they take half of the batch.
        """
        lead = self.recipe.hinge_lead
        half = (len(frames) + 1) // 2
        with torch.no_grad():
            greedy = self.target(frames).argmax(dim=1)
        clean = lead * functional.cross_entropy(values / lead, greedy)
        margins = self.network.margins(features[:half], greedy[:half], self.recipe.radius_at(self.step))
        return clean + self.recipe.hinge_weight * hinge(margins, greedy[:half], lead)

    def state_dict(self) -> dict[str, Any]:
        """Return the tensors and plain values from which training resumes exactly."""
        return {
            "step": self.step,
            "scores": self.scores,
            "rng": self.rng.bit_generator.state,
            "games": [game.state_dict() for game in self.games],
            "network": self.network.state_dict(),
            "target": self.target.state_dict(),
            "adam": self.adam.state_dict(),
            "replay": self.replay.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume a run from the result of `state_dict`."""
        self._load_learnt(state)
        self.step, self.scores, self.rng.bit_generator.state = state["step"], state["scores"], state["rng"]
        self.games = [TrainingGame.restore(game, self.environment, self.teacher) for game in state["games"]]

    def start_from(self, state: dict[str, Any]) -> None:
        """Begin with another run's networks, optimizer and memory, but with new games and schedules."""
        self._load_learnt(state)
        self.replay.end_games()

    def start_from_agent(self, plain: torch.nn.Sequential) -> None:
        """Begin with a finished agent's weights, and an empty memory."""
        self.network.load_plain(plain)
        self.target.load_state_dict(self.network.state_dict())

    def _load_learnt(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.target.load_state_dict(state["target"])
        self.adam.load_state_dict(state["adam"])
        self.replay.load_state_dict(state["replay"])
