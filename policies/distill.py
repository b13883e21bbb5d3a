"""Distillation: small students, from random weights, taught by a trained policy.

    python -m fewpix_policies.distill TEACHER --game Breakout --out breakout.safetensors
    python -m fewpix_policies.distill TEACHER --game Pong --out pong.safetensors --robust-out pong-robust.safetensors
    python -m fewpix_policies.distill TEACHER --game Breakout --out impala.safetensors --impala

Half of the games are played by the students, so that they learn to recover from their own mistakes. A robust
student starts from the same weights and sees the same batches as the plain one.

The bundled agents' teachers are `zoo:breakout-ppo` and `zoo:pong-ppo`. The IMPALA agent learns in bfloat16, which is
slow on a processor that lacks it, and is written in half precision.
"""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import numpy as np
import torch
from torch import nn
from torch.nn import functional
from tqdm import trange

from fewpix import FewpixError, Policy, load_policy
from fewpix.plugin import Atari, Floats, Frames, Start, softmax

from .training.impala import ImpalaStudent
from .training.network import LAYERS, hinge, make_network, propagate, worst_margins, write_agent

GAMES_AT_ONCE = 16  # one batch is learnt per round of 16 new frames
BATCH = 64
MEMORY = 60_000
LEARNING_RATE = 7e-4
IMPALA_WARM_UP = 200  # batches over which its learning rate rises
GAME_STEPS = 2_500
EXPLORATION = 0.01
EPSILON = 1 / 255
HINGE_WEIGHT = 0.1
HINGE_LEAD = 1.0


def student_margins(student: nn.Module, inputs: torch.Tensor, actions: torch.Tensor, epsilon: float) -> torch.Tensor:
    """Upper bounds `[B, A]` on `logit[a] - logit[action]` within an L-infinity ball."""
    *body, head = student.children()
    assert isinstance(head, nn.Linear)
    low, high = propagate(body, (inputs - epsilon).clamp(min=0), (inputs + epsilon).clamp(max=1))
    return worst_margins(head.weight, head.bias, low, high, actions)


def _inputs(frames: Frames) -> torch.Tensor:
    return torch.from_numpy(frames).contiguous(memory_format=torch.channels_last) / 255


def _lessons(
    teacher: Policy, students: Sequence[nn.Module], rng: np.random.Generator
) -> Iterator[tuple[Frames, Floats]]:
    """Yield batches of frames from games in progress, with the teacher's probabilities."""
    atari = Atari(game=str(teacher.game), preprocessing=teacher.preprocessing, actions=teacher.info.actions)
    games = [atari.make(Start(noops=int(rng.integers(1, 31)))) for _ in range(GAMES_AT_ONCE)]
    frames = np.stack([game.reset()[0] for game in games])
    steps_left = rng.integers(1, GAME_STEPS, GAMES_AT_ONCE)  # staggered, so that all stages of a game mix
    while True:
        taught = teacher(frames)
        yield frames, taught
        playing = taught.copy()
        for student, played in zip(students, np.array_split(range(GAMES_AT_ONCE // 2), len(students)), strict=True):
            with torch.no_grad():
                playing[played] = softmax(student(_inputs(frames[played])).numpy())
        actions = rng.multinomial(1, (1 - EXPLORATION) * playing + EXPLORATION / playing.shape[1]).argmax(axis=1)
        steps_left -= 1
        for i, game in enumerate(games):
            frames[i], _, over, cut, _ = game.step(actions[i])
            if over or cut or steps_left[i] == 0:
                frames[i], steps_left[i] = game.reset()[0], GAME_STEPS


def distill(teacher: Policy, *, frames: int, robust: bool, seed: int, impala: bool = False) -> list[nn.Module]:
    """Train a student on the teacher's probabilities and, with `robust`, a second one with the hinge regulariser."""
    if robust and impala:
        raise FewpixError("The hinge's bounds need a plain chain of layers, so an IMPALA student has no robust twin.")
    rng = np.random.default_rng(seed)
    make_student, warm_up = (ImpalaStudent, IMPALA_WARM_UP) if impala else (make_network, 1)
    with torch.random.fork_rng(devices=[]):  # the default would start CUDA on every GPU
        torch.default_generator.manual_seed(seed)
        students: list[nn.Module] = [make_student(teacher.info.input_shape, teacher.info.actions)]
    if robust:
        students.append(copy.deepcopy(students[0]))
    adam = torch.optim.Adam(nn.ModuleList(students).parameters(), LEARNING_RATE, fused=True)
    size = min(MEMORY, frames)
    seen = np.zeros((size, *teacher.info.input_shape), np.uint8)
    taught = np.zeros((size, teacher.info.actions), np.float32)
    rounds = frames // GAMES_AT_ONCE
    lessons = _lessons(teacher, students, rng)
    for done in trange(rounds, desc="Distilling", disable=None):
        slots = (done * GAMES_AT_ONCE + np.arange(GAMES_AT_ONCE)) % size
        seen[slots], taught[slots] = next(lessons)
        batch = rng.integers(0, min(size, (done + 1) * GAMES_AT_ONCE), BATCH)
        inputs = _inputs(seen[batch])
        targets = torch.from_numpy(taught[batch])
        progress = done / rounds
        logits = [student(inputs) for student in students]
        loss = torch.stack([functional.cross_entropy(scores, targets) for scores in logits]).sum()
        if robust and progress > 0.2:  # the ball grows slowly, or the loose early bounds flatten the network
            epsilon = EPSILON * min(1, (progress - 0.2) / 0.5) ** 2
            greedy = logits[1].argmax(dim=1)
            margins = student_margins(students[1], inputs, greedy, epsilon)
            loss = loss + HINGE_WEIGHT * hinge(margins, greedy, HINGE_LEAD)
        adam.param_groups[0]["lr"] = LEARNING_RATE * min(1, (1 - progress) / 0.3, (done + 1) / warm_up)
        adam.zero_grad()
        loss.backward()
        adam.step()
    return students


def save(student: nn.Module, teacher: Policy, path: Path) -> None:
    """Write a student, with everything that `load_policy` would otherwise have to assume."""
    facts: dict[str, object] = {"game": teacher.game, "teacher_sha256": teacher.info.sha256, "outputs": "logits"}
    if isinstance(student, ImpalaStudent):
        tensors = {name: tensor.half() for name, tensor in student.plain_weights().items()}
        facts |= {"topology": "impala", "activation": "relu"}
    else:
        tensors = student.state_dict()
        facts |= LAYERS
    write_agent(tensors, path, teacher.info.input_shape, teacher.preprocessing, facts)


@click.command(help=__doc__)
@click.argument("teacher")
@click.option("--game", required=True)
@click.option("--out", type=click.Path(path_type=Path), required=True)
@click.option("--robust-out", type=click.Path(path_type=Path), help="Also train a robust twin.")
@click.option("--impala", is_flag=True, help="Train an IMPALA-CNN, and write it in half precision.")
@click.option("--frames", type=click.IntRange(GAMES_AT_ONCE), default=240_000, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(teacher: str, game: str, out: Path, robust_out: Path | None, impala: bool, frames: int, seed: int) -> None:
    torch.set_num_threads(1)
    policy = load_policy(teacher, game=game)
    students = distill(policy, frames=frames, robust=robust_out is not None, seed=seed, impala=impala)
    for student, path in zip(students, filter(None, (out, robust_out)), strict=True):
        save(student, policy, path)


if __name__ == "__main__":
    main()
