"""Which existing file an output may replace: an earlier output of its own kind, and nothing else.

The slip to catch is a flag left without its name, as in `select --details systems/*.txt`.
"""

import contextlib
import enum
import fnmatch
import glob
import itertools
import os
import re
from collections.abc import Mapping, Sequence

from onmt_postens.errors import InputError
from onmt_postens.files.streams import FilePath, display_name, is_regular, read_chunks, suffix

_HEAD_BYTES = 1 << 16


class Kind(enum.Enum):
    """Each value is what a message calls it."""

    TEXT = "texts"
    WINNERS = "selected records"
    DETAILS = "details"
    LINE_SCORES = "scores by line"
    TABLE = "a table of scores"
    REPORT = "a report"
    SELECTOR = "a selector"
    WEIGHTS = "weights"
    CHECKPOINT = "a checkpoint"
    LOG = "a log"
    CONFIG = "a config"
    CODE = "code"
    BINARY = "binary data"


#: How a file of each kind begins. The first that fits counts, and the rest are texts.
_BEGINNINGS = {
    Kind.BINARY: rb"(?s).*\x00\x00\x00",
    Kind.DETAILS: rb'\{"version": \d+, "line": ',
    Kind.SELECTOR: rb'(?s)\{\s*"version"(?=.*"members":)(?=.*"needs":)',
    Kind.WEIGHTS: rb'(?s)\{\s*("(version|method)".*)?"weights":\s*\{',
    Kind.REPORT: rb"(?s)<!doctype html>.*<title>Post-ensemble report</title>",
    Kind.LINE_SCORES: rb"file\tline\t",
    Kind.TABLE: rb"(\| )?(File[ |]+ROUGE-1|Name[ |][^\n]* 95%[ |]+p) |file\trouge1|name\tkind\t"
    rb"|% From onmt_postens\."
    rb'|\[\s*\{\s*"file": .*\s*"rouge1|\{\s*"version": \d+,\s*"rows":',
    Kind.WINNERS: rb'(\[\n)?[^\n]*"member"[^\n]*"agreement"',
    Kind.LOG: rb"\[\d{4}-\d\d-\d\d [\d:,]+ [A-Z]+\] ",
}
_SUFFIXES = {
    Kind.DETAILS: "jsonl",
    Kind.SELECTOR: "json",
    Kind.WEIGHTS: "json",
    Kind.REPORT: "html",
    Kind.LOG: "log",
}
#: These hold what no output of texts does, however they begin.
_NAMED_KINDS = {"yaml": Kind.CONFIG, "yml": Kind.CONFIG, "py": Kind.CODE, "sh": Kind.CODE}


def winners_kind(output_format: str) -> Kind:
    return Kind.TEXT if output_format == "text" else Kind.WINNERS


def refuse_replacing(
    outputs: Mapping[str, tuple[FilePath | None, Kind]], argv: Sequence[str] = (), files: Sequence[str] = ()
) -> None:
    """`outputs` are by flag. `files` are the positional arguments in `argv`, if the command has any."""
    for flag, (path, kind) in outputs.items():
        if not path or not (found := _kind_of(path)):
            continue
        name = display_name(path)
        if not (found is kind or _is_kept_for(path, kind)):
            raise InputError(
                f"{flag} would write {kind.value} to {name}, which holds {found.value}; "
                "name another file for it, or delete that one first"
            )
        stands_first = bool(files) and (os.fspath(path), files[0]) in itertools.pairwise(argv)
        if stands_first and _is_one_of(os.fspath(path), found, files):
            raise InputError(
                f"{flag} would replace {name}, which looks like the first of the files after it; "
                f"name another file for it, or write {flag}={name} if that one is meant"
            )


def _is_kept_for(path: FilePath, kind: Kind) -> bool:
    """Whether texts are a config, or only what a shell's redirection left under the kind's own suffix."""
    if _kind_of(path) is not Kind.TEXT:
        return False
    if kind is Kind.CONFIG:  # Not among `_BEGINNINGS`, since winners may begin so too.
        return bool(re.match(rb"(#.*\n|---|\s)*([a-z_-]+:\s|\{\}\s*$)", _head(path)))
    if suffix(path) != _SUFFIXES.get(kind):
        return False
    return kind is Kind.LOG or not re.match(rb'\W*[{\["<]|\xff\xfe|\xfe\xff', _head(path))


def _head(path: FilePath) -> bytes:
    with contextlib.closing(read_chunks(path, _HEAD_BYTES)) as chunks:
        return next(chunks, b"")


def _kind_of(path: FilePath) -> Kind | None:
    """None if nothing could be lost: no file, an empty one, a device, or what the shell has opened."""
    if not is_regular(path) or re.match("/dev/(std|fd/)|/proc/self/fd/", os.fspath(path)):
        return None
    try:
        with open(path, "rb") as file:
            if file.read(4).startswith((b"PK\x03\x04", b"\x80\x02")):  # torch's two formats.
                return Kind.CHECKPOINT
        head = _head(path)
    except (OSError, InputError):
        return Kind.BINARY
    if not head.strip():
        return None
    by_name = _NAMED_KINDS.get(suffix(path), Kind.TEXT)
    return next((kind for kind, beginning in _BEGINNINGS.items() if re.match(beginning, head)), by_name)


def _is_one_of(path: str, kind: Kind, files: Sequence[str]) -> bool:
    """Whether a pattern would have put `path` before `files`."""
    if _kind_of(files[0]) is not kind or not _sorts_first(path, files):
        return False
    every = [path, *files]
    return fnmatch.fnmatchcase(path, _pattern(files)) or sorted(glob.glob(_pattern(every))) == sorted(every)


def _sorts_first(path: str, files: Sequence[str]) -> bool:
    """By bytes, or as a shell sorts in most locales."""
    return any(key(path) <= key(files[0]) for key in (str, lambda name: re.sub(r"[\W_]", "", name.lower())))


def _pattern(paths: Sequence[str]) -> str:
    """The narrowest with one star that matches them all."""
    start = os.path.commonprefix(paths)
    end = os.path.commonprefix([path[len(start) :][::-1] for path in paths])[::-1]
    return f"{glob.escape(start)}*{glob.escape(end)}"
