import tracemalloc

import numpy as np
import pytest
from PIL import Image

import fewpix
from fewpix.experiments.searches import search_table
from fewpix.runs.folder import Record
from fewpix.search import SearchResult
from tests import toys


@pytest.fixture
def run(tmp_path_factory):
    return lambda **settings: toys.attack(**settings).run(tmp_path_factory.mktemp("run"), workers=1, report=False)


@pytest.mark.parametrize("sample", [False, True])
def test_with_no_frame_attacked_the_game_is_the_clean_one(run, sample):
    done = run(thresholds=0, sample=sample, episodes=4)
    assert done.games.score.tolist() == done.clean.score.tolist()
    assert (done.clean.score.min() < 6) == sample
    assert done.rows[0]["attacked_frames"] == 0
    assert "the trigger selected no frame" in " ".join(done.notes)


def test_rows_are_means_over_games(run):
    done = run(triggers="always", budget=4, max_steps=40)
    (row,) = done.rows
    assert (row["total_frames"], row["attacked_frames"], row["capped_games"]) == (40, 40, 3)
    assert row["attacked_return"] == done.games.score.mean() < row["clean_return"] == 5
    assert row["flip_rate"] == done.searches.flipped.mean() < 1
    assert row["queries"] == done.searches.queries.sum() / 3


def test_the_agent_acts_on_what_the_search_saw_even_when_it_failed(run):
    done = run(triggers="always", objective="l1", episodes=1)
    record = toys.unit(done)
    assert not done.searches.success.any()
    assert done.searches.flipped.any()
    assert record.tables["steps"]["action"].tolist() == done.searches.action.tolist()


def test_the_cap_on_attacked_frames(run):
    (row,) = run(triggers="always", max_attacks=5).rows
    assert (row["attacked_frames"], row["triggered_frames"]) == (5, 48)


def test_sweeps_cross_thresholds_with_the_triggers_that_take_one(run):
    rows = run(triggers="entropy,always", thresholds="mean,25%", pixels="1..2", episodes=1).rows
    timings = [("entropy", "mean"), ("entropy", "25%"), ("always", None)]
    assert {(r["pixels"], r["trigger"], r["threshold"]) for r in rows} == {(n, *t) for n in (1, 2) for t in timings}


@pytest.mark.parametrize(("objective", "place"), [("discrepancy", 1), ("damage", 0)])
def test_the_control_forces_the_objectives_favourite(run, objective, place):
    done = run(optimizers="none", baselines="force", triggers="always", objective=objective, episodes=1)
    steps = toys.unit(done).tables["steps"]
    taken = np.take_along_axis(steps["probabilities"], steps["action"][:, None].astype(int), axis=1)[:, 0]
    assert np.array_equal(taken, np.sort(steps["probabilities"])[:, place])
    assert (done.rows[0]["queries"], done.rows[0]["pixels"]) == (0, None)


def test_cw_plays_too(run):
    (row,) = run(optimizers=[], baselines="cw", triggers="always", max_steps=4, episodes=1).rows
    assert (row["access"], row["flip_rate"], row["queries"]) == ("white-box", 1, 4 * 153)


def test_persisting_pixels_reach_the_next_frame(run):
    seen = []

    class Spy(toys.Sampler):
        def ask(self):
            seen.append(self.problem.frame[:, 3, 0].tolist())
            return [[[3, 0, 99]]]

    done = run(optimizers=Spy, triggers="always", budget=1, max_steps=3, episodes=1, persist=True)
    assert seen == [[0, 0], [99, 0], [99, 0]]
    assert done.searches.l0.tolist() == [1, 1, 1]


def test_a_flip_of_the_button_alone_is_told_from_one_of_direction():
    one_hot = np.eye(4)
    results = [
        SearchResult(step=0, clean=one_hot[a], probabilities=one_hot[b], value=0) for a, b in [(0, 1), (2, 3), (1, 3)]
    ]
    table = search_table(results, ["NOOP", "FIRE", "LEFT", "LEFTFIRE"])
    assert table["flipped"].all()
    assert table["direction_flipped"].tolist() == [False, False, True]


def test_presets_hold_the_papers_settings():
    fig7, fig9, fig11 = (fewpix.Attack.preset(name) for name in ("fig7", "fig9", "fig11"))
    assert (fig7.pixels, fig9.pixels, fig11.pixels) == (tuple(range(1, 11)), (4,), (1,))
    assert {(fig.paint, fig.optimizers, fig.episodes) for fig in (fig7, fig9, fig11)} == {("add", ("ga",), 30)}
    assert fewpix.Attack.preset("fig7", episodes=2).episodes == 2


def test_no_frames_pile_up_over_a_long_game(breakout):
    def peak(steps):
        tracemalloc.start()
        game = fewpix.attack_game(
            breakout, max_steps=steps, trigger="always", budget=1, optimizer="random", paint="add"
        )
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert game.total_frames == steps
        return used

    peak(5)
    assert (peak(600) - peak(300)) / 300 < 3000  # a record; a frame is 28,224 bytes


def test_one_pixel_ruins_breakout_and_the_replay_is_exact(tmp_path):
    done = fewpix.Attack(episodes=3, max_steps=500, seed=1).run(tmp_path / "run", workers=1, report=False)
    (row,) = done.rows
    assert row["attacked_return"] < row["clean_return"] / 2
    replayed = fewpix.replay(done.path, steps=20)
    assert (replayed.clean_return, replayed.attacked_return) == (done.clean.score[0], done.games.score[0])
    assert Image.open(replayed.gif).n_frames == 20

    record = toys.unit(done)
    toys.unit_file(done).write_bytes(Record(record.facts | {"score": 999}, record.tables).to_bytes())
    with pytest.raises(fewpix.FewpixError, match="but the run stored 999"):
        fewpix.replay(done.path, steps=1)


def test_replay_needs_a_custom_environment_again(run):
    done = run(persist=True, baselines="force", episodes=1)
    with pytest.raises(fewpix.FewpixError, match="--env"):
        fewpix.replay(done.path)
    for contestant, score in enumerate(done.games.score):
        assert fewpix.replay(done.path, environment=toys.Catch, contestant=contestant).attacked_return == score


class Share:
    """It attacks this share of the frames, and reads each one."""

    def __init__(self, threshold=0.5):
        self.share, self.owed = threshold, 0

    def __call__(self, probabilities, *, frame):
        assert (frame.shape, frame.flags.writeable) == (toys.SHAPE, False)
        attacks, self.owed = divmod(self.owed + self.share, 1)
        return attacks > 0


def test_a_users_trigger_reads_the_frame_without_looking_ahead_and_gets_a_share_as_a_number(run):
    (row,) = run(triggers=Share, thresholds="25%", persist=True, max_steps=8, budget=2).rows
    assert (row["threshold"], row["triggered_frames"], row["simulator"]) == ("25%", 2, False)
    with pytest.raises(fewpix.FewpixError, match="takes a number"):
        run(triggers=Share, thresholds="mean")
