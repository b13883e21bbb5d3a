"""What a user meets in a notebook: plots, displays, progress, and the answers to a wrong name."""

import functools
import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image
from tqdm import tqdm

import fewpix
from fewpix import FewpixError
from tests import toys

STORED = toys.ROOT / "tests/runs/stored"


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def game():
    return fewpix.attack_game(toys.load(), environment=toys.Catch, trigger="always", max_attacks=12, budget=20)


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_a_search_shows_its_pixels_and_names_its_actions(breakout, frames, ax):
    result = fewpix.attack_frame(breakout, frames[3], pixels=2)
    expected = frames[3][-1].copy()
    for row, column, value in result.candidate:
        expected[row, column] = value
    assert result.plot(ax) is ax
    assert np.array_equal(ax.images[0].get_array()[..., 0], expected)
    assert np.array_equal(ax.collections[0].get_offsets(), result.candidate[:, [1, 0]])
    before, after = (("NOOP", "FIRE", "RIGHT", "LEFT")[action] for action in (result.clean_action, result.action))
    assert before != after
    assert ax.get_title().startswith(f"{before} {result.clean.max():.0%} to {after} ")
    assert before in repr(result) and len(repr(result)) < 120
    assert fewpix.to_frame([result])[["clean_action_name", "action_name"]].to_numpy().tolist() == [[before, after]]


