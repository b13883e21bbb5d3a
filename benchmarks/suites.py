"""Makes the data of the benchmark suites: the agents' games, and the stored results of the built-in methods."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import click
import numpy as np
import pandas as pd

import fewpix
from fewpix.analysis.rows import Row, plain, with_interval
from fewpix.components.specs import label_of
from fewpix.experiments.agents import Agent, load_agents
from fewpix.experiments.catalogue import find_kind
from fewpix.experiments.clean_games import CleanGame, play_clean
from fewpix.experiments.comparison import suites
from fewpix.experiments.comparison.curves import GAPS, comparable_bins, mean_curves
from fewpix.experiments.comparison.overall import headline_policies
from fewpix.experiments.comparison.suites import StoredGame, StoredResults, Suite, SuiteAgent
from fewpix.experiments.contestants import Contestant
from fewpix.games.starts import ATTEMPTS, fingerprint, mostly_repeats
from fewpix.report.tables import Cells, TextTable, bracketed, markdown, percent
from fewpix.runs.manifest import hashed, training_episodes
from fewpix.seeding import generator
from fewpix.triggers import entropy

from .common import show

PAGE = Path(__file__).parent.parent / "docs/results/ranking.md"
INITIALIZATION_PAGE = PAGE.with_name("initialization.md")
AGES = ("1", "2-4", "5-16", "17-64", "65 or more")  # the bins of the reports' figures
WARM_STARTS = ("ga+previous", "ga+archive")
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
    path.parent.mkdir(parents=True, exist_ok=True)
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
        entry=replace(entry, probe=[]),
        repeats=_repeats(played[TRAINING_EPISODES:]),
        episodes=games[TRAINING_EPISODES:],
        training=games[:TRAINING_EPISODES],
    )


def _repeats(games: Sequence[CleanGame]) -> int:
    """How many of these games mostly repeat an earlier one."""
    prints = [game.fingerprint for game in games]
    return sum(mostly_repeats(own, prints[:i]) for i, own in enumerate(prints))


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
    suite = Suite.named("full")
    for ref in refs:
        agent = make_agent(suite, ref)
        write(suite.agent_file(agent.name), agent)


def with_consecutive_frames(suite: Suite, source: Suite, name: str) -> SuiteAgent:
    """An agent of `source`, attacked on a stretch of each game's fresh steps. Each game ends with its stretch."""
    stored = source.agent(name)
    settings = fewpix.Comparison.of(suite.settings | {"policies": [stored.ref]})
    (agent,) = load_agents(settings)
    played: list[CleanGame] = []
    games = []
    episodes = [*training_episodes(len(stored.training)), *range(len(stored.episodes))]
    for episode, whole in zip(episodes, stored.training + stored.episodes, strict=True):
        game = play_clean(settings, agent, episode, script=suites.script(source, name, episode))
        steps = _fresh_steps(game, played)
        if len(steps) < settings.frames:
            raise click.ClickException(f"A game has only {len(steps)} new frames of the {settings.frames} needed.")
        first = generator(settings.seed, "frames", name, episode).integers(len(steps) - settings.frames + 1)
        frames = {step: int(game.checksums[step]) for step in steps[first : first + settings.frames]}
        games.append(replace(whole, actions=whole.actions[: max(frames) + 1], frames=frames))
        checksums = game.checksums[: max(frames) + 1]
        played.append(replace(game, checksums=checksums, fingerprint=fingerprint(checksums.tolist())))
    count = len(stored.training)
    return replace(stored, training=games[:count], episodes=games[count:], repeats=_repeats(played[count:]))


@main.command()
def sequences() -> None:
    """Choose the frames of the suite `sequence` from the games of `quick`. Raise its version if they change."""
    suite = Suite.named("sequence")
    for name in suite.agents:
        write(suite.agent_file(name), with_consecutive_frames(suite, Suite.named("quick"), name))


def games_hash(suite: Suite, name: str) -> str:
    """Of all that an agent's stored results rest on, besides the contestant."""
    agent = asdict(suite.agent(name)) | {"probe": None}
    del agent["entry"], agent["repeats"]  # they follow from the rest
    return hashed(suite.settings, agent)


def _stem(contestant: Contestant) -> str:
    trained = f"trained{contestant.train_episodes}" if contestant.train_episodes else None
    return "+".join(filter(None, [contestant.optimizer, contestant.init, trained]))


def _settings(suite: Suite, contestant: Contestant, agents: Iterable[str] = ()) -> fewpix.Comparison:
    who: dict[str, object] = {"baselines": contestant.optimizer}
    if contestant.init:
        who = {"optimizers": contestant.optimizer, "initializers": contestant.init}
    refs = [suite.agent(name).ref for name in agents or suite.agents]
    return fewpix.Comparison.of(
        who | {"suite": suite.name, "policies": refs, "train_episodes": contestant.train_episodes}
    )


def stale_agents(suite: Suite, stored: StoredResults) -> list[str]:
    """Those of the suite on which a stored contestant must be run again."""
    settings = _settings(suite, stored.contestant)
    parts = find_kind(settings.command)(settings).contestants()[0].parts
    if json.loads(json.dumps(parts)) != stored.parts:
        return suite.agents
    return [name for name in suite.agents if stored.games.get(name) != games_hash(suite, name)]


