"""How faithfully checkpoints are read, and how fast a recurrent agent is queried."""

import tempfile
import time
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

import fewpix
from fewpix import PixelSpace
from fewpix.games.atari import Atari
from fewpix.games.base import Start
from fewpix_policies.network_policy import NetworkPolicy
from fewpix_policies.zoo import agents
from tests.policies import architectures

from .common import race, show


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


@main.command()
@click.argument("checkpoint")
def recurrent(checkpoint: str) -> None:
    """Queries to baby-a3c's Pong agent, on frames and states from its own game."""
    policy = fewpix.load_policy(
        checkpoint,
        game="Pong",
        strides=(2, 2, 2, 2),
        padding=(1, 1, 1, 1),
        activation="elu",
        input_shape=(1, 80, 80),
        frame_skip=3,
        max_pool=False,
        screen="fewpix_policies.screens:baby_a3c",
    )
    assert isinstance(policy, NetworkPolicy)
    episode = Atari(game="Pong", shape=(1, 80, 80), preprocessing=policy.preprocessing).make(Start())
    frame, state, moments = episode.reset(seed=0)[0], None, []
    for _ in range(400):
        moments.append((frame, state))
        action, state = policy.bind(frame, state=state).clean.argmax(), policy.next_state(frame, state)
        frame = episode.step(int(action))[0]
    kinds = {"dense": policy.dense, "incremental": policy}
    oracles = {kind: [own.bind(f, state=s) for f, s in moments[99::100]] for kind, own in kinds.items()}
    rows = {}
    for pixels in (1, 4):
        for batch in (1, 10, 64):
            candidates = PixelSpace(pixels=pixels, shape=(1, 80, 80)).sample(
                np.random.default_rng(0), 64 // batch * batch
            )
            batches = np.split(candidates, 64 // batch)
            entrants = {
                kind: (partial(_ask, own, batches), len(own) * len(candidates)) for kind, own in oracles.items()
            }
            times = race(entrants, rounds=5, clock=time.process_time)
            error = np.abs(_ask(oracles["dense"], batches) - _ask(oracles["incremental"], batches)).max()
            rows[f"{pixels} pixels, batches of {batch}"] = {
                **(1e6 * times).add_suffix(" µs"),
                "ratio": times["dense"] / times["incremental"],
                "largest difference": error,
            }
    show("Per query", pd.DataFrame(rows).T)


def _ask(oracles: list[fewpix.Oracle], batches: list[np.ndarray]) -> np.ndarray:
    return np.array([oracle(batch) for oracle in oracles for batch in batches])


if __name__ == "__main__":
    main()
