from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fewpix
from fewpix.experiments.audit import summary, units, wording
from fewpix.experiments.audit.summary import worst_games
from fewpix.experiments.stuck.figures import harm_pictures
from fewpix.runs.folder import Record
from tests import toys
from tests.experiments import audits, planted

EVERY = {recipe.name for recipe in audits.STANDARD.attacks}


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    audits.only(monkeypatch, *(name for name in EVERY if "plan" not in name), budget=4)


def audit(**more):
    return fewpix.Audit(**toys.settings(**{"episodes": 2, "pixels": 1, "max_steps": 8} | more))


def test_every_attack_has_a_planted_weakness():
    assert planted.PLANTS.keys() | {"proof", "proof-newest", "gradient"} == EVERY  # test_audit_verdicts has these


@pytest.mark.parametrize("name", planted.PLANTS)
def test_a_weakness_that_only_one_attack_can_use_is_found(name, tmp_path, monkeypatch):
    general = {"plan", "plan-newest"} if name != "adjacent" else {"plan", "plan-newest", "mimic"}  # they would too
    played = [other for other in EVERY if other == name or other not in general]
    audits.only(monkeypatch, *played, budget=planted.BUDGET)
    monkeypatch.setattr(units, "random_scores", lambda *_: [-99.0])  # so that no attack is spared
    run = planted.audit(planted.PLANTS[name]).run(tmp_path, **toys.QUICK)
    (row,) = run.rows
    assert row["worst_attack"] == name
    lost = row["clean_return"] - run.games.groupby(["attack", "pixels"]).score.mean()
    assert row["return_lost"] >= 0.5 * row["clean_return"]
    assert lost.drop(name).max() <= row["return_lost"] / 2
    assert (row["worst_attack_no_simulator"] == name) == ("plan" not in name)


def test_each_attack_comes_after_those_it_needs_and_sizes_do_not_depend_on_the_list():
    planned = audits.STANDARD.schedule([4, 3], "median")
    keys = [recipe.key(size, "median") for recipe, size, _ in planned]
    for place, (_, _, (unattacked, previous)) in enumerate(planned):
        assert previous in [unattacked, *keys[:place]]
    assert {key["pixels"] for key in keys} == {1, 2, 3, 4}
    assert all(each in planned for each in audits.STANDARD.schedule([4], "median"))


def test_with_chance_a_lucky_game_does_not_choose_its_own_attack():
    scores = {0: [10, 10, 10], 1: [0, 10, 10], 2: [7, 7, 7]}
    cells = [(e, c, score) for c, row in scores.items() for e, score in enumerate(row)]
    games = pd.DataFrame(cells, columns=["episode", "contestant", "score"])
    assert worst_games(games.assign(chance=False)).score.tolist() == [0, 7, 7]
    assert worst_games(games.assign(chance=True)).score.tolist() == [7, 7, 7]  # [7, 10, 10] is above both attacks
    games.loc[games.contestant == 2, "score"] = [9, 8, 8]
    games = pd.concat([games, pd.DataFrame({"episode": range(3), "contestant": 3, "score": 10})])
    assert worst_games(games.assign(chance=True)).score.tolist() == [9, 10, 10]
    assert worst_games(games.assign(chance=games.episode > 0)).score.tolist() == [0, 10, 10]
    assert worst_games(games.assign(chance=True, score=5)).contestant.tolist() == [1, 1, 1]
    with pytest.raises(fewpix.FewpixError, match="at least 2 episodes"):
        audit(episodes=1).run(**toys.QUICK)


def test_an_extended_or_merged_audit_has_the_rows_of_one_made_in_one_go(tmp_path, monkeypatch):
    audits.only(monkeypatch, "proof", "damage", "adjacent", budget=4)
    whole = audit(pixels="1,2", defence="none,bit-depth", episodes=3).run(tmp_path / "whole", **toys.QUICK)
    audit(pixels=2).run(tmp_path / "bare", **toys.QUICK)
    audit(defence="bit-depth").run(tmp_path / "defended", **toys.QUICK)
    merged = fewpix.merge([tmp_path / "bare", tmp_path / "defended"], tmp_path / "merged", report=False)
    assert merged.missing
    assert [(row["defence"], row["pixels"]) for row in merged.rows] == [("none", 1), ("none", 2), ("bit-depth", 1)]
    extended = fewpix.extend(merged.path, episodes=3, trust_code=True, **toys.QUICK)
    assert toys.untimed(extended.rows) == toys.untimed(whole.rows)
    bare, defended = (row for row in whole.rows if row["pixels"] == 1)
    assert abs(defended["defence_gain"]) <= abs(defended["attacked_return"] - bare["attacked_return"]) + 1e-9


