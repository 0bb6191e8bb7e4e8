"""Keeps a run's lines in a temporary file, so that memory does not grow with lines or members."""

import itertools
import tempfile
import threading
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from onmt_postens.errors import InputError

#: A small call, such as a server's, never touches the disk.
_BYTES_IN_MEMORY = 1 << 21


class Spool:
    """The file has no name, so even a killed run leaves nothing behind. Threads may share it."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()

    def add(self, rows: Sequence[bytes]) -> "SpooledRows":
        with self._lock:
            try:
                start = self._file.seek(0, 2)
                self._file.write(b"".join(rows))
                self._file.flush()
            except OSError as error:
                raise InputError(
                    f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
                    "Free some space, or set TMPDIR to another folder."
                ) from error
        return SpooledRows(self, start, array("I", map(len, rows)))

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def close(self) -> None:
        with suppress(OSError):  # A full disk has been reported already.
            self._file.close()


@dataclass(frozen=True, slots=True)
class SpooledRows:
    spool: Spool
    start: int
    #: Each row's bytes.
    sizes: Sequence[int]

    def read(self, first: int = 0, stop: int | None = None) -> list[bytes]:
        sizes = self.sizes[first:stop]
        data = self.spool.read(self.start + sum(self.sizes[:first]), sum(sizes))
        bounds = itertools.accumulate(sizes, initial=0)
        return [data[start:end] for start, end in itertools.pairwise(bounds)]
