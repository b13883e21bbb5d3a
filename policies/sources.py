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

from fewpix import FewpixError, Policy
from fewpix.plugin import game_name, import_object, one_line, registered, unknown

from .checks import check_scale
from .facts import PREPROCESSING, Facts, Value
from .functions import from_function
from .readers.detect import read_file
from .zoo import agents
from .zoo.fetching import fetch


@contextmanager
def _loading(what: object, fault: str = "It is cut off or damaged") -> Iterator[None]:
    """Say which policy an error is about. Parsers fail in countless ways on a damaged file."""
    try:
        yield
    except FewpixError as error:
        raise FewpixError(f"Cannot use {what}. {error}") from error
    except OSError as error:
        raise FewpixError(f"Cannot read {what}: {error.strerror or error}.") from error
    except Exception as error:
        raise FewpixError(f"Cannot use {what}. {fault} ({one_line(error)}).") from error


def from_file(path: str, options: dict[str, Value]) -> Policy:
    """Load a policy from a checkpoint on disk."""
    file = Path(path)
    if file.is_dir():
        raise FewpixError(f"{path} is a folder. Name the checkpoint file inside it.")
    if not file.exists():
        known = {"bundled": registered("bundled").keys(), "zoo": agents().keys()}
        hint = next((f" Did you mean {kind}:{file.name}?" for kind in known if file.name in known[kind]), "")
        raise FewpixError(f"There is no such file: {path}.{hint}")
    with _loading(file.name):
        return check_scale(read_file(file, Facts(options, file.stem)))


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
    with _loading(f"hf:{ref}"):
        return check_scale(_for_game(read_file(Path(path), facts), named_game))


def _for_game(policy: Policy, game: str | None) -> Policy:
    """Return the policy, unless the user chose a game other than the one that it was trained on."""
    if game not in (None, policy.game):
        raise FewpixError(f"It plays {game} with {policy.info.actions} actions, not {policy.game}. Leave out --game.")
    return policy


def from_import(path: str, options: dict[str, Value]) -> Policy:
    """Load `py:module:name`: a torch module, a function of frames, a Policy, or something that makes one."""
    source = import_object(path)
    if inspect.isclass(source) or inspect.isfunction(source):
        required = [p for p in inspect.signature(source).parameters.values() if p.default is p.empty]
        if inspect.isclass(source) or not required:
            try:
                source = source()
            except Exception as error:
                raise FewpixError(f"Calling {path}() failed: {one_line(error)}") from error
    return from_object(source, options, f"py:{path}")


def from_object(source: object, options: dict[str, Value], name: str | None = None) -> Policy:
    """Make a policy from a torch module, an SB3 model, a function of frames or another Policy."""
    if isinstance(source, Policy):
        settled = source.info.assumed | source.info.options
        options = {key: value for key, value in options.items() if key not in settled or settled[key] != value}
        if options.keys() - {"game", "name"} or source.game not in (None, options.get("game", source.game)):
            raise FewpixError(f"{source.info.name} is loaded already. Give the options where it is first loaded.")
        named = copy.copy(source)
        named.info = replace(source.info, **options)
        return named
    if type(source).__module__.startswith(("stable_baselines3.", "sb3_contrib.")) and not callable(source):
        source = getattr(source, "policy", source)  # of an algorithm, such as PPO
    if not callable(source):
        raise FewpixError(f"A policy is a path, a torch module or a function of frames, not {type(source).__name__}.")
    facts = Facts(options, name or getattr(source, "__name__", type(source).__name__))
    with _loading(facts.name, "It cannot be copied or called"):
        if "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module):
            from .modules.live import from_module

            facts.format = "torch module"
            return check_scale(from_module(source, facts))
        facts.format = "function"
        return from_function(source, facts)
