"""`load_policy`: hands a reference to the plug-in that knows its scheme."""

import copy
import os
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from .components.registry import registered
from .games.names import game_name, has_sticky_id
from .policy import Policy, PolicyInfo

STICKY = 0.25  # of gymnasium's -v0 and -v5 games
_MAY_BE_DOUBTED = ("sticky", "scale", "colour", "activation", "outputs", "crop", "transpose")
_REPEATS = 8


def load_policy(source: object, *, game: str | None = None, **assume: object) -> Policy:
    """Read a policy. No code stored in a checkpoint is ever run.

    Args:
        source: a path, `zoo:NAME`, `bundled:NAME`, `hf:OWNER/REPO`, `py:module:name`, a torch module, a function
            of frames, or a Policy that is to get a game.
        game: the Atari game, in any usual spelling. Only play needs it. A `-v5` or `-v0` id, here or in the
            path, turns on sticky actions.
        assume: what the source cannot say or says wrongly: `outputs`, `strides`, `padding`, `activation`,
            `unnamed`, `scale`, `input_shape`, `channels_last`, `newest_first`, `network`, `support`, `quantiles`,
            `name`, and the fields of `Preprocessing`, of which `screen` may also be a function. `weights` is the
            path of a state dict to load into a torch module.
    """
    options = assume if game is None else {"game": game_name(game)} | assume
    if isinstance(scale := options.get("scale"), str):
        with suppress(ValueError, ZeroDivisionError):  # the reader refuses what is still text
            options["scale"] = float(Fraction(scale))
    if isinstance(weights := options.get("weights"), str | os.PathLike):
        options["weights"] = str(Path(weights).expanduser().absolute())
    if isinstance(source, Policy) and not options:
        return _marked_if_random(source)
    policy = None
    if isinstance(source, Policy) and source.info.ref is not None:
        policy = _load(source.info.ref, source.info.options | options)
    if policy is None or type(policy) is not type(source):  # a user's wrapper may have the info of what it wraps
        policy = _load(source, options)
    if _implies_sticky(policy.info, game, source):
        sticky = {"sticky": STICKY}
        policy.info = replace(
            policy.info,
            preprocessing=replace(policy.preprocessing, sticky=STICKY),
            assumed=policy.info.assumed | sticky,
            options=policy.info.options | sticky,  # the game's id is not kept
        )
    return _marked_if_random(policy)


def settled_options(info: PolicyInfo) -> dict[str, Any]:
    """The options that load a stored policy as it was played, even where its assumptions would be doubted today."""
    return {key: info.assumed[key] for key in _MAY_BE_DOUBTED if key in info.assumed} | info.options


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


def _implies_sticky(info: PolicyInfo, game: str | None, source: object) -> bool:
    """Whether a gymnasium id calls for sticky actions. One in a path counts only if the file does not say."""
    if info.game is None or "sticky" in info.options:
        return False
    path = os.fsdecode(source) if isinstance(source, str | os.PathLike) and "sticky" in info.assumed else ""
    return has_sticky_id(f"{game} {path}", info.game)


def _marked_if_random(policy: Policy) -> Policy:
    """Return the policy or, if it is a user's own class that answers one frame differently, a copy that says so."""
    if policy.answers_vary or type(policy).__module__.partition(".")[0] in ("fewpix", "fewpix_policies"):
        return policy
    frame = np.random.default_rng(0).integers(0, 256, policy.info.input_shape, dtype=np.uint8)
    answers = np.array([policy.bind(frame).clean.copy() for _ in range(_REPEATS)])
    if np.allclose(answers, answers[0], rtol=1e-6, atol=0, equal_nan=True):
        return policy
    marked = copy.copy(policy)
    marked.answers_vary = True
    return marked
