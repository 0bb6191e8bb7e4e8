"""Open a file, a pipe or standard input as bytes, unpacked if it is compressed."""

import contextlib
import os
import re
import stat
import sys
from collections.abc import Generator, Sequence
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.files.escapes import printable

FilePath = str | os.PathLike[str]

#: The suffixes of compression, which are also xopen's names for the formats.
PACKED_SUFFIX = re.compile(r"\.(gz|bz2|xz|zst)$", re.IGNORECASE)
# xopen would trust a file's name over its content, and take a text that begins with BZh for bzip2.
_PACKED_START = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh[1-9](1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\x00)|(?P<zst>\x28\xb5\x2f\xfd)"
)
_FOREIGN = {
    b"version https://git-lfs.github.com/spec/": "a Git LFS pointer, not the file itself; run `git lfs pull`",
    b"PK\x03\x04": "a zip archive (as checkpoints and spreadsheets are too); give the text or vectors inside",
}
_HEAD_BYTES = 64


def display_name(path: FilePath) -> str:
    """What messages call the file."""
    return "standard input" if path == "-" else printable(os.fspath(path))


def suffix(path: FilePath) -> str:
    """The end of the name, in lower case and without any suffix of compression: "tsv" for a.TSV.gz."""
    unpacked = PACKED_SUFFIX.sub("", os.fspath(path).lower())
    return os.path.splitext(unpacked)[1][1:]


def file_identity(path: FilePath) -> tuple[int, int] | None:
    """What all names of one regular file share."""
    if not is_regular(path):
        return None
    status = os.stat(path)
    return status.st_dev, status.st_ino


def is_regular(path: FilePath) -> bool:
    """False for a pipe, on which a read may wait."""
    return path != "-" and os.path.isfile(path)


def read_chunks(path: FilePath, size: int = 1 << 15) -> Generator[bytes, None, None]:
    """The unpacked content in non-empty pieces; "-" is standard input. A pipe's come as they arrive."""
    name = display_name(path)
    try:
        with contextlib.ExitStack() as stack:
            stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            if packed := _PACKED_START.match(stream.peek(_HEAD_BYTES)):
                stream = stack.enter_context(open_packed(stream, "rb", packed.lastgroup))
            head = _head(stream, size)
            refuse_foreign(head, name)
            while head:
                yield head
                head = stream.read1(size)
    except InputError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise unreadable(name, error) from None


def open_packed(stream: Any, mode: Any, packing: Any) -> Any:
    """Closing the result leaves `stream` open."""
    from xopen import xopen  # Plain files need not wait for the import.

    return xopen(stream, mode, format=packing, threads=0, compresslevel=6 if packing == "gz" else None)


def refuse_missing(paths: Sequence[FilePath]) -> None:
    """Name a mistyped path before any slow work begins. Nothing is opened, so pipes keep their content."""
    if sum(path == "-" for path in paths) > 1:
        raise InputError("standard input (-) is given twice, but can be read only once")
    for path in paths:
        try:
            if path != "-" and stat.S_ISDIR(os.stat(path).st_mode):
                raise InputError(f"{display_name(path)} is a folder; name the files in it")
        except OSError as error:
            raise unreadable(display_name(path), error) from None


def is_packed(path: FilePath) -> bool:
    """Whether a regular file is compressed in a way that `read_chunks` undoes."""
    with open(path, "rb") as file:
        return bool(_PACKED_START.match(file.read(_HEAD_BYTES)))


def refuse_foreign(head: bytes, name: str) -> None:
    """Name the kinds of file that people give by mistake."""
    for magic, what in _FOREIGN.items():
        if head.removeprefix(b"\xef\xbb\xbf").startswith(magic):
            raise InputError(f"{name} is {what}")


def unreadable(name: str, error: Exception) -> InputError:
    """The message for a failure of the system or of a decompressor."""
    if isinstance(error, OSError) and error.errno is not None:
        return InputError(f"cannot read {name}: {error.strerror}")
    return InputError(f"{name}: the compressed data is cut off or damaged ({error}); copy the file again")


def _head(stream: Any, size: int) -> bytes:
    """Enough to tell the format by, without waiting on a pipe that has sent one short line."""
    head = b""
    while len(head) < _HEAD_BYTES and b"\n" not in head and (more := stream.read1(size)):
        head += more
    return head
