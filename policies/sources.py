"""Where a policy can come from. Each function is an entry point that `fewpix.load_policy` calls."""

import copy
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from fewpix import FewpixError, Policy
from fewpix.plugin import game_name, import_object, one_line, registered, unknown

from .checks import OutOfScope, check_scale
from .factories import call_as_typed, call_for_game, name_of
from .facts import PREPROCESSING, Facts, Value
from .functions import from_function
from .readers.detect import read_file, read_weights
from .zoo import agents
from .zoo.fetching import fetch

if TYPE_CHECKING:
    from torch import nn

_OWN_MODULE = "To load a torch network with your own code, give --policy py:module:Class --weights FILE."


@contextmanager
def _loading(what: object, fault: str = "It is cut off or damaged", advice: str = "") -> Iterator[None]:
    """Say which policy an error is about. Parsers fail in countless ways on a damaged file."""
    try:
        yield
    except OutOfScope as error:
        raise FewpixError(f"Cannot use {what}. {error}") from error
    except FewpixError as error:
        raise FewpixError(f"Cannot use {what}. {error} {advice}".rstrip()) from error
    except OSError as error:
        raise FewpixError(f"Cannot read {what}: {error.strerror or error}.") from error
    except Exception as error:
        raise FewpixError(f"Cannot use {what}. {fault} ({one_line(error)}). {advice}".rstrip()) from error


def from_file(path: str, options: dict[str, Value]) -> Policy:
    """Load a policy from a checkpoint on disk."""
    file = Path(path)
    if file.is_dir():
        raise FewpixError(f"{path} is a folder. Name the checkpoint file inside it.")
    if not file.exists():
        known = {"bundled": registered("bundled").keys(), "zoo": agents().keys()}
        hint = next((f" Did you mean {kind}:{file.name}?" for kind in known if file.name in known[kind]), "")
        raise FewpixError(f"There is no such file: {path}.{hint}")
    facts = Facts(options, file.stem)
    with _loading(file.name, advice=_OWN_MODULE):
        return check_scale(read_file(file, facts))


def from_zoo(name: str, options: dict[str, Value]) -> Policy:
    """Load the public agent `zoo:NAME`. The policy is named NAME, as it would be if loaded from its file."""
    if name.lower() not in agents():
        raise unknown("zoo agent", name, agents())
    agent = agents()[name.lower()]
    with _loading(f"zoo:{agent.name}"):
        facts = Facts(options, agent.name)
        facts.game = facts.game or agent.game
        if agent.loaded:  # the others are read by their format's conventions, which are recorded as assumed
            facts.stated |= PREPROCESSING | {"scale": 1 / 255, "newest_first": False} | agent.trained_with
        return _for_game(read_file(fetch(agent), facts), agent.game)


def from_bundle(name: str, options: dict[str, Value]) -> Policy:
    """Load `bundled:NAME`, a checkpoint inside a package."""
    bundled = registered("bundled")
    if name.lower() not in bundled:
        raise unknown("bundled policy", name, bundled)
    name = name.lower()
    with _loading(f"bundled:{name}"):
        facts = Facts(options, f"bundled:{name}")
        policy = read_file(Path(str(files(bundled[name].module) / f"{name}.safetensors")), facts)
        return _for_game(policy, facts.stated.get("game"))


def from_hub(ref: str, options: dict[str, Value]) -> Policy:
    """Load `hf:OWNER/REPO`, if it is laid out as SB3's or CleanRL's are, or `hf:OWNER/REPO/FILE`."""
    from huggingface_hub import errors, hf_hub_download

    match = re.fullmatch(r"([^/]+/([^/]+))(?:/(.+))?", ref)
    if not match:
        raise FewpixError(f"'hf:{ref}' is not of the form hf:sb3/ppo-BreakoutNoFrameskip-v4.")
    repository, name, file = match.groups()
    cleanrl = re.fullmatch(r".+-v\d+-(.+)-seed\d+", name)
    file = file or (f"{cleanrl[1]}.cleanrl_model" if cleanrl else f"{name}.zip")
    try:
        path = hf_hub_download(repository, file)
    except errors.LocalEntryNotFoundError:
        raise FewpixError(
            f"hf:{ref} is not in the Hugging Face cache, and the hub is offline or does not serve it. "
            "Try again when online, or download the file elsewhere and give its path."
        ) from None
    except Exception as error:
        raise FewpixError(f"Cannot fetch hf:{ref}: {one_line(error)}") from error
    facts = Facts(options, f"hf:{ref}")
    named_game = None
    if spelled := re.search(r"([A-Za-z]+)(NoFrameskip)?-v\d", name):
        with suppress(FewpixError):  # not an Atari game
            named_game = game_name(spelled[1])
    facts.game = facts.game or named_game
    with _loading(f"hf:{ref}", advice=_OWN_MODULE):
        return check_scale(_for_game(read_file(Path(path), facts), named_game))


