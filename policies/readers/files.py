"""Recognises a checkpoint by its content, whatever it is called."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import safetensors

from fewpix import FewpixError, Policy

from ..custom import from_onnx
from ..facts import Facts
from ..network import Network
from ..network_policy import NetworkPolicy
from .archives import SIZE_LIMIT, open_archive
from .sb2 import read_sb2_archive, read_sb2_pickle
from .state_dict import Tensors, read_state_dict

_TORCH_LEGACY_MAGIC = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"


def read_file(path: Path, facts: Facts) -> Policy:
    """The policy in a checkpoint."""
    if path.stat().st_size > SIZE_LIMIT:
        raise FewpixError(f"It is larger than the limit of {SIZE_LIMIT >> 20:,} MiB.")
    content = path.read_bytes()
    sha256 = hashlib.sha256(content).hexdigest()
    if content[:1] == b"\x08" and content[8:9] != b"{":  # ONNX opens with protobuf's field 1, its version
        return from_onnx(content, facts, sha256=sha256)
    network = _read_network(content, facts)
    if facts.outputs() == "probabilities":
        raise FewpixError("Its last layer is linear, so its outputs are logits or q-values, not probabilities.")
    info = facts.info(network.input_shape, network.actions, layers=tuple(map(str, network.layers)), sha256=sha256)
    return NetworkPolicy(info, network)


def _read_network(content: bytes, facts: Facts) -> Network:
    if content[8:10] in (b'{"', b"{}"):
        return read_state_dict(_read_safetensors(content, facts), facts)
    if content.startswith(b"PK"):
        archive = open_archive(content)
        members = archive.namelist()
        if {"data", "policy.pth"} <= set(members):
            from .sb3 import read_sb3

            return read_sb3(archive, facts)
        if {"parameters", "parameter_list"} <= set(members):
            return read_sb2_archive(archive, facts)
        if not any(name.endswith(("data.pkl", "archive_format")) for name in members):
            raise FewpixError(f"It is a zip archive but no checkpoint (it holds {', '.join(members[:3])}). Unpack it.")
    elif _TORCH_LEGACY_MAGIC not in content[:32]:
        if content.startswith(b"\x80") or re.match(rb"\(*c[\w.]+\n[\w.]+\n", content):
            return read_sb2_pickle(content, facts)
        raise FewpixError(_what_else(content))
    from .torch_files import read_torch_file  # these two import torch, which the other formats never need

    return read_state_dict(read_torch_file(content, facts), facts)


def _what_else(content: bytes) -> str:
    start = content[:512].lower()
    if not content:
        return "It is empty. Copy or download it again."
    if start.startswith(b"version https://git-lfs"):
        return "It is a Git LFS pointer, not the checkpoint. Run `git lfs pull` in its repository."
    if b"<!doctype html" in start or b"<html" in start:
        return "It is an HTML page, not the checkpoint. Download the raw file, not the page that shows it."
    return "It is not a checkpoint: neither torch, safetensors, Stable-Baselines nor ONNX."


def _read_safetensors(content: bytes, facts: Facts) -> Tensors:
    """Float32 tensors, sorted by name with numbers in order, since the format keeps no order of its own."""
    tensors = {}
    for name, entry in safetensors.deserialize(content):
        if entry["dtype"] == "BF16":  # the upper half of a float32; numpy has no such type
            flat = (np.frombuffer(entry["data"], "<u2").astype("<u4") << 16).view("<f4")
        else:
            flat = np.frombuffer(entry["data"], f"<{entry['dtype'][0].lower()}{int(entry['dtype'][1:]) // 8}")
        tensors[name] = flat.reshape(entry["shape"]).astype(np.float32)
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    if described := (header.get("__metadata__") or {}).get("fewpix"):
        facts.stated |= json.loads(described)
        facts.format, facts.game = "fewpix student", facts.game or facts.stated["game"]
    return dict(sorted(tensors.items(), key=lambda item: re.sub(r"\d+", lambda digits: digits[0].zfill(9), item[0])))
