"""Reads OpenNMT-py 3 checkpoints without running anything that they hold.

A checkpoint is a zip archive of one pickle and the raw tensors. The pickle is read with a short list of
allowed names, and torch's own loader is never used: its `weights_only` mode is unsafe before torch 2.6,
and it hands TorchScript archives to the script compiler. Opening a checkpoint reads no weights and
imports no torch, and the optimiser's state is never read at all.
"""

import argparse
import builtins
import collections
import glob
import io
import math
import os
import pickle
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from onmt_postens.errors import InputError

TARGET_EMBEDDINGS = "decoder.embeddings.make_embedding.emb_luts.0.weight"

# numpy has no bfloat16: it is read as 16 raw bits and widened.
_STORAGE_TYPES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "BFloat16Storage": "<u2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
_OLD_ARCHIVE_MAGIC = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"
_CONVERT = (
    "Convert it with tools/convertv2_v3.py from OpenNMT-py's repository, or decode with the version "
    "that trained it and give the output files to `onmt_postens select`."
)


class _Storage(NamedTuple):
    key: str
    dtype: str
    size: int


@dataclass(frozen=True)
class StoredTensor:
    """Where a tensor lies in the archive."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Checkpoint:
    """An opened checkpoint: its options and vocabularies, and its weights on demand."""

    path: str
    options: Mapping[str, Any]
    #: The host's form: word lists under "src" and "tgt", and a few settings.
    vocab: Mapping[str, Any]
    #: By the host's parameter names, the output layer's under "generator.".
    tensors: Mapping[str, StoredTensor]
    #: The files that hold the weights when the host saved them with `-save_format safetensors`.
    shards: tuple[str, ...]

    @property
    def weight_bytes(self) -> int:
        """The memory that the weights take as float32."""
        counts = {tensor.storage.key: tensor.storage.size for tensor in self.tensors.values()}
        return 4 * sum(counts.values()) + 2 * sum(os.path.getsize(shard) for shard in self.shards)

    @property
    def decoder_layers(self) -> int:
        layers = self.options.get("layers", -1)
        return layers if layers > 0 else self.options.get("dec_layers", 2)

    def weights(self, *names: str) -> dict[str, np.ndarray]:
        """The named weights, or all of them. Tied weights share their memory."""
        storages: dict[str, np.ndarray] = {}
        arrays: dict[str, np.ndarray] = {}
        with _archive(self.path) as (archive, folder):
            for name in names or self.tensors:
                tensor = self.tensors[name]
                key = tensor.storage.key
                if key not in storages:
                    storages[key] = _read_storage(archive, f"{folder}/data/{key}", tensor.storage)
                flat = storages[key]
                # Unlike as_strided, this constructor refuses a view that reaches outside its buffer.
                arrays[name] = np.ndarray(
                    tensor.shape,
                    flat.dtype,
                    buffer=flat,
                    offset=tensor.offset * flat.itemsize,
                    strides=[stride * flat.itemsize for stride in tensor.strides],
                )
        return arrays


def open_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    """Raises InputError, naming the file, unless it is a whole OpenNMT-py 3 checkpoint."""
    path = os.fspath(path)
    _check_file_kind(path)
    with _archive(path) as (archive, folder):
        if f"{folder}/constants.pkl" in archive.namelist():
            raise _foreign(path, "a TorchScript archive")
        content = _Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")), path).load()
        options, vocab = _options_and_vocab(path, content)
        tensors = dict(content.get("model") or {})
        for name, tensor in (content.get("generator") or {}).items():
            tensors[name if name.startswith("generator.") else f"generator.{name}"] = tensor
        for name, tensor in tensors.items():
            size = archive.getinfo(f"{folder}/data/{tensor.storage.key}").file_size
            if size != tensor.storage.size * np.dtype(tensor.storage.dtype).itemsize:
                raise ValueError(f"{name} has the wrong size")
            if math.prod(tensor.shape) > tensor.storage.size:
                raise ValueError(f"{name} is larger than its data")
    shards = () if tensors else sorted(glob.glob(glob.escape(path.removesuffix(".pt")) + ".*.safetensors"))
    if not tensors and not shards:
        raise InputError(
            f"{path}: holds no weights, and no .safetensors file of the same name lies beside it."
        )
    return Checkpoint(path, options, vocab, tensors, tuple(shards))


def _check_file_kind(path: str) -> None:
    try:
        with open(path, "rb") as file:
            start = file.read(64)
    except OSError as error:
        raise InputError(f"{path}: cannot read the checkpoint: {error.strerror}.") from error
    if start.startswith(b"PK\x03\x04"):
        return
    if _OLD_ARCHIVE_MAGIC in start:
        raise InputError(
            f"{path}: is in the format of torch before 1.6, so it comes from an older OpenNMT-py. {_CONVERT}"
        )
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: is a Git LFS pointer, not the checkpoint. Fetch it with `git lfs pull`.")
    if len(start) < 4:
        raise InputError(f"{path}: the checkpoint is empty or cut off. Copy it again.")
    raise _foreign(path, "no torch archive")


def _foreign(path: str, found: str) -> InputError:
    return InputError(
        f"{path}: not an OpenNMT-py checkpoint (found {found}). Give a .pt file from onmt_train."
    )


def _older(path: str) -> InputError:
    return InputError(f"{path}: comes from an older OpenNMT-py (before 3.0). {_CONVERT}")


@contextmanager
def _archive(path: str) -> Iterator[tuple[zipfile.ZipFile, str]]:
    """The archive and its one top folder. Whatever goes wrong while reading it is called damage."""
    try:
        with zipfile.ZipFile(path) as archive:
            pickles = [name for name in archive.namelist() if name.endswith("/data.pkl")]
            if len(pickles) != 1:
                raise _foreign(path, "a zip archive of something else")
            yield archive, pickles[0].removesuffix("/data.pkl")
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        pickle.UnpicklingError,
        EOFError,
        OSError,
        LookupError,
        AttributeError,
        TypeError,
        ValueError,
        NotImplementedError,
    ) as error:
        raise InputError(f"{path}: the checkpoint is cut off or damaged ({error}). Copy it again.") from error


def _options_and_vocab(path: str, content: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    if not isinstance(content, dict) or not isinstance(content.get("opt"), argparse.Namespace):
        raise _foreign(path, "a torch file without OpenNMT-py's options")
    options, vocab = dict(vars(content["opt"])), content.get("vocab")
    if vocab is None and "dicts" not in content:
        raise _foreign(path, "a torch file without vocabularies")
    if not isinstance(vocab, dict) or not all(isinstance(vocab.get(side), list) for side in ("src", "tgt")):
        raise _older(path)
    if "data_task" not in vocab:
        raise _older(path)
    return options, vocab


def _read_storage(archive: zipfile.ZipFile, name: str, storage: _Storage) -> np.ndarray:
    flat = np.empty(storage.size, storage.dtype)
    raw = flat.view(np.uint8).data
    piece = 1 << 24  # one read of the whole would hold it in memory twice
    with archive.open(name) as file:
        for start in range(0, len(raw), piece):
            raw[start : start + piece] = file.read(piece)
    if storage.dtype == _STORAGE_TYPES["BFloat16Storage"]:
        return (flat.astype(np.uint32) << 16).view(np.float32)
    return flat


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, path: str) -> None:
        super().__init__(file)
        self._path = path

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        match module.replace("__builtin__", "builtins"), name:
            case "argparse", "Namespace":
                # A new class each time, since a pickle can set attributes on whatever it is given.
                return type("Namespace", (argparse.Namespace,), {})
            case "collections", "OrderedDict" | "defaultdict":
                return getattr(collections, name)
            case "builtins", "set" | "frozenset" | "dict" | "list":
                return getattr(builtins, name)
            case "torch", "Size":
                return tuple
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda storage, offset, shape, strides, *_: StoredTensor(
                    storage, offset, shape, strides
                )
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
        if module.partition(".")[0] in ("torchtext", "onmt"):
            raise _older(self._path)
        raise InputError(
            f"{self._path}: refused, because loading it would call {module}.{name}. "
            "A checkpoint from onmt_train 3 holds only weights, words and options."
        )

    def persistent_load(self, record: Any) -> _Storage:
        _, dtype, key, _device, count = record
        if dtype not in _STORAGE_TYPES.values():
            raise ValueError("a tensor has an unknown type")
        return _Storage(str(key), dtype, int(count))