def _for_game(policy: Policy, game: str | None) -> Policy:
    """Return the policy, unless the user chose a game other than the one that it was trained on."""
    if game not in (None, policy.game):
        raise FewpixError(f"It plays {game} with {policy.info.actions} actions, not {policy.game}. Leave out --game.")
    return policy


def from_import(ref: str, options: dict[str, Value]) -> Policy:
    """Load `py:module:name` or `py:module:name(arguments)`: what `from_object` takes, or something that makes it."""
    call = re.fullmatch(r"(.+?:[\w.]+)(\(.*\))", ref)
    source = import_object(call[1] if call else ref)
    if call:
        source = call_as_typed(source, call[2])
    elif inspect.isfunction(source):
        parameters = inspect.signature(source).parameters.values()
        takes_frames = any(parameter.default is parameter.empty for parameter in parameters)
        source = source if takes_frames else call_as_typed(source, "()")
    return from_object(source, options, f"py:{ref}")


def from_object(source: object, options: dict[str, Value], name: str | None = None) -> Policy:
    """Make a policy from a torch module or its class, an SB3 model, a function of frames or another Policy."""
    weights = Path(options["weights"]) if "weights" in options else None
    may_be_factory = callable(source) and not _is_module(source) and not isinstance(source, Policy)
    if inspect.isclass(source) or (weights and may_be_factory):  # a function of frames takes no weights
        source = call_for_game(source, options)
    if isinstance(source, Policy):
        return _renamed(source, options)
    if type(source).__module__.startswith(("stable_baselines3.", "sb3_contrib.")) and not callable(source):
        source = getattr(source, "policy", source)  # of an algorithm, such as PPO
    if not callable(source):
        raise FewpixError(f"A policy is a path, a torch module or a function of frames, not {type(source).__name__}.")
    facts = Facts(options, weights.stem if weights else name or name_of(source))
    if _is_module(source):
        return _from_module(source, weights, facts)
    if weights:
        raise FewpixError(f"--weights needs a torch module, and {name_of(source)} is none.")
    with _loading(facts.name, "It cannot be copied or called"):
        facts.format = "function"
        return from_function(source, facts)


def _from_module(module: "nn.Module", weights: Path | None, facts: Facts) -> Policy:
    from .modules.live import from_module  # these two import torch
    from .weights import with_weights

    sha256 = None
    if weights:
        with _loading(facts.get("weights")):
            arrays, sha256 = read_weights(weights, facts)
        # A file may say how its frames were made. What the network does with them is for the module's code to say.
        facts.stated = {key: value for key, value in facts.stated.items() if key in PREPROCESSING}
        with _loading(f"{weights.name} as the weights of {name_of(module)}", "The module cannot be copied or filled"):
            module = with_weights(module, arrays)
    with _loading(facts.name, "It cannot be copied or called"):
        facts.format = "torch module"
        return check_scale(from_module(module, facts, sha256=sha256))


def _renamed(policy: Policy, options: dict[str, Value]) -> Policy:
    """A copy of a loaded policy with a game or a name. Any other option would have to be given when it is loaded."""
    settled = policy.info.assumed | policy.info.options
    options = {key: value for key, value in options.items() if key not in settled or settled[key] != value}
    if options.keys() - {"game", "name"} or policy.game not in (None, options.get("game", policy.game)):
        raise FewpixError(f"{policy.info.name} is loaded already. Give the options where it is first loaded.")
    named = copy.copy(policy)
    named.info = replace(policy.info, **options)
    return named


def _is_module(source: object) -> TypeGuard["nn.Module"]:
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)
