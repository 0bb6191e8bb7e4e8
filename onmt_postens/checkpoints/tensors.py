"""Where a checkpoint's weights lie in its files, so that their shapes are known before any is read."""

import json
import math
import os
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import IO, NamedTuple

import numpy as np

from onmt_postens.checkpoints.refusals import reporting_damage

#: numpy has no bfloat16: it is read as 16 raw bits and widened.
BFLOAT16 = "<u2"

_SAFETENSORS_TYPES = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "BF16": BFLOAT16,
    "I64": "<i8",
    "I32": "<i4",
    "I16": "<i2",
    "I8": "i1",
    "U8": "u1",
    "BOOL": "?",
}


class Storage(NamedTuple):
    """A run of numbers, which several tensors may share."""

    file: str
    #: Its name in a zip archive, or its first byte in any other file.
    place: str | int
    dtype: str
    size: int

    @property
    def bytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize


class StoredTensor(NamedTuple):
    storage: Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class DerivedTensor(NamedTuple):
    """A weight that another layout stored in another form: `compute` gets the arrays of `inputs`."""

    shape: tuple[int, ...]
    compute: Callable[..., np.ndarray]
    inputs: tuple["Tensor", ...] = ()


Tensor = StoredTensor | DerivedTensor


def storages(tensors: Iterable[Tensor]) -> Iterator[Storage]:
    """All that the tensors are read from, with repeats."""
    for tensor in tensors:
        if isinstance(tensor, StoredTensor):
            yield tensor.storage
        else:
            yield from storages(tensor.inputs)


def read_tensors(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Tensors that share a storage share their memory."""
    by_file: dict[str, list[Storage]] = defaultdict(list)
    for storage in dict.fromkeys(storages(tensors.values())):
        by_file[storage.file].append(storage)
    numbers: dict[Storage, np.ndarray] = {}
    for path, wanted in by_file.items():
        with reporting_damage(path):
            numbers |= _read_storages(path, wanted)

    def array(tensor: Tensor) -> np.ndarray:
        if isinstance(tensor, DerivedTensor):
            return tensor.compute(*map(array, tensor.inputs))
        flat = numbers[tensor.storage]
        strides = [stride * flat.itemsize for stride in tensor.strides]
        # Unlike as_strided, this constructor refuses a view that reaches outside its buffer.
        with reporting_damage(tensor.storage.file):
            return np.ndarray(tensor.shape, flat.dtype, flat, tensor.offset * flat.itemsize, strides)

    return {name: array(tensor) for name, tensor in tensors.items()}


def safetensors_index(path: str) -> dict[str, StoredTensor]:
    """From the file's header: its length in eight bytes, and then JSON."""
    with reporting_damage(path), open(path, "rb") as file:
        file_size = os.fstat(file.fileno()).st_size
        data_start = 8 + int.from_bytes(file.read(8), "little")
        if data_start > file_size:
            raise ValueError("it is no whole safetensors file")
        header = json.loads(file.read(data_start - 8))
        header.pop("__metadata__", None)
        tensors = {}
        for name, entry in header.items():
            shape, (start, end) = tuple(entry["shape"]), entry["data_offsets"]
            storage = Storage(path, data_start + start, _SAFETENSORS_TYPES[entry["dtype"]], math.prod(shape))
            if storage.bytes != end - start or data_start + end > file_size:
                raise ValueError(f"{name} has the wrong size")
            strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
            tensors[name] = StoredTensor(storage, 0, shape, strides)
    return tensors


def _read_storages(path: str, wanted: list[Storage]) -> dict[Storage, np.ndarray]:
    numbers = {}
    with open(path, "rb") as file, ExitStack() as opened:
        archive = None
        for storage in wanted:
            if isinstance(storage.place, int):
                file.seek(storage.place)
                numbers[storage] = _read_numbers(file, storage)
            else:
                archive = archive or opened.enter_context(zipfile.ZipFile(file))
                with archive.open(storage.place) as member:
                    numbers[storage] = _read_numbers(member, storage)
    return numbers


def _read_numbers(file: IO[bytes], storage: Storage) -> np.ndarray:
    flat = np.empty(storage.size, storage.dtype)
    raw = flat.view(np.uint8).data
    piece = 1 << 24  # one read of the whole would hold it in memory twice
    for start in range(0, len(raw), piece):
        raw[start : start + piece] = file.read(min(piece, len(raw) - start))
    if storage.dtype == BFLOAT16:
        return (flat.astype(np.uint32) << 16).view(np.float32)
    return flat
