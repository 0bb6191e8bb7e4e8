"""Joins the requests that wait into one call, since a model decodes many lines far faster than one by one."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from onmt_postens.errors import blames_the_lines

#: Gives one result for each item.
Work = Callable[[list[Any]], list[Any]]
#: After a call, the next waits for its clients to return for this share of its time, and at most so long.
_LINGER_SHARE, _MOST_LINGER_SECONDS = 0.2, 0.05


class _Request(NamedTuple):
    items: Sequence[Any]
    cost: float
    answer: "asyncio.Future[list[Any]]"


class Batcher:
    """`work` runs in a thread, one call at a time, on requests that together cost at most `most_cost`.

    A batch is whatever arrived during the call before it, and a moment after: the clients that were just
    answered often ask again at once, and would otherwise wait through a whole call.
    """

    def __init__(self, work: Work, most_cost: float = 0) -> None:
        self._work, self._most_cost = work, most_cost
        self._waiting: list[_Request] = []
        self._runner: asyncio.Task[None] | None = None
        # Not the loop's own executor, whose threads the loop would wait for when it stops.
        self._thread = ThreadPoolExecutor(1)
        #: How many requests were there when the last call ended, and until when as many are waited for.
        self._expected, self._linger_until = 0, 0.0
        self._arrived = asyncio.Event()
        #: Whether a call has started and not returned.
        self.is_working = False

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    async def submit(self, items: Sequence[Any], cost: float) -> list[Any]:
        """If the caller is cancelled before the items' turn, they are dropped."""
        request = _Request(items, cost, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._arrived.set()
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._drain())
        try:
            return await request.answer
        except asyncio.CancelledError:
            self._waiting = [other for other in self._waiting if other is not request]
            raise

    async def _drain(self) -> None:
        while self._waiting:
            if self._expects_more():
                self._arrived.clear()
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._arrived.wait(), self._linger_until - time.monotonic())
                continue
            batch = [self._waiting.pop(0)]
            cost = batch[0].cost
            while self._waiting and (cost := cost + self._waiting[0].cost) <= self._most_cost:
                batch.append(self._waiting.pop(0))
            started = time.monotonic()
            await self._answer(batch)
            ended = time.monotonic()
            self._expected = len(batch) + len(self._waiting)
            self._linger_until = ended + min(_LINGER_SHARE * (ended - started), _MOST_LINGER_SECONDS)

    def _expects_more(self) -> bool:
        has_room = sum(request.cost for request in self._waiting) < self._most_cost
        return has_room and len(self._waiting) < self._expected and time.monotonic() < self._linger_until

    async def _answer(self, batch: list[_Request]) -> None:
        if all(request.answer.done() for request in batch):
            return
        items = [item for request in batch for item in request.items]
        try:
            results = iter(await asyncio.wrap_future(self._thread.submit(self._call, items)))
        except Exception as error:
            for request in batch:
                if blames_the_lines(error) and len(batch) > 1:
                    await self._answer([request])  # one request's bad line must not fail the others
                elif not request.answer.done():
                    request.answer.set_exception(error)
        else:
            for request in batch:
                own = [next(results) for _ in request.items]
                if not request.answer.done():
                    request.answer.set_result(own)

    def _call(self, items: list[Any]) -> list[Any]:
        self.is_working = True
        try:
            return self._work(items)
        finally:
            self.is_working = False
