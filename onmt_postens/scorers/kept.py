"""Costly scores on disk: one SQLite file for each scorer, with digests and numbers but no text."""

from __future__ import annotations

import hashlib
import json
import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from onmt_postens.files.cache import cache_folder, make_private

if TYPE_CHECKING:  # Imported on first use: `select` would start slower, and some Pythons lack it.
    import sqlite3

#: Raise it if the table or any scorer's numbers change.
_VERSION = 1
#: A file that has not been used for so long is deleted.
KEPT_DAYS = 90
#: A larger file, of some 30 million scores, starts afresh.
MOST_BYTES = 1 << 30
_TABLE = "scores (line INT, text INT, score REAL, PRIMARY KEY (line, text)) WITHOUT ROWID"
_FIND = "SELECT line, text, score FROM scores WHERE line = ? AND text IN (SELECT value FROM json_each(?))"

#: The digests of what a text is scored against, and of the text.
Key = tuple[int, int]
T = TypeVar("T")

log = logging.getLogger(__name__)


def digest(value: object) -> int:
    """Of anything that JSON holds."""
    written = json.dumps(value, sort_keys=True).encode()
    return int.from_bytes(hashlib.blake2b(written, digest_size=8).digest(), "big", signed=True)


class KeptScores:
    """Threads and processes may share them. Where the file fails, they last for the run."""

    def __init__(self, identity: object) -> None:
        self._path = cache_folder("scores") / f"{digest(identity) % 2**64:016x}.v{_VERSION}.sqlite"
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None

    def find(self, texts_by_line: Mapping[int, Iterable[int]]) -> dict[Key, float]:
        def read(database: sqlite3.Connection) -> dict[Key, float]:
            found = (database.execute(_FIND, (line, str(list(own)))) for line, own in texts_by_line.items())
            return {(line, text): score for rows in found for line, text, score in rows}

        return self._using(read)

    def save(self, scores: Mapping[Key, float]) -> None:
        def write(database: sqlite3.Connection) -> None:
            size = "(page_count - freelist_count) * page_size"
            [[used]] = database.execute(
                f"SELECT {size} FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            )
            with database:
                if used > MOST_BYTES:
                    database.execute("DELETE FROM scores")
                rows = ((*key, score) for key, score in scores.items())
                database.executemany("INSERT OR IGNORE INTO scores VALUES (?, ?, ?)", rows)

        if scores:
            self._using(write)

    def _using(self, work: Callable[[sqlite3.Connection], T]) -> T:
        import sqlite3

        with self._lock:
            try:
                return work(self._database or self._open_file())
            except (OSError, sqlite3.Error) as error:
                log.warning(
                    "cannot keep scores in %s (%s); delete it, or set ONMT_POSTENS_CACHE.", self._path, error
                )
                return work(self._open(":memory:"))

    def _open_file(self) -> sqlite3.Connection:
        make_private(self._path.parent)
        with suppress(FileNotFoundError):  # Another run is sweeping too.
            for path in self._path.parent.glob("*.sqlite"):
                if path != self._path and time.time() - path.stat().st_mtime > KEPT_DAYS * 86_400:
                    path.unlink()
        self._path.touch(0o600)
        return self._open(str(self._path))

    def _open(self, name: str) -> sqlite3.Connection:
        import sqlite3

        self._database = sqlite3.connect(name, timeout=60, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE}")
        return self._database
