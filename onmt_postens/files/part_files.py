"""The hidden file in which an output grows. Its writer holds a lock, so one without a lock is abandoned."""

import contextlib
import glob
import os
import sys
import zlib
from collections.abc import Iterator
from typing import BinaryIO

_RANDOM_BYTES = 6
_NAME_CHARACTERS = 40


@contextlib.contextmanager
def part_file(target: str) -> Iterator[tuple[str, BinaryIO]]:
    """A new file beside `target`, and its stream. It is removed at the end, unless it has been renamed.

    Those that killed runs left for the same target are removed first.
    """
    prefix = _prefix(target)
    _remove_abandoned(prefix)
    while True:
        path = f"{prefix}{os.urandom(_RANDOM_BYTES).hex()}.part"
        with contextlib.ExitStack() as stack:
            stack.callback(_remove, path)
            stream = open(path, "xb")  # noqa: SIM115
            stack.callback(stream.close)
            if _lock(stream.fileno(), wait=True):
                # The lock must last from the stream's closing to the renaming too.
                stack.callback(os.close, os.dup(stream.fileno()))
            # Before it was locked, another run may have taken it for abandoned.
            if os.path.exists(path):
                yield path, stream
                return


def _prefix(target: str) -> str:
    folder, name = os.path.split(target)
    if len(name) > _NAME_CHARACTERS:
        name = f"{name[:_NAME_CHARACTERS]}{zlib.crc32(os.fsencode(name)):08x}"
    return os.path.join(folder, f".{name}.")


def _remove_abandoned(prefix: str) -> None:
    for path in glob.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 2 * _RANDOM_BYTES}.part"):
        if os.path.isfile(path):
            # NFS locks only files that are open for writing.
            with contextlib.suppress(OSError), open(path, "r+b") as file:
                if _lock(file.fileno(), wait=False):
                    os.unlink(path)


def _lock(descriptor: int, *, wait: bool) -> bool:
    """False if another holds the lock, or the disk has none. The system frees it when its holder dies."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
