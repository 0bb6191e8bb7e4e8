"""Sends a process's own output elsewhere for a while."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def redirected(descriptor: int, target: int) -> Iterator[None]:
    """By descriptor, so that what compiled code and child processes print goes there too."""
    _flush()
    original = os.dup(descriptor)
    os.dup2(target, descriptor)
    try:
        yield
    finally:
        _flush()
        os.dup2(original, descriptor)
        os.close(original)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
