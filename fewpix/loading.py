"""`load_policy`: hands a reference to the plug-in that knows its scheme."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

from .components.registry import registered
from .games.names import game_name, sticky_id
from .policy import Policy


def load_policy(source: object, *, game: str | None = None, **assume: object) -> Policy:
    """Read a policy. No code stored in a checkpoint is ever run.

    Args:
        source: a path, `zoo:NAME`, `bundled:NAME`, `hf:OWNER/REPO`, `py:module:name`, a torch module, a function
            of frames, or a Policy that is to get a game.
        game: the Atari game, in any usual spelling. Only play needs it.
        assume: what the source cannot say or says wrongly: `outputs`, `strides`, `padding`, `activation`,
            `scale`, `input_shape`, `channels_last`, `newest_first`, `network`, `support`, `quantiles`, `name`, and
            the fields of `Preprocessing`, of which `screen` may also be a function.
    """
    options = assume if game is None else {"game": game_name(game)} | assume
    if isinstance(source, Policy) and not options:
        return source
    if isinstance(source, Policy) and source.info.ref is not None:
        policy = _load(source.info.ref, source.info.options | options)
    else:
        policy = _load(source, options)
    if policy.game is not None and not policy.preprocessing.sticky and "sticky" not in policy.info.options:
        spelled = f"{game} {source if isinstance(source, str | os.PathLike) else ''}"
        if named := sticky_id(spelled, policy.game):
            warnings.warn(
                f"{named} has sticky actions in gymnasium, but {policy.info.name} will play without them. "
                "Give --assume sticky=0.25 to play with them, or sticky=0 to confirm (sticky= in Python).",
                stacklevel=2,
            )
    return policy


def _load(source: object, options: dict[str, object]) -> Policy:
    loaders = registered("sources")
    ref: str | None = None
    scheme, argument = "object", source
    if isinstance(source, str | os.PathLike):
        ref = os.fsdecode(source)
        scheme, colon, argument = ref.partition(":")
        if not colon or scheme not in loaders or scheme == "object":
            scheme, argument = "file", ref
        if scheme == "file":
            ref = argument = str(Path(argument).expanduser().absolute())
    policy: Policy = loaders[scheme].load()(argument, options)
    earlier = source.info.options if isinstance(source, Policy) else {}
    policy.info = replace(policy.info, ref=ref, options=earlier | options)
    return policy
