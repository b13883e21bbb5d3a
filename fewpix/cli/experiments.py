"""The commands that make, finish or report a run. Each kind of experiment gets one, made from its settings."""

import inspect

import click

import fewpix

from ..experiments import import_from_each
from ..experiments.experiment import Experiment
from ..experiments.options import options_of
from ..experiments.settings import Continuing, Execution, Settings
from .options import JSON, OUTPUTS, given, parameter, parameters, with_outputs
from .printing import show_run

_FOLDER = click.Argument(["folder"], metavar="DIR")
_OUT = click.Option(["--out"], metavar="DIR", help="A new folder for the run.  [default: one under runs/]")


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
        *parameters(Continuing),
        click.Option(
            ["--policy", "policies"], multiple=True, metavar="REF", help="Where the run's policies are now, in order."
        ),
        *parameters(Execution),
        JSON,
    ]
)
def resume(folder: str, as_json: bool, **options: object) -> None:
    """Do the work that a run still lacks."""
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


def _growing() -> list[click.Parameter]:
    """The options that some kind of experiment lets grow, and those that describe a new policy. None has a default."""
    options = {name: own for kind in _built_in_experiments() for name, own in options_of(kind).items() if own.grows}
    options |= {"game": options_of(Settings)["game"], "assume": options_of(Settings)["assume"]}
    return [parameter(option.but(default=None, shown="")) for option in options.values()]


@click.command(params=[_FOLDER, *_growing(), OUTPUTS, *parameters(Continuing), *parameters(Execution), JSON])
def extend(folder: str, as_json: bool, **options: object) -> None:
    """Add optimizers, initializers, sizes, policies or episodes to a run, and do only the new work."""
    chosen = given(options)
    chosen = with_outputs(chosen, len(chosen.get("policies", ())))
    show_run(lambda: fewpix.extend(folder, progress=True, **chosen), as_json)


@click.command(
    params=[
        click.Argument(["folders"], metavar="DIR DIR...", nargs=-1),
        _OUT,
        parameter(options_of(Continuing)["trust_code"].but(help="Import the modules that a run of format 1 names.")),
        parameter(options_of(Execution)["report"]),
        JSON,
    ]
)
def merge(folders: tuple[str, ...], as_json: bool, **options: object) -> None:
    """Join runs whose rows can be compared, for instance from several machines."""
    show_run(lambda: fewpix.merge(folders, **given(options)), as_json)


COMMANDS = (*map(command_for, _built_in_experiments()), resume, extend, merge, report)
