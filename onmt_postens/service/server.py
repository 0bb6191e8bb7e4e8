"""Runs an ensemble behind uvicorn, until a signal stops it."""

import dataclasses
import logging
import socket
from contextlib import ExitStack, suppress

import uvicorn

from onmt_postens.ensemble import Ensemble, Plan, resident
from onmt_postens.errors import InputError
from onmt_postens.members.lineup import log_engines
from onmt_postens.search.settings import DecodeSettings
from onmt_postens.service.app import build_app
from onmt_postens.service.backend import Backend
from onmt_postens.service.settings import ServiceSettings

_GRACE_SECONDS = 120

log = logging.getLogger(__name__)


def serve(plan: Plan, decoding: DecodeSettings, settings: ServiceSettings) -> None:
    """`decoding` is what the server says of itself, and gives its number of outputs a line."""
    plan = dataclasses.replace(plan, run=resident(plan.run))
    log_engines(plan.members)
    # The port comes before the members load, so that one in use is found at once.
    with _bound(settings.ip, settings.port) as listener, Ensemble.from_plan(plan) as ensemble:
        config = uvicorn.Config(
            build_app(Backend(ensemble, decoding), settings),
            lifespan="off",
            ws="none",
            log_level="warning",
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        listener.listen(config.backlog)
        address, port = listener.getsockname()[:2]
        if settings.token is None and not address.startswith(("127.", "::1")):
            log.warning("anyone who can reach %s can use this server; see --token_env.", address)
        # uvicorn finishes the requests in flight, and then raises the signal again.
        with suppress(KeyboardInterrupt):
            host = f"[{address}]" if ":" in address else address
            log.info("serving on http://%s:%d%s", host, port, settings.url_root)
            uvicorn.Server(config).run([listener])
    log.info("stopped")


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
