"""A source that is a whole chat, in the form of OpenAI's `messages`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_postens.errors import InputError

Message = dict[str, Any]
#: The fields of a request that an endpoint is sent, where its entry does not set them.
SAMPLING_FIELDS = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "stop")


@dataclass(frozen=True)
class Conversation:
    """`Conversation(text)` is one user message. What is JSON is kept as text, so that equals hash alike."""

    #: The last user message, which is all that most members read.
    text: str
    #: The messages before and after it, and the values of `SAMPLING_FIELDS`.
    before: str = "[]"
    after: str = "[]"
    sampling: str = "{}"

    @classmethod
    def of(cls, messages: Sequence[Any], request: Mapping[str, Any] | None = None) -> "Conversation":
        """Of the `request`'s fields, it keeps the `SAMPLING_FIELDS`."""
        plain = [_plain(message, number) for number, message in enumerate(messages, 1)]
        questions = [place for place, message in enumerate(plain) if message["role"] == "user"]
        if not questions:
            raise InputError('the conversation has no message with the role "user".')
        last = questions[-1]
        sampling = {
            name: value for name in SAMPLING_FIELDS if (value := (request or {}).get(name)) is not None
        }
        try:
            parts = [
                json.dumps(part, allow_nan=False) for part in (plain[:last], plain[last + 1 :], sampling)
            ]
        except (TypeError, ValueError) as error:
            raise InputError(f"the conversation cannot be sent as JSON ({error}).") from None
        return cls(plain[last].get("content") or "", *parts)

    def messages(self, system: str | None, prompt: str) -> list[Message]:
        """With `prompt` as the last user message, and with `system` unless it has its own."""
        messages = [*json.loads(self.before), {"role": "user", "content": prompt}, *json.loads(self.after)]
        if system is None or any(message["role"] == "system" for message in messages):
            return messages
        return [{"role": "system", "content": system}, *messages]

    def parameters(self, own: Mapping[str, Any]) -> dict[str, Any]:
        """A member's `own`, and the request's where those say nothing."""
        taken = set(map(_setting, own))
        asked = {
            name: value for name, value in json.loads(self.sampling).items() if _setting(name) not in taken
        }
        if isinstance(asked.get("stop"), str):  # llama.cpp's completions ignore one that is not in a list.
            asked["stop"] = [asked["stop"]]
        return {**own, **asked}


def _setting(field: str) -> str:
    return "max_tokens" if field == "max_completion_tokens" else field


def _plain(message: Any, number: int) -> Message:
    """In the form that every server and chat template takes: one text, and no "developer"."""
    if not (isinstance(message, Mapping) and isinstance(message.get("role"), str)):
        raise InputError(f'message {number}: expected an object with a "role" and a "content".')
    plain = {**message, "role": "system" if message["role"] == "developer" else message["role"]}
    content = message.get("content")
    if isinstance(content, list) and all(
        isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in content
    ):
        plain["content"] = "\n".join(part["text"] for part in content)
    elif not isinstance(content, str | None):
        raise InputError(f"message {number}: its content must be text.")
    return plain
