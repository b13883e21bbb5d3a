"""Unpacks zip archives within a size limit, and pickles without importing or calling anything that they name."""

import io
import math
import pickle
import pickletools
import zipfile
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fewpix import FewpixError

from ..graph import Weights

SIZE_LIMIT = 1 << 30
Loaded = Any  # whatever a pickle or a JSON text held

_STORAGE_TYPES = {
    "Float": "<f4",
    "Double": "<f8",
    "Half": "<f2",
    "BFloat16": "<u2",
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}
_WRAPPERS = ("._rebuild_parameter", ".parameter.Parameter", "._rebuild_device_tensor")


def open_archive(content: bytes) -> zipfile.ZipFile:
    """Open a zip archive, unless it is damaged or too large. zipfile never reads past a member's stated size."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile:
        raise FewpixError("It is a zip archive that is cut off or damaged. Copy or download it again.") from None
    size = sum(member.file_size for member in archive.infolist())
    if size > SIZE_LIMIT:
        raise FewpixError(f"It unpacks to {size / 2**20:,.0f} MiB, past the limit of {SIZE_LIMIT >> 20:,} MiB.")
    return archive


class Inert:
    """An instance of, or the result of calling, the class or function named `origin`. It records, and does nothing."""

    origin = ""
    arguments: tuple[Loaded, ...] = ()
    state: Loaded = None
    entries: Loaded = None  # of a subclass of dict

    def __init__(self, *arguments: object, **_: object) -> None:
        self.arguments = arguments

    def __call__(self, *arguments: object, **_: object) -> "Inert":
        return Inert(*arguments)

    def __setstate__(self, state: object) -> None:
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        if self.entries is None:
            self.entries = {}
        self.entries[key] = value

    def extend(self, items: object) -> None:
        """Discard the items. Pickles fill deques and subclasses of list through this method."""


class InertUnpickler(pickle.Unpickler):
    """An unpickler that returns a new Inert class for every name but OrderedDict.

    Attributes:
        named: the classes and functions that the pickle asked for.
        storages: the references to torch's storages, which lie outside the pickle.
    """

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, encoding="latin1")  # Python 2 wrote the bytes of arrays as text
        self._stream = stream
        self.named: list[str] = []
        self.storages: list[tuple[Loaded, ...]] = []

    def load(self) -> Loaded:
        start, size = self._stream.tell(), self._stream.getbuffer().nbytes
        for operation, argument, _ in pickletools.genops(self._stream):
            if operation.name.endswith("PUT") and int(argument or 0) > size:  # pickle would make a table that long
                raise pickle.UnpicklingError("a reference points outside the file")
        end = self._stream.tell()
        self._stream.seek(start)
        loaded = super().load()
        self._stream.seek(end)
        return loaded

    def find_class(self, module: str, name: str) -> type:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        self.named.append(f"{module}.{name}")
        return type("Inert", (Inert,), {"origin": self.named[-1]})

    def persistent_load(self, reference: Loaded) -> Loaded:
        if reference[0] == "module":  # torch's old format keeps a class together with its source
            reference[1].source = str(reference[3])
            return reference[1]
        self.storages.append(reference)
        return reference


def no_weights(named: Iterable[str]) -> FewpixError:
    """Make the error for a pickle that holds no network."""
    code = [name for name in dict.fromkeys(named) if not name.startswith(("numpy", "_codecs", "torch", "collections"))]
    if not code:
        return FewpixError("It holds no network weights under torch's names, such as conv1.weight.")
    return FewpixError(f"It holds no network weights, but code to run ({', '.join(code[:3])}). None of it was run.")


def storage_type(reference: tuple[Loaded, ...]) -> np.dtype:
    """The type of a torch storage's elements."""
    name = reference[1].origin.rpartition(".")[2].removesuffix("Storage")
    if name not in _STORAGE_TYPES:
        raise FewpixError(f"It holds tensors of the type {name}. Save the network in float32.")
    return np.dtype(_STORAGE_TYPES[name])


def is_array(item: object) -> bool:
    """Whether an unpickled item stands for a torch tensor, or a numpy array of numbers."""
    if not isinstance(item, Inert):
        return False
    if item.origin.endswith("multiarray._reconstruct"):
        return not isinstance(item.state[4], list)
    return item.origin.endswith((".parameter.Parameter", "numeric._frombuffer")) or (
        item.origin.startswith("torch.") and "._rebuild_" in item.origin
    )


def as_array(item: Inert, storages: Mapping[str, bytes]) -> Weights:
    """Rebuild a pickled tensor, numpy array or numpy scalar as a float32 array."""
    if any(wrapper in item.origin for wrapper in _WRAPPERS):
        return as_array(item.arguments[0], storages)
    if item.origin.endswith("._rebuild_from_type_v2"):  # a tensor with attributes
        return as_array(item.arguments[0](*item.arguments[2]), storages)
    if item.origin.endswith(("._rebuild_tensor", "._rebuild_tensor_v2")):
        return _tensor(storages, *item.arguments[:4])
    if item.origin.startswith("torch."):
        raise FewpixError("It holds quantised or sparse tensors. Save the network in float32.")
    if item.origin.endswith(".scalar"):
        (dtype, data), shape, order = item.arguments, (), "C"
    elif item.origin.endswith("._frombuffer"):
        data, dtype, shape, order = item.arguments[:4]
        if order == "K":  # in memory, its axes lie in the order that follows
            stored = _numbers(data, dtype).reshape(shape)
            return stored.transpose(item.arguments[4]).astype(np.float32)
    else:
        _, shape, dtype, fortran, data = item.state
        order = "F" if fortran else "C"
    return _numbers(data, dtype).reshape(shape, order="F" if order == "F" else "C").astype(np.float32)


def _numbers(data: Loaded, dtype: Inert) -> np.ndarray:
    if isinstance(data, Inert):  # protocol 2 spells bytes as _codecs.encode(text, "latin1")
        data = data.arguments[0] if data.arguments else b""
    content = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(content, np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1]))


def _tensor(storages: Mapping[str, bytes], reference: Loaded, offset: int, shape: Loaded, strides: Loaded) -> Weights:
    dtype = storage_type(reference)
    if len(reference) > 5 and reference[5] is not None:  # in the old format, a view of part of a storage
        offset += reference[5][1]
    if 4 * math.prod(shape) > SIZE_LIMIT:
        raise FewpixError(f"It holds a tensor past the limit of {SIZE_LIMIT >> 20:,} MiB.")
    flat = np.frombuffer(storages[reference[2]], dtype)
    last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if 0 in shape:
        return np.zeros(shape, np.float32)
    if min(offset, *shape, *strides, 0) < 0 or last >= len(flat):
        raise ValueError("a tensor lies outside its storage")
    view = np.ndarray(shape, dtype, flat, offset * dtype.itemsize, [step * dtype.itemsize for step in strides])
    return from_bfloat16(view) if dtype == "<u2" else view.astype(np.float32, order="C")


def from_bfloat16(bits: np.ndarray) -> Weights:
    """Convert bfloat16 bits, the upper half of a float32, to float32. NumPy has no bfloat16 type."""
    return np.asarray(bits.astype("<u4", order="C") << 16).view("<f4")
