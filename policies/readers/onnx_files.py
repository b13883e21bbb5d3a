"""ONNX models. Each is read into a graph and checked against onnxruntime, which runs those that cannot be."""

import hashlib
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from fewpix import FewpixError, Policy

from ..facts import Facts
from ..functions import USUAL_INPUT, from_function
from ..network_policy import as_graph
from .unpacking import SIZE_LIMIT, Loaded

_INPUT_TYPES = {"tensor(uint8)": "u1", "tensor(float16)": "f2", "tensor(double)": "f8"}


class _OnnxModel:
    """An ONNX model that can be sent to workers, and takes any batch size."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def __reduce__(self) -> tuple[object, ...]:
        return _OnnxModel, (self.content,)

    @cached_property
    def runtime(self) -> Loaded:
        from .onnx_graph import session

        return session(self.content)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        port = self.runtime.get_inputs()[0]
        inputs = inputs.astype(_INPUT_TYPES.get(port.type, "f4"))
        size = port.shape[0] if isinstance(port.shape[0], int) else len(inputs)
        padded = np.resize(inputs, (len(inputs) + -len(inputs) % size, *inputs.shape[1:]))
        outputs = [self.runtime.run(None, {port.name: batch})[0] for batch in np.split(padded, len(padded) // size)]
        return np.concatenate(outputs)[: len(inputs)]


def read_onnx(content: bytes, folder: Path, facts: Facts) -> Policy:
    """Make a policy from the first output of an ONNX model. Weights in other files are looked for in `folder`."""
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise FewpixError("ONNX needs the packages onnx and onnxruntime: install fewpix with its [onnx] extra.")
    import onnx

    from .onnx_graph import OnnxGraph

    described = onnx.load_model_from_string(content)
    digest = hashlib.sha256(content)
    if external := _take_in_weights(described, folder):
        content = described.SerializeToString()
        for weights in external:
            digest.update(weights)
    model = _OnnxModel(content)
    ports = model.runtime.get_inputs()
    if len(ports) != 1 or len(ports[0].shape) != 4:
        raise FewpixError("It is recurrent or not an image policy: it must have one input, a batch of frames.")
    facts.format = "ONNX"
    sizes = ports[0].shape[1:]
    if all(isinstance(size, int) for size in sizes):
        facts.conventions["channels_last"] = sizes[2] < sizes[0]
        facts.stated["input_shape"] = (sizes[2], *sizes[:2]) if facts.flag("channels_last") else sizes
    if ports[0].type == "tensor(uint8)":
        facts.stated["scale"] = 1
    layout = {"channels_last": facts.flag("channels_last"), "newest_first": facts.newest_first()}
    read = OnnxGraph(described, ports[0].name, facts.input_shape(USUAL_INPUT), **layout)
    facts.note_input_gain(read.input_gain)
    if any(
        node.op_type == "Softmax" and described.graph.output[0].name in node.output for node in described.graph.node
    ):
        facts.stated["outputs"] = "probabilities"
    source = from_function(model, facts, scale=1 / 255, sha256=digest.hexdigest())
    return as_graph(source, partial(read.graph, facts.scale(), gives_probabilities=facts.outputs() == "probabilities"))


def _tensors(message: Loaded) -> list[Loaded]:
    """List every tensor in an ONNX message, at any depth."""
    if message.DESCRIPTOR.name == "TensorProto":
        return [message]
    fields = [value for field, value in message.ListFields() if field.message_type is not None]
    inner = [item for value in fields for item in ([value] if hasattr(value, "DESCRIPTOR") else value)]
    return [tensor for item in inner for tensor in _tensors(item)]


def _take_in_weights(model: Loaded, folder: Path) -> list[bytes]:
    """Move the weights that lie beside the model into it, or onnxruntime would seek them in the working directory."""
    files: dict[str, bytes] = {}
    taken = 0
    for tensor in _tensors(model):
        if tensor.data_location != tensor.EXTERNAL:
            continue
        entry = {item.key: item.value for item in tensor.external_data}
        name, start = entry["location"], int(entry.get("offset", 0))
        if name not in files:
            files[name] = _read_beside(folder, name)
        end = start + int(entry["length"]) if "length" in entry else len(files[name])
        if not 0 <= start <= end <= len(files[name]):
            raise FewpixError(f"Its weights in {name} are cut off, or belong to another model.")
        taken += end - start
        if max(taken, sum(map(len, files.values()))) > SIZE_LIMIT:
            raise FewpixError(f"Its weights are larger than the limit of {SIZE_LIMIT >> 20:,} MiB.")
        tensor.raw_data, tensor.data_location = files[name][start:end], tensor.DEFAULT
        del tensor.external_data[:]
    return [files[name] for name in sorted(files)]


def _read_beside(folder: Path, name: str) -> bytes:
    if Path(name).anchor or ".." in Path(name).parts:
        raise FewpixError(f"It looks for its weights outside its own folder, in {name}.")
    if not (folder / name).is_file():
        raise FewpixError(f"Its weights are in a second file, {name}, which is not beside it.")
    if (folder / name).stat().st_size > SIZE_LIMIT:
        raise FewpixError(f"Its weights are larger than the limit of {SIZE_LIMIT >> 20:,} MiB.")
    return (folder / name).read_bytes()
