"""Files written by `torch.save`, in both of its formats, and plain pickles: state dicts and whole modules."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping

from fewpix import FewpixError
from fewpix.plugin import unknown

from ..facts import Facts
from .saved import Module, Saved, Tensors, parent, words
from .unpacking import SIZE_LIMIT, Inert, InertUnpickler, Loaded, as_array, is_array, no_weights, storage_type

LEGACY_MAGIC = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"
PIECE = "piece_"  # begins the names in a network that was saved in pieces
_NOT_THE_POLICY = {"critic", "value", "qf", "old", "tgt"}
_MOST_MODULES = 10_000

Storages = Mapping[str, bytes]


def read_torch_archive(archive: zipfile.ZipFile, facts: Facts) -> Saved:
    """Read the format of torch 1.6 and later: a pickle, and a member for each storage."""
    names = archive.namelist()
    if any(name.endswith(("constants.pkl", "archive_format")) for name in names):
        raise FewpixError(
            "It is TorchScript or torch.export, which run code as they load. Save its state_dict() instead."
        )
    main = next(name for name in names if name.endswith("data.pkl"))
    folder = main.removesuffix("data.pkl")
    if f"{folder}byteorder" in names and archive.read(f"{folder}byteorder") != b"little":
        raise FewpixError("It was saved on a big-endian machine. Load it with torch and save it again.")
    unpickler = InertUnpickler(io.BytesIO(archive.read(main)))
    loaded = unpickler.load()
    storages = {key: archive.read(f"{folder}data/{key}") for key in {entry[2] for entry in unpickler.storages}}
    return find_network(loaded, unpickler.named, storages, facts)


def read_torch_legacy(content: bytes, facts: Facts) -> Saved:
    """Read the format before torch 1.6: three header pickles, the object, the storages' keys, and then their bytes."""
    stream = io.BytesIO(content)
    for _ in range(3):
        InertUnpickler(stream).load()
    unpickler = InertUnpickler(stream)
    loaded = unpickler.load()
    references = {entry[2]: entry for entry in unpickler.storages}
    storages = {}
    for key in InertUnpickler(stream).load():
        size = int.from_bytes(stream.read(8), "little") * storage_type(references[key]).itemsize
        storages[key] = stream.read(size)
        if len(storages[key]) != references[key][4] * storage_type(references[key]).itemsize:
            raise EOFError("a tensor's data is missing")
    return find_network(loaded, unpickler.named, storages, facts)


def find_network(loaded: Loaded, named: list[str], storages: Storages, facts: Facts) -> Saved:
    """Find the policy network among everything that was saved, and join it if it was saved in pieces."""
    everything = dict(_contents(loaded, "", set()))
    for item in everything.values():
        if _is_image_statistics(item, storages):
            raise FewpixError("It holds a running mean by which its frames were normalised.")
    found = {path: item for path, item in everything.items() if _is_module(item) or _is_state_dict(item)}
    if not found:
        raise no_weights(named)
    if facts.given("network"):
        paths = facts.listed("network")
        for path in paths:
            if str(path) not in found:
                raise unknown("network", path, found)
        found = {str(path): found[str(path)] for path in paths}
    elif len(found) > 1:
        found = {path: item for path, item in found.items() if not _is_aside(path)} or found
    pieces = {path: _open(item, storages) for path, item in found.items()}
    if len(pieces) == 1:
        return next(iter(pieces.values()))
    seeing = [piece for piece in pieces.values() if any(tensor.ndim == 4 for tensor in piece.tensors.values())]
    if len(seeing) != 1:
        raise FewpixError(f"It holds several networks ({', '.join(found)}). Choose with --assume network=NAME.")
    facts.assumed["network"] = tuple(pieces)
    return _joined(pieces)


def _is_aside(path: str) -> bool:
    path_words = words(path.lower().replace("actor_critic", ""))
    return bool(re.search("target|optim", path.lower()) or path_words & _NOT_THE_POLICY)


def _is_module(item: Loaded) -> bool:
    return isinstance(item, Inert) and isinstance(item.state, dict) and "_modules" in item.state