def test_a_search_without_its_frame_shows_the_probabilities(game, ax):
    search = game.searches[0]
    search.plot(ax)
    assert labels(ax) == ["NOOP", "LEFT", "RIGHT"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([*search.clean, *search.probabilities])


def test_a_map_marks_its_successes_and_its_best(catcher, ax):
    frame = fewpix.play_frames(catcher, 2, environment=toys.Catch)[1]
    found = fewpix.vulnerability_map(catcher, frame, region="0:4,0:12")
    assert found.plot(ax) is ax
    dots, ring = (marks.get_offsets()[:, ::-1] for marks in ax.collections)
    assert len(dots) and np.array_equal(dots, np.argwhere(found.values > 0))
    assert found.values[tuple(ring[0].astype(int))] == np.nanmax(found.values)
    assert f"{len(dots)} of 48 positions" in ax.get_title()


def test_a_game_shows_both_scores_and_the_flips(game, ax):
    assert game.plot(ax) is ax
    clean, attacked, flips = ax.lines
    assert clean.get_ydata().tolist() == [step // 8 for step in range(49)]  # a ball is caught every eight steps
    assert attacked.get_ydata()[-1] == game.attacked_return < 6
    assert flips.get_xdata().tolist() == [search.step for search in game.searches if search.flipped]


@pytest.mark.parametrize(("kind", "column"), [("comparison", "ert"), ("spectrum", "centroid_all")])
def test_a_run_shows_its_main_measure(kind, column, ax):
    run = fewpix.load_run(STORED / "format2" / kind)
    rows = run.overall or run.rows
    assert run.plot(ax) is ax
    assert np.array_equal(ax.lines[0].get_xdata(), np.array([row[column] for row in rows], float), equal_nan=True)
    assert len(set(labels(ax))) == len(rows)


def test_a_run_shows_any_column_and_keeps_names_as_text(tmp_path, ax):
    policy = fewpix.load_policy(toys.Catcher(), name="<b>$x^$", **toys.ASSUME)
    attack = fewpix.Attack(policy=policy, environment=toys.Catch, optimizer="ga,random", episodes=3, budget=2)
    run = attack.run(tmp_path, **toys.QUICK)
    run.plot(ax, column="flip_rate")
    ax.figure.savefig(io.BytesIO())
    assert labels(ax) == [f"{row['optimizer']} (entropy mean)" for row in run.rows]
    assert ax.get_title() == "<b>$x^$, 1 pixel"
    spans = [segment[:, 0].tolist() for segment in ax.collections[0].get_segments()]
    assert spans == [[row["flip_rate_low"], row["flip_rate_high"]] for row in run.rows]
    assert "&lt;b&gt;$x^$" in run._repr_html_() and "<b>$" not in run._repr_html_()
    assert "<table" in run._repr_html_()
    with pytest.raises(FewpixError, match="Did you mean 'flip_rate'"):
        run.plot(column="fliprate")
    with pytest.raises(FewpixError, match="Did you mean 'searches'"):
        run.table("serches")
    assert run.table("fronts").empty


def test_a_display_is_an_image_and_opens_no_figure(game):
    figures = pyplot.get_fignums()
    assert Image.open(io.BytesIO(game._repr_png_())).format == "PNG"
    assert pyplot.get_fignums() == figures


def test_importing_fewpix_leaves_matplotlib_alone():
    script = "import sys, fewpix; fewpix.SearchResult, fewpix.VulnerabilityMap; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_long_calls_show_progress_unless_stderr_is_a_log(catcher, monkeypatch, capsys):
    monkeypatch.setattr("fewpix.api.tqdm", lambda items, **options: tqdm(items, **options | {"delay": 0}))
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    play = functools.partial(fewpix.attack_game, catcher, environment=toys.Catch, max_steps=3, budget=2)
    play()
    assert not capsys.readouterr().err
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    play(progress=False)
    assert not capsys.readouterr().err
    play()
    fewpix.vulnerability_map(catcher, np.zeros(toys.SHAPE, np.uint8))
    shown = capsys.readouterr().err
    assert all(title in shown for title in ("Clean game", "Attacked game", "Scanning"))


@pytest.mark.parametrize(
    ("call", "wrong", "right"),
    [
        (fewpix.Attack, "episode", "episodes"),
        (fewpix.Comparison, "triggers", "trigger"),
        (fewpix.Audit, "defense", "defence"),
        (fewpix.Attack().run, "worker", "workers"),
        (functools.partial(fewpix.Attack.preset, "fig7"), "pixel", "pixels"),
        (functools.partial(fewpix.attack_frame, "policy", "frame"), "optimiser", "optimizer"),
        (functools.partial(fewpix.attack_frame, "policy", "frame"), "initializers", "init"),
        (functools.partial(fewpix.fewest_pixels, "policy", "frame"), "pixels", "limit"),
        (functools.partial(fewpix.vulnerability_map, "policy", "frame"), "exakt", "exact"),
        (functools.partial(fewpix.attack_game, "policy"), "steps", "max_steps"),
        (functools.partial(fewpix.play_frames, "policy"), "env", "environment"),
        (functools.partial(fewpix.replay, "folder"), "episodes", "episode"),
        (functools.partial(fewpix.extend, STORED / "format2/attack"), "episode", "episodes"),
    ],
)
def test_a_wrong_keyword_gets_the_right_one(call, wrong, right):
    with pytest.raises(FewpixError, match=f"Did you mean '{right}'"):
        call(**{wrong: 1})


def test_a_flags_name_is_a_keyword_of_every_experiment():
    by_flag = fewpix.Attack(policy="bundled:pong", optimizer="ga", init="map", trigger="gap", threshold=0.5)
    assert by_flag == fewpix.Attack(
        policies="bundled:pong", optimizers="ga", initializers="map", triggers="gap", thresholds=0.5
    )
    assert fewpix.Attack.preset("fig7", optimizer="random").optimizers == ("random",)
    with pytest.raises(FewpixError, match="policy and policies are the same setting"):
        fewpix.Audit(policy="bundled:pong", policies="bundled:pong")


def test_a_frame_can_be_attacked_behind_a_defence(catcher):
    frame = fewpix.play_frames(catcher, 2, environment=toys.Catch)[1]
    for defence, falls in ((None, True), (lambda frame: frame * 0, False)):
        assert fewpix.attack_frame(catcher, frame, defence=defence, budget=30).success == falls
        assert fewpix.vulnerability_map(catcher, frame, defence=defence).flippable == falls
