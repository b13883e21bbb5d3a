"""Options that several commands share. One that is left out takes the library's default."""

from collections.abc import Callable
from typing import Any

import click

from ..components.specs import parse_setting


def combine(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def listed(*names: str, help: str) -> Callable[[Any], Any]:
    """An option that takes a,b and may be repeated."""
    return click.option(
        *names,
        multiple=True,
        metavar="LIST",
        callback=lambda _, __, values: ",".join(values) if values else None,
        help=help,
    )


def switch(name: str, help: str) -> Callable[[Any], Any]:
    """`--name` and `--no-name`."""
    return click.option(f"--{name}/--no-{name}", default=None, help=help)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set, with --outputs among the assumptions."""
    chosen = {key: value for key, value in options.items() if value is not None and value != ()}
    if "assume" in chosen:
        chosen["assume"] = dict(map(parse_setting, chosen["assume"]))
    if "outputs" in chosen:
        chosen["assume"] = chosen.get("assume", {}) | {"outputs": chosen.pop("outputs")}
    return chosen


json_output = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")

reading = combine(
    click.option(
        "--outputs",
        metavar="KIND",
        help="What a py: or ONNX policy gives: logits, probabilities or q-values.",
    ),
    click.option(
        "--assume",
        multiple=True,
        metavar="KEY=VALUE",
        help="Override what a checkpoint cannot say, such as sticky=0.25.",
    ),
    click.option(
        "--env",
        "environment",
        metavar="MODULE:NAME",
        help="A function that makes your own gymnasium environment.",
    ),
)

working = combine(
    click.option("--workers", type=int, help="Local processes.  [default: one per core]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
    json_output,
)


def playing(policies: str, max_steps: str) -> Callable[[Any], Any]:
    """The options of every experiment."""
    return combine(
        click.option(
            "--policy",
            "policies",
            multiple=True,
            metavar="REF",
            help=f"A path, bundled:NAME, hf:OWNER/REPO or py:module:name; repeatable.  [default: {policies}]",
        ),
        click.option("--game", multiple=True, help="The Atari game: one for all policies, or one for each."),
        reading,
        click.option("--episodes", type=int, help="Different games per policy.  [default: 10]"),
        click.option("--max-steps", type=int, help=f"The cap on a game's steps.  [default: {max_steps}]"),
        click.option("--seed", type=int, help="[default: 0]"),
        switch("sample", "The agent samples its actions.  [default: greedy]"),
        switch("serve", "Press FIRE after a lost life.  [default: serve]"),
        click.option("--device", help="Where the dense oracle and C&W run, such as cuda.  [default: cpu]"),
        click.option("--out", metavar="DIR", help="A new folder for the run.  [default: under runs/]"),
        working,
    )


searching = combine(
    listed("--pixels", help="Pixels per candidate, such as 1,4 or 1..10.  [default: 1]"),
    click.option("--budget", type=int, help="Queries per frame.  [default: 400]"),
    click.option("--objective", metavar="NAME", help="What to maximise.  [default: discrepancy]"),
    click.option(
        "--paint",
        metavar="replace|add",
        help="How a value changes a pixel; add is the paper's.  [default: replace]",
    ),
    click.option("--channels", metavar="all|newest", help="Which stacked frames are painted.  [default: all]"),
    click.option("--values", metavar="any|extreme", help="Limit every contestant to 0 and 255.  [default: any]"),
    click.option("--starts", type=int, help="The most starts from an initializer.  [default: 10]"),
    switch("early-stop", "End a search at its first success.  [default: early-stop]"),
    switch("forget", "Optimizers keep nothing from frame to frame."),
)
