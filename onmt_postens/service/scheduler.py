"""Shares a route's work between small and large requests.

A request is cut into slices, and each queues when the one before it is answered. So requests take turns, and
one that is cancelled leaves at most a slice of work behind. The sizes below are in the unit of `costs`.
"""

import math
import time
from collections.abc import Sequence
from typing import Any

from onmt_postens.errors import InputError, blames_the_lines
from onmt_postens.runtime.failures import public_summary, summarised
from onmt_postens.selection.batch import LineError
from onmt_postens.service.batcher import Batcher
from onmt_postens.service.side_by_side import SideBySide

#: A slice where nobody waits for it: larger ones would gain little speed.
_FULL_SLICE = 16.0
#: A slice that takes turns with small requests, which are those that fit in one.
_SMALL_SLICE = 0.5
#: After so long without a small request, no other is expected.
_QUIET_SECONDS = 10.0


class QueueFull(Exception):
    """As many requests wait as may."""


class Scheduler:
    """Unless `may_slice`, each request is one call."""

    def __init__(self, batcher: Batcher | SideBySide, most_waiting: int, may_slice: bool = True) -> None:
        self.batcher = batcher
        self._most_waiting, self._may_slice = most_waiting, may_slice
        self._last_small = -math.inf

    async def answer(self, lines: Sequence[Any], costs: Sequence[float]) -> list[Any]:
        """One result for each line."""
        if self.batcher.waiting >= self._most_waiting:
            raise QueueFull
        if sum(costs) <= _SMALL_SLICE and isinstance(self.batcher, Batcher):  # Else it waits for no other.
            self._last_small = time.monotonic()
        results: list[Any] = []
        while (start := len(results)) < len(lines):
            stop = _slice_end(costs, start, self._slice_cost())
            try:
                results += await self.batcher.submit(lines[start:stop], sum(costs[start:stop]))
            except LineError as error:
                raise type(error)(start + error.index, error.problem) from error.__cause__
            except InputError as error:
                if start and blames_the_lines(error):
                    place = f"counting from line {start + 1} of the request"
                    summary = (own := public_summary(error)) and f"{place}, {own}"
                    raise summarised(InputError(f"{place}, {error}"), summary) from error
                raise
        return results

    def _slice_cost(self) -> float:
        if not self._may_slice:
            return math.inf
        return _SMALL_SLICE if time.monotonic() - self._last_small < _QUIET_SECONDS else _FULL_SLICE


def _slice_end(costs: Sequence[float], start: int, most_cost: float) -> int:
    """A slice has at least one line."""
    stop, cost = start + 1, costs[start]
    while stop < len(costs) and (cost := cost + costs[stop]) <= most_cost:
        stop += 1
    return stop
