"""What the pins look at. The files under pins/ hold what these functions gave at commit 1c46f18, and never change."""

import dataclasses
import inspect
import json
import shlex
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import fewpix
import fewpix.testing
from fewpix.cli import main
from tests.release import toys

PINS = Path(__file__).parent / "pins"
TOYS = "tests.release.toys"
COUNTER = f"--policy py:{TOYS}:Counter --env {TOYS}:Drift --max-steps 24"
LINEAR = f"--policy py:{TOYS}:Linear --env {TOYS}:Drift --max-steps 24 --outputs logits --assume input_shape=2,12,14"
COMMANDS = {
    "comparison": f"compare-optimizers {COUNTER} --optimizers ga,recall --init previous --pixels 1,2 --episodes 2 "
    "--frames 4 --budget 12 --ceiling --probes 1 --repeats 2",
    "shared-history": f"compare-optimizers {COUNTER} --optimizers sparse-rs --init archive,map --shared-history "
    "--episodes 6 --frames 4 --stride 2 --budget 6 --trigger gap --paint add --objective least-likely --seed 3",
    "attack": f"attack {COUNTER} --optimizer ga --baseline force --trigger entropy,random --episodes 2 --budget 12 "
    "--channels newest --values extreme --max-attacks 9 --sample",
    "spectrum": f"spectrum {LINEAR} --states 4 --episodes 2 --rounds 2 --bound 0.05",
}


def pinned(name):
    return json.loads((PINS / f"{name}.json").read_text())


def assert_same_row(row, released, tolerance, *, corrected):
    """With `corrected`, an interval may differ from the first release's in the ways that have been mended since."""
    assert released.keys() <= row.keys()
    for key, value in released.items():
        same = row[key] == (pytest.approx(value, rel=tolerance) if isinstance(value, float) else value)
        assert same or "seconds" in key or (corrected and _is_corrected(key, row, released)), key


def _is_corrected(key, row, released):
    name, _, end = key.rpartition("_")
    if end not in ("low", "high"):
        return False
    if row[key] is None:  # it had no width
        return released[f"{name}_low"] == pytest.approx(released[f"{name}_high"])
    if name.endswith("_rate"):  # it jumped at 0 and 100%, and was too narrow near them
        wider = row[key] < released[key] if end == "low" else row[key] > released[key]
        return wider or row[name] in (0, 1)
    cut = released[key] < row[key] <= row[name] if end == "low" else row[name] <= row[key] < released[key]
    return cut and float(row[key]).is_integer()  # to a bound, such as a score of 0 or the cap on steps


def arguments(function):
    """Each parameter's name, kind and default."""
    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in parameters]


def members(kind):
    names = {name for name in dir(kind) if not name.startswith("_")}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return sorted(names - set(dir(ValueError)))


def public(name):
    """`Policy.bind` or `testing.check_optimizer`, from its name."""
    found = fewpix
    for part in name.split("."):
        found = getattr(found, part)
    return found


def flags(command):
    options = [option for option in main.commands[command].params if isinstance(option, click.Option)]
    return sorted(flag for option in options for flag in option.opts + option.secondary_opts)


def run_command(line, folder):
    result = CliRunner().invoke(main, [*shlex.split(line), "--workers", "1", "--no-report", "--out", str(folder)])
    assert result.exit_code == 0, result.output
    return fewpix.load_run(folder)


def searches(optimizer="ga", init="random", policy=toys.Counter, pixels=2):
    """The queries and the best candidate of each search in a short game. Optimizers have time to steer."""
    game = fewpix.attack_game(
        policy(),
        environment=toys.Drift,
        optimizer=optimizer,
        init=init,
        trigger="always",
        pixels=pixels,
        budget=45,
        early_stop=False,
        max_steps=3,
        seed=7,
    )
    return [[*result.improved_at.tolist(), *result.candidate.ravel().tolist()] for result in game.searches]
