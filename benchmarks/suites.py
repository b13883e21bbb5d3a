"""Makes the data of the benchmark suites: the agents' games, and the stored results of the built-in methods."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import click
import numpy as np
import pandas as pd

import fewpix
from fewpix.components.specs import label_of
from fewpix.experiments.agents import Agent, load_agents
from fewpix.experiments.catalogue import find_kind
from fewpix.experiments.clean_games import CleanGame, play_clean
from fewpix.experiments.comparison import suites
from fewpix.experiments.comparison.suites import StoredGame, StoredResults, Suite, SuiteAgent
from fewpix.games.starts import ATTEMPTS, mostly_repeats
from fewpix.runs.manifest import hashed, training_episodes
from fewpix.triggers import entropy

from .common import show

PAGE = Path(__file__).parent.parent / "docs/results/ranking.md"
SHOWN_ROWS = 10
BASELINE = "ga + previous"
TUNING_GAMES = ("breakout", "pong", "qbert")
TRAINING_EPISODES = 3
OTHER_NAMES = {"nevergrad-lengler": "nevergrad", "shrink": "recall"}  # with the suites' objective, the same searches
CHOOSING = {
    "policies": ["bundled:breakout", "zoo:pong-a2c", "zoo:qbert-a2c"],
    "initializers": ["archive", "similar", "map"],  # the others are far behind, in docs/results/initialization.md
    **{"pixels": [1, 4], "episodes": 2, "max_steps": 1000, "stride": 20, "seed": 1, "common_seeds": True},
}


@click.group(help=__doc__)
def main() -> None:
    pass


def presets() -> list[str]:
    """The optimizers whose results are stored."""
    return [name for name in fewpix.available()["optimizers"] if name not in OTHER_NAMES]


def write(path: Path, data: "SuiteAgent | StoredResults") -> None:
    """As JSON, with a line for each list of numbers."""
    text = json.dumps(asdict(data), indent=1)
    path.parent.mkdir(exist_ok=True)
    path.write_text(re.sub(r"\[[-\d\s,.e]+\]", lambda found: "".join(found[0].split()), text) + "\n")


def make_agent(suite: Suite, ref: str) -> SuiteAgent:
    """No game repeats an earlier one if that can be helped, and no attacked frame occurs in an earlier game."""
    settings = fewpix.Comparison.of(suite.settings | {"policies": [ref]})
    (agent,) = load_agents(settings)
    played: list[CleanGame] = []
    for episode in [*training_episodes(TRAINING_EPISODES), *range(settings.episodes)]:
        played.append(_new_game(settings, agent, episode, played))
    games = [_stored(game, played[:i], settings.frames) for i, game in enumerate(played)]
    entry = agent.entry(())
    return SuiteAgent(
        ref=ref,
        name=entry.name,
        sha256=entry.sha256,
        probe=entry.probe,
        tuning=(entry.game or "").lower() in TUNING_GAMES,
        episodes=games[TRAINING_EPISODES:],
        training=games[:TRAINING_EPISODES],
    )


def _new_game(settings: fewpix.Comparison, agent: Agent, episode: int, earlier: list[CleanGame]) -> CleanGame:
    """The first that repeats no earlier one, or else the one with the most new frames. Two seeds are tried."""
    tried = []
    for seed, attempt in np.ndindex(2, ATTEMPTS):
        game = play_clean(replace(settings, seed=settings.seed + seed), agent, episode, attempt)
        tried.append((len(_fresh_steps(game, earlier)), game))
        if tried[-1][0] >= settings.frames and not mostly_repeats(
            game.fingerprint, [own.fingerprint for own in earlier]
        ):
            return game
    return max(tried, key=lambda pair: pair[0])[1]


def _fresh_steps(game: CleanGame, earlier: Sequence[CleanGame]) -> list[int]:
    """The steps below the game's mean entropy whose frames have not occurred before, in this game or an earlier one."""
    entropies, first = entropy(game.probabilities), np.unique(game.checksums, return_index=True)[1]
    seen = {checksum for own in earlier for checksum in own.checksums.tolist()}
    return [
        int(step) for step in sorted(first) if entropies[step] < entropies.mean() and game.checksums[step] not in seen
    ]


