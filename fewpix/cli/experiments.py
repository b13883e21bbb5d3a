"""The commands that make, finish or report a run. Each kind of experiment gets one, made from its settings."""

import inspect
import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import click

import fewpix

from ..experiments.options import options_of
from ..experiments.runnable import EXPERIMENTS, Attack, Audit, Comparison, Runnable
from ..experiments.settings import LOADING, POLICIES, WEIGHTS, Continuing, Execution
from .help import Command
from .options import JSON, OUTPUTS, Keywords, given, parameter, parameters, with_outputs
from .printing import print_outcome, print_run

_FOLDER = click.Argument(["folder"], metavar="DIR")
_OUT = click.Option(["--out"], metavar="DIR", help="A new folder for the run.  [default: one under runs/]")
_MOVED = [
    parameter(POLICIES.but(default=None, help="Where the run's policies are now, in order.")),
    parameter(WEIGHTS.but(help="Where their weights are now.")),
    parameter(options_of(Audit)["defence"].but(default=None, help="Where the run's filters are now.")),
]
_FOLDERS = click.Argument(["folders"], metavar="DIR DIR...", nargs=-1)
_TRUST = options_of(Continuing)["trust_code"].but(
    help="Import the modules that a run names, if it stores no identities."
)


def _do_and_print(work: Callable[[], "fewpix.Run"], as_json: bool, *, report: bool, figures: bool = True) -> None:
    """Do the work, with plug-ins' output on stderr. Even if some units failed, print the results, and then report.

    The report takes seconds to draw, so the work is asked for none.
    """
    incomplete = None
    try:
        with redirect_stdout(sys.stderr):
            run = work()
    except fewpix.IncompleteRun as error:
        run, incomplete = error.run, error
    except SystemExit as error:
        raise fewpix.FewpixError(f"A plug-in or a policy called sys.exit({error.code!r}).") from error
    try:
        print_run(run, as_json)
    finally:  # a reader such as `head` may have closed stdout
        if report:
            run.write_report(figures=figures)
    print_outcome(run, as_json)
    if incomplete:
        raise incomplete
    if run.unmet:
        sys.exit(3)


def _without_report(options: dict[str, object]) -> tuple[Keywords, bool]:
    """The options that the user set, changed to write no report, and whether the user wants one."""
    return given(options) | {"report": False}, options["report"] is not False


def command_for(settings_class: type[Runnable]) -> click.Command:
    """The command that runs this kind of experiment."""

    def callback(as_json: bool, out: str | None, preset: str | None = None, **options: object) -> None:
        chosen, report = _without_report(options)
        execution = {name: chosen.pop(name) for name in options_of(Execution) if name in chosen}
        chosen = with_outputs(chosen, len(chosen.get("policies", settings_class.policies)))
        experiment = settings_class.preset(preset, **chosen) if preset else settings_class(**chosen)
        _do_and_print(lambda: experiment.run(out, progress=True, **execution), as_json, report=report)

    options = [*parameters(settings_class), OUTPUTS]
    if presets := "|".join(settings_class.presets):
        options.append(
            click.Option(["--preset"], metavar=presets, help="Start from the settings of the paper's figure.")
        )
    return Command(
        settings_class.command,
        callback=callback,
        params=[*options, _OUT, *parameters(Execution), JSON],
        help=inspect.cleandoc(settings_class.__doc__ or "").partition("\n")[0],
        epilog="`fewpix list` shows everything that can be named.",
    )


@click.command(cls=Command, params=[_FOLDER, *parameters(Continuing), *_MOVED, *parameters(Execution), JSON])
def resume(folder: str, as_json: bool, **options: object) -> None:
    """Do the work that a run still lacks."""
    chosen, report = _without_report(options)
    _do_and_print(lambda: fewpix.resume(folder, progress=True, **chosen), as_json, report=report)


def _growing() -> list[click.Parameter]:
    """The options that `extend` adds to, and those that describe a new policy. None has a default here."""
    options = {name: option for name, option in options_of(Comparison).items() if option.grows}
    options["baselines"] = options_of(Attack)["baselines"]  # it has one more
    options["triggers"] = options_of(Attack)["triggers"].but(help="Further triggers for an attack.")
    options["defence"] = options_of(Audit)["defence"].but(help="Further defences for an audit.")
    options |= {name: options_of(Comparison)[name] for name in LOADING}
    return [parameter(option.but(default=None, shown="")) for option in options.values()]


@click.command(
    cls=Command, params=[_FOLDER, *_growing(), OUTPUTS, *parameters(Continuing), *parameters(Execution), JSON]
)
def extend(folder: str, as_json: bool, **options: object) -> None:
    """Add optimizers, initializers, sizes, triggers, defences, policies or episodes to a run, and do the new work."""
    chosen, report = _without_report(options)
    chosen = with_outputs(chosen, len(chosen.get("policies", ())))
    _do_and_print(lambda: fewpix.extend(folder, progress=True, **chosen), as_json, report=report)


@click.command(
    cls=Command, params=[_FOLDERS, _OUT, parameter(_TRUST), parameter(options_of(Execution)["report"]), JSON]
)
def merge(folders: tuple[str, ...], as_json: bool, **options: object) -> None:
    """Join runs whose rows can be compared, for instance from several machines."""
    chosen, report = _without_report(options)
    _do_and_print(lambda: fewpix.merge(folders, **chosen), as_json, report=report)


_ONLY = click.Option(
    ["--only"],
    metavar="NAME,...",
    multiple=True,
    help="Write a further report in a subfolder, with these contestants alone and figures for a paper's column.",
)


@click.command(
    cls=Command,
    params=[_FOLDER, _ONLY, click.Option(["--figures/--no-figures"], default=True, help="Draw the figures."), JSON],
)
def report(folder: str, only: tuple[str, ...], figures: bool, as_json: bool) -> None:
    """Rebuild a run's tables, figures and report.html from its records."""
    run = fewpix.load_run(folder)
    _do_and_print(lambda: run.only(",".join(only)) if only else run, as_json, report=True, figures=figures)


COMMANDS = [command_for(settings_class) for settings_class in EXPERIMENTS]
RUN_COMMANDS = [resume, extend, merge, report]
