"""Whatever would change a result is noticed on resume, and the refusal names it."""

import importlib
import json
import shutil
import sys
from importlib.resources import files

import numpy as np
import pytest

import fewpix
from fewpix import FewpixError
from fewpix.components.registry import registered
from fewpix_optimizers.ga import GeneticAlgorithm
from tests import toys
from tests.toys import QUICK

PLUG = """
import numpy as np
from tests import toys

SCALE, calls = 1.0, []
WEIGHT = {"column": 1.0}

def rate(seen):
    return SCALE * seen[:, 0]

def objective(clean, seen):
    calls.append(len(seen))
    return rate(seen), False

class Mine(toys.Sampler):
    batch, made = 4, 0
    def __init__(self, spare=1):
        Mine.made += 1
    def ask(self):
        return self.problem.space.sample(self.problem.rng, self.batch)

def init(problem, history, count):
    return [[[0, 0, 250]]]

def trigger(probabilities):
    return probabilities.max() > 0.1

class Env(toys.Catch):
    pause = 1

def policy(frames):
    return toys.probable_catcher(frames).numpy() ** WEIGHT["column"] * 50
"""
NAMED = {"objective": "plug:objective", "optimizers": "plug:Mine,ga", "initializers": "plug:init"}
NAMED |= {"trigger": "plug:trigger", "environment": "plug:Env", "policies": "py:plug:policy"}


