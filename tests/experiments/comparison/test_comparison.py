import numpy as np
import pytest

import fewpix
from fewpix import FewpixError
from fewpix.cli.printing import print_run
from fewpix.experiments.summaries.figures import attacked_frames
from fewpix.games.base import Start
from fewpix.games.environments import environment_for
from fewpix.games.play import Game, Player, checksum, play
from fewpix.games.starts import deal_start, fingerprint, mostly_repeats
from fewpix.triggers import entropy
from tests import toys
from tests.release import toys as exact


@pytest.fixture
def run(tmp_path_factory):
    return lambda **settings: toys.comparison(**settings).run(tmp_path_factory.mktemp("run"), workers=1, report=False)


def test_rows_follow_from_the_searches(run):
    done = run(budget=3, frames=12, trigger="always")
    assert [row["rank"] for row in done.rows] == [1, 2]
    assert done.rows[0]["ert"] <= done.rows[1]["ert"]
    for row in done.rows:
        own = done.searches[done.searches.optimizer == row["optimizer"]]
        assert 0 < own.success.sum() < len(own) == row["searches"] == 36
        assert row["success_rate"] == own.success.mean()
        assert row["ert"] == own.queries.sum() / own.success.sum()
        flipped = done.searches.groupby(["episode", "step"]).success.any().to_numpy()
        assert row["ert_any"] == own.queries[flipped].sum() / own.success.sum()
        assert row["best_at_budget"] == pytest.approx(own.value.mean())
    assert "too few episodes for a significance test" in done.findings[0]


def test_a_contestant_does_not_depend_on_the_others(run):
    columns = ["episode", "step", "queries", "value"]
    alone, among = (
        run(optimizers="ga").searches,
        run(optimizers="deap,ga", initializers="previous,random", pixels="2,1").searches,
    )
    among = among[(among.optimizer == "ga") & (among.init == "random") & (among.pixels == 1)]
    assert among[columns].to_numpy().tolist() == alone[columns].to_numpy().tolist()
    assert run(optimizers="ga", seed=1).searches.value.tolist() != alone.value.tolist()


def test_frames_are_consecutive_selected_ones_and_the_same_for_all(run):
    done = run(frames=4, stride=2)
    for episode in range(3):
        entropies = entropy(done.clean_game(0, episode).probabilities)
        selected = np.flatnonzero(entropies < entropies.mean()).tolist()
        for _, own in done.searches[done.searches.episode == episode].groupby("optimizer"):
            assert own.step.tolist() == selected[selected.index(own.step.iloc[0]) :][:7:2]


@pytest.mark.parametrize(("forget", "counts"), [(False, [1, 2, 3] * 2), (True, [1] * 6)])
def test_memory_lasts_one_episode(run, forget, counts):
    seen = []

    class Counting(toys.Sampler):
        frames = 0

        def start(self, problem, starts):
            super().start(problem, starts)
            self.frames += 1
            seen.append(self.frames)

    run(optimizers=Counting(), episodes=2, frames=3, forget=forget)
    assert seen == counts


@pytest.mark.parametrize("shared", [False, True])
def test_a_shared_history_is_the_same_for_every_initializer(run, shared):
    histories = {0: [], 11: []}

    class Spy:
        def __init__(self, column):
            self.column = column

        def __call__(self, problem, history, count):
            histories[self.column].append([past.candidate.tolist() for past in history])
            return [[[0, self.column, 255]]] * 20

    done = run(optimizers="ga", initializers=[Spy(0), Spy(11)], shared_history=shared, starts=2)
    assert (histories[0] == histories[11]) == shared
    assert set(done.searches.queries[done.searches.start_succeeded]) == {1}
    assert done.searches.queries[~done.searches.start_succeeded].min() > 2


def test_probes_spend_the_budget_and_leave_the_searches_alone(run):
    probed, plain = run(optimizers="recall", probe_frames="1,3", repeats=3), run(optimizers="recall")
    probes = probed.table("probes")
    assert probes.queries.tolist() == [30] * 18
    assert probes.step.tolist() == np.repeat(plain.searches.step[plain.searches.search.isin([1, 3])], 3).tolist()
    assert toys.untimed(probed.rows) == toys.untimed(plain.rows)


def test_the_ceiling_bounds_every_search(run):
    done = run(ceiling="exact", early_stop=False, episodes=2, frames=3, trigger="always")
    both = done.searches.merge(done.table("ceiling"), on=["episode", "step"])
    assert (both.value <= both.optimum + 1e-9).all()
    for row in done.rows:
        own = both[both.optimizer_x == row["optimizer"]]
        assert row["optimum_gap"] == pytest.approx((own.optimum - own.value).mean())
        assert (row["ceiling"], row["success_on_flippable"]) == ("exact", own.success[own.flippable].mean())
        assert row["ert"] < 30 == row["queries"] / row["searches"]
    assert {(row["ceiling"], row["optimum_gap"]) for row in run(ceiling=True).rows} == {("lower bound", None)}


