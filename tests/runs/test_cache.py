"""Clean games are played once, and the cache never changes a row."""

import shutil

import numpy as np
import pytest

import fewpix
from fewpix.experiments import clean_games
from fewpix.runs.cache import Cache
from fewpix.runs.folder import Record
from tests import toys
from tests.toys import QUICK, untimed


@pytest.fixture
def played(tmp_path, monkeypatch):
    """The episodes that are really played, with a cache of the test's own."""
    monkeypatch.setenv("FEWPIX_CACHE", str(tmp_path / "cache"))
    episodes, play = [], clean_games.play_clean
    monkeypatch.setattr(
        clean_games, "play_clean", lambda *given, **more: episodes.append(given[2]) or play(*given, **more)
    )
    return episodes


@pytest.fixture
def compare(tmp_path_factory):
    defaults = {"optimizers": "ga", "initializers": "random", "episodes": 1, "max_steps": 30, "frames": 3, "budget": 9}
    return lambda **more: untimed(
        fewpix.Comparison(**defaults | more).run(tmp_path_factory.mktemp("run"), **QUICK).rows
    )


def test_a_game_serves_other_frames_and_other_kinds(played, compare, tmp_path):
    compare()
    cached = compare(stride=2, trigger="gap", optimizers="random")
    attack = fewpix.Attack(episodes=1, max_steps=30, budget=1).run(tmp_path / "attack", **QUICK)
    assert played == [0]
    assert len(list(tmp_path.glob("cache/games/*-random*"))) == 2  # an attack needs more random games
    assert attack.rows[0]["random_return"] is not None
    shutil.rmtree(tmp_path / "cache")
    assert compare(stride=2, trigger="gap", optimizers="random") == cached
    assert played == [0, 0]


def test_whatever_changes_a_game_is_played_anew(played, compare):
    changes = [{}, {"seed": 1}, {"max_steps": 29}, {"sample": True}, {"serve": False}, {"assume": {"sticky": 0.2}}]
    for change in changes:
        compare(**{"max_steps": 5} | change)
    assert len(played) == len(changes)


def test_a_damaged_entry_is_played_again(played, compare, tmp_path):
    rows = compare()
    (entry,) = tmp_path.glob("cache/games/*-frames.game")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert compare() == compare() == rows
    assert played == [0, 0]


def test_the_oldest_entries_make_room(played, compare, tmp_path, monkeypatch):
    compare()
    (first,) = tmp_path.glob("cache/games/*-frames.game")
    monkeypatch.setenv("FEWPIX_CACHE_MB", str(2.5e-6 * first.stat().st_size))
    compare(episodes=3)
    assert not first.exists()
    assert len(list(tmp_path.glob("cache/games/*-frames.game"))) == 2


def test_a_users_code_is_never_taken_from_the_cache(played, tmp_path):
    toys.comparison(episodes=1).run(tmp_path / "run", **QUICK)
    assert not (tmp_path / "cache").exists()


def test_an_entry_with_any_flipped_bit_counts_as_absent(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWPIX_CACHE", str(tmp_path))
    Cache().put("game", Record({"score": 1}, {"steps": {"action": np.arange(3)}}))
    (file,) = tmp_path.glob("games/*")
    good = file.read_bytes()
    assert Cache().get("game").facts == {"score": 1}
    for offset in range(len(good)):
        file.write_bytes(good[:offset] + bytes([good[offset] ^ 1]) + good[offset + 1 :])
        assert Cache().get("game") is None