@pytest.fixture
def write_plug(tmp_path, monkeypatch):
    """Writes plug.py, and forgets the module as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(text):
        (tmp_path / "plug.py").write_text(text)
        sys.modules.pop("plug", None)

    yield write
    sys.modules.pop("plug", None)


@pytest.fixture
def plugged(write_plug, tmp_path):
    write_plug(PLUG)
    run = toys.comparison(**NAMED, episodes=2, frames=2, budget=6).run(tmp_path / "run", **QUICK)
    assert run.rows
    toys.unit_file(run, episode=1).unlink()
    return run


@pytest.mark.parametrize(
    ("setting", "old", "new", "named"),
    [
        ("objective", "seen[:, 0]", "seen[:, 1]", "objective plug:objective has changed"),
        ("optimizers", "batch, made = 4", "batch, made = 40", "optimizer plug:Mine has changed"),
        ("optimizers", "spare=1", "spare=22", "optimizer plug:Mine has spare=1, not 22"),
        ("initializers", "250", "25", "init plug:init has changed"),
        ("trigger", "> 0.1", "> 0.25", "trigger plug:trigger has changed"),
        ("environment", "pause = 1", "pause = 10", "environment plug:Env has changed"),
        ("policies", '"column": 1.0', '"column": 1.01', "checkpoint of py:plug:policy has changed"),
    ],
)
def test_an_edit_to_a_users_code_is_named(setting, old, new, named, write_plug, tmp_path):
    write_plug(PLUG)
    run = toys.comparison(**{setting: NAMED[setting]}, episodes=1, frames=2, budget=6).run(tmp_path / "run", **QUICK)
    write_plug(PLUG.replace(old, new))
    before = toys.stamps(run.path)
    with pytest.raises(FewpixError, match=f"{named}.*--redo-changed"):
        fewpix.extend(run.path, episodes=2, trust_code=True, **QUICK)
    assert toys.stamps(run.path) == before


def test_counters_comments_and_new_functions_are_no_change(plugged, write_plug):
    assert sys.modules["plug"].calls
    assert toys.untimed(fewpix.resume(plugged.path, trust_code=True, **QUICK).rows) == toys.untimed(plugged.rows)
    write_plug("def another(): pass\n" + PLUG.replace("    return SCALE", "    # why\n    return SCALE"))
    assert fewpix.resume(plugged.path, trust_code=True, **QUICK).missing == 0


def test_a_run_with_a_new_function_merges_in_either_order(plugged, write_plug, tmp_path):
    write_plug(PLUG + "def another(): pass")
    later = toys.comparison(**NAMED, episodes=2, frames=2, budget=6).run(tmp_path / "later", **QUICK)
    for number, paths in enumerate([(plugged.path, later.path), (later.path, plugged.path)]):
        assert toys.untimed(fewpix.merge(paths, tmp_path / str(number), report=False).rows) == toys.untimed(later.rows)


def test_a_changed_contestant_can_be_done_again_alone(write_plug, tmp_path):
    settings = toys.comparison(optimizers=NAMED["optimizers"], episodes=2, frames=2, budget=6)
    write_plug(PLUG)
    plugged = settings.run(tmp_path / "run", **QUICK)
    write_plug(PLUG.replace("self.batch)", "self.batch, extreme=True)"))
    before = toys.stamps(plugged.path)
    with pytest.warns(UserWarning, match="plug:Mine has changed"):
        run = fewpix.resume(plugged.path, trust_code=True, redo_changed=True, **QUICK)
    whole = settings.run(tmp_path / "whole", **QUICK)
    assert toys.untimed(run.rows) == toys.untimed(whole.rows) != toys.untimed(plugged.rows)
    assert before.items() < toys.stamps(run.path).items()
    assert len(toys.stamps(run.path)) == len(before) + 2
    assert any("plug:Mine" in note and "rerun" in note for note in run.notes)


class Fixed(toys.Sampler):
    def __init__(self, value):
        self.value = value

    def ask(self):
        self.value += 0  # a change to its own copy does not make it a counter
        return [[[0, 0, self.value]]]


@pytest.mark.parametrize("values", [(0, 0), (0, 255)])
def test_objects_are_known_by_their_content_and_their_order(values, tmp_path):
    toys.comparison(optimizers=[Fixed(255), Fixed(0)], episodes=1).run(tmp_path, **QUICK)
    with pytest.raises(FewpixError, match="The optimizer Fixed has changed"):
        fewpix.resume(tmp_path, trust_code=True, optimizers=list(map(Fixed, values)), **QUICK)
    assert fewpix.resume(tmp_path, trust_code=True, optimizers=[Fixed(255), Fixed(0)], **QUICK).missing == 0


def test_a_changed_default_is_named(tmp_path, monkeypatch):
    toys.comparison(episodes=1).run(tmp_path, **QUICK)
    monkeypatch.setattr(GeneticAlgorithm.__init__, "__defaults__", (12, 0.2, 0.1))
    with pytest.raises(FewpixError, match="The optimizer ga has population=10, not 12"):
        fewpix.resume(tmp_path, trust_code=True, **QUICK)


def test_a_corrected_method_is_done_again_whole(tmp_path, monkeypatch):
    run = toys.comparison().run(tmp_path, **QUICK)
    monkeypatch.setattr(GeneticAlgorithm, "revision", 7, raising=False)
    before = toys.stamps(tmp_path)
    with pytest.warns(UserWarning, match="ga has been corrected.*The run is complete"):
        fewpix.resume(tmp_path, trust_code=True, **QUICK)
    assert toys.stamps(tmp_path) == before
    with pytest.warns(UserWarning, match=r"ga has been corrected since the run began \(revision 1 to 7\)"):
        fewpix.extend(tmp_path, trust_code=True, **QUICK)
    assert before.items() < toys.stamps(tmp_path).items()
    assert len(toys.stamps(tmp_path)) == len(before) + run.settings["episodes"]


def test_weights_that_are_read_as_a_policy_runs_are_checked_on_a_real_game(tmp_path):
    weights = tmp_path / "weights.npy"

    def policy(frames):
        noise = frames.mean(axis=(1, 2, 3)) > 100  # on which it saturates
        return np.where(noise[:, None], [99, 0, 0], toys.probable_catcher(frames).numpy() * np.load(weights))

    np.save(weights, 2.0)
    settings = {"policies": fewpix.load_policy(policy, **toys.ASSUME), "environment": toys.Catch}
    fewpix.Attack(**settings, episodes=1, max_attacks=1).run(tmp_path / "run", **QUICK)
    assert fewpix.resume(tmp_path / "run", **settings, **QUICK).missing == 0
    np.save(weights, 2.1)
    with pytest.raises(FewpixError, match="The checkpoint of policy has changed"):
        fewpix.resume(tmp_path / "run", **settings, **QUICK)


def test_a_file_that_a_policy_reads_only_under_attack_is_noticed_by_rerunning(tmp_path):
    np.save(limit := tmp_path / "limit.npy", 255)

    def policy(frames):  # no clean frame of Pong is bright in its top rows, so its clean games and probe stay the same
        brightest = frames[:, -1, :4].max(axis=(1, 2))
        return np.eye(6)[np.where((brightest > 190) & (brightest <= np.load(limit)), 2, 0)]

    agent = {"policies": fewpix.load_policy(policy, game="Pong", outputs="probabilities")}
    search = {"optimizers": "random", "initializers": "random", "trigger": "always", "region": "0:4,0:84"}
    settings = fewpix.Comparison(**agent, **search, episodes=1, frames=2, max_steps=4, budget=30)
    assert settings.run(tmp_path / "run", **QUICK).rows[0]["success_rate"] == 1
    np.save(limit, 0)
    with pytest.raises(FewpixError, match="random no longer gives its stored results on policy"):
        fewpix.extend(tmp_path / "run", **agent, episodes=2, **QUICK)
    with pytest.warns(UserWarning, match="rerun"):
        assert fewpix.extend(tmp_path / "run", **agent, redo_changed=True, **QUICK).rows[0]["success_rate"] == 0


def test_a_run_names_the_package_of_a_plug_in_and_says_what_to_install(write_plug, tmp_path):
    write_plug(PLUG)
    (package := tmp_path / "annealpix-0.7.3.dist-info").mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: annealpix\nVersion: 0.7.3\n")
    (package / "entry_points.txt").write_text("[fewpix.optimizers]\nanneal = plug:Mine\n")
    try:
        registered.cache_clear()
        run = toys.comparison(optimizers="anneal(spare=2),ga", episodes=1).run(tmp_path / "run", **QUICK)
    finally:
        shutil.rmtree(package)
        registered.cache_clear()
    assert run.manifest["plug_ins"] == {"optimizer anneal": "annealpix"}
    assert run.manifest["versions"]["annealpix"] == "0.7.3"
    with pytest.raises(FewpixError, match=r"optimizer anneal .* Install annealpix==0\.7\.3"):
        fewpix.extend(run.path, optimizers="random", trust_code=True)


@pytest.mark.parametrize("setting", ["objective", "trigger", "environment", "optimizers", "initializers", "policies"])
def test_no_setting_imports_code_without_trust(setting, write_plug, tmp_path):
    run = fewpix.Comparison(optimizers="ga", episodes=1, max_steps=3, budget=1).run(tmp_path / "run", **QUICK)
    write_plug(PLUG)
    named = NAMED[setting].split(",")[:1] if isinstance(run.settings[setting], list) else NAMED[setting]
    (run.path / "run.json").write_text(json.dumps(run.manifest | {"settings": run.settings | {setting: named}}))
    for work in (fewpix.resume, fewpix.extend):
        with pytest.raises(FewpixError, match="--trust-code"):
            work(run.path)
    assert "plug" not in sys.modules


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path):
    paths = [tmp_path / folder / "model.safetensors" for folder in ("a/best", "b/best", "b/last")]
    for path, agent in zip(paths, ("pong", "pong-robust", "breakout"), strict=True):
        path.parent.mkdir(parents=True)
        shutil.copy(files("fewpix_policies.bundled") / f"{agent}.safetensors", path)
    run = fewpix.Attack(policies=paths, episodes=1, max_steps=2).run(tmp_path / "run", **QUICK)
    assert [row["policy"] for row in run.rows] == ["a/best/model", "b/best/model", "last/model"]


def test_a_screen_function_is_guarded_and_digested_like_other_code(write_plug, tmp_path):
    screen = "def screen(rgb):\n    return rgb[:168:2, :84, 0].copy()\n"
    write_plug(screen)
    run = fewpix.Attack(assume={"screen": "plug:screen"}, episodes=1, max_steps=3).run(tmp_path / "run", **QUICK)
    for work in (fewpix.resume, fewpix.replay):
        with pytest.raises(FewpixError, match=r"plug:screen, which the run names.*--trust-code"):
            work(run.path)
    assert fewpix.replay(run.path, trust_code=True).steps == 3
    write_plug(screen.replace("0].copy", "-1].copy"))
    with pytest.raises(FewpixError, match="bundled:breakout has changed"):
        fewpix.resume(run.path, trust_code=True)


def test_one_agent_is_no_more_evidence_under_another_name(tmp_path):
    copy = shutil.copy(files("fewpix_policies.bundled") / "pong.safetensors", tmp_path / "mine.safetensors")
    with pytest.raises(FewpixError, match="are the same agent"):
        fewpix.Attack(policies=["bundled:pong", copy], episodes=1, max_steps=2).run(tmp_path / "run", **QUICK)


READER = """
from pathlib import Path
from tests import toys
{top}
class Mine(toys.Sampler):
    def ask(self):
        {statement}
        candidates = super().ask()
        candidates[..., 2] = {value}
        return candidates
