"""The commands that make, finish or report a run."""

from typing import Any

import click

import fewpix

from ..components.specs import parse_setting
from .options import given, json_output, listed, playing, searching, switch, working
from .printing import show_run

_SPECS = "Names take hyper-parameters, as in 'ga(population=20)', and may be module:name. `fewpix list` shows them."


def _run(kind: Any, options: dict[str, Any]) -> None:
    settings = given(options)
    as_json, preset = settings.pop("as_json"), settings.pop("preset", None)
    where = {key: settings.pop(key, None) for key in ("out", "workers", "scheduler")}
    experiment = kind.preset(preset, **settings) if preset else kind(**settings)
    show_run(lambda: experiment.run(**where, progress=True), as_json)


@click.command("compare-optimizers", epilog=_SPECS)
@listed(
    "--optimizers",
    "--optimizer",
    help="[default: random,random-extreme,ga,deap,pymoo,nevergrad,sparse-rs,recall]",
)
@listed("--init", "initializers", help="Initializers.  [default: random,previous]")
@searching
@click.option("--frames", type=int, help="Selected frames in a row, from each game.  [default: 20]")
@click.option("--stride", type=int, help="Take every K-th selected frame.  [default: 1]")
@click.option("--trigger", metavar="NAME", help="What selects frames.  [default: entropy]")
@click.option("--threshold", help="A number, mean, or a share of frames such as 10%.  [default: mean]")
@click.option(
    "--ceiling",
    is_flag=False,
    flag_value="extreme",
    metavar="[exact]",
    help="Also try every single pixel: at 0 and 255 (a lower bound), or at all 256 values.",
)
@listed("--baseline", "baselines", help="cw adds white-box Carlini-Wagner on the same frames.")
@switch("shared-history", "All initializers draw on the same earlier searches.")
@click.option("--probes", type=int, help="Frames per game that also get repeated full-budget searches.")
@listed("--probe-frames", help="Those frames, by their place from 0, instead of random ones.")
@click.option("--repeats", type=int, help="Searches per probed frame.  [default: 10]")
@click.option("--preset", metavar="fig12", help="Start from the settings of the paper's figure.")
@playing("bundled:breakout", "500 + 5 x frames x stride")
def compare_optimizers(**options: Any) -> None:
    """Rank optimizers by the queries they need to flip an action."""
    _run(fewpix.Comparison, options)


@click.command(epilog=_SPECS)
@listed("--optimizer", "--optimizers", "optimizers", help="none leaves only the baselines.  [default: ga]")
@listed("--init", "initializers", help="Initializers.  [default: random]")
@searching
@listed("--trigger", "triggers", help="When to attack: entropy, gap, always or random.  [default: entropy]")
@listed("--threshold", "thresholds", help="Numbers, mean, or shares of frames such as 10%.  [default: mean]")
@click.option("--max-attacks", type=int, help="The most frames attacked in a game.")
@switch("persist", "Paint the newest frame only, and leave the pixels in the stack as it ages.")
@listed("--baseline", "baselines", help="cw adds white-box Carlini-Wagner; force takes the action with no pixels.")
@click.option("--preset", metavar="fig5|fig7..fig11", help="Start from the settings of the paper's figure.")
@playing("bundled:breakout", "27000, a whole game")
def attack(**options: Any) -> None:
    """Play whole games under attack, beside clean ones."""
    _run(fewpix.Attack, options)


@click.command()
@click.option("--states", type=int, help="States per policy.  [default: 500]")
@click.option(
    "--bound",
    metavar="NUMBER",
    callback=lambda _, __, text: text and parse_setting(f"bound={text}")[1],
    help="Keep perturbations with L-infinity below this.  [default: 1/255]",
)
@switch("same-states", "Attack every policy on the first one's states.")
@click.option("--target", type=int, help="An action to reach, instead of any other.")
@click.option("--rounds", type=int, help="Values of c that C&W tries.  [default: 5]")
@click.option("--steps", type=int, help="Gradient steps for each.  [default: 30]")
@click.option("--source", metavar="DIR", help="Analyse the perturbations of this few-pixel run instead.")
@playing("bundled:pong and bundled:pong-robust", "1000")
def spectrum(**options: Any) -> None:
    """Fourier spectra of minimal Carlini-Wagner perturbations."""
    _run(fewpix.Spectrum, options)


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--trust-code", is_flag=True, help="Import the modules that the run names.")
@click.option("--policy", "policies", multiple=True, metavar="REF", help="Where the run's policies are now, in order.")
@working
def resume(folder: str, as_json: bool, **options: Any) -> None:
    """Do a run's missing units."""
    show_run(lambda: fewpix.resume(folder, progress=True, **given(options)), as_json)


@click.command()
@click.argument("folder", metavar="DIR")
@json_output
def report(folder: str, as_json: bool) -> None:
    """Rebuild a run's tables, figures and report.html from its records."""
    show_run(lambda: fewpix.load_run(folder).write_report(), as_json)


COMMANDS = (compare_optimizers, attack, spectrum, resume, report)
