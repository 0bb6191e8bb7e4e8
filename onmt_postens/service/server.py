"""Runs an ensemble behind uvicorn, until a signal stops it."""

import dataclasses
import functools
import logging
import os
import socket
from contextlib import ExitStack, suppress
from typing import Any

import uvicorn

from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.ensemble import Ensemble
from onmt_postens.errors import InputError
from onmt_postens.members.lineup import log_engines
from onmt_postens.runtime.plan import Plan, resident
from onmt_postens.runtime.replies import KeptReplies
from onmt_postens.service.app import build_app
from onmt_postens.service.backend import Backend
from onmt_postens.service.batcher import Batcher
from onmt_postens.service.connections import (
    ACCEPTED_AT_ONCE,
    Connection,
    allow_many_sockets,
    connection_limit,
)
from onmt_postens.service.scheduler import Scheduler
from onmt_postens.service.settings import ServiceSettings
from onmt_postens.service.side_by_side import SideBySide

#: About 256 sentences. More in one call would gain little speed, and keep the first of them waiting.
_BATCH_COST = 32
_LEAST_CONNECTIONS = 1000
_BACKLOG = 2048

log = logging.getLogger(__name__)


def serve(plan: Plan, decoding: DecodeSettings, settings: ServiceSettings) -> None:
    """`decoding` is what the server says of itself, and gives its number of outputs a line."""
    # Clients' texts stay off the disk. A failed request's replies wait in memory for its next try.
    run = dataclasses.replace(resident(plan.run), replies=KeptReplies(on_disk=False))
    plan = dataclasses.replace(plan, run=run)
    log_engines(plan.members, plan.run.machine.devices[0])
    with ExitStack() as stack:
        # The port comes before the members load, so that one in use is found at once.
        listener = stack.enter_context(_bound(settings.ip, settings.port))
        ensemble = stack.enter_context(Ensemble.from_plan(plan))
        ensemble.expect_raw_text()
        backend = Backend(ensemble, decoding, plan.members)
        calls: Batcher | SideBySide = Batcher(backend.answer, _BATCH_COST)
        if backend.endpoints:
            calls = SideBySide(backend.answer, settings.max_queue)
            allow_many_sockets()
        # Each call starts from the seed, so slices would repeat one another's samples.
        is_seeded = any(spec.settings.samples and spec.settings.seed > 0 for spec in plan.members)
        translating = Scheduler(calls, settings.max_queue, not is_seeded)
        selecting = Scheduler(Batcher(backend.select), settings.max_queue)
        connections = connection_limit(max(_LEAST_CONNECTIONS, 6 * settings.max_queue), len(plan.members))
        protocol: Any = functools.partial(
            Connection, most_connections=connections, stall_seconds=settings.client_timeout
        )
        config = uvicorn.Config(
            # Requests that wait leave some connections for /health, and for refusals.
            build_app(backend, translating, selecting, settings, most_requests=connections * 3 // 4),
            http=protocol,
            loop="asyncio",
            lifespan="off",
            ws="none",
            log_level="warning",
            backlog=ACCEPTED_AT_ONCE,
            timeout_graceful_shutdown=settings.shutdown_timeout,
        )
        # uvicorn finishes the requests in flight, and then raises the signal again.
        with suppress(KeyboardInterrupt):
            _Server(config, settings).run([listener])
    log.info("stopped")
    if translating.batcher.is_working or selecting.batcher.is_working:
        os._exit(0)  # Python would wait for that thread, which nothing can interrupt.


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, settings: ServiceSettings) -> None:
        super().__init__(config)
        self._settings = settings

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        assert sockets
        (listener,) = sockets
        listener.listen(_BACKLOG)  # asyncio has one number for this and for how many it accepts at once.
        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        log.info("serving on http://%s:%d%s", host, port, self._settings.url_root)


def _bound(address: str, port: int) -> socket.socket:
    with ExitStack() as stack:
        try:
            family, kind, protocol, _, place = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0]
            listener = stack.enter_context(socket.socket(family, kind, protocol))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(place)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", error)
            raise InputError(
                f"cannot listen on {address}, port {port}: {reason}. See --ip and --port."
            ) from None
        stack.pop_all()
    return listener