def with_run(stored: StoredResults | None, suite: Suite, run: fewpix.Run) -> StoredResults:
    """With the searches of a run of one contestant. Those on other agents are kept, if it is the same contestant."""
    manifest, key = run.folder.manifest, run.contestants[0]
    if stored is None or stored.parts != manifest.identities[0].parts:
        optimizer, init = str(key["optimizer"]), None if key["init"] is None else str(key["init"])
        stored = StoredResults(
            optimizer=optimizer,
            init=init,
            train_episodes=len(manifest.training),
            white_box=key["access"] == "white-box" and init is not None,
            parts=manifest.identities[0].parts,
            versions={},
            games={},
            costs={},
            l2={},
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


def run_on(
    suite: Suite, contestant: Contestant, agents: list[str], workers: int | None, *, force: bool = False
) -> fewpix.Run:
    """One contestant's run on these agents of a suite. It is kept under runs/, and made anew if `force` is set."""
    folder = f"suite-{_stem(contestant)}-{hashed([games_hash(suite, name) for name in agents])}"
    if force:
        shutil.rmtree(Path("runs", folder), ignore_errors=True)
    return _finished(_settings(suite, contestant, agents), folder, workers)


@main.command()
@click.argument("contestants", metavar="[OPTIMIZER[+INIT]]...", nargs=-1)
@click.option("--suite", "suite_name", default="full", show_default=True)
@click.option("--train-episodes", default=0, help="The training of the contestants that are named.")
@click.option("--agent", "only", multiple=True, help="Only on this agent.")
@click.option("--force", is_flag=True, help="Run them even if they do not look stale.")
@click.option("--workers", type=int)
def store(
    contestants: tuple[str, ...],
    *,
    suite_name: str,
    train_episodes: int,
    only: tuple[str, ...],
    force: bool,
    workers: int | None,
) -> None:
    """Run and store these contestants, or all stored ones, wherever they are missing or stale."""
    suite = Suite.named(suite_name)
    known = {stored.contestant: stored for stored in suite.stored_results()}
    suite = replace(suite, agents=list(only)) if only else suite
    for contestant in [named(text, train_episodes) for text in contestants] or list(known):
        stored = known.get(contestant)
        if wanted := suite.agents if stored is None or force else stale_agents(suite, stored):
            run = run_on(suite, contestant, wanted, workers, force=force)
            write(suite.results_folder / f"{_stem(contestant)}.json", with_run(stored, suite, run))


def named(text: str, train_episodes: int = 0) -> Contestant:
    """The stored contestant that is written as "ga+previous"."""
    optimizer, _, init = text.partition("+")
    init_label = None if optimizer == "cw" else label_of(init or "random")
    return Contestant(optimizer=label_of(optimizer), init=init_label, stored=True, train_episodes=train_episodes)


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
        run = fewpix.Comparison(suite="full").run(folder, report=False)
        ranking = run.write_report(figures=False).path / "overall.md"
        above, heading, _ = PAGE.read_text(encoding="utf-8").partition("## The ranking\n")
        PAGE.write_text(f"{above}{heading}\n{shortened(ranking.read_text(encoding='utf-8'))}", encoding="utf-8")


def _gain_table(overall: dict[str, list[Row]]) -> list[Cells]:
    """A line for each suite and warm start, with its speed-up over `ga` alone."""
    lines = []
    for (suite, rows), method in product(overall.items(), map(named, WARM_STARTS)):
        line = {"suite": suite, "initializer": str(method.init)}
        for row in rows:
            if Contestant.of(row).name == method.name:
                line[f"AUC gain, n={row['pixels']}"] = bracketed(row, "area_difference", "{:.2f}".format)
                line[f"speed-up, n={row['pixels']}"] = bracketed(row, "ert_ratio", "{:.1f}".format)
        lines.append(line)
    return lines


def _fading_table(suite_names: Iterable[str], workers: int | None) -> list[Cells]:
    """A line for each warm start and size, with the share of its starts that succeed at each age, over all suites."""
    lines = []
    for method in map(named, WARM_STARTS):
        runs = [run_on(suite, method, suite.agents, workers) for suite in map(Suite.named, suite_names)]
        starts = pd.concat([run.table("starts") for run in runs], ignore_index=True)
        starts = starts[starts.policy.isin(headline_policies(runs[0]))].assign(contestant=0)
        for pixels, part in starts.groupby("pixels"):
            bins = comparable_bins(part, part.age, GAPS)
            won = np.where(bins[:, None] == np.arange(len(AGES)), part.success.to_numpy(float)[:, None], np.nan)
            line = {"age in steps": f"{method.init}, n={pixels}"}
            for age, (low, rate, high) in zip(AGES, mean_curves(part, won, [0], rate=True)[0].T, strict=True):
                line[age] = bracketed(plain(with_interval("rate", rate, (low, high))), "rate", percent)
            lines.append(line)
    return lines


@main.command()
@click.option("--workers", type=int)
def initialization(workers: int | None) -> None:
    """Replace the last two tables of the docs' page on initialization: a warm start's gain, and its fading."""
    overall = {}
    for name in "sequence", "quick":
        with tempfile.TemporaryDirectory() as folder:
            overall[name] = (
                fewpix.Comparison(suite=name, against="ga").run(folder, workers=workers, report=False).overall
            )
    made = [_gain_table(overall), _fading_table(overall, workers)]
    tables = (markdown([], [TextTable("", lines)]).partition("\n\n")[2] for lines in made)
    above, heading, below = INITIALIZATION_PAGE.read_text(encoding="utf-8").partition("## How much a warm start")
    below = re.sub(r"(?m)(^\|.*\n)+", lambda _: next(tables), below)
    INITIALIZATION_PAGE.write_text(above + heading + below, encoding="utf-8")


if __name__ == "__main__":
    main()
