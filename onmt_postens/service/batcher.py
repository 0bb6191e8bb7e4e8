"""Joins the requests that wait into one call, since a model decodes many lines far faster than one by one."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from onmt_postens.errors import blames_the_lines

_Request = tuple[Sequence[Any], "asyncio.Future[list[Any]]"]


class QueueFull(Exception):
    """As many requests wait as may."""


class Batcher:
    """`work` gives one result for each item, and runs in a thread, one call at a time.

    Nothing waits for company: a batch is whatever arrived during the call before it.
    """

    def __init__(self, work: Callable[[list[Any]], list[Any]], most_items: int, most_waiting: int) -> None:
        self._work, self._most_items, self._most_waiting = work, most_items, most_waiting
        self._waiting: deque[_Request] = deque()
        self._runner: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    async def submit(self, items: Sequence[Any]) -> list[Any]:
        if self.waiting >= self._most_waiting:
            raise QueueFull
        answer: asyncio.Future[list[Any]] = asyncio.get_running_loop().create_future()
        self._waiting.append((items, answer))
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._drain())
        return await answer

    async def _drain(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft()]
            size = len(batch[0][0])
            while self._waiting and (size := size + len(self._waiting[0][0])) <= self._most_items:
                batch.append(self._waiting.popleft())
            await self._answer(batch)

    async def _answer(self, batch: list[_Request]) -> None:
        try:
            results = iter(await asyncio.to_thread(self._work, [item for own, _ in batch for item in own]))
        except Exception as error:
            for request in batch:
                if blames_the_lines(error) and len(batch) > 1:
                    await self._answer([request])  # one request's bad line must not fail the others
                elif not request[1].done():
                    request[1].set_exception(error)
        else:
            for items, answer in batch:
                own = [next(results) for _ in items]
                if not answer.done():
                    answer.set_result(own)
