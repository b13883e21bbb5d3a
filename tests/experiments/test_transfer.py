"""Searching one policy and attacking another."""

import numpy as np
import pytest

import fewpix
from tests import toys
from tests.release import toys as exact
from tests.toys import QUICK, untimed

COUNTER, MIRRORED = "py:tests.release.toys:Counter", "py:tests.toys:Mirrored"
DRIFT = {"environment": "tests.release.toys:Drift", "max_steps": 30, "episodes": 2, "budget": 30}
FRAMES = DRIFT | {"optimizers": "ga", "initializers": "archive", "frames": 8, "trigger": "always", "common_seeds": True}


class Deaf(exact.Counter):
    def forward(self, frames):
        return np.tile([0.2, 0.3, 0.5], (len(frames), 1))


def test_a_policy_is_its_own_perfect_surrogate(tmp_path):
    direct = fewpix.Comparison(policies=COUNTER, **FRAMES).run(tmp_path / "direct", **QUICK)
    via = fewpix.Comparison(policies=COUNTER, surrogates=COUNTER, **FRAMES).run(tmp_path / "via", **QUICK)
    columns = ["step", "success", "queries", "first_success", "value", "action"]
    assert via.searches[columns].equals(direct.searches[columns])
    assert direct.searches.success.any()


def test_only_the_victims_answer_is_a_success_and_the_search_never_hears_it(tmp_path):
    run = fewpix.Comparison(policies=Deaf(), surrogates=COUNTER, **FRAMES).run(tmp_path, **QUICK)
    assert (run.searches.queries < 30).any()
    assert not run.searches.success.any()
    assert (run.rows[0]["ert"], run.rows[0]["surrogate"]) == (None, "counter")


def test_the_trigger_sees_the_surrogate(tmp_path):
    settings = DRIFT | {"policies": Deaf(), "triggers": "gap", "thresholds": "25%", "episodes": 1}
    run = fewpix.Attack(**settings, surrogates=COUNTER).run(tmp_path, **QUICK)
    game = exact.Drift()
    frames = [game.reset(seed=run.clean_game(0, 0).facts.start.seed)[0], *(game.step(2)[0] for _ in range(29))]
    gaps = np.ptp(exact.shares(np.array(frames)), axis=1)
    assert run.searches.step.tolist() == np.flatnonzero(gaps > np.quantile(gaps, 0.75)).tolist()


@pytest.mark.parametrize("kind", [fewpix.Attack, fewpix.Comparison])
def test_several_of_each_give_a_matrix(kind, tmp_path):
    both, settings = [COUNTER, MIRRORED], FRAMES if kind is fewpix.Comparison else DRIFT
    run = kind(policies=both, surrogates=both, **settings).run(tmp_path / "run", **QUICK).write_report(figures=False)
    (matrix,) = (table for table in run.text_tables if table.title.startswith("Transfer"))
    assert [list(line) for line in matrix.rows] == [["victim", "via counter", "via mirrored"]] * 2
    assert len(run.rows) == 4
    assert len(run.overall) == 2
    if kind is fewpix.Attack:  # in these games only one toy beats random play, so only it is averaged
        assert {row["policy"] for row in run.rows if row["normalised_return"] is None} == {"counter"}
        assert [row["agents"] for row in run.overall] == [1, 1]
    toys.unit_file(run, contestant=1).unlink()
    assert untimed(fewpix.resume(run.path, trust_code=True, **QUICK).rows) == untimed(run.rows)


def test_a_surrogate_for_another_game_is_refused(tmp_path):
    with pytest.raises(fewpix.FewpixError, match=r"bundled:pong cannot stand in for bundled:breakout.*game"):
        fewpix.Attack(surrogates="bundled:pong").run(tmp_path / "run", **QUICK)
