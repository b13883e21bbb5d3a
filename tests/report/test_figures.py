"""What the figures show, against the tables and against counts made by hand."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import fewpix
from fewpix.experiments.comparison.curves import mean_curves
from fewpix.experiments.comparison.positions import positions
from fewpix.experiments.summaries.contestants import styles_of
from fewpix.report.styles import key
from tests import toys
from tests.runs.test_earlier_formats import as_format3
from tests.toys import QUICK

TWO = {"policies": ["py:tests.release.toys:Counter", "py:tests.toys:Mirrored"], "assume": {}}
TWO |= {"environment": "tests.release.toys:Drift", "max_steps": 24}


def figures(run):
    return {picture.name: picture.figure for picture in run.kind.pictures(run, run.rows, run.overall)}


def drawn(artists, name):
    return [artist for artist in artists if artist.get_gid() == f"pick:{key(name)}"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = toys.comparison(**TWO, initializers="random,previous", budget=8, episodes=4)
    return settings.run(tmp_path_factory.mktemp("figures") / "run", **QUICK)


@pytest.fixture(scope="module")
def made(run):
    return figures(run)


def test_a_curve_counts_every_policy_the_same():
    searches = pd.DataFrame({"contestant": 7, "policy": list("aaaab"), "episode": [0, 0, 1, 1, 0]})
    values = np.array([[1, 1], [0, np.nan], [0, 0], [0, np.nan], [1, np.nan]])
    assert mean_curves(searches, values, (), rate=True)[7][1].tolist() == [(1 / 4 + 1) / 2, 1 / 2]


def test_a_policys_curve_and_its_band_end_at_the_tables_success_rate(run, made):
    row = next(row for row in run.rows if (row["optimizer"], row["init"]) == ("ga", "random"))
    axes = made["success_vs_queries"].axes[0]
    ((line,), (band,)) = drawn(axes.lines, "ga"), drawn(axes.collections, "ga")
    searches = run.searches[(run.searches.policy == row["policy"]) & (run.searches.contestant == row["contestant"])]
    assert line.get_ydata() == pytest.approx([searches.first_success.between(1, q).mean() for q in line.get_xdata()])
    corners = band.get_paths()[0].vertices
    ends = corners[corners[:, 0] == 8, 1]
    assert (ends.min(), ends.max()) == pytest.approx((row["success_rate_low"], row["success_rate_high"]))


def test_the_overall_figures_come_first_and_show_the_overall_rows(run, made):
    assert list(made)[:2] == ["overall_ranking", "overall_success_vs_queries"]
    row = next(row for row in run.overall if (row["optimizer"], row["init"]) == ("random", "random"))
    (dot,) = drawn(made["overall_ranking"].axes[1].lines, "random")
    assert list(dot.get_xdata()) == [row["ert_ratio_low"], row["ert_ratio"], row["ert_ratio_high"]]
    (line,) = drawn(made["overall_success_vs_queries"].axes[0].lines, "random")
    assert line.get_ydata()[-1] == pytest.approx(row["success_rate"])


def test_a_contestant_has_one_colour_and_one_place(made):
    lines = [line for figure in made.values() for axes in figure.axes for line in axes.lines]
    colours = [{to_hex(line.get_color()) for line in drawn(lines, name)} for name in ("ga", "random", "ga + previous")]
    assert list(map(len, colours)) == [1, 1, 1]
    assert len(set.union(*colours)) == 3
    panels = [*made["overall_ranking"].axes, *made["ert"].axes]
    assert len({drawn(axes.lines, "ga")[0].get_ydata()[0] for axes in panels}) == 1


def test_positions_lie_over_a_frame_of_the_game(tmp_path):
    run = toys.comparison(optimizers="random", episodes=1, frames=1).run(tmp_path, **QUICK)
    ((row, column, _),) = run.searches.candidate[0]
    image = figures(run)["positions"].axes[0].images[0].get_array()
    coloured, screen = np.ptp(image, axis=2) > 0, run.clean_game(0, 0, frames=True).frames[0, -1]
    assert np.argwhere(coloured).tolist() == [[row, column]]
    assert np.array_equal((image[..., 0] < 1)[~coloured], (screen > 0)[~coloured])


def test_probes_and_searches_that_go_on_give_curves_of_the_best_value(tmp_path):
    run = toys.comparison(probes=1, repeats=2, early_stop=False, episodes=1, frames=1).run(tmp_path, **QUICK)
    assert {"fig12_convergence", "convergence"} <= figures(run).keys()


def test_a_contestants_boxes_are_its_commonest_positions_at_all_sizes(tmp_path):
    run = toys.comparison(optimizers="random", episodes=1, frames=1).run(tmp_path, **QUICK)
    once = [np.array([[row, column, 0]]) for row in range(4) for column in range(12)]
    hits = [*once, *[np.array([[8, 3, 0]])] * 2, *[np.array([[7, 5, 0]])] * 2]
    table = run.searches.loc[[0] * len(hits)].assign(candidate=hits, success=True, contestant=[0] * 50 + [1] * 2)
    (picture,) = positions(run, run.kind.settings.threat, {"": table}, {0: "same", 1: "same"})
    (boxes,) = picture.figure.axes[0].collections[0].get_paths()
    assert boxes.vertices.reshape(-1, 5, 2)[:, :4].mean(axis=1).round().tolist() == [[5, 7], [3, 8]]


def test_a_crowd_gives_way_to_the_leaders_the_baseline_and_the_users_own():
    rows = [
        {"policy": "p", "optimizer": f"o{i}", "init": "random", "access": "black-box", "pixels": 1, "contestant": i}
        | {"rank": 30 - i, "own": i == 4}
        for i in range(30)
    ]
    styles = styles_of(rows, [], "rank", baseline="o9")
    assert styles.names[:2] == ["o29", "o28"]
    assert styles.featured == ["o29", "o28", "o27", "o9", "o4"]
    assert len(set(styles.colours.values())) == 5 + 1


def test_a_caption_says_what_its_figure_leaves_out(tmp_path):
    optimizers = [f"ga(population={size})" for size in range(4, 16)]
    settings = {"trigger": "always", "episodes": 2, "frames": 3, "budget": 2}
    run = toys.comparison(optimizers=optimizers, **settings).run(tmp_path, **QUICK)
    captions = {picture.name: picture.caption for picture in run.kind.pictures(run, run.rows, run.overall)}
    assert "10 of the 12 contestants" in captions["win_rates"]
    assert "leaves out 100% of the data by 'steps since the last attack'" in captions["success_vs_history"]


def newest_and_oldest(problem, history, count):
    return [past.candidate for past in [*history[:1], *history[-3:]]]


@pytest.mark.filterwarnings("error")
def test_starts_without_an_age_or_a_distance_are_drawn_by_position(tmp_path):
    def panels(run):
        return [ax.get_xlabel() for ax in figures(run)["starts"].axes]

    searching = {"optimizers": "random", "initializers": newest_and_oldest, "trigger": "always", "early_stop": False}
    run = toys.comparison(**searching, train_episodes=1, frames=12).run(tmp_path, **QUICK)
    assert 0 < run.table("starts").age.isna().mean() < 1  # a source in a training game has none
    assert panels(run) == ["position in the list", "age of the source, in steps"]
    assert panels(fewpix.load_run(as_format3(run, revision=3))) == ["position in the list"]  # its starts were misplaced


@pytest.mark.parametrize(
    "settings",
    [
        toys.comparison(objective=toys.impossible, episodes=1, frames=1, budget=1, probes=1, repeats=1),
        toys.comparison(**TWO, objective="tradeoff", episodes=1, frames=2, budget=5),
        toys.attack(**TWO, optimizers=[], baselines="force", episodes=1),
        fewpix.Spectrum(**toys.settings(states=1, episodes=1, rounds=1)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_smallest_runs_can_be_drawn(settings, tmp_path):
    settings.run(tmp_path, **QUICK).write_report()
