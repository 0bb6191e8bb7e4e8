"""Keeps clients that stall from using up the server's connections.

uvicorn times out only the silence after a reply. Its `limit_concurrency` still accepts every connection, and
then refuses /health too.
"""

import asyncio
import resource
from contextlib import suppress
from typing import Any

import psutil
from uvicorn.protocols.http.h11_impl import H11Protocol

from onmt_postens.service.refusals import Refused

#: asyncio accepts this many connections in a turn of its loop, and takes four turns to close one too many.
ACCEPTED_AT_ONCE = 8
#: For those, and for temporary files, workers' pipes and modules that are imported late.
_SPARE_DESCRIPTORS = 4 * ACCEPTED_AT_ONCE + 32
#: A client that sends or reads fewer bytes a second has stalled.
_LEAST_RATE = 1000
_CHECK_SECONDS = 0.5


def allow_many_sockets() -> None:
    """For requests that each hold some to every endpoint: the usual limit of 1,024 files is soon reached."""
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):  # macOS reports more than it gives.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual, most), most))


def connection_limit(wanted: int, members: int) -> int:
    """As many as the limit on open files leaves room for. Each member may need a socket too."""
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptors == resource.RLIM_INFINITY:
        return wanted
    free = descriptors - psutil.Process().num_fds() - members - _SPARE_DESCRIPTORS
    return max(ACCEPTED_AT_ONCE, min(wanted, free))


class Connection(H11Protocol):
    """It is closed if its client stalls, or to make room if it is the nearest to that."""

    def __init__(self, *arguments: Any, most_connections: int, stall_seconds: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._most_connections, self._stall_seconds = most_connections, stall_seconds
        self._stalls_at = self.loop.time() + stall_seconds
        self._unsent = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(_CHECK_SECONDS, self._check)
        if len(self.connections) > self._most_connections:
            idle = [each for each in self.connections if isinstance(each, Connection) and each._awaits_client]
            min(idle, key=lambda each: each._stalls_at)._drop(503, "the server has too many connections")

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._credit(len(data))
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._stalls_at = self.loop.time() + self._stall_seconds
        super().on_response_complete()

    @property
    def _awaits_client(self) -> bool:
        cycle = self.cycle
        return cycle is None or cycle.more_body or cycle.response_complete or self.flow.write_paused

    def _credit(self, size: int) -> None:
        """Bytes buy time, so that a slow line gets through and a drip does not."""
        self._stalls_at = min(self._stalls_at + size / _LEAST_RATE, self.loop.time() + self._stall_seconds)

    def _check(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        self._credit(max(0, self._unsent - unsent))
        self._unsent = unsent
        if not self._awaits_client:
            self._stalls_at = self.loop.time() + self._stall_seconds
        if self.loop.time() > self._stalls_at:
            self._drop(408, f"the request stalled for {self._stall_seconds:g} s; see --client_timeout")
        else:
            self._timer = self.loop.call_later(_CHECK_SECONDS, self._check)

    def _drop(self, status: int, reason: str) -> None:
        # After an earlier reply, a client would take this for the answer to its next request.
        if self.cycle is None or not self.cycle.response_started:
            body = Refused(status, reason).response(self.cycle.scope["path"] if self.cycle else "").body
            head = f"HTTP/1.1 {status} \r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n"
            self.transport.write(f"{head}connection: close\r\n\r\n".encode() + body)
        self.connections.discard(self)
        self.transport.abort()
