"""A large file's content: read once from start to end, and after that at any offset."""

import bisect
import os
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

from onmt_postens.errors import InputError
from onmt_postens.files.streams import GZIP_MAGIC, FilePath, display_name, is_packed, read_chunks

_CHUNK = 1 << 20
# A resume point holds some 40 kB of the decompressor's state, so together they stay under 170 MB.
_MAX_RESUME_POINTS = 4096
_GZIP_STEP = 1 << 15


class Content:
    """An uncompressed file, which stays open for as long as this object lives. Not for several threads."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name
        self._stamp = self._current_stamp()
        self.close = weakref.finalize(self, file.close)

    def scan(self) -> Iterator[bytes]:
        """All the content, in pieces."""
        offset = 0
        while data := self._stored(offset, _CHUNK):
            offset += len(data)
            yield data

    def read(self, offset: int, size: int) -> bytes:
        """A part of what `scan` has passed. Rising offsets are the fastest."""
        return self._stored(offset, size)

    def refuse_changed(self) -> None:
        """Offsets mean nothing in a file that has been rewritten in place."""
        if self._current_stamp() != self._stamp:
            raise InputError(f"{self._name} changed while it was in use; start again")

    def _stored(self, offset: int, size: int) -> bytes:
        if hasattr(os, "pread"):  # Forked processes share a file's position, which pread leaves alone.
            return os.pread(self._file.fileno(), size, offset)
        self._file.seek(offset)
        return self._file.read(size)

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns


class GzipContent(Content):
    """A gzip file. `scan` saves the decompressor's state at even steps; `read` resumes from the nearest."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        super().__init__(file, name)
        self._offsets: list[int] = []
        self._points: list[tuple[int, Any]] = []
        # Where `read` has come to: unpacked bytes at hand and their offset, the stored position, the state.
        self._held, self._held_at, self._position = b"", 0, 0
        self._inflater = _new_inflater()

    def scan(self) -> Iterator[bytes]:
        self._offsets, self._points = [], []
        spacing = self._stamp[0] / _MAX_RESUME_POINTS
        inflater, offset, position = _new_inflater(), 0, 0
        while stored := self._stored(position, _GZIP_STEP):
            if position >= len(self._points) * spacing:
                self._offsets.append(offset)
                self._points.append((position, inflater.copy()))
            data, inflater = _inflate(inflater, stored)
            offset, position = offset + len(data), position + len(stored)
            yield data
        if not inflater.eof:
            raise EOFError("it ends before its end mark")

    def read(self, offset: int, size: int) -> bytes:
        # An interrupted read must not leave a state that is half moved on.
        held, held_at, position, inflater = self._held, self._held_at, self._position, self._inflater.copy()
        point = bisect.bisect_right(self._offsets, offset) - 1
        if offset < held_at or self._offsets[point] > held_at + len(held):
            held, held_at = b"", self._offsets[point]
            position, inflater = self._points[point][0], self._points[point][1].copy()
        while held_at + len(held) < offset + size and (stored := self._stored(position, _GZIP_STEP)):
            data, inflater = _inflate(inflater, stored)
            passed = min(offset - held_at, len(held))
            held, held_at, position = held[passed:] + data, held_at + passed, position + len(stored)
        self._held, self._held_at, self._position, self._inflater = held, held_at, position, inflater
        return held[offset - held_at : offset - held_at + size]


def open_content(path: FilePath) -> Content:
    """Use a plain or gzip file where it lies. Pipes, bzip2 and xz cannot seek, and go to a temporary file."""
    name = display_name(path)
    if path != "-" and os.path.isfile(path):
        with open(path, "rb") as file:
            head = file.read(16)
        if head.startswith(GZIP_MAGIC) or not is_packed(head):
            kind = GzipContent if head.startswith(GZIP_MAGIC) else Content
            return kind(open(path, "rb"), name)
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


def _new_inflater() -> Any:
    return zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)


def _inflate(inflater: Any, stored: bytes) -> tuple[bytes, Any]:
    """Unpack a piece, and go on into the next member where several gzip files were joined."""
    pieces = []
    while stored := stored.lstrip(b"\0") if inflater.eof else stored:
        inflater = _new_inflater() if inflater.eof else inflater
        pieces.append(inflater.decompress(stored))
        stored = inflater.unused_data
    return b"".join(pieces), inflater
