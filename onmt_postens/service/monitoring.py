"""A line in the log for each request, and the figures that Prometheus collects."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onmt_postens.candidates import Usage
from onmt_postens.files.escapes import printable

#: Where a stream that has begun with 200 leaves the status of its failure, in its scope's "state".
LATE_STATUS = "late_status"
#: As nginx logs a client that left before its reply was whole.
_CLIENT_GONE = 499
_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 120, 300)

log = logging.getLogger(__name__)


class Monitor:
    """Any path but the `routes` counts as "other", so that no client can add a series."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry, routes: Collection[str]) -> None:
        self._app, self._routes = app, routes
        self._requests = Counter(
            "onmt_postens_requests", "Requests that have ended.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "onmt_postens_request_seconds",
            "From a request's headers to the end of its reply.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, state = time.monotonic(), scope.setdefault("state", {})
        begun = status = _CLIENT_GONE

        async def watched(message: Message) -> None:
            nonlocal begun, status
            if message["type"] == "http.response.start":
                begun = message["status"]
            elif not message.get("more_body"):
                status = state.get(LATE_STATUS, begun)
            await send(message)

        try:
            await self._app(scope, receive, watched)
        except Exception:
            status = 500
            raise
        finally:
            self._record(scope, status, time.monotonic() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = scope["path"] if scope["path"] in self._routes else "other"
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
        # The path has no query, where some clients put a key.
        client, _ = scope.get("client") or ("-", 0)
        request = f"{client} {scope['method']} {scope['path']}"[:200]
        log.info("%s %d %.0f ms", printable(request), status, 1000 * seconds)


class MemberCosts(Collector):
    def __init__(self, usage: Callable[[], Mapping[str, Usage]]) -> None:
        self._usage = usage

    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily("onmt_postens_calls", "Replies that a member wrote.", labels=["member"])
        tokens = CounterMetricFamily("onmt_postens_tokens", "As a member counted.", labels=["member", "kind"])
        for member, usage in self._usage().items():
            calls.add_metric([member], usage.calls)
            tokens.add_metric([member, "prompt"], usage.prompt_tokens)
            tokens.add_metric([member, "completion"], usage.completion_tokens)
        yield from (calls, tokens)
