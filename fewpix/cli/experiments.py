"""The commands that make, finish or report a run. Each kind of experiment gets one, made from its settings."""

import inspect

import click

import fewpix

from ..experiments.experiment import Experiment
from ..experiments.folders import import_from_each
from ..experiments.options import options_of
from ..experiments.settings import Execution
from .options import JSON, OUTPUTS, given, parameters, with_outputs
from .printing import show_run

_FOLDER = click.Argument(["folder"], metavar="DIR")
_OUT = click.Option(["--out"], metavar="DIR", help="A new folder for the run.  [default: one under runs/]")
_TRUST = click.Option(["--trust-code"], is_flag=True, help="Import the modules that the run names.")


def command_for(settings_class: type[Experiment]) -> click.Command:
    """The command that runs this kind of experiment."""

    def run(as_json: bool, out: str | None, preset: str | None = None, **options: object) -> None:
        chosen = given(options)
        execution = {name: chosen.pop(name) for name in options_of(Execution) if name in chosen}
        chosen = with_outputs(chosen, len(chosen.get("policies", settings_class.policies)))
        experiment = settings_class.preset(preset, **chosen) if preset else settings_class(**chosen)
        show_run(lambda: experiment.run(out, progress=True, **execution), as_json)

    own = [*parameters(settings_class), OUTPUTS]
    if presets := "|".join(settings_class.presets):
        own.append(click.Option(["--preset"], metavar=presets, help="Start from the settings of the paper's figure."))
    return click.Command(
        settings_class.command,
        callback=run,
        params=[*own, _OUT, *parameters(Execution), JSON],
        help=inspect.cleandoc(settings_class.__doc__ or "").partition("\n")[0],
        epilog="`fewpix list` shows everything that can be named.",
    )


@click.command(
    params=[
        _FOLDER,
        _TRUST,
        click.Option(
            ["--policy", "policies"], multiple=True, metavar="REF", help="Where the run's policies are now, in order."
        ),
        *parameters(Execution),
        JSON,
    ]
)
def resume(folder: str, as_json: bool, **options: object) -> None:
    """Do a run's missing units."""
    show_run(lambda: fewpix.resume(folder, progress=True, **given(options)), as_json)


@click.command(params=[_FOLDER, click.Option(["--figures/--no-figures"], default=True, help="Draw the figures."), JSON])
def report(folder: str, figures: bool, as_json: bool) -> None:
    """Rebuild a run's tables, figures and report.html from its records."""
    show_run(lambda: fewpix.load_run(folder).write_report(figures=figures), as_json)


def _built_in_experiments() -> list[type[Experiment]]:
    classes = [
        item for module in import_from_each("settings") for item in vars(module).values() if inspect.isclass(item)
    ]
    return [item for item in classes if issubclass(item, Experiment) and "command" in vars(item)]


COMMANDS = (*map(command_for, _built_in_experiments()), resume, report)
