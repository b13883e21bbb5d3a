"""Says what a file is that fewpix does not read, and the way round."""

_EXPORT = "Export the model to ONNX, or wrap it in a function of frames and name that as py:module:name."
_SIGNATURES = {
    b"\x89HDF": f"It is HDF5, as Keras writes, which fewpix does not read. {_EXPORT}",
    b"version https://git-lfs": "It is a Git LFS pointer, not the checkpoint. Run `git lfs pull` in its repository.",
    b"\x1f\x8b": "It is compressed with gzip. Unpack it.",
    b"BZh": "It is compressed with bzip2. Unpack it.",
    b"\xfd7zXZ": "It is compressed with xz. Unpack it.",
    b"\x28\xb5\x2f\xfd": "It is compressed with zstd. Unpack it.",
    b"7z\xbc\xaf": "It is a 7z archive. Unpack it.",
    b"Rar!": "It is a RAR archive. Unpack it.",
    b"\x93NUMPY": "It is a single numpy array. Save all the weights by name, with numpy.savez.",
    b"model_checkpoint_path": f"It is the index of a TensorFlow checkpoint, which fewpix does not read. {_EXPORT}",
}
_TENSORFLOW_TABLE = bytes.fromhex("57fb808b247547db")


def what_else(content: bytes) -> str:
    """For a file that is no zip archive."""
    start = content[:512]
    if not content:
        return "It is empty. Copy or download it again."
    for signature, message in _SIGNATURES.items():
        if start.startswith(signature):
            return message
    if b"<!doctype html" in start.lower() or b"<html" in start.lower():
        return "It is an HTML page, not the checkpoint. Download the raw file, not the page that shows it."
    if start[257:262] == b"ustar":
        return "It is a tar archive. Unpack it."
    if start[4:8] == b"TFL3" or content.endswith(_TENSORFLOW_TABLE):
        return f"It is a file of TensorFlow's, which fewpix does not read. {_EXPORT}"
    if 0x81 <= start[0] <= 0x8F and b"params" in start:
        return f"It is a Flax checkpoint, as CleanRL's JAX agents write, which fewpix does not read. {_EXPORT}"
    return "It is not a checkpoint: neither torch, safetensors, numpy, Stable-Baselines nor ONNX."


def what_other_archive(members: list[str]) -> str:
    """For a zip archive with these members."""
    if "model.weights.h5" in members:
        return f"It is a Keras model, which fewpix does not read. {_EXPORT}"
    if members and all(name.endswith(".npy") for name in members):
        return f"Its arrays ({', '.join(members[:3])}) do not have torch's names, such as conv1.weight. {_EXPORT}"
    return f"It is a zip archive but no checkpoint (it holds {', '.join(members[:3])}). Unpack it."
