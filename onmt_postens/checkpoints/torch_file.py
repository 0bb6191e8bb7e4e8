"""The two containers that `torch.save` has written, read without torch.

Torch's own loader is never used: its `weights_only` mode is unsafe before torch 2.6, and it hands
TorchScript archives to the script compiler.
"""

import io
import math
import os
import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

from onmt_postens.checkpoints.refusals import not_a_checkpoint, reporting_damage
from onmt_postens.checkpoints.tensors import Storage, StoredTensor
from onmt_postens.checkpoints.unpickling import CheckpointUnpickler, stored_tensor
from onmt_postens.errors import InputError

_ZIP_MAGIC = b"PK\x03\x04"
_STREAM_MAGIC = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"


class TorchFile(NamedTuple):
    content: Any
    #: By its key in the pickle, each storage with its place in the file.
    storages: Mapping[str | int, Storage]
    stand_ins: list[str]
    is_zip: bool

    def tensor(self, value: Any) -> StoredTensor:
        """A tensor of `content`, ready to be read."""
        tensor = stored_tensor(value)
        if math.prod(tensor.shape) > tensor.storage.size:
            raise ValueError("a tensor is larger than its data")
        return tensor._replace(storage=self.storages[tensor.storage.place])


def read_torch_file(path: str) -> TorchFile:
    try:
        with open(path, "rb") as file:
            start = file.read(64)
    except OSError as error:
        is_name = isinstance(error, FileNotFoundError) and not path.endswith(".pt")
        hint = " For a model on the Hugging Face hub, write hf:NAME." if is_name else ""
        raise InputError(f"{path}: cannot read the checkpoint: {error.strerror}.{hint}") from error
    with reporting_damage(path):
        if start.startswith(_ZIP_MAGIC):
            return _read_zip(path)
        if _STREAM_MAGIC in start:
            return _read_stream(path)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: is a Git LFS pointer, not the checkpoint. Fetch it with `git lfs pull`.")
    if _ZIP_MAGIC.startswith(start) or _STREAM_MAGIC.startswith(start[2:]):
        raise InputError(f"{path}: the checkpoint is empty or cut off. Copy it again.")
    raise not_a_checkpoint(path, "no torch archive")


def _read_zip(path: str) -> TorchFile:
    """Since torch 1.6: one folder that holds the pickle, and a file for each storage."""
    with zipfile.ZipFile(path) as archive:
        pickles = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        if len(pickles) != 1:
            raise not_a_checkpoint(path, "a zip archive of something else")
        folder = pickles[0].removesuffix("/data.pkl")
        if f"{folder}/constants.pkl" in archive.namelist():
            raise not_a_checkpoint(path, "a TorchScript archive")
        unpickler = CheckpointUnpickler(io.BytesIO(archive.read(pickles[0])), path)
        content = unpickler.load()
        storages: dict[str | int, Storage] = {}
        for key, storage in unpickler.storages.items():
            name = f"{folder}/data/{key}"
            if archive.getinfo(name).file_size != storage.bytes:
                raise ValueError(f"{name} has the wrong size")
            storages[key] = storage._replace(place=name)
    return TorchFile(content, storages, unpickler.stand_ins, is_zip=True)


def _read_stream(path: str) -> TorchFile:
    """Before 1.6: three pickles of header, the content, the storages' keys, and then each storage."""
    with open(path, "rb") as file:
        for _ in range(3):
            CheckpointUnpickler(file, path).load()
        unpickler = CheckpointUnpickler(file, path)
        content = unpickler.load()
        storages: dict[str | int, Storage] = {}
        for key in CheckpointUnpickler(file, path).load():
            storage = unpickler.storages[key]
            if int.from_bytes(file.read(8), "little") != storage.size:
                raise ValueError("its weights end early")
            storages[key] = storage._replace(place=file.tell())
            file.seek(storage.bytes, os.SEEK_CUR)
        if file.tell() > os.path.getsize(path):
            raise ValueError("its weights end early")
    return TorchFile(content, storages, unpickler.stand_ins, is_zip=False)
