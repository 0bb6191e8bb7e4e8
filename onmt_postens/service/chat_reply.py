"""An ensemble's answer as OpenAI's chat completion, whole or as a stream."""

import asyncio
import json
import time
import uuid
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from onmt_postens.candidates import CUT_OFF, REFUSED, Usage
from onmt_postens.ensemble import Answer
from onmt_postens.service.monitoring import LATE_STATUS
from onmt_postens.service.refusals import EXPECTED_ERRORS, explained

MODEL_NAME = "onmt_postens"
_FINISH_REASONS: dict[str | None, str] = {CUT_OFF: "length", REFUSED: "content_filter"}
#: The longest that a stream is silent.
_SILENT_SECONDS = 2.0
#: The last keeps nginx from holding the events back.
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


class Voted(NamedTuple):
    answer: Answer
    #: By sampling field of the request, the members that did not follow it.
    ignored: dict[str, list[str]]


def completion(voted: Voted) -> dict[str, Any]:
    answer = voted.answer
    message = {"role": "assistant", "content": answer.selection.text, "refusal": None}
    choices = _choices(_finish_reason(answer), message=message)
    return _head("chat.completion") | {"choices": choices, "usage": _usage(answer)} | _vote(voted)


class CompletionStream(Response):
    """No word is known until the members have voted, so comments fill the wait.

    The headers wait for the first of them, so that an early failure still has its own status.
    """

    def __init__(self, ask: Callable[[], Awaitable[Voted]], with_usage: bool) -> None:
        super().__init__(headers=_STREAM_HEADERS)
        del self.headers["Content-Length"]
        self._ask, self._with_usage = ask, with_usage

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = asyncio.ensure_future(self._ask())
        try:
            await asyncio.wait([answer], timeout=_SILENT_SECONDS)
            if answer.done():
                answer.result()
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            while not answer.done():
                await send({"type": "http.response.body", "body": b": waiting\n\n", "more_body": True})
                await asyncio.wait([answer], timeout=_SILENT_SECONDS)
        finally:
            answer.cancel()
        try:
            events = _chunks(answer.result(), self._with_usage)
        except EXPECTED_ERRORS as error:
            scope["state"][LATE_STATUS], body = explained(error).for_openai()
            events = [body]
        text = "".join(f"data: {event}\n\n" for event in [*map(json.dumps, events), "[DONE]"])
        await send({"type": "http.response.body", "body": text.encode()})


def _chunks(voted: Voted, with_usage: bool) -> list[dict[str, Any]]:
    answer = voted.answer
    head = _head("chat.completion.chunk") | _vote(voted) | ({"usage": None} if with_usage else {})
    chunks = [
        head | {"choices": _choices(None, delta={"role": "assistant", "content": answer.selection.text})},
        head | {"choices": _choices(_finish_reason(answer), delta={})},
    ]
    return [*chunks, head | {"choices": [], "usage": _usage(answer)}] if with_usage else chunks


def _head(kind: str) -> dict[str, Any]:
    name = f"chatcmpl-{uuid.uuid4().hex}"
    return {"id": name, "object": kind, "created": int(time.time()), "model": MODEL_NAME}


def _choices(finish_reason: str | None, **content: Any) -> list[dict[str, Any]]:
    return [{"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}]


def _finish_reason(answer: Answer) -> str:
    return _FINISH_REASONS.get(answer.candidates[answer.selection.index].finish_reason, "stop")


def _usage(answer: Answer) -> dict[str, int]:
    usage = Usage.of(answer.candidates)
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
    }


def _vote(voted: Voted) -> dict[str, Any]:
    """Beside `choices` and not in the message, which clients send back."""
    selection = voted.answer.selection
    member = voted.answer.candidates[selection.index].member
    vote = {"answer": selection.answer, "agreement": selection.agreement, "member": member}
    return vote | {"ignored": voted.ignored}
