"""The store on disk: the folder behind `--candidates_dir`. docs/architecture.md gives the format.

A file's name is a digest of all that decides its content, and files appear by atomic renaming. So nothing
stale is ever found, nothing needs a lock, and any number of runs can share a folder.
"""

import hashlib
import json
import logging
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onmt_postens.candidates import Candidates
from onmt_postens.decoder.member import Chunk
from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_bytes
from onmt_postens.files.inputs import InputFiles
from onmt_postens.files.line_pool import line_pool
from onmt_postens.files.pool import Pool
from onmt_postens.runtime.rows import Voter, has_refusal, side_by_side
from onmt_postens.runtime.spool import Spool

#: A member's position and a chunk's.
Slot = tuple[int, int]
Rows = list[bytes]

FORMAT_VERSION = 1
_AGAIN = "Run the command that made it again."

log = logging.getLogger(__name__)


class SavedCandidates:
    """One run's view of the folder."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        members: Sequence[tuple[Voter, str | None]],
        chunks: Iterable[Chunk],
    ) -> None:
        """`members` come with their `Identity.key`, or with None if their chunks are not saved."""
        self._folder = Path(folder)
        self._members = [
            {"name": name, "key": key} | ({} if weight is None else {"weight": weight})
            for (name, weight), key in members
        ]
        self._chunks = [{"key": _chunk_key(chunk), "lines": len(chunk.sources)} for chunk in chunks]

    def has_key(self, member: int) -> bool:
        return self._members[member]["key"] is not None

    def holds(self, slot: Slot, with_refusals: bool) -> bool:
        if not self.has_key(slot[0]) or not (path := self._path(slot)).exists():
            return False
        if (rows := verified_rows(path)) is None:
            log.warning("%s is damaged, and will be decoded again.", path)
            return False
        return with_refusals or not any(map(has_refusal, rows))

    def read(self, slot: Slot) -> Rows:
        return _read_rows(self._path(slot))

    def write(self, slot: Slot, rows: Rows) -> None:
        _write_rows(self._folder, self._path(slot), rows)

    def record_run(self, missing: set[Slot]) -> None:
        """Lists the finished run's members and chunks, for `select` and `compare`."""
        run = {"version": FORMAT_VERSION, "members": self._members, "chunks": self._chunks}
        content = json.dumps({**run, "missing": sorted(missing)}, indent=1).encode() + b"\n"
        _write(self._folder, self._folder / "runs" / f"{digest(run)}.json", content)

    def _path(self, slot: Slot) -> Path:
        member, chunk = slot
        return _chunk_path(self._folder, self._members[member], self._chunks[chunk])


@dataclass(frozen=True)
class SavedReplies:
    """The folder's `ReplyStore`: a file a request, so that an unfinished chunk loses none of its replies."""

    folder: Path

    def find(self, request: Any) -> Any:
        path = self._path(request)
        if rows := verified_rows(path):
            return json.loads(rows[0])
        if path.exists():
            log.warning("%s is damaged, and will be asked for again.", path)
        return None

    def save(self, request: Any, reply: Any) -> None:
        _write_rows(self.folder, self._path(request), [json.dumps(reply).encode()])

    def _path(self, request: Any) -> Path:
        key = digest(request)
        return self.folder / "replies" / key[:2] / f"{key}.jsonl"


def prepare_folder(folder: str | os.PathLike[str]) -> None:
    """Makes the folder, so that a bad one is found before any work."""
    try:
        (Path(folder) / "runs").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--candidates_dir {folder}: cannot make the folder: {error.strerror}.") from error


def is_saved_run(path: str | os.PathLike[str]) -> bool:
    """Whether this is a `--candidates_dir` folder, or one of the run files in it."""
    path = Path(path)
    if re.fullmatch(r"[0-9a-f]{32}\.json", path.name):
        return path.absolute().parent.name == "runs"
    return (path / "runs").is_dir()


def saved_pool(files: InputFiles) -> Pool:
    """The one entry of `paths` is a `--candidates_dir` folder, or one of its run files."""
    return line_pool(files, lambda _named: _read_run(files.paths[0]))


def digest(value: Any) -> str:
    """32 hexadecimal digits that stand for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _chunk_key(chunk: Chunk) -> str:
    return digest([chunk.sources, chunk.targets, chunk.first_line])


def _read_run(path: str | os.PathLike[str]) -> Iterator[Candidates]:
    """A run's candidates, some lines at a time. A folder stands for the run that finished last in it."""
    path = Path(path).absolute()
    if path.is_dir():
        path = _last_run(path)
    try:
        run = json.loads(path.read_bytes())
        if run["version"] != FORMAT_VERSION:
            raise InputError(f"{path}: has format version {run['version']}; upgrade onmt_postens to read it.")
        missing = {tuple(slot) for slot in run["missing"]}
        for chunk_number, chunk in enumerate(run["chunks"]):
            with closing(Spool()) as scratch:
                members = [
                    (_voter(member), scratch.add(_read_rows(_chunk_path(path.parents[1], member, chunk))))
                    for member_number, member in enumerate(run["members"])
                    if (member_number, chunk_number) not in missing
                ]
                if {len(rows.sizes) for _, rows in members} != {chunk["lines"]}:
                    raise ValueError("a chunk has no member, or another number of lines")
                yield from side_by_side(members)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is damaged. {_AGAIN}") from error


def _voter(member: dict[str, Any]) -> Voter:
    weight = member.get("weight")
    if weight is not None and not 0 <= weight < math.inf:
        raise ValueError("a weight is out of range")
    return Voter(member["name"], weight)


def _last_run(folder: Path) -> Path:
    runs = sorted(folder.glob("runs/*.json"), key=lambda run: run.stat().st_mtime_ns)
    if not runs:
        raise InputError(f"{folder}: no run has finished here. {_AGAIN}")
    if len(runs) > 1:
        log.info(
            "reading %s, the last of %d runs; name another run's file to read that.", runs[-1], len(runs)
        )
    return runs[-1]


def _chunk_path(folder: Path, member: dict[str, Any], chunk: dict[str, Any]) -> Path:
    return folder / "members" / member["key"] / f"{chunk['key']}.jsonl"


def _write_rows(folder: Path, path: Path, rows: Rows) -> None:
    _write(folder, path, rows_file(path, rows))


def rows_file(path: Path, rows: Rows) -> bytes:
    """The content that `verified_rows` reads back."""
    body = b"".join(row + b"\n" for row in rows)
    header = {"version": FORMAT_VERSION, "lines": len(rows), "sha256": _checksum(path, body)}
    return json.dumps(header).encode() + b"\n" + body


def _write(folder: Path, path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_bytes(path) as file:
            file.write(content)
    except (InputError, OSError) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error).rpartition(": ")[2]
        raise InputError(
            f"--candidates_dir {folder}: cannot save: {reason}. "
            "What is saved is intact; once there is room, the same command resumes."
        ) from error


def _read_rows(path: Path) -> Rows:
    rows = verified_rows(path)
    if rows is None:
        raise InputError(f"{path}: is missing or damaged. {_AGAIN}")
    return rows


def verified_rows(path: Path) -> Rows | None:
    try:
        first, _, body = path.read_bytes().partition(b"\n")
        header = json.loads(first)
        if header["version"] == FORMAT_VERSION and header["sha256"] == _checksum(path, body):
            return body.splitlines()
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        pass
    return None


def _checksum(path: Path, body: bytes) -> str:
    """Covers the keys too, so that a file copied under another name counts as damaged."""
    return hashlib.sha256(f"{path.parent.name}/{path.stem}\n".encode() + body).hexdigest()
