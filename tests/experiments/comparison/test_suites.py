"""Suites: a toy one that is made as the real ones are, and the data of the real ones."""

import dataclasses
import json
import re
import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner

import fewpix
from benchmarks import suites as making
from fewpix.cli import main
from fewpix.cli.printing import print_run
from fewpix.experiments.agents import load_agents
from fewpix.experiments.comparison import suites
from fewpix.experiments.comparison.pairs import add_verdicts
from fewpix.experiments.comparison.suites import Suite
from fewpix.experiments.summaries.contestants import name as name_of
from tests import toys
from tests.toys import QUICK

AGENTS = {"counter": "py:tests.release.toys:Counter", "mirrored": "py:tests.toys:Mirrored"}
SETTINGS = {"environment": "tests.release.toys:Drift", "max_steps": 24, "episodes": 3, "frames": 3, "budget": 20}
SETTINGS |= {"pixels": [1, 2], "common_seeds": True}
RANKING = ("ert", "ert_low", "ert_high", "area", "area_low", "success_rate", "searches", "episodes")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suites")
    (folder / "quick.json").write_text(
        json.dumps({"name": "quick", "version": 1, "settings": SETTINGS, "agents": list(AGENTS)})
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(suites, "FOLDER", folder)
        patch.chdir(folder)
        for name, ref in AGENTS.items():
            agent = making.make_agent(Suite.named("quick"), ref)
            making.write(folder / "agents" / f"{name}.json", replace(agent, tuning=name == "mirrored"))
        store("random", "ga+previous", "recall")
    return folder


@pytest.fixture
def toy(made, tmp_path, monkeypatch):
    monkeypatch.setattr(suites, "FOLDER", shutil.copytree(made, tmp_path / "suites"))
    monkeypatch.chdir(tmp_path)
    return suites.FOLDER


def store(*contestants):
    result = CliRunner().invoke(
        making.main, ["store", "--suite", "quick", "--workers", "1", *contestants], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output


def ranking(rows, optimizer):
    return [[row[key] for key in RANKING if key in row] for row in rows if row["optimizer"] == optimizer]


def test_only_the_newcomer_runs_and_it_is_ranked_among_the_stored(toy):
    words = "compare-optimizers --suite quick --optimizers tests.toys:Sampler --workers 1 --no-report --json --out run"
    printed = json.loads(CliRunner().invoke(main, words.split(), catch_exceptions=False).stdout)
    run = fewpix.load_run("run")
    assert printed == {"rows": run.rows, "overall": run.overall}
    assert set(run.searches.optimizer) == {"tests.toys:Sampler"}
    for pixels in (1, 2):
        rows = {row["optimizer"]: row for row in run.overall if row["pixels"] == pixels}
        assert {name: row["stored"] for name, row in rows.items()} == dict.fromkeys(
            ["random", "ga", "recall"], True
        ) | {"tests.toys:Sampler": False}
        distinct = [row for row in rows.values() if row["same_as"] != "random"]  # Sampler draws what random does
        assert sorted(row["area_rank"] for row in distinct) == list(range(1, len(distinct) + 1))
        assert rows["tests.toys:Sampler"]["area"] == rows["random"]["area"]
        assert rows["ga"]["baseline"]
    assert len({tuple(row) for row in run.rows}) == 1
    assert any("tests.toys:Sampler" in finding for finding in run.findings)


def test_a_stored_result_is_what_a_fresh_run_gives_and_gives_way_to_it(toy):
    stored = fewpix.Comparison(suite="quick").run("stored", **QUICK)
    fresh = fewpix.Comparison(suite="quick", optimizers="recall").run("fresh", **QUICK)
    assert len(stored.searches) == 0 < len(fresh.searches)
    assert len(stored.rows) == len(fresh.rows) == 2 * 2 * 3
    for rows in ("rows", "overall"):
        assert sorted(ranking(getattr(stored, rows), "recall")) == sorted(ranking(getattr(fresh, rows), "recall"))


def test_the_headline_is_of_the_test_games(toy):
    run = fewpix.Comparison(suite="quick", pixels=2).run("run", **QUICK)
    by_policy = run.summary.set_index(["contestant", "policy"]).area
    for row in run.overall:
        assert (row["games"], row["agents"], row["pixels"]) == ("test", 1, 2)
        assert (row["area"], row["tuning_area"]) == pytest.approx(
            by_policy[row["contestant"]][["counter", "mirrored"]].tolist()
        )
    part = fewpix.Comparison(suite="quick", pixels=2, policies=AGENTS["mirrored"]).run("part", **QUICK)
    assert {row["contestant"]: row["area"] for row in part.overall} == {
        row["contestant"]: row["tuning_area"] for row in run.overall
    }
    assert {row["games"] for row in part.overall} == {"tuning"}


def test_a_run_keeps_its_ranking_when_the_stored_results_change(toy):
    run = fewpix.Comparison(suite="quick", initializers="archive").run("run", **QUICK)
    assert {(row["optimizer"], row["init"]) for row in run.rows if not row["stored"]} == {("ga", "archive")}
    overall, _ = run.overall, (toy / "results/recall+random.json").unlink()
    assert fewpix.load_run("run").overall == overall
    run.folder.file("rivals").unlink()
    assert fewpix.load_run("run").missing == 1
    assert len(fewpix.resume("run", trust_code=True, **QUICK).overall) == len(overall) - 2


def test_published_runs_merge_without_their_code(toy):
    theirs = fewpix.Comparison(suite="quick", optimizers=toys.Sampler).run("theirs", **QUICK)
    mine = fewpix.Comparison(suite="quick", initializers="similar").run("mine", **QUICK)
    both = fewpix.merge(["theirs", "mine"], "both", report=False)
    assert both.missing == 0
    assert len(both.overall) == 2 * 5
    assert ranking(both.overall, "Sampler") == ranking(theirs.overall, "Sampler")
    assert sorted(ranking(both.overall, "ga")) == sorted(ranking(mine.overall, "ga"))


def test_a_trained_contestant_stands_beside_its_stored_self_on_the_same_frames(toy):
    run = fewpix.Comparison(suite="quick", optimizers="recall", train_episodes=3, pixels=1).run("run", **QUICK)
    assert {"recall", "recall (trained on 3)"} < {cells["contestant"] for cells in run.text_tables[1].rows}
    assert {(row["searches"], row["seen_in_training"]) for row in run.rows if not row["stored"]} == {(9, 0)}


def test_a_trained_result_is_stored_apart_and_gives_way_only_to_the_same_training(toy):
    store("ga+previous", "--train-episodes", "1")
    assert (toy / "results/ga+previous+trained1.json").exists()

    def rows_of(episodes, **settings):
        run = fewpix.Comparison(suite="quick", pixels=1, train_episodes=episodes, **settings).run(None, **QUICK)
        return {(name_of(row), row["stored"]): row["area"] for row in run.overall if row["optimizer"] == "ga"}

    stored, same, other = rows_of(1), rows_of(1, initializers="previous"), rows_of(2, initializers="previous")
    assert stored.keys() == {("ga + previous", True), ("ga + previous (trained on 1)", True)}
    assert same.keys() == {("ga + previous", True), ("ga + previous (trained on 1)", False)}
    assert same["ga + previous (trained on 1)", False] == stored["ga + previous (trained on 1)", True]
    assert other.keys() == {*stored, ("ga + previous (trained on 2)", False)}


def plant(toy, stem, *, tuning, test):
    """Store a contestant whose searches all cost the same on the tuning game, and on the test game."""
    optimizer, init, *trained = stem.split("+")
    stored = json.loads((toy / "results/ga+previous.json").read_text())
    costs = {"1": {"mirrored": [[tuning] * 3] * 3, "counter": [[test] * 3] * 3}}
    stored |= {"optimizer": optimizer, "init": init, "train_episodes": len(trained), "costs": costs}
    (toy / f"results/{stem}.json").write_text(json.dumps(stored))


@pytest.mark.parametrize(
    ("settings", "rival", "match"),
    [
        ({"initializers": "similar"}, "ga + archive", "fair"),
        ({"initializers": "similar", "policies": AGENTS["counter"]}, "ga + archive", "fair"),
        ({"initializers": "similar", "train_episodes": 1}, "ga + map (trained on 1)", "fair"),
        ({"initializers": "similar", "train_episodes": 3}, "ga + map (trained on 1)", "other training"),
        ({"initializers": "similar,archive", "train_episodes": 3}, "ga + archive (trained on 3)", "fair"),
        ({"optimizers": "sparse-rs", "initializers": "map"}, "ga + map", "other optimizer"),
    ],
)
def test_a_newcomers_rival_is_the_most_alike_and_the_best_on_the_tuning_games(settings, rival, match, toy):
    plant(toy, "ga+previous", tuning=-20, test=1)
    plant(toy, "ga+archive", tuning=2, test=-20)
    plant(toy, "ga+map", tuning=5, test=2)
    plant(toy, "ga+map+trained1", tuning=4, test=3)
    run = fewpix.Comparison(suite="quick", pixels=1, **settings).run("run", **QUICK)
    newcomer = next(row for row in run.overall if row["contestant"] == 0)
    (other,) = [row for row in run.overall if name_of(row) == rival]
    assert (newcomer["rival"], newcomer["rival_match"]) == (rival, match)
    assert newcomer["rival_area_difference"] == pytest.approx(newcomer["area"] - other["area"])
    assert newcomer["rival_ert_ratio"] == pytest.approx(other["ert"] / newcomer["ert"])
    line = next(cells for cells in run.text_tables[0].rows if cells["contestant"] == name_of(newcomer))
    assert line["fair rival"] == (f"{rival}, with other training" if match == "other training" else rival)
    assert ("its fair rival" in run.headlines[0]) == (match != "other training")
    assert not any(row["rival"] for row in run.overall if row["stored"])


def test_verdicts_against_rivals_are_corrected_for_the_number_of_newcomers():
    tests = [(0.1, 0.004), (0.1, 0.02), (-0.1, 0.01), (0.1, np.nan), (0.1, 0.5)]
    rows = [{"rival_area_difference": gain, "rival_area_difference_p": p} for gain, p in tests]
    add_verdicts(rows)
    assert [row["rival_p_value"] for row in rows[:3]] == pytest.approx([5 * 0.004, 3 * 0.02, 4 * 0.01])
    verdicts = ["better", "not separated", "worse", "too few episodes", "not separated"]
    assert [row["rival_verdict"] for row in rows] == verdicts


def test_a_grid_gets_one_verdict_each_in_one_table_and_a_figure_of_the_auc(toy, capsys, monkeypatch):
    plant(toy, "ga+previous", tuning=-20, test=-20)  # the fair rival
    plant(toy, "recall+random", tuning=1, test=1)  # the leader
    monkeypatch.setattr("fewpix.analysis.intervals.Estimate.p_value", lambda _: 1e-4)  # three episodes give none
    run = fewpix.Comparison(suite="quick", pixels=1, initializers="map(spread=grid(0.5,2))").run("run", **QUICK)
    new = [row for row in run.overall if not row["stored"]]
    assert {(row["area_verdict"], row["rival_verdict"]) for row in new} == {("worse", "better")}

    print_run(run.write_report(figures=False), as_json=False)
    (headline,) = run.headlines
    assert f"{name_of(new[0])}, is significantly better than its fair rival, ga + previous." in headline
    assert headline.endswith("2 are significantly better and none worse.")
    page = (run.path / "report.html").read_text()
    tables = [capsys.readouterr().out.partition("\n\n")[2], (run.path / "summary.tex").read_text()]
    for text in [*tables, " ".join(re.findall("<td.*?</td>", page))]:
        assert re.findall(r"\b(better|worse|not significant)\b", text) == ["better"] * 2

    (figure,) = [each.figure for each in run.kind.pictures(run, run.rows, run.overall) if each.name == "parameters"]
    (ax,) = figure.axes
    assert ax.get_ylabel() == "AUC"
    assert sorted(ax.lines[0].get_ydata()) == sorted(row["area"] for row in new)
    assert ax.lines[-1].get_ydata() == pytest.approx([0, 0])


def test_no_long_table_folds_the_rival_away(toy):
    for number in range(22):
        plant(toy, f"other{number}+random", tuning=1, test=1)
    plant(toy, "ga+previous", tuning=-20, test=-20)
    plant(toy, "ga+archive", tuning=1, test=-20)
    run = fewpix.Comparison(suite="quick", pixels=1, initializers="similar").run("run", **QUICK)
    table = run.text_tables[1]
    folded = {table.rows[i]["contestant"] for i in run.kind.styles(run.rows, run.overall).minor_rows(table)}
    assert [cells["contestant"] for cells in table.rows].index("ga + archive") > 20
    assert len(folded) > 10
    assert "ga + archive" not in folded


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"frames": 2}, "has frames=3, not 2, which would give other games or frames"),
        ({"sample": True}, "has sample=False"),
        ({"optimizers": (), "starts": 1}, "stored results with starts=10, not 1. Name the contestants"),
        ({"optimizers": (), "pixels": "1,3"}, "stored results with pixels=1,2, not 1,3"),
        ({"starts": 1, "against": "recall"}, "contestant for --against"),
        ({"train_episodes": 4}, "has 3 training episodes, not 4"),
        ({"against": "deap"}, "contestant for --against"),
        ({"policies": [AGENTS["counter"]] * 2}, "are the same agent"),
    ],
)
def test_what_would_not_compare_is_refused(settings, complaint, toy):
    with pytest.raises(fewpix.FewpixError, match=complaint):
        fewpix.Comparison(**{"suite": "quick", "optimizers": "ga"} | settings).run("run", **QUICK)


