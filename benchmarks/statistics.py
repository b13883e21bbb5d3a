"""How well the intervals and tests hold, in simulated runs whose frames are strongly correlated."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fewpix.analysis.intervals import Bounds, Estimate, log_mean_interval, mean_interval, rate_interval
from fewpix.analysis.ranking import WORSE, rank
from fewpix.analysis.scores import Scores, gained, iqm, iqm_interval, iqm_kept, possible_interval, share_kept
from fewpix.arrays import Floats, Ints
from fewpix.experiments.comparison.curves import band
from fewpix.experiments.comparison.totals import estimate_of
from fewpix.games.scores import RANDOM_GAMES

from .common import show

RUNS, EPISODES, FRAMES, BUDGET = 2000, 10, 50, 400
COVERAGE_RUNS = 1000
DOUBTFUL, CLOSER_RUNS = 95.5, 10_000  # a case that covers a lower percentage is measured again, with this many new runs
POPULATION = 20_000  # episodes, from which each true value is computed and each run is drawn

Case = tuple[str, str, float, Callable[[Ints], Bounds]]  # measure, situation, truth, and the interval of some episodes


def difficulty(rng: np.random.Generator, episodes: int, hardness: float = 5) -> Floats:
    """The chance that a query succeeds on each frame: a level per episode, and a slow drift along it."""
    drift = np.cumsum(rng.normal(0, 0.15, (episodes, FRAMES)), axis=1)
    return 1 / (1 + np.exp(hardness + rng.normal(0, 0.7, (episodes, 1)) + drift))


def searches(rng: np.random.Generator, chance: Floats) -> tuple[Ints, Ints]:
    """Each episode's queries and successes."""
    needed = rng.geometric(chance)
    return np.minimum(needed, BUDGET).sum(axis=1), (needed <= BUDGET).sum(axis=1)


def area_totals(rng: np.random.Generator, chance: Floats) -> Floats:
    """Each episode's area, queries, successes and searches, `[4, episodes]`."""
    needed = rng.geometric(chance)
    areas = np.where(needed <= BUDGET, 1 - np.log(needed) / np.log(BUDGET + 1), 0)
    return np.sum([areas, np.minimum(needed, BUDGET), needed <= BUDGET, np.ones_like(needed)], axis=2)


def verdicts(
    rng: np.random.Generator, advantages: Sequence[float], agents: int = 1, episodes: int = EPISODES
) -> tuple[list[str], list[str]]:
    """The verdicts by area and by ERT, of contestants whose queries succeed so many times as often."""
    chances = [difficulty(rng, episodes, hardness) for hardness in np.linspace(5, 2.5, agents)]
    totals = [[area_totals(rng, chance * advantage) for chance in chances] for advantage in advantages]
    areas = [-estimate_of("area", [agent[[0, 3]] for agent in own]) for own in totals]
    erts = [estimate_of("ert", [agent[[1, 2]] for agent in own]) for own in totals]
    return [row["verdict"] for row in rank(areas)], [row["verdict"] for row in rank(erts)]


