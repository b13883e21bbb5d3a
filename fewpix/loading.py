"""`load_policy`: hands a reference to the plug-in that knows its scheme."""

import os
from dataclasses import replace
from pathlib import Path

from .components.registry import registered
from .games.names import game_name
from .policy import Policy


def load_policy(source: object, *, game: str | None = None, **assume: object) -> Policy:
    """Read a policy. No code stored in a checkpoint is ever run.

    Args:
        source: a path, `bundled:NAME`, `hf:OWNER/REPO`, `py:module:name`, a torch module, a function of frames,
            or a Policy that is to get a game.
        game: the Atari game, in any usual spelling. Only play needs it.
        assume: what the source cannot say or says wrongly: `outputs`, `strides`, `padding`, `activation`,
            `scale`, `input_shape`, `channels_last`, `name`, and the fields of `Preprocessing`.
    """
    loaders = registered("sources")
    options = assume if game is None else {"game": game_name(game)} | assume
    if isinstance(source, Policy) and not options:
        return source
    if isinstance(source, Policy) and source.info.ref is not None:
        return load_policy(source.info.ref, **source.info.options | options)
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
    policy.info = replace(policy.info, ref=ref, options=options)
    return policy