def _is_state_dict(item: Loaded) -> bool:
    return isinstance(item, dict) and any(
        is_array(item[key]) and re.search(r"\.(weight|mu_w)|^weight$", str(key).lower()) for key in item
    )


def _is_image_statistics(item: Loaded, storages: Storages) -> bool:
    if not (isinstance(item, Inert) and item.origin.endswith("RunningMeanStd") and isinstance(item.state, dict)):
        return False
    return is_array(item.state.get("mean")) and as_array(item.state["mean"], storages).ndim > 1


def _contents(item: Loaded, path: str, above: set[int]) -> Iterator[tuple[str, Loaded]]:
    """Everything in nested lists, dicts and objects, each once, with the keys that lead to it."""
    if isinstance(item, Inert) and item.entries is not None:
        item = item.entries
    if not isinstance(item, Inert | dict | list | tuple) or is_array(item):
        return
    if _is_module(item) or _is_state_dict(item):
        yield path, item
    elif id(item) not in above:
        above.add(id(item))
        if isinstance(item, Inert):
            if "optim" not in item.origin.lower():
                yield from _contents(item.state, path, above)
            if item.origin.endswith("RunningMeanStd"):
                yield path, item
            return
        for key, inner in item.items() if isinstance(item, dict) else enumerate(item):
            yield from _contents(inner, f"{path}/{key}".lstrip("/"), above)


def _open(item: Loaded, storages: Storages) -> Saved:
    if _is_module(item):
        return _open_module(item, storages)
    tensors = _arrays({str(name): value for name, value in item.items()}, storages)
    # torch lists every module here, even those without tensors. A list from before keys were renamed is no use.
    listed = getattr(item, "_metadata", None)
    if isinstance(listed, dict) and all(parent(name) in listed for name in tensors):
        return Saved(tensors, {str(name): Module() for name in listed})
    return Saved(tensors)


def _open_module(root: Inert, storages: Storages) -> Saved:
    recorded, modules, code = {}, {}, set()
    waiting = [("", root)]
    while waiting:
        name, part = waiting.pop()
        prefix = f"{name}." if name else ""
        modules[name] = Module(part.origin, part.state)
        if len(modules) > _MOST_MODULES:
            raise FewpixError(f"It has more than {_MOST_MODULES:,} modules.")
        if not modules[name].is_torchs:
            code |= set(re.findall(r"\b(?:F|functional|torch)\.(\w+)\(", getattr(part, "source", "")))
        for key, tensor in (part.state["_parameters"] | part.state["_buffers"]).items():
            recorded[prefix + key] = tensor
        children = [(prefix + key, child) for key, child in part.state["_modules"].items() if _is_module(child)]
        waiting += reversed(children)
    return Saved(_arrays(recorded, storages), modules, code=frozenset(code))


def _arrays(recorded: dict[str, Loaded], storages: Storages) -> Tensors:
    """Rebuild the recorded tensors within the size limit. Views of one storage could let a small file fill memory."""
    tensors, size = {}, 0
    for name, item in recorded.items():
        if is_array(item):
            tensors[name] = as_array(item, storages)
            size += tensors[name].nbytes
        if size > SIZE_LIMIT:
            raise FewpixError(f"Its tensors are larger than the limit of {SIZE_LIMIT >> 20:,} MiB.")
    return tensors


def _joined(pieces: dict[str, Saved]) -> Saved:
    """Join networks that were saved separately, such as an encoder and a head, into one module."""
    tensors: Tensors = {}
    modules = {"": Module()}
    for path, piece in pieces.items():
        prefix = PIECE + re.sub(r"\W", "_", path)
        tensors |= {f"{prefix}.{name}": tensor for name, tensor in piece.tensors.items()}
        modules |= {f"{prefix}.{name}".rstrip("."): module for name, module in piece.modules.items()}
    listed = all(piece.modules for piece in pieces.values())
    return Saved(tensors, modules if listed else {}, code=frozenset().union(*(piece.code for piece in pieces.values())))