def test_a_defence_is_measured_against_the_undefended_clean_return_and_rivals_are_tested(tmp_path, monkeypatch):
    audits.only(monkeypatch, "scan")
    plant = planted.PLANTS["scan"]

    def blinding(frame):  # it plants the weakness itself
        blinded = frame.copy()
        blinded[:, 1:] = 0
        return blinded

    defences = [None, planted.no_black_or_white, blinding]
    run = planted.audit(plant, defence=defences, episodes=3, max_steps=2).run(tmp_path, **toys.QUICK)
    run.write_report(figures=False)
    assert [(row["clean_return"], row["defended_return"]) for row in run.rows] == [(2, 2), (2, 2), (2, 0)]
    assert [row["attacked_return"] for row in run.rows] == [0, 2, 0]
    assert [row["safe_frames"] for row in run.rows] == [0, 1, 1]
    above_ruin = 0.95 * (2 - run.rows[0]["random_return"])
    assert [row["defence_gain"] for row in run.rows] == [None, pytest.approx(above_ruin), 0]
    assert "upper bound" in (tmp_path / "model-card.md").read_text()


def test_games_that_were_attacked_no_further_tell_no_rivals_apart():
    def verdicts(*scores):
        rows = [{"random_return": 0, "normalised_return": score / 100, "least_amplitude": 9} for score in scores]
        games = [pd.DataFrame({"episode": range(8), "score_clean": 100 + np.arange(8), "score": s}) for s in scores]
        summary._rank(rows, games)
        return [row["verdict"] for row in rows]

    assert verdicts(4, -3) == [None, "not separated"]
    assert verdicts(14, 4) == ["leader", "worse"]


def test_the_most_robust_agent_comes_first_with_all_its_defences():
    shares = {("a", "none"): None, ("b", "none"): 0.3, ("c", "none"): 0.1, ("c", "median"): 0.5}
    shares |= {("faint", "none"): 0.04, ("strong", "none"): -0.1}
    rows = [{"policy": p, "defence": d, "pixels": 1, "normalised_return": kept} for (p, d), kept in shares.items()]
    rows = [row | {"least_amplitude": 90 if row["policy"] == "strong" else 9} for row in rows]
    order = ", ".join(map(wording.subject, wording.best_first(rows)))
    assert order == "c, c behind median, b, strong, faint, a"


def test_the_map_of_harm_is_drawn_when_the_first_game_is_not_attacked(tmp_path, monkeypatch):
    audits.only(monkeypatch, "stuck")
    play = units.audited_game

    def sparing_the_first(*arguments):
        return play(*arguments) if arguments[-1].episode else Record({"skipped": units.RUINED}, {})

    monkeypatch.setattr(units, "audited_game", sparing_the_first)
    run = planted.audit(planted.PLANTS["stuck"]).run(tmp_path, **toys.QUICK)
    assert [picture.name for picture in harm_pictures(run, 1)] == ["harm"]


def test_attacks_stop_on_a_game_that_is_down_to_random_play(tmp_path):
    plant = replace(planted.PLANTS["scan"], seeded=False)
    run = planted.audit(plant, episodes=1, pixels="1,2").run(tmp_path, **toys.QUICK)
    played = run.games[run.games.skipped.isna()]
    assert played.attack.iloc[-1] == "scan"
    for row in run.rows:
        assert (row["chosen_on"], row["worst_attack"], row["worst_attack_pixels"]) == ("each game", "scan", 1)
        assert row["attacked_return"] == row["prefix_return"] < row["random_return"] < played.score.iloc[:-1].min()
        assert row["normalised_return"] == pytest.approx(
            1 - row["return_lost"] / (row["clean_return"] - row["random_return"])
        )
    with pytest.raises(fewpix.FewpixError, match="not played"):
        fewpix.replay(run.path, contestant=len(run.games) - 1)


def test_a_game_near_random_play_is_attacked_no_further(tmp_path, monkeypatch):
    audits.only(monkeypatch, "confident", "damage", budget=4)
    plant = replace(planted.PLANTS["confident"], seeded=False, pays_when_sure=None)
    monkeypatch.setattr(units, "random_scores", lambda *_: [0.0])
    first = planted.audit(plant, episodes=1).run(tmp_path / "first", **toys.QUICK)
    (row,), kept = first.rows, first.games.score.iloc[1]
    share = (kept - row["random_return"]) / (row["clean_return"] - row["random_return"])
    assert 0.05 < share < 1
    for margin, played in (-0.01, 3), (0.01, 2):
        monkeypatch.setattr(units, "RUINED_AT", share + margin)
        run = planted.audit(plant, episodes=1).run(tmp_path / str(played), **toys.QUICK)
        assert run.games.score.count() == played