def frames_of(run):
    return set(zip(run.searches.policy, run.searches.episode, run.searches.step, strict=True))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"shared_history": True, "starts": 1}, "starts=1, not 10; shared_history=True, not False"),
        ({"budget": 5, "train_episodes": 1, "train_budget": 30}, "budget=5, not 20; train_budget=30, not none"),
        ({"amplitude": 8}, "amplitude=8, not none"),
    ],
)
def test_other_settings_search_the_same_frames_without_the_stored_rivals(settings, words, toy):
    entry = {"suite": "quick", "initializers": "archive,previous", "pixels": 1}
    run = fewpix.Comparison(**entry, **settings).run("run", **QUICK).write_report(figures=False)
    stored = [(name, Suite.named("quick").agent(name).episodes) for name in AGENTS]
    assert frames_of(run) == {(name, e, step) for name, games in stored for e in range(3) for step in games[e].frames}
    assert {(row["init"], row["stored"]) for row in run.rows + run.overall} == {("archive", False), ("previous", False)}
    assert not any(row.get("rival") for row in run.overall)
    assert {row["games"] for row in run.overall} == {"test"}
    assert f"rivals are left out, since this run has other settings ({words})" in run.notes[0]
    assert all("rivals are left out" in (run.path / file).read_text() for file in ("summary.tex", "overall.md"))
    fewpix.Comparison(**entry).run("usual", **QUICK)
    with pytest.raises(fewpix.FewpixError, match="cannot be merged"):
        fewpix.merge(["usual", "run"], "both", report=False)


