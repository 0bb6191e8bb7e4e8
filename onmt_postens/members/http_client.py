"""JSON over HTTP, with urllib3's retries. It follows no redirect, so only the named host gets a token."""

import json
import ssl
import threading
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import urllib3
from urllib3.exceptions import HTTPError, MaxRetryError, NewConnectionError, ResponseError

from onmt_postens.bearer import bearer_token
from onmt_postens.errors import MemberError

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
_MAX_REPLY_BYTES = 64 << 20
_PASSING_STATUSES = frozenset({408, 429, *range(500, 600)})


@dataclass(frozen=True)
class Reply:
    status: int
    #: None unless the body is JSON.
    content: Any

    @property
    def error(self) -> str:
        """What the server says went wrong, if it says so in the host's way."""
        if not (isinstance(self.content, dict) and "error" in self.content):
            return ""
        return " ".join(str(self.content["error"]).split())[:300].rstrip(".")

    def __str__(self) -> str:
        return f"HTTP {self.status}, {self.error}" if self.error else f"HTTP {self.status}"


class _Retry(urllib3.Retry):
    def get_backoff_time(self) -> float:
        """urllib3's own would not pause before the first retry."""
        return min(FIRST_PAUSE * 2 ** (len(self.history) - 1), LONGEST_PAUSE)


class JsonClient:
    def __init__(self, url: str, timeout: float, retries: int, token_env: str | None) -> None:
        self._url = url
        self._timeout = timeout
        self._tries = retries + 1
        # A kept connection that the server has closed would cost a try.
        headers = {"Content-Type": "application/json", "Connection": "close"}
        if token_env:
            headers["Authorization"] = f"Bearer {bearer_token(token_env, 'token_env')}"
        self._pool = urllib3.connection_from_url(url, timeout=timeout, headers=headers)
        self._closed: Future[Reply] = Future()

    def request(self, route: str, items: Any = None, final_statuses: Collection[int] = ()) -> Reply:
        """A POST of the items, or else a GET. What may pass is tried again, but for `final_statuses`."""
        answer: Future[Reply] = Future()

        def exchange() -> None:
            try:
                answer.set_result(self._exchange(route, items, final_statuses))
            except Exception as error:
                answer.set_exception(error)

        # In a thread that can be left behind, since nothing interrupts urllib3's wait.
        threading.Thread(target=exchange, daemon=True).start()
        done, _ = wait([answer, self._closed], return_when=FIRST_COMPLETED)
        return done.pop().result()

    def close(self) -> None:
        """From another thread, it ends a request at once."""
        self._pool.close()
        with suppress(InvalidStateError):  # It is closed already.
            self._closed.set_exception(MemberError("the run has stopped"))

    def _exchange(self, route: str, items: Any, final_statuses: Collection[int]) -> Reply:
        method, body = ("GET", None) if items is None else ("POST", json.dumps(items).encode())
        path = f"{urlsplit(self._url).path}/{route}"
        passing = _PASSING_STATUSES.difference(final_statuses)
        retries: urllib3.Retry = _Retry(
            self._tries - 1,
            allowed_methods=None,
            status_forcelist=passing,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        try:
            while True:
                response = self._pool.urlopen(
                    method, path, body, retries=retries, redirect=False, preload_content=False
                )
                try:
                    reply = self._read(route, response)
                    break
                except HTTPError as error:  # It shows only in the body, which urlopen has not seen.
                    retries = (response.retries or retries).increment(method, path, error=error)
                    retries.sleep()
        except HTTPError as error:
            cause = error.reason if isinstance(error, MaxRetryError) else error
            raise self._spent(route, self._described(cause)) from None
        if reply.status in passing:
            raise self._spent(route, str(reply))
        return reply

    def _read(self, route: str, response: urllib3.BaseHTTPResponse) -> Reply:
        with response:
            body = response.read(_MAX_REPLY_BYTES + 1)
            if len(body) > _MAX_REPLY_BYTES:
                raise MemberError(f"{self._url}/{route} sent more than {_MAX_REPLY_BYTES >> 20} MB.")
            response.read(1)  # Only a read at the end finds that the answer was cut off.
        try:
            reply = Reply(response.status, json.loads(body))
        except (ValueError, RecursionError):
            reply = Reply(response.status, None)
        if reply.status == 200 and reply.error:  # The host reports a busy or unloaded model so.
            raise ResponseError(str(reply))
        return reply

    def _spent(self, route: str, reason: str) -> MemberError:
        times = f" {self._tries} times" if self._tries > 1 else ""
        return MemberError(f"{self._url}/{route} failed{times}: {reason}.")

    def _described(self, error: BaseException | None) -> str:
        if isinstance(error, NewConnectionError):
            return getattr(error.__cause__, "strerror", None) or "no connection"
        if isinstance(error, urllib3.exceptions.TimeoutError):
            return f"no answer within {self._timeout:g} s (`timeout:`)"
        if error and error.args and isinstance(error.args[0], ssl.SSLCertVerificationError):
            return f"{error.args[0].verify_message}; see SSL_CERT_FILE"
        if isinstance(error, urllib3.exceptions.ProtocolError):
            return "the connection was lost, or the answer was cut off"
        return str(error)