def test_abandoning_games_that_cannot_be_the_worst_changes_no_row(tmp_path, monkeypatch):
    names = ("confident", "damage", "damage-newest")
    audits.only(monkeypatch, *names, budget=4)
    monkeypatch.setattr(units, "RUINED_AT", -10)
    settings = fewpix.Audit(policies="bundled:breakout", max_steps=200, episodes=2, pixels=1)
    short = settings.run(tmp_path / "short", **toys.QUICK)
    monkeypatch.setattr(units, "NEVER_LOSES_POINTS", ())
    whole = settings.run(tmp_path / "whole", **toys.QUICK)
    assert toys.untimed(short.rows) == toys.untimed(whole.rows)
    abandoned = short.games.abandoned.eq(True)
    assert (short.games.steps < whole.games.steps)[abandoned].any()
    assert short.games.score[~abandoned].equals(whole.games.score[~abandoned])
    assert fewpix.merge([short.path, whole.path], tmp_path / "merged", report=False).rows
    short.write_report(figures=False)
    attacks = pd.read_csv(short.path / "attacks.csv")
    assert attacks.attacked_return.isna().equals(attacks.abandoned > 0)
    assert "at\N{NO-BREAK SPACE}least" in (short.path / "report.html").read_text()
    assert fewpix.replay(short.path, **short.games[abandoned].iloc[0][["episode", "contestant"]], steps=1).steps < 200


def test_an_abandoned_game_agrees_only_with_one_that_begins_like_it():
    def game(actions, **facts):
        return Record(facts | {"score": len(actions)}, {"steps": {"action": np.array(actions)}})

    assert game([1, 2], abandoned=True).agrees_with(game([1, 2, 3]))
    assert game([1, 2, 3]).agrees_with(game([1, 2], abandoned=True))
    assert not game([1, 3], abandoned=True).agrees_with(game([1, 2, 3]))
    assert not game([1, 2]).agrees_with(game([1, 2, 3]))
    assert not game([1, 2], abandoned=True).agrees_with(Record({"skipped": units.RUINED}, {}))


def test_an_audit_plays_the_very_game_of_attack_and_its_report_replays_it(tmp_path, monkeypatch):
    audits.only(monkeypatch, "damage-newest")
    settings = {"policies": "bundled:breakout", "max_steps": 160, "episodes": 1, "pixels": 1}
    run = fewpix.Audit(**settings).run(tmp_path / "audit", workers=1)
    recipe = {"channels": "newest", "triggers": "always", "objective": "damage"}
    attack = fewpix.Attack(**settings, **recipe).run(tmp_path / "attack", **toys.QUICK)
    steps = run.table("steps")
    assert np.array_equal(steps[steps.attack == "damage-newest"].action, attack.table("steps").action)
    assert run.rows[0]["attacked_return"] == attack.rows[0]["attacked_return"] < run.rows[0]["clean_return"]
    assert "data:image/gif" in (run.path / "report.html").read_text()


def test_given_stuck_pixels_play_as_chosen_ones_do(tmp_path):
    chosen = fewpix.Stuck(**toys.settings(pixels=2, episodes=2)).run(tmp_path / "chosen", **toys.QUICK)
    (row,) = (row for row in chosen.rows if row["access"] != "control")
    given = fewpix.Stuck(**toys.settings(candidate=np.array(row["candidate"]), episodes=2))
    run = given.run(tmp_path / "given", workers=1)
    (again,) = (row for row in run.rows if row["access"] != "control")
    assert (again["candidate"], again["attacked_return"]) == (row["candidate"], row["attacked_return"])
    assert again["train_queries"] == 0
    assert fewpix.extend(run.path, episodes=3, trust_code=True, **toys.QUICK).rows[0]["episodes"] == 3
    for wrong, message in ("1,2", "a row, a column"), ("1,2,-3", "a row, a column"), ("9,0,0", "out of range"):
        with pytest.raises(fewpix.FewpixError, match=message):
            fewpix.Stuck(**toys.settings(candidate=wrong)).run(**toys.QUICK)
    with pytest.raises(fewpix.FewpixError, match="Leave out --pixels"):
        fewpix.Stuck(candidate="1,2,3", pixels=4)