def test_a_run_that_changes_its_settings_later_loses_its_rivals(toy):
    entry = {"suite": "quick", "initializers": "archive", "pixels": 1}
    first = fewpix.Comparison(**entry).run("run", **QUICK)
    frames = frames_of(first)
    assert any(row["stored"] for row in first.rows)
    shutil.copytree("run", "copy")
    longer = fewpix.extend("run", episodes=5, trust_code=True, **QUICK)
    assert frames < frames_of(longer)
    assert {(row["stored"], row["episodes"]) for row in longer.rows} == {(False, 5)}
    assert "episodes=5, not 3" in longer.notes[0]
    assert toys.untimed(longer.rows) == toys.untimed(fewpix.Comparison(**entry, episodes=5).run("once", **QUICK).rows)
    with pytest.warns(UserWarning, match="budget=20, not 5"):
        cheaper = fewpix.resume("copy", budget=5, redo_changed=True, trust_code=True, **QUICK)
    assert not any(row["stored"] for row in cheaper.rows)


def test_further_episodes_get_their_frames_as_the_suites_own_did():
    certain = [[0.99 - step / 1000, 0.01 + step / 1000] for step in range(12)]
    probabilities = np.array([[0.5, 0.5]] * 20 + certain + certain)
    spread, rng = Suite.named("quick"), np.random.default_rng(0)
    assert suites.further_frames(spread, 3, rng, probabilities).tolist() == [22, 26, 30]
    in_a_row = suites.further_frames(Suite.named("sequence"), 3, rng, probabilities)
    assert np.diff(in_a_row).tolist() == [1, 1]
    assert set(in_a_row) < set(range(20, 32))


