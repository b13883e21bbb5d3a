"""Plays every ROM of ale-py briefly, with each action set and surface: `python -m benchmarks.games [GAME ...]`."""

import sys
from collections.abc import Iterator, Sequence
from unittest.mock import patch

import numpy as np
from ale_py import roms

import fewpix
from fewpix.filters.screen import OnScreen
from fewpix.games.atari import Atari, game_facts
from fewpix.games.base import Start
from fewpix.games.environments import environment_for
from fewpix.games.names import game_name
from fewpix.games.play import Game
from fewpix.preprocessing import SCREEN_SIZES

STEPS = 24


def faults(game: str, action_set: str) -> Iterator[str]:
    """Compare the two surfaces with each other, painted screens with OpenCV, and forks with the game."""
    facts = game_facts(game)
    if facts.screen not in SCREEN_SIZES:
        yield f"its screen of {facts.screen} is not in SCREEN_SIZES"
    actions = {"minimal": len(facts.actions), "first": 2, "full": 18}[action_set]
    policy = fewpix.load_policy(lambda frames: np.ones((len(frames), actions)), outputs="logits", action_set=action_set)
    policy = fewpix.load_policy(policy, game=game)
    on_screen = OnScreen(policy)
    frames, screens = (Game(environment_for(surface), Start(noops=1)) for surface in (policy, on_screen))
    rng = np.random.default_rng(0)
    for step in range(STEPS):
        if frames.stopped:
            yield f"it ends at step {step}"
            break
        action = int(rng.integers(actions))
        fork = frames.fork() if action_set == "minimal" else None
        for played in filter(None, (frames, screens, fork)):
            played.step(action)
        if not np.array_equal(on_screen.filter(screens.frame), frames.frame):
            yield "the surfaces show different frames"
        if fork and not (np.array_equal(fork.frame, frames.frame) and fork.score == frames.score):
            yield f"a fork differs at step {step}"
    space = fewpix.PixelSpace(pixels=200, shape=on_screen.info.input_shape)
    candidates = space.sample(rng, 2)
    passed = on_screen.passing(screens.frame, frames.frame)(space.edits(screens.frame, candidates))
    expected = [on_screen.filter(painted) for painted in space.apply(screens.frame, candidates)]
    if not np.array_equal(passed.apply(frames.frame), expected):
        yield "painted screens do not shrink as in OpenCV"


def history(game: str) -> list[tuple[bytes, float]]:
    """The frames and scores of a game of fixed random actions."""
    atari = Atari(game=game)
    played, seen = Game(atari, Start(noops=1)), []
    with played.env:
        for action in np.random.default_rng(0).integers(len(atari.action_names), size=6 * STEPS).tolist():
            played.step(action)
            seen.append((played.frame.tobytes(), played.score))
    return seen


def short_cuts_agree(game: str) -> bool:
    """Whether palette indices on a used emulator give what OpenCV makes of a new emulator's whole screens."""
    with patch("fewpix.games.atari._shrinker", return_value=None):
        plain = history(game)
    return history(game) == plain


def main(games: Sequence[str] = ()) -> None:
    """Print each game's refusal or faults, and then how many games had neither."""
    games = [game_name(game) for game in games or sorted(roms.get_all_rom_ids())]
    sound = 0
    for game in games:
        try:
            found = [] if short_cuts_agree(game) else ["a used emulator or its palette gives other frames"]
            found += [f"{name}: {fault}" for name in ("minimal", "first", "full") for fault in faults(game, name)]
        except fewpix.FewpixError as error:
            found = [f"refused: {error}"]
        for line in dict.fromkeys(found):
            print(f"{game}, {line}", flush=True)
        sound += not found
    print(f"{sound} of {len(games)} games show no fault.")


if __name__ == "__main__":
    main(sys.argv[1:])
