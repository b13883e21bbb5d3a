"""A step of a clean game against its limit, the bare emulator's four frames."""

import time

import ale_py
import pandas as pd

import fewpix

from .common import SPEED_POLICIES, load, race, show

STEPS = 600


def measure(policy: fewpix.Policy) -> pd.Series:
    """Microseconds per step. The bare emulator is given the agent's actions."""
    frames = fewpix.play_frames(policy, STEPS)
    ale = ale_py.ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(str(ale_py.roms.get_rom_path(str(policy.game).lower())))
    actions = [ale.getMinimalActionSet()[action] for action in policy(frames).argmax(axis=1)]

    def emulate() -> None:
        ale.reset_game()
        for action in actions:
            for _ in range(policy.preprocessing.frame_skip):
                ale.act(action)
            if ale.game_over():
                ale.reset_game()

    jobs = {"a step": lambda: fewpix.play_frames(policy, STEPS), "the bare emulator": emulate}
    return 1e6 * race({name: (job, len(frames)) for name, job in jobs.items()}, rounds=5, clock=time.process_time)


def main() -> None:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    table = pd.DataFrame({name: measure(load(name)) for name in SPEED_POLICIES}).T
    show("Microseconds", table.assign(ratio=table["a step"] / table["the bare emulator"]), geometric_mean=True)


if __name__ == "__main__":
    main()