def test_a_size_that_the_suite_lacks_has_no_rivals(toy):
    run = fewpix.Comparison(suite="quick", initializers="archive", pixels="1,3").run("run", **QUICK)
    assert {row["pixels"] for row in run.overall if row["stored"]} == {1}
    assert "No stored rival is ranked at --pixels 3." in run.notes


def test_the_stored_ranking_loads_no_agent_and_can_grow(toy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fewpix.experiments.plan.load_agents", None)
        stored = fewpix.Comparison(suite="quick", pixels=1).run("stored", **QUICK)
    assert (stored.missing, len(stored.clean)) == (0, 0)
    entry = {"optimizers": "random-extreme", "pixels": 1}
    fresh = fewpix.Comparison(suite="quick", **entry).run("fresh", **QUICK)
    repeats = [[note for note in run.notes if "mostly repeat" in note] for run in (stored, fresh)]
    assert repeats[0] == repeats[1]
    merged = fewpix.merge(["stored", "fresh"], "merged", report=False)
    assert (merged.missing, merged.overall) == (0, fresh.overall)
    assert fewpix.extend("stored", **entry, trust_code=True, **QUICK).overall == fresh.overall


def test_a_suite_describes_an_agent_as_loading_it_does(breakout):
    (agent,) = load_agents(fewpix.Comparison(policies=[breakout]))
    for suite in map(Suite.named, ["quick", "sequence"]):
        assert suite.agent("bundled:breakout").entry == replace(agent.entry(()), probe=[])
        assert suite.agent("bundled:pong").repeats == 1


def test_another_policy_under_an_agents_name_is_refused(toy):
    impostor = toys.Mirrored()
    impostor.info = replace(impostor.info, name="counter")
    with pytest.raises(fewpix.FewpixError, match="is not the suite's"):
        fewpix.Comparison(suite="quick", policies=[impostor]).run("run", **QUICK)


def test_other_frames_are_noticed_and_make_the_results_stale(toy):
    suite = Suite.named("quick")
    agent = suite.agent("counter")
    agent.episodes[0].frames[min(agent.episodes[0].frames)] += 1
    making.write(toy / "agents/counter.json", agent)
    assert {tuple(making.stale_agents(suite, own)) for own in suite.stored_results()} == {("counter",)}
    with pytest.raises(fewpix.IncompleteRun, match="gave other frames"):
        fewpix.Comparison(suite="quick", optimizers="random").run("run", **QUICK)


def test_one_command_makes_just_the_stale_contestant_again(toy):
    path = toy / "results/recall+random.json"
    current, others = path.read_text(), (toy / "results/random+random.json").stat().st_mtime_ns
    path.write_text(current.replace('"revision": 1', '"revision": 0', 1))
    suite = Suite.named("quick")
    assert [stored.optimizer for stored in suite.stored_results() if making.stale_agents(suite, stored)] == ["recall"]
    store()
    assert (path.read_text(), (toy / "results/random+random.json").stat().st_mtime_ns) == (current, others)


@pytest.mark.parametrize(("suite_name", "whole_on"), [("full", "quick"), ("sequence", "sequence")])
def test_no_stored_contestant_is_stale(suite_name, whole_on):
    suite, least = Suite.named(suite_name), Suite.named(whole_on)
    assert (suite.settings, suite.folder) == (least.settings, least.folder)
    results = suite.stored_results()
    stale = [
        stored.contestant.name
        for stored in results
        if {*stored.games, *least.agents} & {*making.stale_agents(suite, stored)}
    ]
    assert {"ga + previous", "recall"} <= {stored.contestant.name for stored in results}
    assert not stale, f"Run `python -m benchmarks.suites store --suite {suite_name}`."


def test_sequence_stores_every_initializer_with_and_without_training():
    methods = [*product(["ga", "sparse-rs"], fewpix.available()["initializers"])]
    methods += [("recall", "random")]
    stored = Suite.named("sequence").stored_results()
    found = {((each.optimizer, each.init), each.train_episodes) for each in stored}
    assert found >= {*product(methods, [0, 1]), (("optuna-wscma", "random"), 0)}
    assert {tuple(each.costs) for each in stored} == {(1, 4)}


def test_consecutive_frames_come_from_the_stored_games_which_end_with_them(toy):
    source = Suite.named("quick")
    suite = replace(source, settings=SETTINGS | {"frames": 2})
    agent, whole = making.with_consecutive_frames(suite, source, "counter"), source.agent("counter")
    for game, original in zip(agent.episodes + agent.training, whole.episodes + whole.training, strict=True):
        assert len(game.frames) == 2
        assert (game.start, game.actions) == (original.start, original.actions[: max(game.frames) + 1])


def test_the_frames_of_sequence_mostly_follow_each_other():
    suite = Suite.named("sequence")
    games = [game for agent in map(suite.agent, suite.agents) for game in agent.episodes]
    assert np.median([np.diff(list(game.frames)) for game in games]) == 1


@pytest.mark.parametrize(("suite_name", "frames"), [("full", 10), ("sequence", 20)])
def test_the_real_data_is_small_and_no_attacked_frame_comes_twice(suite_name, frames):
    assert sum(path.stat().st_size for path in suites.FOLDER.rglob("*.json")) < 3_000_000
    suite = Suite.named(suite_name)
    for agent in map(suite.agent, suite.agents):
        checksums = [checksum for game in agent.episodes + agent.training for checksum in game.frames.values()]
        assert len(set(checksums)) == len(checksums) == (6 + 3) * frames


def test_a_default_is_not_a_choice_even_in_a_copy_of_the_settings():
    assert dataclasses.replace(fewpix.Comparison(), suite="quick") == fewpix.Comparison(suite="quick")
    with pytest.raises(fewpix.FewpixError, match="with episodes=6, not 10"):
        dataclasses.replace(fewpix.Comparison(episodes=10), suite="quick")


@pytest.mark.usefixtures("toy")
def test_runs_with_other_training_and_measurements_merge_and_keep_their_rows():
    entry = {"suite": "quick", "optimizers": "ga(population=6)", "initializers": "archive", "pixels": 1}
    parts = [
        fewpix.Comparison(**entry, probes=1, repeats=2).run("untrained", **QUICK),
        fewpix.Comparison(**entry, train_episodes=1, ceiling=True).run("trained", **QUICK),
        fewpix.Comparison(**entry | {"optimizers": "ga(population=7)"}, train_episodes=1).run("third", **QUICK),
    ]

    def own_rows(*runs):
        rows = [row for run in runs for row in run.rows if not row["stored"]]
        return {(row["policy"], name_of(row)): (row["area"], row["ert"], row.get("train_queries")) for row in rows}

    first = fewpix.merge(["untrained", "trained"], "first", report=False)
    merged = fewpix.merge([first.path, "third"], "merged", report=False).write_report(figures=False)
    assert own_rows(merged) == own_rows(*parts)
    assert len(own_rows(merged)) == 3 * len(AGENTS)
    assert merged.missing == 0
    with pytest.raises(fewpix.FewpixError, match="joins runs with different training"):
        fewpix.extend(merged.path, optimizers="ga", trust_code=True)
