"""Suites: a toy one that is made as the real ones are, and the data of the real ones."""

import dataclasses
import json
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner

import fewpix
from benchmarks import suites as making
from fewpix.cli import main
from fewpix.experiments.comparison import suites
from fewpix.experiments.comparison.suites import Suite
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
    assert {"recall", "recall (trained)"} < {cells["contestant"] for cells in run.text_tables[0].rows}
    assert {(row["searches"], row["seen_in_training"]) for row in run.rows if not row["stored"]} == {(9, 0)}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"episodes": 10}, "has episodes=3, not 10"),
        ({"common_seeds": False}, "has common_seeds=True"),
        ({"amplitude": 8}, "has amplitude=None, not 8"),
        ({"pixels": "1,3"}, "has --pixels 1,2, not 1,3"),
        ({"train_episodes": 4}, "has 3 training episodes, not 4"),
        ({"against": "deap"}, "contestant for --against"),
        ({"policies": [AGENTS["counter"]] * 2}, "are the same agent"),
    ],
)
def test_what_would_not_compare_is_refused(settings, complaint, toy):
    with pytest.raises(fewpix.FewpixError, match=complaint):
        fewpix.Comparison(suite="quick", optimizers="ga", **settings).run("run", **QUICK)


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
    assert {tuple(making.stale_agents(suite, own)) for own in suites.stored_results()} == {("counter",)}
    with pytest.raises(fewpix.IncompleteRun, match="gave other frames"):
        fewpix.Comparison(suite="quick").run("run", **QUICK)


def test_one_command_makes_just_the_stale_contestant_again(toy):
    path = toy / "results/recall+random.json"
    current, others = path.read_text(), (toy / "results/random+random.json").stat().st_mtime_ns
    path.write_text(current.replace('"revision": 1', '"revision": 0', 1))
    assert [own.optimizer for own in suites.stored_results() if making.stale_agents(Suite.named("quick"), own)] == [
        "recall"
    ]
    store()
    assert (path.read_text(), (toy / "results/random+random.json").stat().st_mtime_ns) == (current, others)


def test_no_stored_contestant_is_stale():
    full, quick = Suite.named("full"), Suite.named("quick")
    assert quick.settings == full.settings
    stored = suites.stored_results()
    needed = {(own.optimizer, own.init): {*own.games, *quick.agents} for own in stored}
    stale = [
        (own.optimizer, own.init)
        for own in stored
        if needed[own.optimizer, own.init] & {*making.stale_agents(full, own)}
    ]
    assert {("ga", "previous"), ("recall", "random")} <= needed.keys()
    assert not stale, "Run `python -m benchmarks.suites store`."


def test_the_real_data_is_small_and_no_attacked_frame_comes_twice():
    assert sum(path.stat().st_size for path in suites.FOLDER.rglob("*.json")) < 3_000_000
    full = Suite.named("full")
    for agent in map(full.agent, full.agents):
        checksums = [checksum for game in agent.episodes + agent.training for checksum in game.frames.values()]
        assert len(set(checksums)) == len(checksums) == (6 + 3) * 10


def test_a_default_is_not_a_choice_even_in_a_copy_of_the_settings():
    assert dataclasses.replace(fewpix.Comparison(), suite="quick") == fewpix.Comparison(suite="quick")
    with pytest.raises(fewpix.FewpixError, match="has episodes=6, not 10"):
        dataclasses.replace(fewpix.Comparison(episodes=10), suite="quick")
