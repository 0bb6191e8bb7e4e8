"""Saved candidates: the folder behind `--candidates_dir`. docs/long-runs.md gives the format.

A file's name is a digest of all that decides its content, and files appear by atomic renaming. So nothing
stale is ever found, nothing needs a lock, and any number of runs can share a folder.
"""

import dataclasses
import functools
import hashlib
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_bytes
from onmt_postens.runtime.identity import digest
from onmt_postens.runtime.rows import Rows, read_side_by_side
from onmt_postens.search.member import Candidates, Chunk

FORMAT_VERSION = 1
_AGAIN = "Run the same onmt_translate command again."

log = logging.getLogger(__name__)


class SavedCandidates:
    """One run's view of the folder: a mapping from (member number, chunk number) to rows."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        members: Sequence[tuple[str, str | None]],
        chunks: Iterable[Chunk],
    ) -> None:
        """`members` are names with their `Identity.key`, or with None if they could not be reached."""
        self._folder = Path(folder)
        self._members = [{"name": name, "key": key} for name, key in members]
        self._chunks = [
            {"key": digest(dataclasses.astuple(chunk)), "lines": len(chunk.sources)} for chunk in chunks
        ]

    def __contains__(self, task: tuple[int, int]) -> bool:
        if not self._members[task[0]]["key"] or not (path := self._path(task)).exists():
            return False
        if _verified_rows(path) is None:
            log.warning("%s is damaged, and will be decoded again.", path)
            return False
        return True

    def __getitem__(self, task: tuple[int, int]) -> Rows:
        return _read_rows(self._path(task))

    def __setitem__(self, task: tuple[int, int], rows: Rows) -> None:
        path, body = self._path(task), b"".join(row + b"\n" for row in rows)
        header = {"version": FORMAT_VERSION, "lines": len(rows), "sha256": _checksum(path, body)}
        self._write(path, json.dumps(header).encode() + b"\n" + body)

    def record_run(self, missing: set[tuple[int, int]]) -> None:
        """Lists the finished run's members and chunks, for `select` and `compare`."""
        run = {"version": FORMAT_VERSION, "members": self._members, "chunks": self._chunks}
        content = json.dumps({**run, "missing": sorted(missing)}, indent=1).encode() + b"\n"
        self._write(self._folder / "runs" / f"{digest(run)}.json", content)

    def _path(self, task: tuple[int, int]) -> Path:
        return _chunk_path(self._folder, self._members[task[0]], self._chunks[task[1]])

    def _write(self, path: Path, content: bytes) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_bytes(path) as file:
                file.write(content)
        except (InputError, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) else str(error).rpartition(": ")[2]
            raise InputError(
                f"--candidates_dir {self._folder}: cannot save: {reason}. "
                "What is saved is intact; once there is room, the same command resumes."
            ) from error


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


def read_saved_run(path: str | os.PathLike[str]) -> Iterator[Candidates]:
    """A run's candidates, some lines at a time. A folder stands for the run that finished last in it."""
    path = Path(path).absolute()
    if path.is_dir():
        path = _last_run(path)
    try:
        run = json.loads(path.read_bytes())
        if run["version"] != FORMAT_VERSION:
            raise InputError(f"{path}: has format version {run['version']}; upgrade onmt_postens to read it.")
        missing = {tuple(task) for task in run["missing"]}
        for chunk_number, chunk in enumerate(run["chunks"]):
            voters = [
                (member["name"], functools.partial(_read_rows, _chunk_path(path.parents[1], member, chunk)))
                for member_number, member in enumerate(run["members"])
                if (member_number, chunk_number) not in missing
            ]
            yield from read_side_by_side(voters, chunk["lines"])
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"{path}: is damaged. {_AGAIN}") from error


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


def _read_rows(path: Path) -> Rows:
    rows = _verified_rows(path)
    if rows is None:
        raise InputError(f"{path}: is missing or damaged. {_AGAIN}")
    return rows


def _verified_rows(path: Path) -> Rows | None:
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
