"""A tiny game, agents, defences and plug-ins for the test of option pairs. The agents note every query in QUERIES."""

import gymnasium
import numpy as np
import torch

import fewpix
from fewpix.policy import Oracle

HEIGHT, WIDTH = 6, 8
BLACK_CORNER = (4, 0)  # of two by two positions, on every frame
QUERIES = []  # for each batch: the agent's name, the frames as they were painted, and its answers
UNFILTERED = []  # what a defence was given since the last batch


class Catch(gymnasium.Env):
    """Six balls fall towards a paddle, in one of so few ways that games repeat. A frame is a stack of two screens."""

    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Box(0, 255, (2, HEIGHT, WIDTH), np.uint8)

    def get_action_meanings(self):
        return ["NOOP", "LEFT", "RIGHT"]

    def reset(self, *, seed=None, options=None):
        layout = np.random.default_rng(seed % 7)
        self.columns, self.sky = layout.integers(3, 7, 7).tolist(), layout.integers(0, 60, (4, WIDTH))
        self.time, self.paddle, self.screen = 0, 4, np.zeros((HEIGHT, WIDTH), np.uint8)
        return self.look(), {}

    def step(self, action):
        self.paddle, reward = min(max(self.paddle + (0, -1, 1)[action], 2), WIDTH - 1), 0.0
        if self.time % 4 == 3:
            reward = 1.0 if self.paddle == self.columns[self.time // 4] else -1.0
        self.time += 1
        return self.look(), reward, self.time == 24, False, {}

    def look(self):
        earlier, self.screen = self.screen, np.zeros((HEIGHT, WIDTH), np.uint8)
        self.screen[:4] = self.sky
        self.screen[self.time % 4, self.columns[self.time // 4]] = self.screen[5, self.paddle] = 255
        return self.channels(earlier)

    def channels(self, earlier):
        return np.stack([earlier, self.screen])


class ColourCatch(Catch):
    observation_space = gymnasium.spaces.Box(0, 255, (3, HEIGHT, WIDTH), np.uint8)

    def channels(self, earlier):
        return np.stack([self.screen // 2, self.screen, self.screen // 3])


class Catcher(fewpix.Policy):
    """Moves towards the ball, a little swayed by every pixel and, if it is recurrent, by the frames before."""

    device = "cpu"

    def __init__(self, name, channels, *, recurrent=False, seed=0):
        shape = (channels, HEIGHT, WIDTH)
        super().__init__(fewpix.PolicyInfo(name=name, format="toy", input_shape=shape, actions=3))
        self.recurrent = recurrent
        self.sway = np.random.default_rng(seed).normal(0, 0.25, (channels * HEIGHT * WIDTH, 3))
        ahead = np.outer([1, 1, 1, 1, 1, -1], np.arange(WIDTH) - 4.0).ravel()
        self.aim = np.outer(ahead, [0, -2, 2])

    def scores(self, frames, convert=np.asarray):
        bright = frames[:, 1].reshape(len(frames), -1) ** 4
        sway = frames.reshape(len(frames), -1) @ convert(self.sway)
        return bright @ convert(self.aim) + sway + convert(np.array([1.0, 0.0, 0.0]))

    def logits(self, frames):
        return self.scores(frames, lambda weights: torch.tensor(weights, dtype=frames.dtype))

    def forward(self, frames, state=None):
        odds = np.exp(self.scores(frames / 255) + (0 if state is None else state))
        return odds / odds.sum(axis=1, keepdims=True)

    def bind(self, frame, *, space=None, state=None):
        return Noting(self, np.asarray(frame), space, state)

    def next_state(self, frame, state):
        if not self.recurrent:
            return None
        return (0.1 * self.scores(frame[None] / 255)[0] + (0 if state is None else state / 2)).astype(np.float32)


class Noting(Oracle):
    def __init__(self, agent, frame, space, state):
        super().__init__(frame, space)
        self.agent, self.state, self._clean = agent, state, agent.forward(frame[None], state)[0]

    def respond(self, edits):
        frames = edits.apply(self.frame)
        answers = self.agent.forward(frames, self.state)
        defended = UNFILTERED and self.agent.info.name == "victim"
        QUERIES.append((self.agent.info.name, np.array(UNFILTERED[-len(frames) :]) if defended else frames, answers))
        UNFILTERED.clear()
        return answers.copy()


GREY, COLOUR, RECURRENT = Catcher("victim", 2), Catcher("victim", 3), Catcher("victim", 2, recurrent=True)
GREY_SURROGATE, COLOUR_SURROGATE = Catcher("surrogate", 2, seed=1), Catcher("surrogate", 3, seed=1)


class Module(torch.nn.Sequential):
    """A network for `weights`. As it is made, it has none."""

    def __init__(self):
        super().__init__(torch.nn.Flatten(), torch.nn.Linear(2 * HEIGHT * WIDTH, 3, bias=False))
        torch.nn.init.zeros_(self[1].weight)


def trained_module():
    module = Module()
    module[1].weight.data[:] = torch.tensor(GREY.sway.T)
    return module


def coarse(frame):
    UNFILTERED.append(frame)
    return frame | 15


def noisy(frame, *, rng):
    UNFILTERED.append(frame)
    return (frame + rng.integers(-25, 26, frame.shape)).clip(0, 255).astype(np.uint8)


def gentle(clean, perturbed, *, changes):
    """A flip counts only if no value moves by more than 220 levels."""
    flipped = perturbed.argmax(axis=1) != clean.argmax()
    return -perturbed[:, clean.argmax()], flipped & (np.abs(changes).max(axis=(1, 2)) <= 220)


class Idle:
    """Paints black on black, or gives up at once on every fourth step."""

    def start(self, problem, starts):
        count = 0 if self.gives_up(problem.step) else problem.budget
        self.candidates = np.tile([*BLACK_CORNER, 0], (count, problem.space.pixels, 1))

    @staticmethod
    def gives_up(step):
        return step % 4 == 3

    def ask(self):
        return self.candidates

    def tell(self, evaluations):
        pass