def _stored(game: CleanGame, earlier: Sequence[CleanGame], frames: int) -> StoredGame:
    """Its attacked frames are the middles of equal parts of the fresh steps."""
    steps = _fresh_steps(game, earlier)
    if len(steps) < frames:
        raise click.ClickException(f"A game has only {len(steps)} new frames of the {frames} needed.")
    chosen = [steps[(2 * part + 1) * len(steps) // (2 * frames)] for part in range(frames)]
    actions = "".join(np.base_repr(action, 36) for action in game.actions.tolist())
    return StoredGame(
        start=game.facts.start, actions=actions, frames={step: int(game.checksums[step]) for step in chosen}
    )


@main.command()
@click.argument("refs", metavar="REF...", nargs=-1, required=True)
def agents(refs: tuple[str, ...]) -> None:
    """Play and store the games of these agents. Raise the version of every suite that has one of them."""
    for ref in refs:
        agent = make_agent(Suite.named("full"), ref)
        write(suites.agent_file(agent.name), agent)


def games_hash(suite: Suite, name: str) -> str:
    """Of all that an agent's stored results rest on, besides the contestant."""
    return hashed(suite.settings, asdict(suite.agent(name)) | {"probe": None})


def _file(optimizer: str, init: str | None) -> Path:
    return suites.FOLDER / "results" / ("+".join(filter(None, [optimizer, init])) + ".json")


def _settings(suite: Suite, optimizer: str, init: str | None, agents: Iterable[str] = ()) -> fewpix.Comparison:
    who = {"baselines": optimizer} if init is None else {"optimizers": optimizer, "initializers": init}
    refs = [suite.agent(name).ref for name in agents or suite.agents]
    return fewpix.Comparison.of({"suite": suite.name, "policies": refs} | who)


def stale_agents(suite: Suite, stored: StoredResults) -> list[str]:
    """Those of the suite on which a stored contestant must be run again."""
    settings = _settings(suite, stored.optimizer, stored.init)
    parts = find_kind(settings.command)(settings).contestants()[0].parts
    if json.loads(json.dumps(parts)) != stored.parts:
        return suite.agents
    return [name for name in suite.agents if stored.games.get(name) != games_hash(suite, name)]


def with_run(stored: StoredResults | None, suite: Suite, run: fewpix.Run) -> StoredResults:
    """With the searches of a run of one contestant. Those on other agents are kept, if it is the same contestant."""
    manifest, key = run.folder.manifest, run.contestants[0]
    if stored is None or stored.parts != manifest.makeups[0].parts:
        optimizer, init = str(key["optimizer"]), None if key["init"] is None else str(key["init"])
        stored = StoredResults(
            optimizer=optimizer, init=init, parts=manifest.makeups[0].parts, versions={}, games={}, costs={}, l2={}
        )
    searches = run.searches.assign(cost=lambda own: own.first_success.where(own.success, -own.queries))
    for (name, pixels), own in searches.groupby(["policy", searches.pixels.fillna(0)]):
        stored.costs.setdefault(int(pixels), {})[name] = own.groupby("episode").cost.agg(list).tolist()
        stored.games[name] = games_hash(suite, name)
        if not pixels:
            stored.l2[name] = float(f"{own.l2[own.success].median():.4g}")
    return replace(stored, versions=manifest.versions)


def _finished(settings: fewpix.Comparison, name: str, workers: int | None) -> fewpix.Run:
    """Its run under runs/, which an interrupted command goes on with."""
    folder = Path("runs", name)
    if folder.exists():
        return fewpix.extend(folder, workers=workers, progress=True, report=False, redo_changed=True)
    return settings.run(folder, workers=workers, progress=True, report=False)


@main.command()
@click.argument("contestants", metavar="[OPTIMIZER[+INIT]]...", nargs=-1)
@click.option("--suite", "suite_name", default="full", show_default=True)
@click.option("--agent", "only", multiple=True, help="Only on this agent.")
@click.option("--force", is_flag=True, help="Run them even if they do not look stale.")
@click.option("--workers", type=int)
def store(
    contestants: tuple[str, ...], suite_name: str, only: tuple[str, ...], force: bool, workers: int | None
) -> None:
    """Run and store these contestants, or all stored ones, wherever they are missing or stale."""
    suite, known = Suite.named(suite_name), {(own.optimizer, own.init): own for own in suites.stored_results()}
    suite = replace(suite, agents=list(only)) if only else suite
    for optimizer, init in list(map(_contestant, contestants)) or list(known):
        stored = known.get((optimizer, init))
        if wanted := suite.agents if stored is None or force else stale_agents(suite, stored):
            folder = f"suite-{_file(optimizer, init).stem}-{hashed([games_hash(suite, name) for name in wanted])}"
            if force:
                shutil.rmtree(Path("runs", folder), ignore_errors=True)
            run = _finished(_settings(suite, optimizer, init, wanted), folder, workers)
            write(_file(optimizer, init), with_run(stored, suite, run))


def _contestant(text: str) -> tuple[str, str | None]:
    optimizer, _, init = text.partition("+")
    return label_of(optimizer), None if optimizer == "cw" else label_of(init or "random")


@main.command()
@click.argument("optimizers", metavar="[OPTIMIZER]...", nargs=-1)
@click.option("--workers", type=int)
def initializers(optimizers: tuple[str, ...], workers: int | None) -> None:
    """Find each optimizer's best initializer by area, on other episodes of one agent of each tuning game."""
    areas = {}
    for optimizer in optimizers or presets():
        run = _finished(fewpix.Comparison.of(CHOOSING | {"optimizers": optimizer}), f"choose-{optimizer}", workers)
        areas[optimizer] = pd.DataFrame(run.overall).groupby("init").area.mean()
    table = pd.DataFrame(areas).T
    show("Mean area", table.assign(best=table.idxmax(axis=1)))


def shortened(ranking: str) -> str:
    """The tables of a run's `overall.md`, each cut to its leading rows and the baseline's."""
    sections = []
    for section in ranking.split("\n## ")[1:]:
        title, _, header, rule, *rows = section.strip().splitlines()
        baseline = [row for row in rows[SHOWN_ROWS:] if row.startswith(f"| {BASELINE} |")]
        sections.append("\n".join([f"### {title}", "", header, rule, *rows[:SHOWN_ROWS], *baseline]))
    return "\n\n".join(sections) + "\n"


@main.command()
def page() -> None:
    """Write the top of the full suite's ranking into its page of the docs, beneath the heading "The ranking"."""
    with tempfile.TemporaryDirectory() as folder:
        ranking = fewpix.Comparison(suite="full").run(folder, progress=True).path / "overall.md"
        above, heading, _ = PAGE.read_text(encoding="utf-8").partition("## The ranking\n")
        PAGE.write_text(f"{above}{heading}\n{shortened(ranking.read_text(encoding='utf-8'))}", encoding="utf-8")


if __name__ == "__main__":
    main()
