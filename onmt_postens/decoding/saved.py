"""Saved candidates: the folder behind `--candidates_dir`. docs/long-runs.md gives the format.

A file's name is a digest of all that decides its content, and files appear by atomic renaming. So nothing
stale is ever found, nothing needs a lock, and any number of runs can share a folder.
"""

import dataclasses
import hashlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from onmt_postens.candidates import Candidate
from onmt_postens.decoding.checkpoint import open_checkpoint
from onmt_postens.decoding.member import Candidates, Chunk, MemberSpec
from onmt_postens.decoding.settings import names_a_file
from onmt_postens.errors import InputError
from onmt_postens.files.atomic import atomic_bytes

FORMAT_VERSION = 1
#: Raise it when a change to decoding alters the text, so that what was saved before is not reused.
_DECODER_REVISION = 1
#: Settings that change the speed and never the text, unless the member samples.
_NEUTRAL_SETTINGS = ("batch_size", "batch_type", "engine", "seed")
_FIELDS = ("text", "log_prob", "length", "search_score")

log = logging.getLogger(__name__)


class SavedCandidates:
    """One run's view of the folder: a mapping from (member number, chunk number) to candidates."""

    def __init__(
        self, folder: str | os.PathLike[str], specs: Sequence[MemberSpec], chunks: Iterator[Chunk]
    ) -> None:
        self._folder = Path(folder)
        try:
            (self._folder / "runs").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--candidates_dir {folder}: {error.strerror}.") from error
        self._members = [{"name": spec.name, "key": _member_key(spec)} for spec in specs]
        self._chunks = [
            {"key": _digest(dataclasses.astuple(chunk)), "lines": len(chunk.sources)} for chunk in chunks
        ]

    def __contains__(self, task: tuple[int, int]) -> bool:
        path = self._path(task)
        if not path.exists():
            return False
        if _verified_lines(path) is None:
            log.warning("%s is damaged, and will be decoded again.", path)
            return False
        return True

    def __getitem__(self, task: tuple[int, int]) -> Candidates:
        return _read_chunk(self._path(task), self._members[task[0]]["name"])

    def __setitem__(self, task: tuple[int, int], candidates: Candidates) -> None:
        rows = ([{name: getattr(each, name) for name in _FIELDS} for each in line] for line in candidates)
        body = "".join(json.dumps(row) + "\n" for row in rows).encode()
        path = self._path(task)
        header = {"version": FORMAT_VERSION, "lines": len(candidates), "sha256": _checksum(path, body)}
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_bytes(path) as file:
            file.write(json.dumps(header).encode() + b"\n" + body)

    def record_run(self, missing: set[tuple[int, int]]) -> None:
        """Lists the finished run's members and chunks, for `select` and `compare`."""
        run = {"version": FORMAT_VERSION, "members": self._members, "chunks": self._chunks}
        with atomic_bytes(self._folder / "runs" / f"{_digest(run)}.json") as file:
            file.write(json.dumps({**run, "missing": sorted(missing)}, indent=1).encode() + b"\n")

    def _path(self, task: tuple[int, int]) -> Path:
        return _chunk_path(self._folder, self._members[task[0]], self._chunks[task[1]])


def is_saved_run(path: str | os.PathLike[str]) -> bool:
    """Whether this is a `--candidates_dir` folder, or one of the run files in it."""
    path = Path(path)
    return (path / "runs").is_dir() or (path.suffix == ".json" and path.absolute().parent.name == "runs")


def read_saved_run(path: str | os.PathLike[str]) -> Iterator[Candidates]:
    """A run's candidates, chunk by chunk. A folder stands for the run that finished last in it."""
    path = Path(path).absolute()
    if path.is_dir():
        runs = sorted(path.glob("runs/*.json"), key=lambda run: run.stat().st_mtime_ns)
        if not runs:
            raise InputError(f"{path}: no run has finished here. Run the same onmt_translate command again.")
        path = runs[-1]
        if len(runs) > 1:
            log.info(
                "reading %s, the last of %d runs; name another run's file to read that.", path, len(runs)
            )
    try:
        run = json.loads(path.read_bytes())
        if run["version"] > FORMAT_VERSION:
            raise InputError(f"{path}: has format version {run['version']}; upgrade onmt_postens to read it.")
        missing = {tuple(task) for task in run["missing"]}
        files = [
            [
                (_chunk_path(path.parents[1], member, chunk), member["name"])
                for member_number, member in enumerate(run["members"])
                if (member_number, chunk_number) not in missing
            ]
            for chunk_number, chunk in enumerate(run["chunks"])
        ]
    except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: is damaged. Run the same onmt_translate command again.") from error
    for members in files:
        yield side_by_side([_read_chunk(*member) for member in members])


def side_by_side(members: Sequence[Candidates]) -> Candidates:
    """Each line's candidates from all members, in the members' order."""
    return [[candidate for own in line for candidate in own] for line in zip(*members, strict=True)]


def _chunk_path(folder: Path, member: dict[str, Any], chunk: dict[str, Any]) -> Path:
    return folder / "members" / member["key"] / f"{chunk['key']}.jsonl"


def _read_chunk(path: Path, member: str) -> Candidates:
    lines = _verified_lines(path)
    if lines is None:
        raise InputError(f"{path}: is missing or damaged. Run the same onmt_translate command again.")
    return [
        [Candidate(member=member, rank=rank, **fields) for rank, fields in enumerate(json.loads(line))]
        for line in lines
    ]


def _verified_lines(path: Path) -> list[bytes] | None:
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


def _member_key(spec: MemberSpec) -> str:
    settings = dataclasses.asdict(spec.settings)
    if not spec.settings.samples:
        settings = {name: value for name, value in settings.items() if name not in _NEUTRAL_SETTINGS}
    settings["host_options"] = {
        name: _file_digest(value) if names_a_file(name, value) and os.path.isfile(value) else value
        for name, value in settings["host_options"].items()
    }
    weights = [
        [_file_digest(file) for file in (path, *open_checkpoint(path).shards)] for path in spec.checkpoints
    ]
    return _digest(
        [FORMAT_VERSION, _DECODER_REVISION, weights, settings, spec.runtime_ensemble, spec.random_stream]
    )


def _file_digest(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