def test_the_white_box_row(run):
    done = run(baselines="cw", optimizers="ga", trigger="always")
    ga, cw = done.rows
    assert (cw["optimizer"], cw["access"], cw["rank"], cw["success_rate"], cw["ert"]) == (
        "cw",
        "white-box",
        None,
        1,
        153,
    )
    assert cw["l2"] < ga["l2"]
    assert cw["l0"] > ga["l0"]


@pytest.mark.parametrize(
    ("settings", "expected", "words"),
    [
        ({"objective": toys.impossible}, {"success_rate": 0, "ert": None}, "no search succeeded"),
        ({"threshold": 0}, {"searches": 0, "success_rate": None}, "the trigger selected no frame"),
        ({"objective": "target(action=NOOP)", "trigger": "always"}, {"episodes": 3}, "met the objective unperturbed"),
        (
            {"budget": 1, "frames": 1, "episodes": 1, "objective": toys.impossible},
            {"queries": 1, "searches": 1, "ert_low": None},
            "no search succeeded",
        ),
    ],
)
def test_empty_handed_runs_say_so(run, settings, expected, words, capsys):
    done = run(**settings, optimizers="ga").write_report()  # with its figures, which have little to draw
    assert expected.items() <= done.rows[0].items()
    print_run(done, as_json=False)
    assert words in " ".join("".join(capsys.readouterr()).split())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pixels": 0}, "pixels must be a whole number of at least 1"),
        ({"pixels": 500}, "from 1 to 108"),
        ({"pixels": "1.5"}, "whole number"),
        ({"budget": -1}, "budget"),
        ({"optimizers": []}, "optimizers is empty"),
        ({"trigger": "always", "threshold": 0.3}, "takes no --threshold"),
        ({"objective": "target(action=UP)"}, "Unknown action 'UP'"),
        ({"environment": None}, "Add --game"),
        ({"baselines": "force"}, "Unknown baseline"),
    ],
)
def test_mistakes_are_explained_before_any_work(settings, message, tmp_path):
    with pytest.raises(FewpixError, match=message):
        toys.comparison(**settings).run(tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_atari_episodes_differ_and_their_prefixes_cost_no_life(breakout, tmp_path):
    settings = fewpix.Comparison(optimizers="random", initializers="random", episodes=7, max_steps=150, frames=1)
    clean = settings.run(tmp_path, workers=1, report=False).clean
    assert clean.noops.is_unique
    assert not clean.repeats.any()
    environment = environment_for(breakout)
    assert Game(environment, deal_start(breakout, environment, 0, 5)).lives == 5


def test_the_same_game_four_frames_later_is_seen_as_a_repeat(breakout):
    games = [Game(environment_for(breakout), Start(noops=noops)) for noops in (1, 17, 3)]
    prints = [fingerprint([checksum(turn.shown) for turn in play(Player(breakout), game, 150)]) for game in games]
    assert mostly_repeats(prints[1], prints[:1])
    assert not mostly_repeats(prints[2], prints[:2])


def test_games_that_cannot_be_separated_are_reported(run):
    class Fixed(toys.Catch):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=0)

        def step(self, action):
            return super().step(0)

    assert "2 episodes are left out" in " ".join(run(environment=Fixed).notes)


def test_tables_show_distinct_queries_and_turns_of_the_joystick(tmp_path):
    class Stubborn(toys.Sampler):
        def ask(self):
            return [[[0, 0, 1]], [[0, 0, 2]]]

    settings = {"policies": exact.Counter(), "environment": exact.Drift, "initializers": "random", "episodes": 2}
    done = fewpix.Comparison(**settings, optimizers=["ga", Stubborn], max_steps=30, budget=20, frames=10).run(
        tmp_path, **toys.QUICK
    )
    (ga, stubborn), (ga_cells, _) = done.rows, done.text_tables[0].rows
    assert stubborn["distinct_queries"] == np.minimum(done.searches.queries[done.searches.contestant == 1], 2).sum()
    assert 0 < ga["direction_flip_rate"] < ga["flip_rate"]
    assert ga_cells["direction changed"] == f"{ga['direction_flip_rate']:.0%}"
    (picture,) = attacked_frames(done, done.kind.settings)
    assert all(" FIRE " in axes.get_title().replace("\n", " ") for axes in picture.figure.axes)
