"""A large file's content: read once from start to end, and after that at any offset."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import IO

from onmt_postens.errors import InputError
from onmt_postens.files.streams import FilePath, display_name, is_packed, is_regular, read_chunks

_CHUNK = 1 << 20


class Content:
    """An uncompressed file, which stays open for as long as this object lives. Not for several threads."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file = file
        self._name = name
        self._stamp = self._current_stamp()
        self.close = weakref.finalize(self, file.close)

    def scan(self) -> Iterator[bytes]:
        """All the content, in pieces."""
        offset = 0
        while data := self.read(offset, _CHUNK):
            offset += len(data)
            yield data

    def read(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes from `offset` on."""
        if hasattr(os, "pread"):  # Forked processes share a file's position, which pread leaves alone.
            return os.pread(self._file.fileno(), size, offset)
        self._file.seek(offset)
        return self._file.read(size)

    def refuse_changed(self) -> None:
        """Offsets mean nothing in a file that has been rewritten in place."""
        if self._current_stamp() != self._stamp:
            raise InputError(f"{self._name} changed while it was in use; start again")

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns


def open_content(path: FilePath) -> Content:
    """Use a plain file where it lies. Pipes and compressed files cannot seek, and go to a temporary file."""
    name = display_name(path)
    if is_regular(path) and not is_packed(path):
        return Content(open(path, "rb"), name)
    return spool(read_chunks(path, _CHUNK), name)


def spool(chunks: Iterable[bytes], name: str) -> Content:
    """Copy the pieces to a temporary file, which vanishes with the result."""
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    try:
        with open(file.fileno(), "wb", closefd=False) as writer:
            writer.writelines(chunks)
    except BaseException as error:
        file.close()
        if isinstance(error, OSError):
            raise InputError(
                f"cannot unpack {name} in {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to another folder"
            ) from None
        raise
    return Content(file, name)
