"""What the pins look at. `python -m tests.release.observe` wrote the files under pins/ at the released commit."""

import dataclasses
import inspect
import json
import shlex
import shutil
from pathlib import Path

import click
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
TABLES = ("clean", "games", "searches", "traces", "states")


def pinned(name):
    return json.loads((PINS / f"{name}.json").read_text())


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
    result = CliRunner().invoke(main, [*shlex.split(line), "--workers", "1", "--out", str(folder)])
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


def write(name, content):
    """JSON with one entry a line."""
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()]
    (PINS / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def pin():
    columns = {}
    for name, line in COMMANDS.items():
        run = run_command(line, PINS / name)
        columns[name] = {table: list(getattr(run, table)) for table in TABLES}
        rows = {str(place): row for place, row in enumerate(run.rows)}
        for path in run.path.iterdir():
            if path.name not in ("run.json", "units"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        write(f"{name}-rows", rows)
    write("columns", columns)
    write("flags", {command: flags(command) for command in main.commands})
    write("plug-ins", fewpix.available())
    names = [*fewpix.__all__, "testing.check_optimizer"]
    driver = {"plan", "check", "contestants", "described", "frame_chooser", "frames_from", "step_cap", "attacker"}
    driver |= {"methods", "rules", "space", "known_baselines", "play", "timings"}  # marked "for the driver"
    own = {name: members(public(name)) if inspect.isclass(public(name)) else [] for name in names}
    for name in ("Attack", "Comparison", "Spectrum"):
        own[name] = [member for member in own[name] if member not in driver]
    write("names", own)
    names += [f"{name}.{member}" for name in own for member in own[name] if hasattr(public(name), member)]
    protocols = ("Differentiable", "Initializer", "Objective", "Optimizer", "Trigger", "FewpixError")
    write(
        "arguments",
        {name: arguments(public(name)) for name in names if callable(public(name)) and name not in protocols},
    )
    available = fewpix.available()
    write("optimizers", {name: [searches(name, pixels=n) for n in (1, 3)] for name in available["optimizers"]})
    write("initializers", {name: searches(init=name) for name in available["initializers"]})


if __name__ == "__main__":
    pin()
