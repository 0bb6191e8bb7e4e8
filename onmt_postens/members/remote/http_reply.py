"""A server's reply as JSON, and how to repeat its words without the token, which servers echo."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_HIDDEN = "[token]"
#: A shorter token, such as "EMPTY", is a placeholder, which an answer may hold as a word of its own.
_SECRET_LENGTH = 8
_ERROR_LENGTH = 300
_PASSING_STATUSES = frozenset({408, 429, *range(500, 600)})


@dataclass(frozen=True)
class Reply:
    status: int
    #: None unless the body is JSON. Server-sent events are a list of their values.
    content: Any
    #: What the server says went wrong, fit for a message.
    error: str = ""
    #: The error's other fields, such as OpenAI's "code".
    error_fields: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"HTTP {self.status}, {self.error}" if self.error else f"HTTP {self.status}"

    @property
    def is_out_of_credit(self) -> bool:
        """OpenAI gives this the status of a rate limit, though no wait ends it."""
        return self.status == 402 or "insufficient_quota" in map(self.error_fields.get, ("code", "type"))

    def passing_trouble(self) -> str | None:
        """What went wrong, if another try may mend it. The host reports a busy model under HTTP 200."""
        return str(self) if self.status in _PASSING_STATUSES or (self.status == 200 and self.error) else None


def parse_reply(status: int, content_type: str, body: bytes, token: str) -> Reply:
    try:
        content = _events(body) if content_type.startswith("text/event-stream") else json.loads(body)
    except (ValueError, RecursionError):
        return Reply(status, None, _quotable(token, _complaint_in_text(status, body)))
    # Gemini puts its error in a list, and a stream has it among its events.
    complaints = (_complaint(status, each) for each in (content if isinstance(content, list) else [content]))
    found = next(filter(None, complaints), "")
    if not isinstance(found, dict):
        return Reply(status, content, _quotable(token, str(found)))
    if status == 200 and found.get("code") in range(400, 600):  # OpenRouter's, once its reply has begun.
        status = int(found["code"])
    return Reply(status, content, _quotable(token, str(found.get("message") or found)), found)


def _complaint_in_text(status: int, body: bytes) -> str:
    """Of a body that is not JSON. A web page says nothing that fits on a line."""
    text = body[: 100 * _ERROR_LENGTH].decode(errors="replace").strip()
    if status == 200:
        return "the answer was cut off" if not text or text.startswith(("{", "[", "data:", ":")) else ""
    return "" if text.startswith("<") else text


def _quotable(token: str, message: str) -> str:
    return " ".join(_without_any_part(token, message).split())[:_ERROR_LENGTH].rstrip(".")


def without_token(token: str, answer: str) -> str:
    return answer.replace(token, _HIDDEN) if len(token) >= _SECRET_LENGTH else answer


def _without_any_part(token: str, message: str) -> str:
    """Some servers cut the token short, mask its middle, or escape a character of it."""
    if len(token) < _SECRET_LENGTH:
        return re.sub(rf"(?<!\w){re.escape(token)}(?!\w)", _HIDDEN, message) if token else message
    parts = [token[start : start + _SECRET_LENGTH] for start in range(len(token) - _SECRET_LENGTH + 1)]
    words = without_token(token, message).split()[:_ERROR_LENGTH]
    return " ".join(_HIDDEN if any(part in word for part in parts) else word for word in words)


def _events(body: bytes) -> list[Any]:
    data = [line.removeprefix(b"data:").strip() for line in body.splitlines() if line.startswith(b"data:")]
    return [json.loads(each) for each in data if each != b"[DONE]"]


def _complaint(status: int, content: Any) -> Any:
    """The host has it under "error", OpenAI under that and "message", and FastAPI under "detail"."""
    if not isinstance(content, dict):
        return None
    keys = ["error"] if status == 200 else ["error", "message", "detail"]
    return next(filter(None, map(content.get, keys)), None)
