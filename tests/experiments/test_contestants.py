"""Grids, labels and a toolkit's own objects as contestants, and the richer objectives and threats in whole runs."""

import nevergrad as ng
import numpy as np
import pytest

import fewpix
from fewpix.fronts import hypervolume
from tests import toys
from tests.toys import QUICK, untimed


class Sharper(toys.Catcher):
    def forward(self, frames):
        return 4 * super().forward(frames)


def measured(row):
    return {key: row[key] for key in ("ert", "queries", "success_rate", "best_at_budget")}


def test_a_grid_gives_the_rows_of_its_points_typed_out(tmp_path):
    grid = toys.comparison(optimizers="ga(population=grid(4,6),step=grid(0.05,0.1))").run(tmp_path / "a", workers=1)
    typed = [f"ga(population={population},step={step})" for population in (4, 6) for step in (0.05, 0.1)]
    assert untimed(grid.rows) == untimed(toys.comparison(optimizers=typed).run(tmp_path / "b", **QUICK).rows)
    points = {(row["optimizer.population"], row["optimizer.step"]) for row in grid.rows}
    assert points == {(4, 0.05), (4, 0.1), (6, 0.05), (6, 0.1)}
    assert (grid.path / "figures/parameters.png").exists()


def test_a_list_stays_a_value():
    assert toys.comparison(optimizers="tests.toys:Sampler(sizes=[1,2])").optimizers == (
        "tests.toys:Sampler(sizes=[1,2])",
    )


@pytest.mark.parametrize(
    ("optimizers", "complaint"),
    [
        ("ga(step=grid())", "A grid must make 1 to 1,000"),
        ("a=ga,a=random", "Two contestants have the label 'a'"),
        ({"<b>": "ga"}, "A label is made of"),
    ],
)
def test_a_wrong_grid_or_label_is_refused(optimizers, complaint):
    with pytest.raises(fewpix.FewpixError, match=complaint):
        toys.comparison(optimizers=optimizers)


def test_a_label_is_shown_and_changes_no_seed(tmp_path):
    plain = toys.comparison(optimizers=["ga", toys.Sampler], initializers="previous").run(tmp_path / "a", **QUICK)
    labelled = toys.comparison(optimizers=["paper=ga", {"my own": toys.Sampler}], initializers="warm=previous")
    run = labelled.run(tmp_path / "b", **QUICK)
    assert list(map(measured, run.rows)) == list(map(measured, plain.rows))
    assert {cells["contestant"] for cells in run.text_tables[0].rows} == {"paper + warm", "my own + warm"}
    assert toys.stamps(run.path).keys() == toys.stamps(plain.path).keys()


def test_a_labelled_run_resumes_and_grows(tmp_path):
    run = toys.comparison(optimizers="paper=ga").run(tmp_path / "run", **QUICK)
    toys.unit_file(run).unlink()
    grown = fewpix.extend(run.path, optimizers="blind=random", trust_code=True, **QUICK)
    whole = toys.comparison(optimizers="paper=ga,blind=random").run(tmp_path / "whole", **QUICK)
    assert untimed(grown.rows) == untimed(whole.rows)


def test_a_toolkits_own_object_is_a_contestant_on_workers_too(tmp_path):
    settings = toys.comparison(optimizers=[ng.optimizers.DiscreteOnePlusOne, "scipy(algorithm=Powell)"], episodes=2)
    here, there = settings.run(tmp_path / "a", **QUICK), settings.run(tmp_path / "b", workers=2, report=False)
    assert untimed(here.rows) == untimed(there.rows)
    assert {row["optimizer"] for row in here.rows} == {"DiscreteOnePlusOne", "scipy(algorithm=Powell)"}


