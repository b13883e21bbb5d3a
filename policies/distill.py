"""The recipe for the bundled policies: small students, from random weights, taught by a trained policy.

    python -m fewpix_policies.distill TEACHER --game Breakout --out breakout.safetensors
    python -m fewpix_policies.distill TEACHER --game Pong --out pong.safetensors --robust-out pong-robust.safetensors

Half of the games are played by the students, so that they learn to recover from their own mistakes. A robust
student starts from the same weights and sees the same batches as the plain one.
"""

import copy
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click
import numpy as np
import torch
from rich.progress import track
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from fewpix import Policy, load_policy
from fewpix.plugin import Atari, Floats, Frames, Start, softmax

GAMES_AT_ONCE = 16  # one batch is learnt per round of 16 new frames
BATCH = 64
MEMORY = 60_000
LEARNING_RATE = 7e-4
GAME_STEPS = 2_500
EXPLORATION = 0.01
EPSILON = 1 / 255
HINGE_WEIGHT = 0.1
HINGE_FLOOR = 1.0


def make_student(channels: int, actions: int) -> nn.Sequential:
    """The Nature network at half the width."""
    student = nn.Sequential(
        *(
            nn.Conv2d(channels, 16, 8, 4),
            nn.ReLU(),
            nn.Conv2d(16, 32, 4, 2),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3),
            nn.ReLU(),
        ),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 256), nn.ReLU(), nn.Linear(256, actions)),
    )
    for layer in list(student)[:-1]:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return student


def worst_margins(student: nn.Sequential, inputs: torch.Tensor, actions: torch.Tensor, epsilon: float) -> torch.Tensor:
    """Upper bounds `[B, A]` on `logit[a] - logit[action]` within an L-infinity ball, by interval propagation."""
    low, high = (inputs - epsilon).clamp(min=0), (inputs + epsilon).clamp(max=1)
    *body, head = student
    for layer in body:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            centre, spread = layer((high + low) / 2), (high - low) / 2
            if isinstance(layer, nn.Conv2d):
                spread = functional.conv2d(spread, layer.weight.abs(), None, layer.stride)
            else:
                spread = functional.linear(spread, layer.weight.abs())
            low, high = centre - spread, centre + spread
        else:
            low, high = layer(low), layer(high)
    assert isinstance(head, nn.Linear)
    weight, bias = head.weight - head.weight[actions, None], head.bias - head.bias[actions, None]
    return (weight.clamp(min=0) @ high[..., None] + weight.clamp(max=0) @ low[..., None])[..., 0] + bias


def hinge(student: nn.Sequential, inputs: torch.Tensor, actions: torch.Tensor, epsilon: float) -> torch.Tensor:
    """SA-DQN's state-adversarial regulariser: how far the best rival action can get ahead, floored."""
    margins = worst_margins(student, inputs, actions, epsilon).scatter(1, actions[:, None], -torch.inf)
    return margins.amax(dim=1).clamp(min=-HINGE_FLOOR).mean()


def _inputs(frames: Frames) -> torch.Tensor:
    return torch.from_numpy(frames).contiguous(memory_format=torch.channels_last) / 255


def _lessons(
    teacher: Policy, students: list[nn.Sequential], rng: np.random.Generator
) -> Iterator[tuple[Frames, Floats]]:
    """Rounds of frames from games in progress, with the teacher's probabilities."""
    atari = Atari(game=str(teacher.game), preprocessing=teacher.preprocessing, actions=teacher.info.actions)
    games = [atari.make(Start(noops=int(rng.integers(1, 31)))) for _ in range(GAMES_AT_ONCE)]
    frames = np.stack([game.reset()[0] for game in games])
    steps_left = rng.integers(1, GAME_STEPS, GAMES_AT_ONCE)  # staggered, so that all stages of a game mix
    while True:
        taught = teacher(frames)
        yield frames, taught
        playing = taught.copy()
        for student, own in zip(students, np.array_split(range(GAMES_AT_ONCE // 2), len(students)), strict=True):
            with torch.no_grad():
                playing[own] = softmax(student(_inputs(frames[own])).numpy())
        actions = rng.multinomial(1, (1 - EXPLORATION) * playing + EXPLORATION / playing.shape[1]).argmax(axis=1)
        steps_left -= 1
        for i, game in enumerate(games):
            frames[i], _, over, cut, _ = game.step(actions[i])
            if over or cut or steps_left[i] == 0:
                frames[i], steps_left[i] = game.reset()[0], GAME_STEPS


def distill(teacher: Policy, *, frames: int, robust: bool, seed: int) -> list[nn.Sequential]:
    """The plain student and, if asked for, its robust twin."""
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        students = [make_student(teacher.info.input_shape[0], teacher.info.actions)]
    students += [copy.deepcopy(students[0])] * robust
    adam = torch.optim.Adam(nn.ModuleList(students).parameters(), LEARNING_RATE, fused=True)
    size = min(MEMORY, frames)
    seen = np.zeros((size, *teacher.info.input_shape), np.uint8)
    taught = np.zeros((size, teacher.info.actions), np.float32)
    rounds, lessons = frames // GAMES_AT_ONCE, _lessons(teacher, students, rng)
    for done in track(range(rounds), description="Distilling"):
        slots = (done * GAMES_AT_ONCE + np.arange(GAMES_AT_ONCE)) % size
        seen[slots], taught[slots] = next(lessons)
        batch = rng.integers(0, min(size, (done + 1) * GAMES_AT_ONCE), BATCH)
        inputs, targets, progress = _inputs(seen[batch]), torch.from_numpy(taught[batch]), done / rounds
        logits = [student(inputs) for student in students]
        loss = torch.stack([functional.cross_entropy(scores, targets) for scores in logits]).sum()
        if robust and progress > 0.2:  # the ball grows slowly, or the loose early bounds flatten the network
            epsilon = EPSILON * min(1, (progress - 0.2) / 0.5) ** 2
            loss = loss + HINGE_WEIGHT * hinge(students[1], inputs, logits[1].argmax(dim=1), epsilon)
        adam.param_groups[0]["lr"] = LEARNING_RATE * min(1, (1 - progress) / 0.3)
        adam.zero_grad()
        loss.backward()
        adam.step()
    return students


def save(student: nn.Sequential, teacher: Policy, path: Path) -> None:
    """Write a student, with everything that `load_policy` would otherwise have to assume."""
    described = asdict(teacher.preprocessing) | {
        "game": teacher.game,
        "teacher_sha256": teacher.info.sha256,
        "outputs": "logits",
        "activation": "relu",
        "strides": (4, 2, 1),
        "padding": (0, 0, 0),
        "input_shape": teacher.info.input_shape,
        "scale": 1 / 255,
    }
    tensors = {name: tensor.contiguous() for name, tensor in student.state_dict().items()}
    save_file(tensors, path, metadata={"fewpix": json.dumps(described)})


@click.command(help=__doc__)
@click.argument("teacher")
@click.option("--game", required=True)
@click.option("--out", type=click.Path(path_type=Path), required=True)
@click.option("--robust-out", type=click.Path(path_type=Path), help="Also train a robust twin.")
@click.option("--frames", type=click.IntRange(GAMES_AT_ONCE), default=240_000, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(teacher: str, game: str, out: Path, robust_out: Path | None, frames: int, seed: int) -> None:
    torch.set_num_threads(1)
    policy = load_policy(teacher, game=game)
    students = distill(policy, frames=frames, robust=robust_out is not None, seed=seed)
    for student, path in zip(students, filter(None, (out, robust_out)), strict=True):
        save(student, policy, path)


if __name__ == "__main__":
    main()
