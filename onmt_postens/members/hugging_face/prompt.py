"""Turns a source into a Hugging Face model's input, within the tokens that the model takes."""

import math
from collections.abc import Callable
from typing import Any

from onmt_postens.decoder.conversation import Conversation, Message
from onmt_postens.decoder.settings import DecodeSettings
from onmt_postens.decoder.source_reader import tokens_read
from onmt_postens.errors import InputError

#: For a model that states no limit on its input.
USUAL_CONTEXT = 4096
#: As SentencePiece writes its unknown piece.
_UNKNOWN_MARK = "⁇"
_STAND_IN = "An answer"


class Prompter:
    """`encode` gives the model's input for a prompt that is filled in. `limit` counts its tokens."""

    def __init__(
        self,
        settings: DecodeSettings,
        prompt: str,
        tokenizer: Any,
        encode: Callable[[str], list[int]],
        limit: int,
    ) -> None:
        self._settings = settings
        self._prompt = prompt
        self._tokenizer = tokenizer
        self._encode = encode
        self._limit = limit

    def encoded(self, source: str, number: int) -> tuple[list[int], int]:
        """The model's input, and the source's own length. A source may be cut, but never the prompt."""
        own = self._tokenizer.encode(source, add_special_tokens=False, verbose=False)
        whole = self._encode(self._prompt.replace("{src}", source))
        if own:
            tokens_read(len(whole), self._limit, number, self._settings)
        while (excess := len(whole) - self._limit) > 0:
            own = own[: -math.ceil(excess / self._prompt.count("{src}"))]
            if not own:
                raise InputError(
                    f"the prompt alone fills the {self._limit} tokens that the model takes; shorten it."
                )
            whole = self._encode(self._prompt.replace("{src}", self._tokenizer.decode(own)))
        return whole, len(own)


def written(tokenizer: Any, tokens: list[int], **options: Any) -> str:
    """Without special tokens, but for the unknown one, which stands for text and so must show."""
    unknown = tokenizer.unk_token_id
    if unknown not in tokens or unknown in (
        tokenizer.bos_token_id,
        tokenizer.eos_token_id,
        tokenizer.pad_token_id,
    ):
        return tokenizer.decode(tokens, skip_special_tokens=True, **options)
    added = (token for token, each in tokenizer.added_tokens_decoder.items() if each.special)
    hidden = {*tokenizer.all_special_ids, *added} - {unknown}
    text = tokenizer.decode([token for token in tokens if token not in hidden], **options)
    return text.replace(tokenizer.unk_token, _UNKNOWN_MARK)


def chat_tokens(tokenizer: Any, system: str | None, conversation: Conversation, text: str) -> list[int]:
    """With `text` as the user's turn, up to where the answer starts. The template writes any start mark."""
    chat = _rendered(tokenizer, conversation.messages(system, text))
    return tokenizer.encode(chat, add_special_tokens=False, verbose=False)


def end_of_turn(tokenizer: Any) -> set[int]:
    """The token with which the template closes an answer. Many models do not store it as their end mark."""
    turns = [{"role": "user", "content": "A question"}, {"role": "assistant", "content": _STAND_IN}]
    after = _rendered(tokenizer, turns).partition(_STAND_IN)[2].lstrip()
    return {
        token for token, added in tokenizer.added_tokens_decoder.items() if after.startswith(added.content)
    }


def require_system_message(tokenizer: Any, system: str) -> None:
    """Some templates leave it out in silence."""
    if system.strip() not in _rendered(tokenizer, Conversation("").messages(system, "")):
        raise InputError("system: the model's chat template leaves it out; put its text in `prompt:`.")


def _rendered(tokenizer: Any, messages: list[Message]) -> str:
    from jinja2 import TemplateError

    is_open = messages[-1]["role"] != "assistant"
    try:
        return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=is_open)
    except TemplateError as error:
        has_system = messages[0]["role"] == "system"
        cure = "put the text of `system:` in `prompt:`" if has_system else "give `api: completions`"
        raise InputError(f"the model's chat template failed ({error}); {cure}.") from error
