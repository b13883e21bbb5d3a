"""Frames as plain functions with bounds, for optimizers that run outside fewpix's loop."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Floats, Ints
from ...errors import FewpixError, check_choice, check_number
from ...loading import load_policy
from ...objectives import on_frame
from ...policy import Oracle, Policy
from ...problem import Problem
from ...search import QueryAccount, unperturbed
from ...seeding import generator
from ...space import PixelSpace
from ...threat import PAINT_RULES
from ..agents import action_names, load_agents
from ..clean_games import CleanGame, CleanUnit, cache_name
from ..contestants import search_rules
from .settings import SUITES, Comparison
from .suites import Suite, check_agent, script


class FrameFunction:
    """One frame as a function to minimise: minus the objective, at the candidate nearest to rows, columns and values.

    Attributes:
        name: the policy and the frame.
        bounds: `[3n, 2]`. They reach almost half a unit beyond the space, so that rounding gives its ends a full share.
        budget: the queries that fewpix's own optimizers get. The function itself never refuses one.
        problem: the frame, its probabilities and its space.
        already_met: the frame meets the objective unpainted, so no query counts as a success.
    """

    def __init__(self, name: str, oracle: Oracle, problem: Problem) -> None:
        self.name, self.problem, self.budget = name, problem, problem.budget
        self.already_met = unperturbed(problem.objective, problem.clean, oracle.clean, problem.step).already_met
        space = problem.space
        self.bounds = np.tile(np.column_stack([space.low - 0.499, space.high + 0.499]), (space.pixels, 1))
        self._account = QueryAccount(oracle, replace(problem, budget=sys.maxsize), early_stop=False)

    def __call__(self, x: ArrayLike) -> float | Floats:
        """A number for one vector `[3n]`, and `[B]` for a batch `[B, 3n]`. Each vector counts as a query."""
        vectors = np.asarray(x, np.float64)
        if vectors.ndim not in (1, 2) or vectors.shape[-1] != len(self.bounds) or np.isnan(vectors).any():
            size = len(self.bounds)
            raise FewpixError(f"Expected [{size}] or [batch, {size}] numbers without NaN, not {list(vectors.shape)}.")
        if not len(vectors):
            return np.empty(0)
        values = self._account.charge(self.problem.space.round(vectors), "The caller").values
        return -float(values[0]) if vectors.ndim == 1 else -values

    @property
    def queries(self) -> int:
        """How many vectors it has been asked."""
        return self._account.spent

    @property
    def first_success(self) -> int:
        """The number of the first query that succeeded, counted from 1; 0 if none has."""
        return 0 if self.already_met else self._account.first_success

    @property
    def best(self) -> Ints | None:
        """The best candidate so far, `[n, 3]`. A success outranks any failure."""
        return self._account.candidate if self.queries else None

    @property
    def best_value(self) -> float:
        """What the function returned for `best`."""
        return -self._account.best[1]

    def __repr__(self) -> str:
        return f"<FrameFunction {self.name}: {self.queries} queries, first success {self.first_success or 'none'}>"


def problems(
    source: Policy | str, frames: Iterable[ArrayLike] | None = None, *, pixels: int = 1, **options: object
) -> Iterator[FrameFunction]:
    """The frames of a suite, or any uint8 frames `[C, H, W]` of a policy, each as a function that counts its queries.

    Args:
        source: the name of a suite or, with `frames`, a policy.
        options: `objective`, `budget` and the rules of a `PixelSpace`, such as `region`. A suite fixes those, and
            takes only `policies`, to select some of its agents.

    Example:
        >>> (function,) = fewpix.problems("bundled:breakout", fewpix.play_frames("bundled:breakout", 60)[-1:])
        >>> value = function([70, 30, 255])
        >>> function.queries
        1
    """
    check_number("pixels", pixels, 1, whole=True)
    for name in options:
        check_choice("keyword", name, ["policies"] if frames is None else ["objective", "budget", *PAINT_RULES])
    if frames is None:
        check_choice("suite", source, SUITES)
        return _of_suite(Comparison.of(options | {"suite": source, "pixels": pixels, "optimizers": "random"}))
    settings, policy = Comparison.of(options | {"pixels": pixels}), load_policy(source)
    if policy.answers_vary:
        raise FewpixError(f"{policy.info.name} answers at random, so a success could be luck.")
    names = action_names(policy)
    return (
        _function(settings, f"{policy.info.name}, frame {step}", policy, names, policy.bind(frame), step)
        for step, frame in enumerate(frames)
    )


def _of_suite(settings: Comparison) -> Iterator[FrameFunction]:
    suite = Suite.named(str(settings.suite))
    for agent in load_agents(settings):
        check_agent(suite, agent)
        cached_as = cache_name(settings, agent.entry(()))
        for episode in range(settings.episodes):
            stored = script(suite, agent.policy.info.name, episode)
            game = CleanGame.of(CleanUnit(settings, agent, episode, 0, None, cached_as, stored)())
            for index, step in enumerate(game.kept.tolist()):
                oracle = agent.policy.bind(game.frames[index], state=game.state(index))
                name = f"{agent.label}, episode {episode}, step {step}"
                yield _function(settings, name, agent.policy, agent.environment.action_names, oracle, step)


def _function(
    settings: Comparison, name: str, policy: Policy, actions: Sequence[str], oracle: Oracle, step: int
) -> FrameFunction:
    space = PixelSpace.under(settings.threat, policy.info, settings.pixels[0])
    objective = on_frame(search_rules(settings, actions).make_objective(), space, oracle.frame, step)
    rng = generator(settings.seed, name)
    problem = Problem(
        frame=oracle.frame,
        clean=oracle.clean,
        space=space,
        objective=objective,
        budget=settings.budget,
        rng=rng,
        step=step,
    )
    return FrameFunction(name, oracle, problem)
