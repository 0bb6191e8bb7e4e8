"""Keeps the replies that were paid for until their run has succeeded, so that a rerun sends only the rest."""

import json
import logging
import os
import time
from collections import OrderedDict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_bytes
from onmt_postens.files.cache import cache_folder, make_private
from onmt_postens.runtime.saved import SavedReplies, digest, rows_file, verified_rows

#: After so long, a failed run is taken for abandoned.
KEPT_DAYS = 30
_MOST_IN_MEMORY = 10_000

log = logging.getLogger(__name__)


class KeptReplies:
    """By their requests' digests, in the user's cache folder, or else in memory. Threads may share it."""

    def __init__(self, on_disk: bool = True) -> None:
        self._on_disk = on_disk
        self._in_memory: OrderedDict[str, Any] = OrderedDict()
        self._held: set[str] | None = None
        self._has_swept = self._has_warned = False

    def find(self, key: str) -> Any:
        reply = self._in_memory.get(key)
        if reply is None and self._on_disk:
            with suppress(OSError):
                rows = verified_rows(_path(key))
                reply = json.loads(rows[0]) if rows else None
        return reply

    def save(self, key: str, reply: Any) -> None:
        if self._on_disk:
            with suppress(InputError, OSError):
                _write(_path(key), reply)
                return
            if not self._has_warned:
                self._has_warned = True
                log.warning("cannot keep replies in %s for a rerun; set ONMT_POSTENS_CACHE.", _folder())
        self._in_memory[key] = reply
        if len(self._in_memory) > _MOST_IN_MEMORY:
            self._in_memory.popitem(last=False)

    def drop(self, keys: Collection[str]) -> None:
        """Their call has succeeded."""
        if self._held is not None:
            self._held.update(keys)
            return
        for key in keys:
            if self._in_memory.pop(key, None) is None and self._on_disk:
                with suppress(OSError):  # Another run has used it too.
                    _path(key).unlink()
        if keys and self._on_disk and not self._has_swept:
            self._has_swept = True
            _remove_abandoned()

    def announce(self, keys: Collection[str]) -> None:
        """Their call has failed."""
        if keys and self._on_disk and not self._has_warned:
            log.info("replies kept in %s: %s; a rerun sends only the rest", _folder(), f"{len(keys):,}")

    @contextmanager
    def held(self) -> Iterator[None]:
        """For a command, which has not succeeded until its files are in place."""
        keys: set[str] = set()
        self._held = keys
        try:
            yield
        finally:
            self._held = None
        self.drop(keys)


@dataclass(frozen=True)
class CallReplies:
    """One call's `ReplyStore`. A `--candidates_dir` takes over what a failed run without it has kept."""

    kept: KeptReplies
    saved: SavedReplies | None
    #: The keys of the kept replies that the call has used.
    used: set[str] = field(default_factory=set)

    def find(self, request: Any) -> Any:
        reply = self.saved.find(request) if self.saved else None
        if reply is None and (reply := self.kept.find(key := digest(request))) is not None:
            self.used.add(key)
            if self.saved:
                self.saved.save(request, reply)
        return reply

    def save(self, request: Any, reply: Any) -> None:
        if self.saved:
            self.saved.save(request, reply)
        else:
            self.used.add(key := digest(request))
            self.kept.save(key, reply)


def _folder() -> Path:
    return cache_folder("replies")


def _path(key: str) -> Path:
    return _folder() / f"{key}.jsonl"


def _write(path: Path, reply: Any) -> None:
    make_private(path.parent)
    with atomic_bytes(path) as file:
        os.chmod(file.name, 0o600)
        file.write(rows_file(path, [json.dumps(reply).encode()]))


def _remove_abandoned() -> None:
    with suppress(OSError):  # There is no folder, or another run is doing the same.
        for path in _folder().iterdir():
            is_ours = path.suffix == ".part" or (path.suffix == ".jsonl" and len(path.stem) == 32)
            if is_ours and time.time() - path.stat().st_mtime > KEPT_DAYS * 86_400:
                path.unlink()
