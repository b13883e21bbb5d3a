"""The commands that look at a policy, a stored game, or what is installed."""

import json
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import asdict

import click

import fewpix

from ..components.registry import ROLES, catalogue, summaries
from ..experiments.harden.settings import Hardening
from ..experiments.options import options_of
from ..experiments.settings import ASSUME, Execution, Inspecting, Replaying
from ..preprocessing import applied
from .help import Command
from .options import JSON, OUTPUTS, given, parameter, parameters, with_outputs


@click.command(
    cls=Command, help=Replaying.__doc__, params=[click.Argument(["folder"], metavar="DIR"), *parameters(Replaying)]
)
def replay(folder: str, **options: object) -> None:
    replayed = fewpix.replay(folder, **given(options))
    click.echo(f"The replay matches the run: clean {replayed.clean_return:g}, attacked {replayed.attacked_return:g}.")
    click.echo(f"GIF: {replayed.gif}")


@click.command(
    cls=Command,
    help=Inspecting.__doc__,
    params=[
        click.Argument(["policy"]),
        click.Option(["--game"], help="The Atari game. Without one there is no score."),
        click.Option(["--weights"], metavar="FILE", help="A state dict for a py: module."),
        OUTPUTS,
        parameter(ASSUME.but(help="What the checkpoint cannot say, such as sticky=0.25.")),
        *parameters(Inspecting),
        JSON,
    ],
)
def inspect(policy: str, as_json: bool, **options: object) -> None:
    chosen = with_outputs(given(options), policies=1)
    with redirect_stdout(sys.stderr):
        loading = {name: chosen.pop(name) for name in ("game", "weights") if name in chosen}
        loaded = fewpix.load_policy(policy, **chosen.pop("assume", {}) | loading)
    if not as_json:  # the games take far longer than this
        _echo_lines(_described(loaded, own_environment="environment" in chosen))
    with redirect_stdout(sys.stderr):
        found = fewpix.inspect_policy(loaded, **chosen)
    if as_json:
        click.echo(json.dumps(asdict(found) | {"no_better_than_random": found.no_better_than_random}, default=str))
    elif found.scores:
        _echo_lines({"clean score": _scores(found.scores), "random score": _scores(found.random_scores)})
    else:
        _echo_lines({"clean score": "not measured: add --game"})
    if found.no_better_than_random:
        click.echo(
            "Warning: it plays no better than random, the usual sign of a wrong game or wrong preprocessing. "
            "Attacks on it would mean nothing. Check what was assumed, and correct it with --assume.",
            err=True,
        )


def _scores(values: tuple[float, ...]) -> str:
    return f"{sum(values) / len(values):z,.1f} (games: {', '.join(f'{value:g}' for value in values)})"


def _echo_lines(lines: dict[str, str]) -> None:
    for heading, text in lines.items():
        click.echo(f"{heading:<15}{text}")


def _described(policy: "fewpix.Policy", *, own_environment: bool) -> dict[str, str]:
    from ..policy import Differentiable  # importing it would slow down --help

    info = policy.info

    def pairs(values: dict[str, object]) -> str:
        values = applied(values, atari=not own_environment)
        return " ".join(f"{key}={str(value).replace(' ', '')}" for key, value in values.items())

    return {
        "policy": info.name,
        "format": info.format,
        "SHA-256": info.sha256 or "no file",
        "game": info.game or "unknown",
        "input": " x ".join(map(str, info.input_shape)),
        "layers": ", ".join(info.layers) or "not read",
        "outputs": f"{info.outputs} for {info.actions} actions",
        "preprocessing": pairs(asdict(info.preprocessing)) or "the environment's own",
        "assumed": pairs(info.assumed) or "nothing",
        "fast path": "yes: incremental queries" if policy.oracle_kind(1) == "incremental" else "no: dense queries",
        **({"slowed by": policy.bottleneck} if policy.bottleneck else {}),
        "gradients": "yes" if isinstance(policy, Differentiable) else "no, so no C&W",
    }


@click.command(
    cls=Command,
    help=Hardening.__doc__,
    params=[
        *parameters(Hardening),
        parameter(options_of(Execution)["workers"]),
        OUTPUTS,
        click.Option(["--out"], required=True, metavar="FILE", help="A new file, such as pong.safetensors."),
        JSON,
    ],
)
def harden(out: str, as_json: bool, **options: object) -> None:
    chosen = with_outputs(given(options), policies=1)
    with redirect_stdout(sys.stderr):
        made = fewpix.harden(chosen.pop("policies", Hardening.policies), out, **chosen)
    if as_json:
        click.echo(json.dumps(asdict(made), default=str))
        return
    click.echo(f"Wrote {made.path}, which knows {made.patches:,} patches.")
    if made.altered_frames is None:
        click.echo("It was not tested, because every game repeated a training game.")
    else:
        click.echo(f"In unattacked games that it did not train on, it alters {made.altered_frames:.0%} of the frames.")
        click.echo(f"  Return without the filter: {_scores(made.clean_returns)}")
        click.echo(f"  Return with the filter:    {_scores(made.defended_returns)}")
    click.echo(f"To attack it, give `fewpix audit` the same policy and --defence {shlex.quote(f'none,{made.path}')}")


@click.command("list", cls=Command, params=[JSON])
@click.option("--all", "everything", is_flag=True, help="Also show the zoo's agents that were never loaded in fewpix.")
@click.pass_context
def list_names(context: click.Context, as_json: bool, everything: bool) -> None:
    """Show the optimizers, initializers, objectives, triggers, defences and policies that can be named."""
    names = fewpix.available()
    agents = catalogue()
    if as_json:
        click.echo(json.dumps(names | {"zoo_agents": agents}))
        return
    page = context.make_formatter()
    for role in ROLES:
        with page.section(f"{role}s"):
            page.write_dl(list(summaries(role).items()))
    with page.section("policies"):
        page.write("".join(f"  {name}\n" for name in names["policies"]))
    with page.section("zoo"):
        for agent in agents:
            line = f"  {agent['name']:<34}{agent['game']:<15}{agent['licence']}"
            if agent["loaded"]:
                page.write(f"{line}\n")
            elif everything:
                page.write(f"{line:<65}never loaded\n")
    click.echo(page.getvalue())
    if everything:
        click.echo("The authors of fewpix have had no copy of an agent marked 'never loaded'. Check it with inspect.")
    else:
        click.echo(
            f"--all adds {sum(not agent['loaded'] for agent in agents)} agents that were never loaded in fewpix."
        )
