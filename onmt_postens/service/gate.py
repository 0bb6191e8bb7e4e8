"""What a request must pass before it is parsed: its host, the token, and the limits on size and number."""

import asyncio
import hmac
from collections.abc import Collection, Mapping
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onmt_postens.service.hosts import is_allowed
from onmt_postens.service.refusals import QUEUE_FULL, Refused


class Gate:
    """It also ends the work on a request whose client has gone."""

    def __init__(
        self,
        app: ASGIApp,
        token: str | None,
        allowed_hosts: Collection[str],
        open_paths: Collection[str],
        most_bytes: int,
        most_requests: int,
    ) -> None:
        self._app, self._token, self._open_paths, self._most_bytes = app, token, open_paths, most_bytes
        self._allowed_hosts, self._most_requests = allowed_hosts, most_requests
        self._requests = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._pass(scope, receive, send)
        except asyncio.CancelledError:  # By uvicorn, which would log a traceback for each request.
            with suppress(RuntimeError):  # The reply has begun.
                answer = Refused(503, "the server has stopped; see --shutdown_timeout").response(
                    scope["path"]
                )
                with suppress(asyncio.TimeoutError):  # The client does not read.
                    await asyncio.wait_for(answer(scope, receive, send), 1)

    async def _pass(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def refuse(refused: Refused) -> None:
            await refused.response(scope["path"])(scope, receive, send)

        headers = dict(scope["headers"])
        if scope["path"] not in self._open_paths and (foreign := self._foreign_header(headers)):
            reason = f"this server does not answer to that {foreign}; see --allowed_hosts"
            return await refuse(Refused(403, reason))
        if scope["path"] not in self._open_paths and not self._admits(headers.get(b"authorization", b"")):
            reason = "this server needs the header Authorization: Bearer TOKEN"
            return await refuse(Refused(401, reason, {"WWW-Authenticate": "Bearer"}))
        size, body, more = int(headers.get(b"content-length", 0)), bytearray(), True
        while more and max(size, len(body)) <= self._most_bytes:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            more = message.get("more_body", False)
        if max(size, len(body)) > self._most_bytes:
            reason = f"the request is over the limit of {self._most_bytes:,} bytes; send less at once"
            return await refuse(Refused(413, reason))
        if scope["path"] not in self._open_paths and self._requests >= self._most_requests:
            return await refuse(QUEUE_FULL)

        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        # The host reads every body as JSON, so its clients need not say that it is.
        headers[b"content-type"] = b"application/json"
        answering = asyncio.ensure_future(
            self._app({**scope, "headers": list(headers.items())}, replay, send)
        )
        # After the body, the only message is that the exchange is over.
        over = asyncio.ensure_future(receive())
        self._requests += 1
        try:
            await asyncio.wait([answering, over], return_when=asyncio.FIRST_COMPLETED)
            return answering.result() if answering.done() else None
        finally:
            self._requests -= 1
            answering.cancel()
            over.cancel()

    def _foreign_header(self, headers: Mapping[bytes, bytes]) -> str | None:
        if self._token is not None and not self._allowed_hosts:
            return None  # No web page has the token.
        for name in ("Host", "Origin"):
            value = headers.get(name.lower().encode())
            if value is not None and not is_allowed(value.decode("latin-1"), self._allowed_hosts):
                return name
        return None

    def _admits(self, authorization: bytes) -> bool:
        if self._token is None:
            return True
        scheme, _, given = authorization.partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), self._token.encode())
