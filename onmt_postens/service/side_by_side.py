"""Gives each request a call of its own: endpoints gain nothing from a batch, and it waits for its slowest."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from onmt_postens.service.batcher import Work


class SideBySide:
    """A `Batcher` in all but the batches. `work` runs in up to `most_calls` threads at once."""

    def __init__(self, work: Work, most_calls: int) -> None:
        self._work = work
        self._threads = ThreadPoolExecutor(most_calls)
        self._calls: set[Future[list[Any]]] = set()

    @property
    def waiting(self) -> int:
        """A call counts until it returns, even if its client has gone."""
        return len(self._calls)

    @property
    def is_working(self) -> bool:
        return bool(self._calls)

    async def submit(self, items: Sequence[Any], cost: float) -> list[Any]:
        call = self._threads.submit(self._work, list(items))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        return await asyncio.wrap_future(call)
