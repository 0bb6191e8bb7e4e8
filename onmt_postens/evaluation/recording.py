"""A report travels without the terminal's output, so it carries the warnings too."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """The list is filled when the block ends."""
    recorder = BufferingHandler(capacity=sys.maxsize)
    recorder.setLevel(logging.WARNING)
    package_log = logging.getLogger("onmt_postens")
    # Python prints warnings by itself only while there is no handler.
    handlers = list(filter(None, [recorder, None if package_log.hasHandlers() else logging.lastResort]))
    for handler in handlers:
        package_log.addHandler(handler)
    warnings: list[str] = []
    try:
        yield warnings
    finally:
        for handler in handlers:
            package_log.removeHandler(handler)
    warnings += dict.fromkeys(record.getMessage() for record in recorder.buffer)
