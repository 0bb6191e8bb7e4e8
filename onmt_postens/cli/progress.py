"""What a long command says on standard error while it works, and when it is interrupted."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from typing import Any

from onmt_postens.pace import Pace
from onmt_postens.runtime.call import RunProgress

_TICK_SECONDS = 1

log = logging.getLogger(__name__)


@contextmanager
def decoding_progress() -> Iterator[RunProgress]:
    """A bar on a terminal, and elsewhere a line now and then. Both begin with the first call."""
    with closing(_Display()) as display:
        yield display.show


@contextmanager
def resumable(kept: str | None) -> Iterator[None]:
    """`kept` is what outlasts an interruption, if anything does."""
    try:
        yield
    except KeyboardInterrupt:
        if kept:
            log.info("run the same command again to resume: %s are kept", kept)
        raise


class _Display:
    """A thread keeps it alive, since a slow member may take minutes to load, or over one batch."""

    def __init__(self) -> None:
        self._done = self._total = 0
        self._bar: Any = None
        self._closed = threading.Event()
        self._ticker: threading.Thread | None = None

    def show(self, done: int, total: int) -> None:
        self._done, self._total = done, total
        if self._ticker is None:
            if sys.stderr.isatty():
                from tqdm import tqdm

                self._bar = tqdm(total=total, unit="line", dynamic_ncols=True, smoothing=0)
            self._ticker = threading.Thread(target=self._tick, daemon=True)
            self._ticker.start()
        if self._bar is not None:
            self._bar.update(done - self._bar.n)

    def close(self) -> None:
        self._closed.set()
        if self._ticker and self._ticker.is_alive():
            self._ticker.join()
        if self._bar is not None:
            self._bar.close()

    def _tick(self) -> None:
        pace = Pace()
        while not self._closed.wait(_TICK_SECONDS):
            if self._bar is not None:
                self._bar.refresh()
            elif self._total and pace.is_due():
                done, total = self._done, self._total
                log.info(
                    "decoded %s of %s lines (all members') in %s%s",
                    *(f"{done:,}", f"{total:,}", timedelta(seconds=int(pace.seconds))),
                    pace.time_left(done, total),
                )
