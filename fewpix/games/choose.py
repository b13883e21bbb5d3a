"""The environment for a policy, checked against it."""

import functools

import gymnasium

from ..components.registry import import_object
from ..errors import FewpixError
from ..policy import Policy
from .atari import Atari
from .base import Environment
from .custom import Custom
from .names import game_name


def environment_for(policy: Policy, custom: object = None, *, serve: bool = True) -> Environment:
    """The policy's Atari game or, if given, `custom`: a function that makes one, or `module:name` of it."""
    info = policy.info
    environment: Environment
    if custom is not None:
        environment = custom_environment(custom, info.input_shape, info.actions, info.preprocessing.frame_skip)
    elif info.game is None:
        raise FewpixError(f"{info.name} does not say which game it plays. Add --game (game= in load_policy).")
    else:
        screen = info.options.get("screen")
        environment = Atari(
            game=game_name(info.game),
            shape=info.input_shape,
            preprocessing=info.preprocessing,
            actions=info.actions,
            serve=serve,
            screen=screen if callable(screen) else None,
        )
    try:
        _ = environment.action_names
    except FewpixError as error:
        raise FewpixError(f"{info.name}: {error}") from error
    return environment


def custom_environment(maker: object, shape: tuple[int, int, int], actions: int, frame_skip: int) -> Custom:
    """From a function that makes a gymnasium environment, its `module:name`, or a registered id."""
    if isinstance(maker, str):
        maker = import_object(maker) if ":" in maker else functools.partial(gymnasium.make, maker)
    if not callable(maker):
        raise FewpixError("Every episode needs its own environment: pass a function that makes one, not an instance.")
    return Custom(factory=maker, shape=shape, actions=actions, frame_skip=frame_skip)
