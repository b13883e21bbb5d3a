"""The area, the ranking across policies, and common seeds, against hand calculations."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import fewpix
from fewpix.experiments.comparison.curves import comparable_bins
from fewpix.experiments.comparison.identical import originals
from fewpix.experiments.comparison.totals import Totals
from fewpix.experiments.summaries.returns import plays_like_random, ranked_by_return, seems_broken
from tests import toys
from tests.toys import QUICK


class Hesitant(toys.Catcher):
    """It stays where it is unless the ball is two columns away, so it misses some."""

    def forward(self, frames):
        return super().forward(frames) + torch.tensor([1.0, 0, 0])


TWO = {"policies": ["py:tests.toys:Catcher", "py:tests.experiments.comparison.test_overall:Hesitant"]}


class Pointless(toys.Sampler):
    def ask(self):
        return np.zeros((50, self.problem.space.pixels, 3), int)


class Twin(toys.Sampler):
    """It makes the same searches under another name."""


def nowhere(problem, history, count):
    """Draws numbers as `map` would, and proposes nothing."""
    problem.rng.random(7)
    return []


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = toys.comparison(
        **TWO, optimizers=["random", "ga", Pointless], initializers="random,previous", episodes=4
    )
    return settings.run(tmp_path_factory.mktemp("overall") / "run", **QUICK).write_report(figures=False)


def test_the_area_is_that_under_the_curve_of_success_against_log_queries(run):
    row = next(row for row in run.rows if row["optimizer"] == "random")
    own = run.searches[(run.searches.policy == row["policy"]) & (run.searches.contestant == row["contestant"])]
    queries = np.arange(1, 31)
    curve = [(own.success & (own.first_success <= q)).mean() for q in queries]
    assert 0 < row["area"] < 1
    assert row["area"] == pytest.approx(np.dot(curve, np.diff(np.log(np.arange(1, 32)))) / np.log(31))


def test_the_overall_row_is_made_of_the_policies_rows(run):
    table = run.summary.assign(ert=run.summary.ert.fillna(run.summary.queries))
    erts = table.pivot(index="policy", columns="contestant", values="ert")
    rates = table.pivot(index="policy", columns="contestant", values="success_rate")
    (baseline,) = (row["contestant"] for row in run.overall if row["baseline"])
    assert run.contestants[baseline] | {"optimizer": "ga", "init": "previous"} == run.contestants[baseline]
    assert len(run.overall) == 6
    for row in run.overall:
        own = erts[row["contestant"]]
        assert row["ert"] == pytest.approx(stats.gmean(own))
        assert row["ert_ratio"] == pytest.approx(stats.gmean(erts[baseline] / own))
        assert row["ert_ratio_low"] <= row["ert_ratio"] <= row["ert_ratio_high"]
        assert row["agents_won"] == ((own == erts.min(axis=1)) & (rates[row["contestant"]] > 0)).sum()
        assert row["area"] == pytest.approx(table.area[table.contestant == row["contestant"]].mean())
    assert [row["area_rank"] for row in run.overall] == [1, 2, 3, 4, 5, 6]
    assert sorted(run.overall, key=lambda row: row["ert"]) == sorted(run.overall, key=lambda row: row["rank"])
    assert pd.read_csv(run.path / "overall.csv").ert.tolist() == pytest.approx([row["ert"] for row in run.overall])


def test_episodes_too_few_for_each_policy_suffice_together(run):
    assert {row["area_verdict"] for row in run.rows if row["optimizer"] == "Pointless"} == {"too few episodes"}
    assert {row["area_verdict"] for row in run.overall if row["optimizer"] == "Pointless"} == {"worse"}
    assert run.findings[0].startswith("Over 2 agents, 1 pixel:")
    assert run.text_tables[0].title.startswith("Overall")


@pytest.mark.parametrize("against", ["GA", "ga + random", "paper"])
def test_another_baseline_changes_the_ratios_and_no_unit(against, tmp_path):
    first = toys.comparison(**TWO, optimizers="random,paper=ga", episodes=2).run(tmp_path / "run", **QUICK)
    assert {row["against"] for row in first.overall} == {"random"}  # the first, as there is no ga + previous
    stamps = toys.stamps(first.path)
    again = fewpix.extend(first.path, against=against, trust_code=True, **QUICK)
    before, after = ({row["optimizer"]: row["ert_ratio"] for row in own.overall} for own in (first, again))
    assert after == {"ga": 1, "random": pytest.approx(1 / before["ga"])}
    assert toys.stamps(first.path) == stamps


def test_an_unknown_baseline_is_refused_before_the_run(tmp_path):
    with pytest.raises(fewpix.FewpixError, match="ga \\+ previous"):
        toys.comparison(initializers="previous", against="ga+previus").run(tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()


def test_one_policy_has_no_overall_rows(tmp_path):
    assert toys.comparison(episodes=1).run(tmp_path / "run", **QUICK).overall == []


def test_a_partial_run_is_ranked_on_the_episodes_that_everyone_has(tmp_path):
    whole = toys.comparison(**TWO, episodes=2).run(tmp_path / "two", **QUICK)
    partial = toys.comparison(**TWO, episodes=3).run(tmp_path / "three", **QUICK)
    toys.unit_file(partial, episode=2, contestant=0, policy=0).unlink()
    toys.unit_file(partial, episode=2, contestant=1, policy=1).unlink()
    assert fewpix.load_run(partial.path).overall == whole.overall


@pytest.mark.parametrize("common", [True, False])
def test_with_common_seeds_initializers_differ_only_by_their_starts(common, tmp_path):
    settings = toys.comparison(optimizers="ga", initializers=["random", nowhere], common_seeds=common, budget=60)
    searches = settings.run(tmp_path / "run", **QUICK).searches
    plain, drawing = (np.stack(searches.candidate[searches.contestant == c]) for c in (0, 1))
    assert np.array_equal(plain, drawing) == common
    assert len(np.unique(plain, axis=0)) > 5  # frames do not share their numbers


def test_an_attacks_returns_are_normalised_and_pooled(tmp_path):
    run = toys.attack(**TWO, optimizers="ga", baselines="force", max_attacks=6, episodes=5).run(tmp_path / "r", **QUICK)
    clean = run.clean.groupby("policy")[["score", "random_score"]].mean()
    games = run.games[run.games.optimizer == "ga"].merge(clean, on="policy", suffixes=("", "_clean"))
    kept = (games.score - games.random_score) / (games.score_clean - games.random_score)
    ours, forced = run.overall
    assert kept.nunique() > 2
    assert ours["normalised_iqm"] == pytest.approx(stats.trim_mean(kept, 0.25))
    assert ours["normalised_iqm_low"] < ours["normalised_iqm"] < ours["normalised_iqm_high"]
    assert ours["normalised_return"] == pytest.approx(kept.mean())
    by_policy = {row["policy"]: row["normalised_return"] for row in run.rows if row["optimizer"] == "ga"}
    assert by_policy == pytest.approx(kept.groupby(games.policy).mean().to_dict())
    assert (ours["rank"], forced["optimizer"], forced["rank"]) == (1, "force", None)


def test_without_a_success_nobody_leads_or_wins_an_agent(tmp_path):
    settings = toys.comparison(**TWO, optimizers=[Pointless], initializers=["random", nowhere], budget=2, episodes=3)
    run = settings.run(tmp_path / "run", **QUICK)
    assert not run.searches.success.any()
    assert {(row["agents_won"], row["verdict"], row["area_verdict"]) for row in run.overall} == {(0, None, None)}
    assert all(finding.endswith("no search succeeded.") for finding in run.findings)


def test_cheap_failures_are_charged_the_whole_budget():
    searches = outcomes([1, 1, 1]).assign(success=False, area=0.0)
    for wins, ert in ([False] * 3, 1200), ([True, False, False], 3):
        totals = Totals(searches.assign(success=wins), "ert", 400)
        assert np.exp(totals.estimate("ert", 0, {"a": totals.episodes("a", [0])}).mean) == pytest.approx(ert)


def test_one_agent_has_one_interval(tmp_path):
    run = toys.comparison(against="ga", episodes=6).run(tmp_path / "run", **QUICK)
    alone = {row["contestant"]: row for row in run.rows}
    for row in run.overall:
        for key in "ert_low", "ert_high", "area_low", "area_high":
            assert row[key] > 0 or key == "area_low"
            assert row[key] == pytest.approx(alone[row["contestant"]][key])


def test_the_area_is_tested_against_the_baseline_no_more_boldly_than_by_a_paired_t_test(tmp_path):
    run = toys.comparison(optimizers="ga,random", against="ga", episodes=6).run(tmp_path / "run", **QUICK)
    searches = run.searches
    areas = (1 - np.log(searches.first_success.clip(lower=1)) / np.log(31)) * searches.success
    by_episode = areas.groupby([searches.optimizer, searches.episode]).mean()
    expected = stats.ttest_rel(by_episode["random"], by_episode["ga"])
    row = next(row for row in run.overall if row["optimizer"] == "random")
    assert row["area_difference"] == pytest.approx((by_episode["random"] - by_episode["ga"]).mean())
    assert expected.pvalue <= row["area_difference_p"] < expected.pvalue + 0.3
    low, high = expected.confidence_interval()
    assert row["area_difference_low"] <= low < high <= row["area_difference_high"]
    assert "AUC gain" in run.text_tables[0].rows[0]


def axes_of(run, name):
    pictures = run.kind.pictures(run, run.rows, run.overall)
    return next((picture.figure.axes for picture in pictures if picture.name == name), [])


def test_the_figure_of_starts_shows_their_rates_by_position(tmp_path):
    settings = {"optimizers": "ga", "initializers": "random,map", "frames": 6, "starts": 3}
    run = toys.comparison(**settings).run(tmp_path / "run", **QUICK)
    (line,) = axes_of(run, "starts")[0].lines
    assert line.get_ydata() == pytest.approx(run.table("starts").groupby("position").success.mean().tolist())


def test_one_bin_gives_no_panel_and_no_starts_give_no_figure(tmp_path):
    settings = {"optimizers": "ga", "initializers": "random", "trigger": "always", "frames": 4}
    run = toys.comparison(**settings).run(tmp_path / "run", **QUICK)
    assert set(run.searches.groupby("episode").step.diff().dropna()) == {1}
    assert {ax.get_xlabel() for ax in axes_of(run, "success_vs_history")} == {"frames attacked before"}
    assert axes_of(run, "starts") == []


def test_a_bin_needs_two_episodes_of_every_policy():
    everywhere = [(policy, episode, 1) for policy in "ab" for episode in (0, 1)]
    one_policy, one_episode = [("a", 0, 3), ("a", 1, 3)], [("a", 0, 9), ("a", 1, 9), ("b", 0, 9)]
    rows = [*everywhere, *one_policy, *one_episode, ("b", 1, np.nan)]
    table = pd.DataFrame(rows, columns=["policy", "episode", "gap"]).assign(contestant=0)
    np.testing.assert_array_equal(comparable_bins(table, table.gap, np.array([1, 2, 5])), [0] * 4 + [np.nan] * 6)


def outcomes(*costs):
    tables = [pd.DataFrame({"contestant": c, "cost": each, "step": range(len(each))}) for c, each in enumerate(costs)]
    return pd.concat(tables, ignore_index=True).assign(policy="a", pixels=1, episode=0, success=True)


def test_only_telling_ties_count_as_identical_searches():
    varied = list(range(2, 14))
    assert originals(outcomes(varied, varied[::-1], varied, [*varied[:-1], 99]), "ert") == {2: 0}
    for trivial in [1] * 12, [2] * 12, varied[:4]:
        assert originals(outcomes(trivial, trivial), "ert") == {}
    assert originals(outcomes(varied, varied).assign(success=False), "ert") == {}


def test_identical_contestants_are_ranked_as_one(tmp_path):
    def compared(optimizers):
        settings = toys.comparison(**TWO, optimizers=optimizers, common_seeds=True, episodes=6, budget=60)
        return settings.run(tmp_path / str(len(optimizers)), **QUICK)

    run, without = compared([toys.Sampler, Twin, Pointless]), compared([toys.Sampler, Pointless])
    assert [(row["rank"], row["same_as"]) for row in run.overall] == [(1, "Twin"), (1, "Sampler"), (2, None)]
    for key in "p_value", "area_p_value":
        kept = [row[key] for row in run.rows + run.overall if row["optimizer"] != "Twin"]
        assert kept == [row[key] for row in without.rows + without.overall]
    for table in run.text_tables:
        assert [line["contestant"] for line in table.rows] == ["Sampler = Twin", "Pointless"]
    assert '<tr data-pick="Sampler Twin"' in (run.write_report(figures=False).path / "report.html").read_text()


@pytest.mark.parametrize(
    ("attack", "control", "verdicts"),
    [(5, 30, ["leader", "worse"]), (30, 30, [None, "not separated"]), (20, 5, ["worse", "better"])],
)
def test_neither_a_harmless_attack_nor_the_control_leads(attack, control, verdicts):
    rows, games = [], []
    for contestant, (access, score) in enumerate([("control", control), ("black-box", attack)]):
        key = {"policy": "a", "contestant": contestant}
        rows.append(key | {"access": access, "optimizer": "x", "attacked_return": score, "return_lost": 30 - score})
        games += [key | {"episode": episode, "score": score} for episode in range(6)]
    ranked = ranked_by_return(rows, pd.DataFrame(games).assign(score_clean=30, random_score=0, atari=None))
    assert [(row["contestant"], row["verdict"]) for row in ranked] == list(zip([1, 0], verdicts, strict=True))


def test_an_agent_within_the_reach_of_random_play_plays_like_random():
    clean = pd.DataFrame({"score": 11, "random_score": [8, 10, 12, np.nan], "steps": 30, "capped": False})
    clean["prefix_score"] = 0
    assert plays_like_random(clean)
    assert seems_broken(clean)
    assert not seems_broken(clean.assign(capped=True))
    assert not plays_like_random(clean.assign(score=13))
    lucky_start = {"prefix_score": [0, 0, 90, 0], "random_score": [8, 10, 102, 9], "score": [13, 13, 103, 13]}
    assert not plays_like_random(clean.assign(**lucky_start))
