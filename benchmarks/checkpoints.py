"""How faithfully checkpoints are read."""

import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd

import fewpix
from fewpix_policies.zoo import agents
from tests.policies import architectures

from .common import show


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--count", default=60, show_default=True)
def random_networks(count: int) -> None:
    """Save random networks in every way, and compare what is read with torch."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(count):
            made = architectures.make(np.random.default_rng(seed))
            for way in architectures.WAYS:
                found = architectures.verdict(made, way, Path(folder, "agent"))
                error, oracle = (0.0, "refused") if found == "refused" else found
                counts = {kind: oracle == kind for kind in ("incremental", "dense", "refused")}
                rows.append({"way": way, **counts, "wrong": error > 1e-4, "largest error": error})
                if error > 1e-4:
                    click.echo(f"Seed {seed} is misread from a {way}.")
    ways = pd.DataFrame(rows).groupby("way", sort=False)
    show(f"{count} networks", ways.sum().assign(**{"largest error": ways["largest error"].max()}))


@main.command()
def zoo() -> None:
    """One game of at most 3,000 steps for every agent that we have had in hand."""
    rows = {}
    for agent in agents().values():
        if agent.loaded:
            found = fewpix.inspect_policy(fewpix.load_policy(f"zoo:{agent.name}"), episodes=1)
            rows[agent.name] = {"score": found.scores[0], "best of three random games": max(found.random_scores)}
    show("Greedy scores", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
