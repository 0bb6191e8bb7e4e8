"""Shares a route's work between small and large requests.

A request is cut into slices, and each queues when the one before it is answered. So requests take turns, and
one that is cancelled leaves at most a slice of work behind. The sizes below are in the unit of `costs`.
"""

import logging
import math
import time
from collections.abc import Sequence
from typing import Any

from onmt_postens.errors import InputError, blames_the_lines
from onmt_postens.runtime.failures import public_summary, summarised
from onmt_postens.selection.batch import LineError
from onmt_postens.service.background import BackgroundCopy, NoCopy
from onmt_postens.service.batcher import Batcher

#: A request is large if it costs more than this, or one of its lines more than 1.
_LARGE = 4.0
#: A slice where nobody waits for it: larger ones would gain little speed.
_FULL_SLICE = 16.0
#: A slice that takes turns with small requests, which are those that fit in one.
_SMALL_SLICE = 0.5
#: After so long without a small request, no other is expected.
_QUIET_SECONDS = 10.0

log = logging.getLogger(__name__)


class QueueFull(Exception):
    """As many requests wait as may."""


class Scheduler:
    """Large requests go to the copy, if there is one. Unless `may_slice`, each request is one call."""

    def __init__(
        self, foreground: Batcher, copy: BackgroundCopy | None, most_waiting: int, may_slice: bool = True
    ) -> None:
        self._foreground, self._copy = foreground, copy
        self._background = Batcher(copy) if copy else None
        self._batchers = list(filter(None, [self._foreground, self._background]))
        self._most_waiting, self._may_slice = most_waiting, may_slice
        self._last_small = -math.inf

    @property
    def waiting(self) -> int:
        return sum(batcher.waiting for batcher in self._batchers)

    @property
    def is_working(self) -> bool:
        return any(batcher.is_working for batcher in self._batchers)

    async def answer(self, lines: Sequence[Any], costs: Sequence[float]) -> list[Any]:
        """One result for each line."""
        is_large = sum(costs) > _LARGE or max(costs, default=0) > 1
        # Large requests have a queue of their own, so that they cannot shut out small ones.
        if self._batcher(is_large).waiting >= self._most_waiting:
            raise QueueFull
        if sum(costs) <= _SMALL_SLICE:
            self._last_small = time.monotonic()
        results: list[Any] = []
        while (start := len(results)) < len(lines):
            batcher = self._batcher(is_large)
            stop = _slice_end(costs, start, self._slice_cost(batcher))
            try:
                results += await batcher.submit(lines[start:stop], sum(costs[start:stop]))
            except NoCopy as error:
                self._give_up_copy(error)
            except LineError as error:
                raise type(error)(start + error.index, error.problem) from error.__cause__
            except InputError as error:
                if start and blames_the_lines(error):
                    place = f"counting from line {start + 1} of the request"
                    summary = (own := public_summary(error)) and f"{place}, {own}"
                    raise summarised(InputError(f"{place}, {error}"), summary) from error
                raise
        return results

    def _batcher(self, is_large: bool) -> Batcher:
        return self._background if is_large and self._background else self._foreground

    def _slice_cost(self, batcher: Batcher) -> float:
        if not self._may_slice:
            return math.inf
        expects_small = batcher is self._foreground and time.monotonic() - self._last_small < _QUIET_SECONDS
        return _SMALL_SLICE if expects_small else _FULL_SLICE

    def _give_up_copy(self, reason: NoCopy) -> None:
        if self._copy and self._background:
            log.warning(
                "cannot load a second copy of the ensemble: %s.\n"
                "Large requests will take turns with small ones, as with --single_copy.",
                reason,
            )
            self._background = None
            self._copy.close()


def _slice_end(costs: Sequence[float], start: int, most_cost: float) -> int:
    """A slice has at least one line."""
    stop, cost = start + 1, costs[start]
    while stop < len(costs) and (cost := cost + costs[stop]) <= most_cost:
        stop += 1
    return stop
