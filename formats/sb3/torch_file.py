"""Reads the tensors of a PyTorch state dict, without PyTorch."""

import io
import math
import struct
import zipfile
from collections.abc import Callable

import numpy as np

from . import inert_pickle
from .inert_pickle import Call, Value

MAX_BYTES = 256 << 20  # Of a file, and of all that is unpacked from it.
_DTYPES = {"Float": "<f4", "Double": "<f8", "Half": "<f2", "Long": "<i8", "Int": "<i4"}


def unzip(data: bytes, wanted: Callable[[str], bool] = lambda name: True) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [member for member in archive.infolist() if wanted(member.filename)]
        if sum(member.file_size for member in members) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES >> 20} MiB")
        if {each.compress_type for each in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError("it is compressed in an unusual way")
        return {each.filename: archive.open(each).read(each.file_size + 1) for each in members}


def read_tensors(data: bytes) -> dict[str, np.ndarray]:
    tensors, storages = (_read_zip if data.startswith(b"PK") else _read_stream)(data)
    if sum(math.prod(_shape(tensor)) for tensor in tensors.values()) > MAX_BYTES // 4:
        raise ValueError(f"its tensors are over the limit of {MAX_BYTES >> 20} MiB")
    return {name: _to_array(tensor, storages) for name, tensor in tensors.items()}


def _read_zip(data: bytes) -> tuple[dict[str, Call], dict[str, bytes]]:
    files = {name.partition("/")[2]: contents for name, contents in unzip(data).items()}
    storages = {name.removeprefix("data/"): contents for name, contents in files.items()}
    return _tensors(inert_pickle.read(io.BytesIO(files["data.pkl"]))), storages


def _read_stream(data: bytes) -> tuple[dict[str, Call], dict[str, bytes]]:
    """The layout before PyTorch 1.6: five pickles, then each storage's length and bytes."""
    stream = io.BytesIO(data)
    *_, state, keys = (inert_pickle.read(stream) for _ in range(5))
    tensors, storages = _tensors(state), {}
    dtypes = {tensor.arguments[0][2]: _dtype(tensor) for tensor in tensors.values()}
    for key in keys:
        (length,) = struct.unpack("<q", stream.read(8))
        storages[key] = stream.read(length * dtypes[key].itemsize)
    return tensors, storages


def _tensors(state: Value) -> dict[str, Call]:
    items = state.items if isinstance(state, Call) else state or {}
    tensors = {
        str(name): value.arguments[0] if value.name.endswith("parameter") else value
        for name, value in items.items()
    }
    if not all(isinstance(tensor.arguments[0][2], str) for tensor in tensors.values()):
        raise ValueError("a tensor in it names no storage")
    return tensors


def _dtype(tensor: Call) -> np.dtype:
    return np.dtype(_DTYPES[tensor.arguments[0][1].name[len("torch.") : -len("Storage")]])


def _shape(tensor: Call) -> tuple[int, ...]:
    shape = tensor.arguments[2]
    if len(shape) > 8 or not all(isinstance(size, int) and 0 < size < 2**31 for size in shape):
        raise ValueError("a tensor in it has an impossible shape")
    return shape


def _to_array(tensor: Call, storages: dict[str, bytes]) -> np.ndarray:
    reference, offset, _, strides = tensor.arguments[:4]
    dtype = _dtype(tensor)
    if not all(isinstance(number, int) and 0 <= number < 2**31 for number in (offset, *strides)):
        raise ValueError("a tensor in it has an impossible layout")
    if not (storage := storages[reference[2]]):
        raise ValueError("a tensor in it is empty")
    # This constructor checks that the view lies within the buffer.
    view: np.ndarray = np.ndarray(
        _shape(tensor),
        dtype,
        storage,
        offset * dtype.itemsize,
        [s * dtype.itemsize for s in strides],
    )
    if not np.isfinite(view).all():
        raise ValueError("its weights are not all finite")
    return view.astype(np.float32)
