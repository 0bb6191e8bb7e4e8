"""What an OpenAI-compatible server answered to one request."""

import re
from typing import Any, NamedTuple

from onmt_postens.candidates import CUT_OFF, REFUSED, token_count_or_none
from onmt_postens.members.remote.http_reply import Reply

#: How OpenAI and Azure mark a prompt that they will not answer.
_REFUSAL_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")
_MODERATION = re.compile(r"moderation|(input|prompt|content) (was |is )?flagged", re.IGNORECASE)
#: What comes with HTTP 400 and is no line's fault: OpenAI's codes, and Anthropic's and Gemini's words.
_ACCOUNT_CODES = ("invalid_api_key", "model_not_found")
_SETTING_CODES = ("unsupported_parameter", "unsupported_value")
_ACCOUNT = re.compile(r"credit balance|valid API key|API key (not valid|expired)", re.IGNORECASE)
#: How vLLM, OpenRouter, Mistral and DeepSeek mark an answer that they broke off, under HTTP 200.
_BROKEN_OFF = ("abort", "error", "insufficient_system_resource")


class Completion(NamedTuple):
    text: str
    #: As a `Candidate` has it.
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None

    @property
    def is_blank(self) -> bool:
        return not (self.text or self.finish_reason)


def completion_in(reply: Reply) -> Completion | None:
    """None if the reply is not one of this protocol."""
    try:
        choices = _choices(reply)
        messages = list(map(_message, choices))
        text = "".join(_text(message.get("content")) for message in messages)
    except (AttributeError, LookupError, TypeError):
        return None
    reasons = [choice.get("finish_reason") for choice in choices]
    # A model may stop in the middle of a character, and no file can hold the half.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
    if "content_filter" in reasons or any(message.get("refusal") for message in messages):
        return Completion("", REFUSED, *_tokens(reply))
    is_cut_off = "length" in reasons or "model_length" in reasons
    return Completion(text, CUT_OFF if is_cut_off else None, *_tokens(reply))


def passing_trouble(reply: Reply) -> str | None:
    """`Reply.passing_trouble`, or an answer that the server broke off."""
    if reply.status != 200 or reply.error:
        return reply.passing_trouble()
    try:
        reasons = [choice.get("finish_reason") for choice in _choices(reply)]
    except (AttributeError, LookupError, TypeError):
        return None
    is_unfinished_stream = isinstance(reply.content, list) and not any(reasons)
    broke_off = is_unfinished_stream or any(reason in _BROKEN_OFF for reason in reasons)
    return "it sent no finished answer" if broke_off else None


def refuses_the_prompt(reply: Reply) -> bool:
    if reply.status not in (400, 403):
        return False
    metadata = reply.error_fields.get("metadata")
    is_flagged = isinstance(metadata, dict) and "flagged_input" in metadata  # OpenRouter's mark.
    is_moderated = reply.status == 403 and bool(_MODERATION.search(reply.error))
    return is_flagged or is_moderated or reply.error_fields.get("code") in _REFUSAL_CODES


def rejects_the_line(reply: Reply, has_own_settings: bool) -> bool:
    """Whether another line might fare better, as after a source that is too long."""
    codes = _ACCOUNT_CODES if has_own_settings else _ACCOUNT_CODES + _SETTING_CODES
    is_for_any_line = reply.error_fields.get("code") in codes or _ACCOUNT.search(reply.error)
    return reply.status in (400, 413, 422) and not is_for_any_line


def _tokens(reply: Reply) -> tuple[int | None, int | None]:
    """Of the prompt and the completion. A stream has them in a late event, if at all."""
    events = reply.content if isinstance(reply.content, list) else [reply.content]
    usage: Any = next((each["usage"] for each in events[::-1] if isinstance(each.get("usage"), dict)), {})
    return token_count_or_none(usage.get("prompt_tokens")), token_count_or_none(
        usage.get("completion_tokens")
    )


def _choices(reply: Reply) -> list[dict[str, Any]]:
    if isinstance(reply.content, list):  # `transformers serve` streams, whatever it is asked.
        return [choice for event in reply.content for choice in event["choices"]]
    return [reply.content["choices"][0]]


def _message(choice: dict[str, Any]) -> dict[str, Any]:
    """A chat's message, a stream's piece of one, or a plain completion as if it were one."""
    for key in ("message", "delta"):
        if choice.get(key) is not None:
            return choice[key]
    return {"content": choice.get("text") if choice.get("finish_reason") else choice["text"]}


def _text(content: Any) -> str:
    """Some servers give a list of parts, with the model's reasoning among them."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content or ""
