"""Random play gives the same scores whether a start is played for each game or copied."""

import pytest

from fewpix.games.atari import Atari
from fewpix.games.base import Start
from fewpix.games.scores import random_scores


@pytest.mark.parametrize("game", ["Breakout", "Pong", "Qbert"])
def test_copies_of_a_start_score_as_new_games_do(game, monkeypatch):
    start = Start(seed=3, noops=7, prefix=(1, 2, 3, 0) * 10)
    copied = random_scores(Atari(game=game), start, 120)
    monkeypatch.setattr(Atari, "openings", None)
    assert copied == random_scores(Atari(game=game), start, 120)
    assert any(copied)
