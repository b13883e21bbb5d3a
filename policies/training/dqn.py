"""Double DQN (van Hasselt et al., 2016), and with the hinge SA-DDQN (Zhang et al., 2020)."""

import copy
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from fewpix.plugin import Ints

from .bounds import hinge
from .games import Environment, Teacher, TrainingGame, draw_start
from .network import QNetwork
from .recipe import Recipe
from .replay import Batch, Replay

LEAST_DEVIATION = 16.0  # grey levels; a game may open on a blank screen
LARGEST_GRADIENT = 10.0


class Trainer:
    """Plays and learns, a round at a time.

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
        with torch.random.fork_rng():
            torch.manual_seed(recipe.seed)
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
        """Put the teacher's actions in. That is all it does: no loss compares the learner with it."""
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
        lead, half = self.recipe.hinge_lead, (len(frames) + 1) // 2
        with torch.no_grad():
            greedy = self.target(frames).argmax(dim=1)
        clean = lead * functional.cross_entropy(values / lead, greedy)
        margins = self.network.margins(features[:half], greedy[:half], self.recipe.radius_at(self.step))
        return clean + self.recipe.hinge_weight * hinge(margins, greedy[:half], lead)

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values, from which training goes on exactly as it would have."""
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
        """Go on with a run."""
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
