"""What the tests of released results share. The files under pins/ hold what the first release gave, and never change.

The exception is `corrected-intervals.json`. It lists the intervals and verdicts of those rows, and of the stored runs
of format 1, that later releases corrected, each with its corrected value.
"""

import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import fewpix
from fewpix.cli import main
from tests.release import toys

PINS = Path(__file__).parent / "pins"
TOYS = "tests.release.toys"
COUNTER = f"--policy py:{TOYS}:Counter --env {TOYS}:Drift --max-steps 24"
LINEAR = f"--policy py:{TOYS}:Linear --env {TOYS}:Drift --max-steps 24 --outputs logits --assume input_shape=2,12,14"
COMMANDS = {
    "comparison": f"compare-optimizers {COUNTER} --optimizers ga,recall --init previous --pixels 1,2 --episodes 2 "
    "--frames 4 --budget 12 --ceiling --probes 1 --repeats 2 --no-common-seeds",
    "shared-history": f"compare-optimizers {COUNTER} --optimizers sparse-rs --init archive,map --shared-history "
    "--episodes 6 --frames 4 --stride 2 --budget 6 --trigger gap --paint add --objective least-likely --seed 3 "
    "--no-common-seeds",
    "attack": f"attack {COUNTER} --optimizer ga --baseline force --trigger entropy,random --episodes 2 --budget 12 "
    "--channels newest --values extreme --max-attacks 9 --sample --no-common-seeds",
    "spectrum": f"spectrum {LINEAR} --states 4 --episodes 2 --rounds 2 --bound 0.05",
}


def pinned(name):
    return json.loads((PINS / f"{name}.json").read_text())


def assert_same_row(row, released, tolerance, *, corrected):
    """Assert that a row has every released value but its timings. With `corrected`, the listed corrections apply."""
    expected = dict(released)
    if corrected:
        for correction in pinned("corrected-intervals"):
            if correction["released"].items() <= released.items():
                expected |= correction["corrected"]
    assert expected.keys() <= row.keys()
    for key, value in expected.items():
        if "seconds" not in key:
            assert row[key] == (pytest.approx(value, rel=tolerance) if isinstance(value, float) else value), key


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
        common_seeds=False,
    )
    return [[*result.improved_at.tolist(), *result.candidate.ravel().tolist()] for result in game.searches]
