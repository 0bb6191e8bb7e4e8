"""Write a file so that an earlier one survives any failure."""

import contextlib
import errno
import io
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, TextIO

from onmt_postens.errors import InputError
from onmt_postens.files.escapes import TerminalText
from onmt_postens.files.part_files import part_file
from onmt_postens.files.streams import PACKED_SUFFIX, FilePath, open_packed

_STANDARD_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}


class _NamedWriter(io.BufferedWriter):
    """Its errors name it, since a command may have several outputs open."""

    def __init__(self, stream: Any, name: str) -> None:
        super().__init__(stream.raw)
        self._stream = stream  # It would close the file if it were collected.
        self._name = "standard output" if name == "-" else name

    def write(self, data: Any) -> int:
        with self._naming_errors():
            return super().write(data)

    def flush(self) -> None:
        with self._naming_errors():
            super().flush()

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            error.filename = self._name
            raise


def write_text_file(path: FilePath, lines: Iterable[str]) -> None:
    with atomic_text(path) as stream:
        stream.writelines(f"{line}\n" for line in lines)


def atomic_copy(source: FilePath, destination: FilePath) -> None:
    with open(source, "rb") as original, atomic_bytes(destination) as copy:
        shutil.copyfileobj(original, copy)


@contextlib.contextmanager
def atomic_text(path: FilePath) -> Iterator[TextIO]:
    """`atomic_bytes` for UTF-8 text with LF line ends, compressed if its name says so."""
    packing = PACKED_SUFFIX.search(os.fspath(path))
    with contextlib.ExitStack() as stack:
        packed = stream = stack.enter_context(atomic_bytes(path))
        if packing:
            packed = stack.enter_context(open_packed(stream, "wb", packing[1].lower()))
        text = (TerminalText if stream.isatty() else io.TextIOWrapper)(packed, encoding="utf-8", newline="\n")
        yield text
        if not text.closed:
            text.detach()


@contextlib.contextmanager
def atomic_bytes(path: FilePath) -> Iterator[BinaryIO]:
    """A stream whose content replaces `path` when the block ends without an exception.

    A bad destination is an InputError on entry. An existing file keeps its mode, and a symbolic link
    is written through. Devices, pipes and "-" (standard output) are written directly.
    """
    name = os.fspath(path)
    temporary = None
    with contextlib.ExitStack() as stack:
        try:
            stream = _open_directly(name)
            if stream is None:
                target = os.path.realpath(name)
                temporary, stream = stack.enter_context(part_file(target))
                with contextlib.suppress(OSError):  # There is no earlier file, or the disk has no modes.
                    os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
        except OSError as error:
            reason = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror
            raise InputError(f"cannot write {name or 'a file with an empty name'}: {reason}") from None
        stream = _NamedWriter(stream, name)
        try:
            yield stream
            if temporary and not stream.closed:
                stream.flush()
                os.fsync(stream.fileno())
            stream.close()
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and error.filename is None:
                error.filename = name
            raise
        finally:
            with contextlib.suppress(OSError):  # A second failure must not hide the first.
                stream.close()
        if temporary:
            os.replace(temporary, target)


def refuse_overwrite(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath | None]) -> None:
    """Raise InputError if an output is the same file as an input or as another output. None is skipped."""
    taken = {_identity(path, 0): f"the input {os.fspath(path)}" for path in inputs if path is not None}
    for path in outputs:
        if path is None or (identity := _identity(path, 1)) is None:
            continue
        if identity in taken:
            raise InputError(
                f"writing {os.fspath(path)} would overwrite {taken[identity]}; choose another name"
            )
        taken[identity] = f"the other output {os.fspath(path)}"


def _identity(path: FilePath, descriptor_of_dash: int) -> object:
    """What all names of one regular file share; None for devices and pipes, which lose nothing."""
    try:
        status = os.fstat(descriptor_of_dash) if path == "-" else os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _open_directly(name: str) -> BinaryIO | None:
    """The stream of a destination that cannot be replaced; None for a regular or new file."""
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name)
    descriptor = int(numbered[1]) if numbered else _STANDARD_STREAMS.get(name)
    if descriptor is not None:
        # Opening it anew would empty a file that the shell has opened with >>.
        sys.stdout.flush()
        return os.fdopen(os.dup(descriptor), "wb")
    if not os.path.basename(name):
        raise OSError(errno.EISDIR, "a file's name is needed, not a folder's")
    try:
        mode = os.stat(name).st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        return open(name, "wb")
    if not os.access(name, os.W_OK):
        raise OSError(errno.EACCES, "the file is read-only")
    return None
