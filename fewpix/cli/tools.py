"""The commands that look at a policy, a stored game, or what is installed."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

import click

import fewpix

from .options import given, json_output, reading


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--policy", metavar="NAME", help="As in summary.csv.  [default: the first]")
@click.option("--contestant", type=int, help="As in summary.csv.  [default: 0]")
@click.option("--episode", type=int, help="[default: 0]")
@click.option("--first-step", type=int, help="Where the GIF begins.  [default: 0]")
@click.option("--steps", type=int, help="The GIF's length.  [default: 300]")
@click.option("--gif", "--out", metavar="FILE", help="[default: in the run's folder]")
@click.option("--env", "environment", metavar="MODULE:NAME", help="The run's own environment, if it had one.")
def replay(folder: str, **options: Any) -> None:
    """Replay a stored game, check its score, and write a GIF."""
    replayed = fewpix.replay(folder, **given(options))
    click.echo(f"The replay matches the run: clean {replayed.clean_return:g}, attacked {replayed.attacked_return:g}.")
    click.echo(f"GIF: {replayed.gif}")


@click.command()
@click.argument("policy")
@click.option("--game", help="The Atari game; without one there is no score.")
@reading
@click.option("--episodes", type=int, help="Clean games to play.  [default: 3]")
@click.option("--max-steps", type=int, help="The cap on a game's steps.  [default: 3000]")
@click.option("--seed", type=int, help="[default: 0]")
@json_output
def inspect(policy: str, as_json: bool, **options: Any) -> None:
    """Show what was understood of a policy, and how well it plays."""
    chosen = given(options)
    with redirect_stdout(sys.stderr):
        loaded = fewpix.load_policy(policy, game=chosen.pop("game", None), **chosen.pop("assume", {}))
        found = fewpix.inspect_policy(loaded, **chosen)
    if as_json:
        click.echo(json.dumps(asdict(found) | {"no_better_than_random": found.no_better_than_random}))
    else:
        for heading, text in _described(found).items():
            click.echo(f"{heading:<15}{text}")
    if found.no_better_than_random:
        click.echo(
            "Warning: it plays no better than random, the usual sign of a wrong game or wrong preprocessing. "
            "Attacks on it would mean nothing. Check what was assumed, and correct it with --assume.",
            err=True,
        )


def _described(found: "fewpix.Inspection") -> dict[str, str]:
    info = found.info

    def pairs(values: dict[str, Any]) -> str:
        return " ".join(f"{key}={str(value).replace(' ', '')}" for key, value in values.items()) or "nothing"

    def scores(values: tuple[float, ...]) -> str:
        return f"{sum(values) / len(values):,.1f} (games: {', '.join(f'{value:g}' for value in values)})"

    lines = {
        "policy": info.name,
        "format": info.format,
        "SHA-256": info.sha256 or "no file",
        "game": info.game or "unknown",
        "input": " x ".join(map(str, info.input_shape)),
        "layers": ", ".join(info.layers) or "not read",
        "outputs": f"{info.outputs} for {info.actions} actions",
        "preprocessing": pairs(asdict(info.preprocessing)),
        "assumed": pairs(info.assumed),
        "fast path": "yes: incremental queries" if found.oracle == "incremental" else "no: dense queries",
        "gradients": "yes" if found.differentiable else "no, so no C&W",
    }
    if not found.scores:
        return lines | {"clean score": "not measured: add --game"}
    return lines | {"clean score": scores(found.scores), "random score": scores(found.random_scores)}


@click.command("list")
@json_output
def list_names(as_json: bool) -> None:
    """Show the optimizers, initializers, objectives, triggers and policies that can be named."""
    names = fewpix.available()
    if as_json:
        click.echo(json.dumps(names))
        return
    for kind, listed in names.items():
        click.echo(f"{kind}:")
        click.echo("\n".join(f"  {name}" for name in listed))


COMMANDS = (replay, inspect, list_names)
