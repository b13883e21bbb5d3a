"""Detects a checkpoint's format from its content, and reads it or explains why it cannot be read."""

import hashlib
import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import safetensors

from fewpix import FewpixError, Policy

from ..checks import check_discrete
from ..facts import PREPROCESSING, Facts
from ..graph import Graph
from ..network_policy import NetworkPolicy
from .onnx_files import read_onnx
from .saved import NotAChain, Saved, Tensors, is_plain_sequence
from .stable_baselines import is_sb3, read_sb2, read_sb2_archive, read_sb3, read_sb3_archive, sb2_arrays
from .state_dict import read_saved
from .torch_files import LEGACY_MAGIC, PIECE, find_network, read_torch_archive, read_torch_legacy
from .unpacking import SIZE_LIMIT, InertUnpickler, from_bfloat16, open_archive

_UNREADABLE = (
    "It is not a checkpoint of torch, safetensors, numpy, Stable-Baselines or ONNX. If it is an archive, unpack it. "
    "If it is empty, a web page or a Git LFS pointer, download the file itself. Export Keras, TensorFlow and JAX "
    "models to ONNX."
)


def read_file(path: Path, facts: Facts) -> Policy:
    """Read the policy in a checkpoint file of any supported format."""
    content = _content(path)
    facts.file_name = path.name
    if content[:1] == b"\x08" and content[8:9] != b"{":  # ONNX opens with protobuf's field 1, its version
        _ignore_topology(facts)
        return read_onnx(content, path.parent, facts)
    sha256 = hashlib.sha256(content).hexdigest()
    found = _open(content, facts)
    if isinstance(found, Graph):
        return _policy(found, facts, sha256)
    saved = found.unwrapped()
    check_discrete(saved.tensors)
    try:
        return _policy(read_sb3(saved, {}, facts) if is_sb3(saved) else read_saved(saved, facts), facts, sha256)
    except NotAChain:
        if not is_plain_sequence(saved) or not any(tensor.ndim == 4 for tensor in saved.tensors.values()):
            raise
    return _rebuilt(saved, facts, sha256)


def read_weights(path: Path, facts: Facts) -> tuple[Tensors, str]:
    """Read a file's state dict, as float32 arrays under their own names, and its SHA-256. No stored code is run."""
    content = _content(path)
    archive = open_archive(content) if content.startswith(b"PK") else None
    is_sb3_archive = archive is not None and "policy.pth" in archive.namelist()
    found = _open(archive.read("policy.pth") if archive and is_sb3_archive else content, facts)
    if not isinstance(found, Saved):
        raise FewpixError("It holds TensorFlow's weights, not a torch state dict.")
    tensors = {name.removeprefix(PIECE): tensor for name, tensor in found.tensors.items()}
    return tensors, hashlib.sha256(content).hexdigest()


def _content(path: Path) -> bytes:
    if path.stat().st_size > SIZE_LIMIT:
        raise FewpixError(f"It is larger than the limit of {SIZE_LIMIT >> 20:,} MiB.")
    return path.read_bytes()


def _ignore_topology(facts: Facts) -> None:
    """A file that holds its own graph needs no `topology`, but a stored run gives one for every checkpoint."""
    if facts.given("topology"):
        facts.get("topology")


def _policy(graph: Graph, facts: Facts, sha256: str) -> Policy:
    channels, height, width = graph.frame.shape
    return NetworkPolicy(
        facts.info((channels, height, width), graph.actions, layers=graph.layers, sha256=sha256), graph
    )


def _rebuilt(saved: Saved, facts: Facts, sha256: str) -> Policy:
    """Rebuild in torch an `nn.Sequential` that is no plain chain, such as one with pooling."""
    from ..modules.live import from_module  # these two import torch, which reading otherwise never needs
    from .rebuilding import rebuild

    first = next(tensor for tensor in saved.tensors.values() if tensor.ndim == 4)
    softmax = list(saved.modules.values())[-1].kind == "Softmax"
    facts.start_again("torch module")
    _ignore_topology(facts)
    facts.conventions |= {
        "input_shape": (first.shape[1], 84, 84),
        "outputs": "probabilities" if softmax else "q-values",
    }
    return from_module(rebuild(saved), facts, sha256=sha256)


