"""What against_commit.py runs in each install. It uses only what every release has.

It prints the names of its jobs. Then, for each line with a policy's number and a job, it prints the processor seconds
of one of that job's items.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import ale_py
import numpy as np

import fewpix

STEPS = 600


def jobs(policy: Any, frames: Any) -> dict[str, tuple[Callable[[], object], int]]:
    """Each with the number of items that it does."""
    oracles, in_a_row = [policy.bind(frame) for frame in frames], fewpix.play_frames(policy, STEPS)
    ale = ale_py.ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(str(ale_py.roms.get_rom_path(policy.game.lower())))
    actions = [ale.getMinimalActionSet()[policy.bind(frame).clean.argmax()] for frame in in_a_row]

    def emulate() -> None:
        ale.reset_game()
        for action in actions:
            for _ in range(4):
                ale.act(action)
            if ale.game_over():
                ale.reset_game()

    def bind(stack: Any) -> None:
        for frame in stack:
            policy.bind(frame)

    def queries(pixels: int, batch: int) -> tuple[Callable[[], object], int]:
        count = max(batch, 200)
        batches = np.split(fewpix.PixelSpace(pixels=pixels).sample(np.random.default_rng(0), count), count // batch)
        return lambda: [oracle(asked) for oracle in oracles for asked in batches], count * len(frames)

    return {
        **{f"a query, n={n}, batch of {batch}": queries(n, batch) for batch in (1, 1000) for n in (1, 4)},
        "bind, a game's frames in order": (lambda: bind(in_a_row), len(in_a_row)),
        "bind, frames far apart": (lambda: bind([*frames] * 20), 20 * len(frames)),
        "the bare emulator's four frames": (emulate, len(actions)),
        "a step of a clean game": (lambda: fewpix.play_frames(policy, STEPS), len(in_a_row)),
        "a step of a look-ahead game": (lambda: fewpix.attack_game(policy, trigger="lookahead", max_steps=120), 120),
    }


if __name__ == "__main__":
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    cases = np.load(sys.argv[1])
    by_policy = [jobs(fewpix.load_policy(str(ref)), cases["frames"][i]) for i, ref in enumerate(cases["refs"])]
    print(json.dumps(list(by_policy[0])), flush=True)
    for policy, job in map(json.loads, sys.stdin):
        work, items = by_policy[policy][job]
        began = time.process_time()
        work()
        print((time.process_time() - began) / items, flush=True)