"""


@pytest.mark.parametrize(
    ("top", "statement", "value"),
    [
        ("C = {'level': 255}", "C['last'] = 1", "C['level']"),
        ("class State:\n    level = 255", "self.state = State(); self.state.level *= 1", "self.state.level"),
        ("", "import levels", "levels.LEVEL"),
        ("import levels", "self.levels = levels", "self.levels.LEVEL"),
        ("", "pass", "int(Path(__file__).with_name('levels.py').read_text()[-3:])"),
    ],
)
def test_no_way_of_keeping_a_setting_hides_an_edit_from_resume_or_merge(top, statement, value, write_plug, tmp_path):
    def write(level):
        write_plug(READER.format(top=top, statement=statement, value=value).replace("255", level))
        (tmp_path / "levels.py").write_text(f"LEVEL = {level}")
        sys.modules.pop("levels", None)
        importlib.invalidate_caches()

    def run(name):
        return toys.comparison(optimizers="plug:Mine", episodes=2, frames=2).run(tmp_path / name, **QUICK)

    write("255")
    first = run("first")
    toys.unit_file(first, episode=1).unlink()
    write("100")
    with pytest.raises(FewpixError, match=r"plug:Mine.*--redo-changed"):
        fewpix.resume(first.path, trust_code=True, **QUICK)
    second = run("second")
    with pytest.raises(FewpixError, match="cannot be merged"):
        fewpix.merge([first.path, second.path], tmp_path / "both")
    with pytest.warns(UserWarning, match="rerun"):
        redone = fewpix.resume(first.path, trust_code=True, redo_changed=True, **QUICK)
    assert toys.untimed(redone.rows) == toys.untimed(second.rows)


def test_a_wrapper_of_a_checkpoint_is_the_users_code(breakout, tmp_path):
    class Mirror(fewpix.Policy):
        def forward(self, frames):
            return breakout.forward(frames[..., ::-1].copy())

    run = fewpix.Attack(policies=[Mirror(breakout.info)], episodes=1, max_steps=2).run(tmp_path, **QUICK)
    assert run.policies[0].sha256 == breakout.info.sha256 and run.policies[0].code


def test_a_suites_agent_that_is_read_with_another_scale_is_refused(tmp_path):
    with pytest.raises(FewpixError, match="is not the suite's"):
        fewpix.Comparison(suite="quick", policies="bundled:breakout", assume={"scale": 1}).run(tmp_path, **QUICK)
