"""`load_policy`: hands a reference to the plug-in that knows its scheme."""

import copy
import os
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from . import hooks
from .components.registry import registered
from .errors import FewpixError
from .games.names import game_name, has_sticky_id
from .policy import Policy, PolicyInfo
from .preprocessing import Preprocessing

STICKY = 0.25  # of gymnasium's -v0 and -v5 games
_REPEATS = 8


def load_policy(source: object, *, game: str | None = None, **assume: object) -> Policy:
    """Read a policy. No code stored in a checkpoint is ever run.

    A module or function is refused if its outputs have the wrong shape, hold NaN or vary between calls, and
    probabilities are checked on every call. A subclass of `Policy` gets `answers_vary` if eight answers to one frame
    differ.

    Strides and padding may be up to 256, and atoms and quantiles up to 10,000. Each side of `input_shape` may be up to
    2,048, and their product up to 4,194,304.

    Args:
        source: a path, `zoo:NAME`, `bundled:NAME`, `hf:OWNER/REPO`, `py:module:name`, a torch module, a function
            of frames, or a Policy that is to get a game.
        game: the Atari game, in any usual spelling. Only play needs it. A `-v5` or `-v0` id, here or in the
            path, turns on sticky actions.
        assume: what the source cannot say or says wrongly: `outputs`, `strides`, `padding`, `activation`, `topology`,
            `unnamed`, `scale`, `input_shape`, `channels_last`, `newest_first`, `network`, `support`, `quantiles`,
            `name`, and the fields of `Preprocessing`, of which `screen` may also be a function. `preprocessing` names
            a preset for those fields: ale-vector, envpool, gymnasium, sb3 or cleanrl. `weights` is the path of a
            state dict to load into a torch module.

    Example:
        >>> policy = fewpix.load_policy("bundled:breakout", sticky=0.25)
        >>> policy.game, policy.info.actions, policy.preprocessing.sticky
        ('Breakout', 4, 0.25)
    """
    options = assume if game is None else {"game": game_name(game)} | assume
    if isinstance(scale := options.get("scale"), str):
        with suppress(ValueError, ZeroDivisionError):  # the reader refuses what is still text
            options["scale"] = float(Fraction(scale))
    if (weights := options.pop("weights", None)) is not None:
        if not isinstance(weights, str | os.PathLike):
            raise FewpixError(f"weights must be the path of a file, not {type(weights).__name__}.")
        options["weights"] = str(Path(weights).expanduser().absolute())
    if isinstance(source, Policy) and not options:
        return _checked(source)
    policy = None
    if isinstance(source, Policy) and source.info.ref is not None:
        policy = _load(source.info.ref, source.info.options | options)
    if policy is None or type(policy) is not type(source):  # a user's wrapper may have the info of what it wraps
        policy = _load(source, options)
    if _implies_sticky(policy.info, game, options.get("weights", source)):
        sticky = {"sticky": STICKY}
        policy.info = replace(
            policy.info,
            preprocessing=replace(policy.preprocessing, sticky=STICKY),
            assumed=policy.info.assumed | sticky,
            options=policy.info.options | sticky,  # the game's id is not kept
        )
    return _checked(policy)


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
    if info.game is None or "sticky" in Preprocessing.expand_preset(info.options):
        return False
    path = os.fsdecode(source) if isinstance(source, str | os.PathLike) and "sticky" in info.assumed else ""
    return has_sticky_id(f"{game} {path}", info.game)


def _checked(policy: Policy) -> Policy:
    """Check a policy's hooks. If it is a user's class whose answers to one frame vary, return a copy that says so."""
    hooks.check("policy", policy)
    if policy.answers_vary or type(policy).__module__.partition(".")[0] in ("fewpix", "fewpix_policies"):
        return policy
    frame = np.random.default_rng(0).integers(0, 256, policy.info.input_shape, dtype=np.uint8)
    answers = np.array([policy.bind(frame).clean.copy() for _ in range(_REPEATS)])
    if np.allclose(answers, answers[0], rtol=1e-6, atol=0, equal_nan=True):
        return policy
    marked = copy.copy(policy)
    marked.answers_vary = True
    return marked
