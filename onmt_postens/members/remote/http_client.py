"""JSON over HTTP, with retries. It follows no redirect, so only the named host gets a token."""

import json
import logging
import math
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import urllib3
from urllib3.exceptions import HTTPError, InvalidHeader, NewConnectionError

from onmt_postens.bearer import bearer_token
from onmt_postens.errors import MemberError
from onmt_postens.members.remote.http_reply import Reply, parse_reply, without_token

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
#: Their pauses come to a minute and a half, and most limits are by the minute.
_RATE_LIMIT_RETRIES = 8
#: In seconds: a wait that is worth a word, and one that is worth stopping for.
_LONG_WAIT, _LONGEST_WAIT = 5, 600
_MAX_REPLY_BYTES = 64 << 20
#: No limit, but urllib3 warns of more requests at once.
_POOL_SIZE = 1024

log = logging.getLogger(__name__)


class JsonClient:
    """Threads may share it."""

    def __init__(self, url: str, timeout: float, retries: int, token_env: str | None) -> None:
        self._url, self._query = url.partition("?")[0], urlsplit(url).query
        self._timeout = timeout
        self._retries = retries
        # A kept connection that the server has closed would cost a try.
        headers = {"Content-Type": "application/json", "Connection": "close"}
        self._token = bearer_token(token_env, "token_env") if token_env else ""
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
            if self._query:  # Azure's routes with an api-version take a key here.
                headers["api-key"] = self._token
        self._pool = urllib3.connection_from_url(url, timeout=timeout, headers=headers, maxsize=_POOL_SIZE)
        self._closed: Future[Reply] = Future()
        #: By the monotonic clock: the last success, and the ends of the waits that were asked and logged.
        self._answered_at = self._resumes_at = self._announced_until = -math.inf
        self._lock = threading.Lock()

    def address(self, route: str) -> str:
        """For messages."""
        return f"{self._url}/{route}"

    def request(
        self, route: str, items: Any = None, trouble: Callable[[Reply], str | None] = Reply.passing_trouble
    ) -> Reply:
        """A POST of the items, or else a GET. It is tried again while `trouble` finds any in the reply."""
        answer: Future[Reply] = Future()

        def exchange() -> None:
            try:
                answer.set_result(self._exchange(route, items, trouble))
            except Exception as error:
                answer.set_exception(error)

        # In a thread that can be left behind, since nothing interrupts urllib3's wait.
        threading.Thread(target=exchange, daemon=True).start()
        done, _ = wait([answer, self._closed], return_when=FIRST_COMPLETED)
        return done.pop().result()

    def without_token(self, answer: str) -> str:
        return without_token(self._token, answer)

    def close(self) -> None:
        """From another thread, it ends a request at once."""
        self._pool.close()
        with suppress(InvalidStateError):  # It is closed already.
            self._closed.set_exception(MemberError("the run has stopped"))

    def _exchange(self, route: str, items: Any, find_trouble: Callable[[Reply], str | None]) -> Reply:
        """urllib3's `Retry` cannot decide this, since it never sees a body."""
        failures: Counter[bool] = Counter()  # By whether it was a rate limit.
        last_try = time.monotonic()
        while True:
            self._wait_as_asked()
            try:
                reply, headers = self._send(route, items)
            except HTTPError as error:
                trouble, is_limit = self._described(error), False
            else:
                if reply.is_out_of_credit:
                    raise MemberError(f"{self.address(route)} answered {reply}; check the account's credit.")
                if not (trouble := find_trouble(reply) or ""):
                    self._answered_at = time.monotonic()
                    return reply
                self._hold_back(route, reply, _seconds_asked(headers))
                is_limit = reply.status == 429 and self._retries > 0
            if is_limit and self._answered_at > last_try:
                failures[True] = 0  # The server is well, and our other requests took the quota.
            last_try = time.monotonic()
            failures[is_limit] += 1
            if failures[is_limit] > max(self._retries, _RATE_LIMIT_RETRIES if is_limit else 0):
                times = f" {failures.total()} times" if failures.total() > 1 else ""
                raise MemberError(f"{self.address(route)} failed{times}: {trouble}.")
            pause = min(FIRST_PAUSE * 2 ** (failures.total() - 1), LONGEST_PAUSE)
            if is_limit:
                self._announce(pause, trouble)
            time.sleep(pause)

    def _send(self, route: str, items: Any) -> tuple[Reply, Mapping[str, str]]:
        method, body = ("GET", None) if items is None else ("POST", json.dumps(items).encode())
        path = f"{urlsplit(self._url).path}/{route}?{self._query}".removesuffix("?")
        response = self._pool.urlopen(
            method, path, body, retries=False, redirect=False, preload_content=False
        )
        with response:
            content = response.read(_MAX_REPLY_BYTES + 1)
            if len(content) > _MAX_REPLY_BYTES:
                raise MemberError(f"{self.address(route)} sent more than {_MAX_REPLY_BYTES >> 20} MB.")
            response.read(1)  # Only a read at the end finds that the answer was cut off.
        kind = response.headers.get("Content-Type", "")
        return parse_reply(response.status, kind, content, self._token), response.headers

    def _hold_back(self, route: str, reply: Reply, seconds: float) -> None:
        """Every thread waits, since the limit is the server's and not one request's."""
        if seconds > _LONGEST_WAIT:
            raise MemberError(
                f"{self.address(route)} answered {reply}, and asks for a wait of more than "
                f"{_LONGEST_WAIT // 60} minutes; run it again later."
            )
        self._announce(seconds, str(reply))
        with self._lock:
            self._resumes_at = max(self._resumes_at, time.monotonic() + seconds)

    def _announce(self, seconds: float, reason: str) -> None:
        """Once for all the threads."""
        with self._lock:
            if seconds >= _LONG_WAIT and self._announced_until < (now := time.monotonic()):
                log.info("%s asks for a wait of %.0f s (%s)", self._url, seconds, reason)
                self._announced_until = now + seconds

    def _wait_as_asked(self) -> None:
        while (seconds := self._resumes_at - time.monotonic()) > 0 and not self._closed.done():
            wait([self._closed], seconds)
        if self._closed.done():
            self._closed.result()

    def _described(self, error: HTTPError) -> str:
        if isinstance(error, NewConnectionError):
            return getattr(error.__cause__, "strerror", None) or "no connection"
        if isinstance(error, urllib3.exceptions.TimeoutError):
            return f"no answer within {self._timeout:g} s (`timeout:`)"
        if error.args and isinstance(error.args[0], ssl.SSLCertVerificationError):
            return f"{error.args[0].verify_message}; see SSL_CERT_FILE"
        if isinstance(error, urllib3.exceptions.ProtocolError):
            return "the connection was lost, or the answer was cut off"
        return str(error)


def _seconds_asked(headers: Mapping[str, str]) -> float:
    """OpenAI and Azure give milliseconds. Retry-After is a date or seconds, at times with a fraction."""
    for name, unit in (("retry-after-ms", 0.001), ("Retry-After", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    try:
        return urllib3.Retry().parse_retry_after(headers.get("Retry-After", "0"))
    except (InvalidHeader, OverflowError, ValueError):
        return 0.0
