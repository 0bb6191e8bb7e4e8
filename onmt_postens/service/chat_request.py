"""The body of OpenAI's chat request. What would change the reply, and cannot be honoured, is refused."""

from typing import Annotated, Any, Literal

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from onmt_postens.decoder.conversation import SAMPLING_FIELDS, Conversation
from onmt_postens.service.messages import MOST_CHARACTERS, MOST_LINES

#: With a constraint, pydantic refuses half of a character.
WholeText = Annotated[str, Field(min_length=0)]
Tokens = Annotated[int, Field(ge=1, le=2**31 - 1)]
#: For a provider's own books, or idle without `tools`.
_WITHOUT_EFFECT = (
    "user metadata safety_identifier service_tier prompt_cache_key prompt_cache_options "
    "prompt_cache_retention parallel_tool_calls"
).split()
#: Many clients send these, which ask for nothing; as do null, false, 0 and what is empty.
_DEFAULTS: dict[str, list[Any]] = {
    "n": [1],
    "tool_choice": ["none", "auto"],
    "function_call": ["none", "auto"],
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
}


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class TextPart(BaseModel):
    text: WholeText

    @model_validator(mode="before")
    @classmethod
    def _is_text(cls, part: Any) -> Any:
        if isinstance(part, dict) and (kind := part.get("type", "text")) != "text":
            raise ValueError(f"this server takes only text, and no {kind!r:.40}")
        return part


class ChatMessage(BaseModel):
    """Other keys are passed over, since clients send back all that a reply had."""

    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[list[TextPart], Field(fail_fast=True), BeforeValidator(_as_parts)] = Field(
        [], description="A string, or parts of text."
    )
    name: WholeText | None = None
    tool_calls: Annotated[list[Any], Field(max_length=0)] | None = None
    function_call: None = None
    audio: None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    model: str | None = Field(None, description="Any name is answered.")
    messages: list[ChatMessage] = Field(min_length=1, max_length=MOST_LINES, fail_fast=True)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    max_tokens: Tokens | None = None
    max_completion_tokens: Tokens | None = None
    stop: Annotated[Annotated[list[WholeText], Field(max_length=16)] | None, BeforeValidator(_listed)] = None

    def conversation(self, endpoints: int, members: int) -> Conversation:
        """For a server with so many `members`, of which so many are `endpoints`."""
        for name, value in (self.model_extra or {}).items():
            asks = value is not None if name == "seed" else value and value not in _DEFAULTS.get(name, ())
            if asks and name not in _WITHOUT_EFFECT:
                raise _unusable(name, "this server cannot honour it; leave it out")
        sampling = {
            name: value for name in SAMPLING_FIELDS if (value := getattr(self, name)) not in (None, [])
        }
        if sampling and not endpoints:
            raise _unusable(
                next(iter(sampling)), "this server's members keep their own settings; leave it out"
            )
        messages = [
            each.model_dump(include={"role", "content", "name"}, exclude_none=True) for each in self.messages
        ]
        chat = Conversation.of(messages, sampling)
        if not chat.text.strip():
            raise _unusable("messages", "the last user message is empty")
        # An endpoint knows its own limit, and spends none of our time.
        if endpoints < members and len(chat.text) > MOST_CHARACTERS:
            raise _unusable("messages", f"the last user message is over {MOST_CHARACTERS:,} characters")
        return chat


def _unusable(field: str, reason: str) -> RequestValidationError:
    return RequestValidationError([{"type": "value_error", "loc": ("body", field), "msg": reason}])
