"""Calls the class or the function that makes a user's policy."""

import ast
import inspect
from types import SimpleNamespace

import numpy as np
from gymnasium import spaces

from fewpix import FewpixError, Preprocessing
from fewpix.plugin import Atari, one_line

from .facts import Facts, Value
from .functions import USUAL_INPUT


def call_as_typed(factory: Value, arguments: str) -> object:
    """Call a factory with the Python literals in a text such as `(4, width=2)`."""
    try:
        call: Value = ast.parse(f"f{arguments}", mode="eval").body
        positional = [ast.literal_eval(argument) for argument in call.args]
        keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, AttributeError):
        raise FewpixError(f"The arguments {arguments} must be Python literals, as in (4, kind='wide').") from None
    return _call(factory, positional, keywords)


def call_for_game(factory: Value, options: dict[str, Value]) -> object:
    """Call a factory without arguments or, if it needs an environment as CleanRL's agents do, with a game's spaces."""
    required = _required(factory)
    if required not in ([], ["env"], ["envs"]):
        raise FewpixError(
            f"To make a module, {name_of(factory)} needs {', '.join(required)}. Give the arguments, as in "
            "py:module:Class(actions=6), or name a function that makes the module."
        )
    if required and "game" not in options:
        raise FewpixError(f"{name_of(factory)} needs an environment's spaces. Add --game (game= in Python).")
    return _call(factory, [], {name: _spaces(options) for name in required})


def name_of(source: object) -> str:
    """The name of a class or a function, or of an object's class."""
    return getattr(source, "__name__", type(source).__name__)


def _required(factory: Value) -> list[str]:
    """The names of the arguments that a factory cannot do without."""
    try:
        parameters = inspect.signature(factory).parameters.values()
    except ValueError:  # compiled code does not say
        return []
    return [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _spaces(options: dict[str, Value]) -> SimpleNamespace:
    """What a network's constructor reads from a single or a vector environment."""
    how = Preprocessing(action_set=options.get("action_set", "minimal"))
    actions: spaces.Space[Value] = spaces.Discrete(len(Atari(game=options["game"], preprocessing=how).action_names))
    frames = spaces.Box(0, 255, Facts(options, "").input_shape(USUAL_INPUT), np.uint8)
    return SimpleNamespace(
        action_space=actions, single_action_space=actions, observation_space=frames, single_observation_space=frames
    )


def _call(factory: Value, positional: list[object], keywords: dict[str, object]) -> object:
    try:
        return factory(*positional, **keywords)
    except Exception as error:
        raise FewpixError(f"Calling {name_of(factory)}() failed: {one_line(error)}") from error