def _open(content: bytes, facts: Facts) -> Saved | Graph:
    if content[8:10] in (b'{"', b"{}"):
        return _read_safetensors(content, facts)
    if content.startswith(b"PK"):
        return _open_archive(open_archive(content), facts)
    if LEGACY_MAGIC in content[:32]:
        return read_torch_legacy(content, facts)
    if content.startswith(b"\x93NUMPY") and b"'|O'" in content[:128]:  # numpy.save of a dict: a header, then a pickle
        content = content[content.index(b"\n", 10) + 1 :]
    if re.match(rb"\x80[\x02-\x05]|\(*c[\w.]+\n[\w.]+\n|\(+dp\d|\(*\}q", content):
        unpickler = InertUnpickler(io.BytesIO(content))
        loaded = unpickler.load()
        arrays = sb2_arrays(loaded)
        return read_sb2(arrays, facts) if arrays else find_network(loaded, unpickler.named, {}, facts)
    raise FewpixError(_UNREADABLE)


def _open_archive(archive: zipfile.ZipFile, facts: Facts) -> Saved | Graph:
    members = archive.namelist()
    if {"data", "policy.pth"} <= set(members):
        return read_sb3_archive(archive, facts)
    if {"parameters", "parameter_list"} <= set(members):
        return read_sb2_archive(archive, facts)
    if any(name.endswith(("data.pkl", "archive_format")) for name in members):
        return read_torch_archive(archive, facts)
    if any(name.endswith(".weight.npy") for name in members):
        return Saved(_read_npz(archive))
    raise FewpixError(f"{_UNREADABLE} It holds {', '.join(members[:3])}.")


def _read_npz(archive: zipfile.ZipFile) -> Tensors:
    arrays = {name.removesuffix(".npy"): np.load(archive.open(name), allow_pickle=False) for name in archive.namelist()}
    return {name: array.astype(np.float32) for name, array in arrays.items() if "." in name or array.ndim > 0}


def _read_safetensors(content: bytes, facts: Facts) -> Saved:
    """Read a safetensors file as float32 tensors, in natural order of their names: the format keeps no order."""
    tensors = {}
    for name, entry in safetensors.deserialize(content):
        if entry["dtype"] == "BF16":
            flat = from_bfloat16(np.frombuffer(entry["data"], "<u2"))
        elif entry["dtype"] == "BOOL":
            flat = np.frombuffer(entry["data"], "?")
        elif re.fullmatch(r"[FIU]\d+", entry["dtype"]):
            flat = np.frombuffer(entry["data"], f"<{entry['dtype'][0].lower()}{int(entry['dtype'][1:]) // 8}")
        else:
            raise FewpixError(f"It holds tensors of the type {entry['dtype']}. Save the network in float32.")
        tensors[name] = flat.reshape(entry["shape"]).astype(np.float32)
    if not tensors:
        raise FewpixError("It holds no network weights.")
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    if described := (header.get("__metadata__") or {}).get("fewpix"):
        facts.stated |= PREPROCESSING | {"newest_first": False, "topology": "chain"} | json.loads(described)
        facts.format = "fewpix student"
        facts.game = facts.game or facts.stated["game"]
        if facts.stated.pop("screen", None) and not facts.given("screen"):  # a file may not choose code to run
            raise FewpixError("It was trained with a screen function. Name that yourself: --assume screen=module:name.")
    by_name = sorted(tensors.items(), key=lambda item: re.sub(r"\d+", lambda digits: digits[0].zfill(9), item[0]))
    return Saved(dict(by_name), ordered=False)