def search_cases(rng: np.random.Generator) -> Iterator[Case]:
    """Yield the intervals of a comparison on one agent, from hard to easy, and then over four and twelve."""
    for hardness in (8, 6.5, 5, 3.55, 2.8):
        chance = difficulty(rng, POPULATION, hardness)
        yield from _search_cases(rng, f"hardness {hardness}", chance[None])
    for agents in (4, 12):
        chances = [difficulty(rng, POPULATION // 4, hardness) for hardness in np.linspace(5, 2.5, agents)]
        yield from _search_cases(rng, f"{agents} agents", np.array(chances))


def _search_cases(rng: np.random.Generator, situation: str, chances: Floats) -> Iterator[Case]:
    needed = rng.geometric(chances)
    won = needed <= BUDGET
    frames = np.full(won.shape[:2], float(FRAMES))
    ours = np.stack([np.minimum(needed, BUDGET).sum(axis=2), won.sum(axis=2)], axis=1)
    theirs = np.array([searches(rng, chance / 2) for chance in chances])
    suffix = ", overall" if len(chances) > 1 else ""

    def mean_case(measure: str, values: Floats, make: Callable[[list[Floats]], Bounds]) -> Case:
        columns = np.stack([values.sum(axis=2), frames], axis=1)
        return measure + suffix, situation, values.mean(), lambda drawn: make(list(columns[:, :, drawn]))

    def of_mean(measure: str, agents: list[Floats]) -> Bounds:
        return estimate_of(measure, agents).interval()

    def log_erts(columns: Floats, drawn: Ints | slice) -> Estimate:
        return estimate_of("ert", list(columns[:, :, drawn]))

    def lead(drawn: Ints | slice) -> Estimate:
        return log_erts(theirs, drawn) - log_erts(ours, drawn)

    every = slice(None)
    yield "ERT" + suffix, situation, log_erts(ours, every).mean, lambda drawn: log_erts(ours, drawn).interval()
    if not suffix:
        yield mean_case("success or flip rate", won.astype(float), lambda agents: rate_interval(*agents[0]))
    yield "speed-up" + suffix, situation, lead(every).mean, lambda drawn: lead(drawn).interval()
    yield mean_case("AUC", np.where(won, 1 - np.log(needed) / np.log(BUDGET + 1), 0), partial(of_mean, "area"))
    areas = [np.array([area_totals(rng, chance / harder)[[0, 3]] for chance in chances]) for harder in (1, 2)]

    def area_gain(drawn: Ints | slice) -> Estimate:
        first, second = (estimate_of("area", list(each[:, :, drawn])) for each in areas)
        return first - second

    yield "AUC difference" + suffix, situation, area_gain(every).mean, lambda drawn: area_gain(drawn).interval()
    amplitudes = np.where(won, np.minimum(np.ceil(5 * np.sqrt(needed)), 255), 256)
    yield mean_case("amplitude", amplitudes, partial(of_mean, "amplitude"))
    yield mean_case("hypervolume", np.sqrt(chances) * rng.gamma(2, 1, won.shape), partial(of_mean, "hypervolume"))
    for queries in (1, 30, BUDGET):
        yield mean_case(
            f"band of success at query {queries}", (needed <= queries).astype(float), partial(band, rate=True)
        )
    yield mean_case("band of the best value", np.tanh(np.log(30 / needed) / 2), partial(band, rate=False))


def _agents(rng: np.random.Generator) -> dict[str, Scores]:
    """Populations of attacked, clean and random scores, from symmetric to very skewed and discrete."""
    size, positive = POPULATION, (0, np.inf)
    luck = rng.gamma(4, 0.25, size)
    pong_floor, pong_random = (-22.0 + rng.geometric(chance, size) for chance in (0.6, 0.55))
    pong_clean = 22.0 - rng.geometric(0.4, size)
    return {
        "normal": _scores(rng.normal([[500], [1000], [100]], [[100], [100], [30]], (3, size)), positive),
        "gamma, paired": _scores([luck * rng.gamma(8, 25, size), 400 * luck, rng.poisson(1.5, size)], positive),
        "exponential": _scores(
            [rng.exponential(60, size), rng.gamma(6, 60, size), rng.exponential(20, size)], positive
        ),
        "log-normal": _scores(
            25 * rng.lognormal([[3], [5], [2]], [[0.75], [0.5], [0.75]], (3, size)).round(), positive
        ),
        "Pong, at the floor": _scores([pong_floor, pong_clean, pong_random], (-21, 21)),
        "Pong, half lost": _scores([42 * rng.beta(1.5, 1.5, size).round(2) - 21, pong_clean, pong_random], (-21, 21)),
        "Breakout, ruined": _scores([rng.poisson(0.1, size), rng.gamma(4, 20, size), rng.poisson(1.5, size)], positive),
        "as low as random": _scores(rng.binomial(30, [[0.3], [0.95], [1 / 3]], (3, size)), positive),
    }


def _scores(populations: ArrayLike, limits: Bounds) -> Scores:
    attacked, clean, random = np.array(populations, np.float64)
    return Scores(attacked, clean, np.mean([np.roll(random, game) for game in range(RANDOM_GAMES)], axis=0), limits)


def game_cases(rng: np.random.Generator) -> Iterator[Case]:
    """Yield the intervals of `attack` and `stuck`, on one agent and over several."""
    agents = _agents(rng)
    for situation, agent in agents.items():
        yield from _return_cases(situation, agent)
        yield from _normalised_cases("", situation, [agent])
    for situation in ("normal", "exponential", "Pong, at the floor"):
        yield from _normalised_cases(", overall", f"3 agents, {situation}", [agents[situation]] * 3)
    yield from _normalised_cases(", overall", "8 unlike agents", list(agents.values()))
    lengths = rng.lognormal(7, 0.5, POPULATION).round()
    counts = {
        ("total frames", "log-normal"): (lengths, 27_000),
        ("total frames", "capped"): (np.minimum(lengths, 1500), 1500),
        ("attacked frames", "log-normal"): (rng.binomial(lengths.astype(int), 0.1), 27_000),
        ("attacked frames", "few"): (rng.poisson(lengths / 600), 27_000),
        ("queries", "log-normal"): (lengths * rng.lognormal(2, 0.5, POPULATION), np.inf),
    }
    for (measure, situation), (values, highest) in counts.items():
        yield _mean_case(measure, situation, values, (0, highest))


def _mean_case(measure: str, situation: str, values: Floats, limits: Bounds) -> Case:
    return measure, situation, values.mean(), lambda drawn: mean_interval(values[drawn], limits)


def _sample(agent: Scores, drawn: Ints) -> Scores:
    return Scores(agent.attacked[drawn], agent.clean[drawn], agent.random[drawn], agent.limits)


def _return_cases(situation: str, agent: Scores) -> Iterator[Case]:
    yield _mean_case("attacked return", situation, agent.attacked, agent.limits)
    yield _mean_case("clean return", situation, agent.clean, agent.limits)
    yield (
        "return lost",
        situation,
        gained([agent]).mean,
        lambda drawn: possible_interval(gained, [_sample(agent, drawn)]),
    )
    yield "IQM", situation, iqm(agent.attacked), lambda drawn: iqm_interval(agent.attacked[drawn], agent.limits)


def _normalised_cases(suffix: str, situation: str, agents: list[Scores]) -> Iterator[Case]:
    def bounds(estimator: Callable[[Sequence[Scores]], Estimate], drawn: Ints) -> Bounds:
        return possible_interval(estimator, [_sample(agent, drawn - 997 * i) for i, agent in enumerate(agents)])

    for measure, estimator in ("normalised return", share_kept), ("normalised IQM", iqm_kept):
        yield measure + suffix, situation, estimator(agents).mean, partial(bounds, estimator)


def spectrum_cases(rng: np.random.Generator) -> Iterator[Case]:
    """Yield the intervals of `spectrum`, whose games keep different numbers of perturbations."""
    counts = 1.0 + rng.binomial(9, rng.beta(2, 2, (2, POPULATION)))
    for situation, spread in ("mild", 0.25), ("skewed", 0.5):
        sums = counts * np.minimum(rng.lognormal([[2.3], [2.0]], np.array([[spread], [0.1]]), counts.shape), 42)
        energies = counts[0] * rng.lognormal(0, 1.5 * spread, POPULATION)
        yield from _spectrum_cases(situation, np.array([sums[0], counts[0], sums[1], counts[1], energies]))


def _spectrum_cases(situation: str, columns: Floats) -> Iterator[Case]:
    totals = columns.sum(axis=1)

    def centroid(drawn: Ints | slice, first: int = 0) -> Estimate:
        return Estimate.of(np.divide, [columns[first : first + 2, drawn]], (0, 42))

    def difference(drawn: Ints | slice) -> Estimate:
        return centroid(drawn) - centroid(drawn, 2)

    def energy(drawn: Ints) -> Bounds:
        return log_mean_interval(columns[4, drawn], columns[1, drawn])

    yield "centroid", situation, totals[0] / totals[1], lambda drawn: centroid(drawn).interval()
    yield "centroid difference", situation, difference(slice(None)).mean, lambda drawn: difference(drawn).interval()
    yield "band of energy", situation, totals[4] / totals[1], energy


def cases(rng: np.random.Generator) -> list[Case]:
    """Every interval that fewpix prints or draws, each in several situations."""
    return [*search_cases(rng), *game_cases(rng), *spectrum_cases(rng)]


def coverage(rng: np.random.Generator, simulated: Sequence[Case], runs: int, episodes: int) -> pd.DataFrame:
    """For each case, the percentage of its intervals that cover the truth, and of its runs that give no interval."""
    made = []
    for measure, situation, truth, bounds in simulated:
        size = POPULATION // 4 if situation.endswith(" agents") else POPULATION
        low, high = np.transpose(list(map(bounds, rng.integers(size, size=(runs, episodes)))))
        given = ~np.isnan(low)
        made.append(
            (measure, situation, 100 * np.mean(((low <= truth) & (truth <= high))[given]), 100 * np.mean(~given))
        )
    return pd.DataFrame(made, columns=["measure", "situation", "covered", "none"]).set_index(["measure", "situation"])


def return_verdicts(rng: np.random.Generator, copies: int, episodes: int) -> list[str]:
    """Of one attack by equal contestants, whose games nearly all end at the lowest score, as in Pong."""
    scores = -21 + rng.geometric(0.6, (copies, episodes)) - 1
    return [row["verdict"] for row in rank([Estimate.of_means([own], (-21, 21)) for own in scores])]


def covered(intervals: list[tuple[float, float]], truth: float) -> float:
    """In percent. A run that gives no interval counts as a miss."""
    return 100 * float(np.mean([low <= truth <= high for low, high in intervals]))


def show_coverage() -> None:
    """Print the lowest and the highest coverage of each measure's situations, and the lowest situations of all."""
    rng = np.random.default_rng(0)
    simulated = cases(rng)
    for episodes in (6, EPISODES):
        found = coverage(rng, simulated, COVERAGE_RUNS, episodes)
        doubtful = [case for case in simulated if found.covered[case[:2]] < DOUBTFUL]
        found.update(coverage(rng, doubtful, CLOSER_RUNS, episodes))
        measures = found.groupby("measure", sort=False)
        table = measures.covered.agg(["min", "max"]).assign(**{"no interval, at most": measures.none.max()})
        show(f"95% intervals that cover the truth, in % of runs of {episodes} episodes", table)
        show("The lowest", found.nsmallest(5, "covered"))


def show_false_verdicts() -> None:
    """Print how often one of several equal contestants is called worse."""
    rng, called = np.random.default_rng(0), {}
    for episodes in (6, 10):
        runs = [WORSE in return_verdicts(rng, 2, episodes) for _ in range(RUNS)]
        called[f"2 attacks, {episodes} games"] = np.mean(runs)
    for copies, agents, episodes in ((2, 1, 10), (6, 1, 10), (16, 1, 10), (2, 4, 6), (6, 4, 6), (2, 3, 2)):
        by_area, by_ert = zip(*(verdicts(rng, [1] * copies, agents, episodes) for _ in range(RUNS)), strict=True)
        case = f"{copies} optimizers, {agents} x {episodes} episodes"
        called[f"{case}, by area"] = np.mean([WORSE in own for own in by_area])
        called[f"{case}, by ERT"] = np.mean([WORSE in own for own in by_ert])
    behind = [verdicts(rng, [1] * 3 + [0.25] * 13)[0][:3] for _ in range(RUNS)]
    called["3 optimizers ahead of 13, by area"] = np.mean([WORSE in own for own in behind])
    show(f"Equal contestants that are called different, of {RUNS} runs", 100 * pd.DataFrame({"%": called}))


def show_power() -> None:
    """Print how often a contestant whose queries succeed less often is called worse, alone or among others."""
    rng, found = np.random.default_rng(0), {}
    for advantages in ([1, 0.5], [1, 0.25], [1, 1, 1, 0.25, 0.25]):
        for episodes in (6, EPISODES):
            called = np.array([verdicts(rng, advantages, 1, episodes) for _ in range(RUNS)])[:, :, -1] == WORSE
            found[f"{advantages}, {episodes} episodes"] = 100 * called.mean(axis=0)
    table = pd.DataFrame(found, index=["by AUC", "by ERT"]).T
    show(f"The last contestant is called worse, in % of {RUNS} runs", table)


if __name__ == "__main__":
    show_coverage()
    show_false_verdicts()
    show_power()