def test_an_algorithm_that_cannot_work_leaves_no_run(tmp_path):
    with pytest.raises(fewpix.FewpixError, match="cannot run with 1 pixel and 1 objective"):
        toys.comparison(optimizers="ga,pymoo(algorithm=MOEAD)").run(tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()


def test_a_tradeoff_is_ranked_by_the_hypervolume_of_its_stored_fronts(tmp_path):
    optimizers = "pymoo(algorithm=NSGA2,pop_size=6),nevergrad(algorithm=DE),sa-moo"
    settings = toys.comparison(optimizers=optimizers, objective="tradeoff", pixels=2, frames=2, episodes=2)
    run = settings.run(tmp_path / "run", workers=1)
    volumes = [row["hypervolume"] for row in run.rows]
    assert volumes == sorted(volumes, reverse=True)
    assert volumes[0] == pytest.approx(run.searches.groupby("contestant").hypervolume.mean().max())
    assert (run.searches.queries == 30).all()
    for _, front in run.table("fronts").groupby(["contestant", "episode", "step"]):
        points = np.array(front.all_values.tolist())
        assert not any((point < points).all(axis=1).any() for point in points)
        assert hypervolume(points, points.min(axis=0) - 1) >= 1
    assert (run.path / "figures/fronts.png").exists()


def test_faint_is_ranked_by_amplitude(tmp_path):
    run = toys.comparison(optimizers="random-extreme,shrink", objective="faint", budget=60).run(tmp_path / "r", **QUICK)
    assert [row["optimizer"] for row in run.rows] == ["shrink", "random-extreme"]
    own = run.searches[run.searches.optimizer == "shrink"]
    by_hand = [abs(changes).max() if won else 256 for changes, won in zip(own.changes, own.success, strict=True)]
    assert run.rows[0]["amplitude"] == pytest.approx(np.mean(by_hand))


@pytest.mark.parametrize("experiment", [toys.comparison, toys.attack])
def test_no_contestant_exceeds_the_amplitude(experiment, tmp_path):
    run = experiment(optimizers="ga,random-extreme,recall", pixels=2, amplitude=40).run(tmp_path / "run", **QUICK)
    assert max(abs(changes).max() for changes in run.searches.changes) == 40


@pytest.mark.parametrize("experiment", [toys.comparison, toys.attack])
def test_with_action_feedback_four_times_the_logits_gives_the_same_searches(experiment, tmp_path):
    every_frame = {"trigger": "always"} if experiment is toys.comparison else {}  # attack's default then
    searches = {}
    for feedback in ("action", "probabilities"):
        for network in (toys.Catcher(), Sharper()):
            policy = fewpix.load_policy(network, name="catcher", **toys.ASSUME)
            settings = experiment(
                policies=policy,
                assume={},
                optimizers="ga,recall",
                initializers="archive",
                feedback=feedback,
                **every_frame,
            )
            table = settings.run(tmp_path / f"{feedback}{len(searches)}", **QUICK).searches
            searches[feedback, type(network)] = [table.step.tolist(), table.queries.tolist(), table.value.tolist()]
    assert searches["action", toys.Catcher] == searches["action", Sharper]
    assert searches["probabilities", toys.Catcher] != searches["probabilities", Sharper]


def test_attack_refuses_a_trigger_that_reads_hidden_probabilities(tmp_path):
    assert toys.attack(feedback="action").triggers == ("always",)
    with pytest.raises(fewpix.FewpixError, match="trigger entropy needs probabilities"):
        toys.attack(feedback="action", triggers="entropy").run(tmp_path / "run", **QUICK)


def faint(clean, perturbed):
    return fewpix.objectives.Margin()(clean, perturbed)


@pytest.mark.parametrize(
    ("objective", "measure"), [(faint, "ert"), ("faint", "amplitude"), ("fewpix.objectives:Faint", "amplitude")]
)
def test_the_objective_declares_the_measure_whatever_it_is_called(objective, measure, tmp_path):
    settings = toys.settings(objective=objective, optimizers="random", initializers="random", episodes=1, frames=2)
    (row,) = fewpix.Comparison(budget=5, **settings).run(tmp_path, workers=1, report=False).rows
    assert row["ranked_by"] == measure and row[measure] != 0
