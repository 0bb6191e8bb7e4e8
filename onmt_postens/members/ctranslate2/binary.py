"""Reads the index of CTranslate2's model.bin, and none of its weights."""

import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from onmt_postens.errors import InputError

#: The newest layout that we know. CTranslate2 has written it since 3.0.
_NEWEST_VERSION = 6
_TYPES_BY_NUMBER = dict(enumerate(("float32", "int8", "int16", "int32", "float16", "bfloat16")))
#: Before version 4 a variable gave only the width of its items.
_TYPES_BY_WIDTH = {4: "float32", 2: "int16", 1: "int8"}
#: Flags, counts and special tokens are stored as variables too, and are no longer than this.
_ATTRIBUTE_BYTES = 64


class Variable(NamedTuple):
    shape: tuple[int, ...]
    type: str
    size: int
    #: Its bytes, if it is small enough to be an attribute.
    content: bytes


@dataclass(frozen=True)
class ModelIndex:
    version: int
    #: The kind of model, such as "TransformerSpec".
    spec: str
    variables: Mapping[str, Variable]
    #: Other names of variables, as of embeddings that are tied.
    aliases: Mapping[str, str]

    def find(self, *names: str) -> Variable | None:
        """The variable under the first of these names that the file has."""
        found = (self.variables.get(self.aliases.get(name, name)) for name in names)
        return next(filter(None, found), None)

    def number(self, name: str, default: int = 0) -> int:
        variable = self.find(name)
        return int.from_bytes(variable.content, "little") if variable else default

    def text(self, name: str, default: str) -> str:
        variable = self.find(name)
        return variable.content.decode(errors="replace") if variable else default


def read_index(path: Path) -> ModelIndex:
    with path.open("rb") as file:
        if file.read(20).startswith(b"version https://git-"):
            raise InputError(f"{path} is a Git LFS pointer, not the model; run `git lfs pull`.")
        file.seek(0)
        try:
            return _index(file)
        except struct.error:
            size = path.stat().st_size
            raise InputError(f"{path} is cut off after {size:,} bytes; copy or download it again.") from None
        except (KeyError, ValueError):
            raise InputError(
                f"{path} is damaged, or is not a CTranslate2 model of binary version 1 to {_NEWEST_VERSION}."
            ) from None


def _index(file: BinaryIO) -> ModelIndex:
    (version,) = _read(file, "I")
    if not 1 <= version <= _NEWEST_VERSION:
        raise ValueError(version)
    spec = "TransformerBase"
    if version >= 2:
        spec = _string(file)
        _read(file, "I")  # the spec's revision
    variables = {_string(file): _variable(file, version) for _ in range(*_read(file, "I"))}
    aliases = {_string(file): _string(file) for _ in range(*_read(file, "I"))} if version >= 3 else {}
    return ModelIndex(version, spec, variables, aliases)


def _variable(file: BinaryIO, version: int) -> Variable:
    (rank,) = _read(file, "B")
    shape = _read(file, f"{rank}I")
    code, count = _read(file, "BI")
    kind, size = (_TYPES_BY_NUMBER[code], count) if version >= 4 else (_TYPES_BY_WIDTH[code], code * count)
    if size <= _ATTRIBUTE_BYTES:
        return Variable(shape, kind, size, *_read(file, f"{size}s"))
    file.seek(size - 1, os.SEEK_CUR)
    _read(file, "B")  # A seek past the end of the file would not fail.
    return Variable(shape, kind, size, b"")


def _string(file: BinaryIO) -> str:
    (length,) = _read(file, "H")
    return _read(file, f"{length}s")[0].rstrip(b"\0").decode()


def _read(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))
