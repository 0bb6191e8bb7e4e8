"""Keeps a run's source and candidates on disk, so that memory does not grow with lines or members."""

import pickle
import tempfile
import threading
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.search.member import Chunk

#: Lines a chunk: the unit of work, of saving and of selection.
CHUNK_LINES = 1000
_CHUNK_CHARACTERS = 4_000_000


class Spool:
    """A mapping in a temporary file that has no name, so even a killed run leaves nothing behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._places: dict[Hashable, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def __setitem__(self, key: Hashable, value: Any) -> None:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            start, unwritten = self._file.seek(0, 2), memoryview(data)
            try:
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
            except OSError as error:
                raise InputError(
                    f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
                    "Free some space, or set TMPDIR to another folder."
                ) from error
            self._places[key] = start, len(data)

    def __getitem__(self, key: Hashable) -> Any:
        start, size = self._places[key]
        with self._lock:
            self._file.seek(start)
            return pickle.loads(self._file.read(size))

    def close(self) -> None:
        self._file.close()


def chunks(rows: Iterable[tuple[str, ...]], size: int = CHUNK_LINES) -> Iterator[Chunk]:
    """Cuts rows of (source,) or (source, target) into chunks; very long lines make shorter ones."""
    first_line, characters = 1, 0
    pending: list[tuple[str, ...]] = []

    def chunk() -> Chunk:
        sources, *targets = zip(*pending, strict=True)
        return Chunk(sources, targets[0] if targets else None, first_line)

    for row in rows:
        pending.append(row)
        characters += len(row[0])
        if len(pending) == size or characters >= _CHUNK_CHARACTERS:
            yield chunk()
            first_line, characters, pending = first_line + len(pending), 0, []
    if pending:
        yield chunk()
