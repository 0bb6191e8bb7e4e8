"""How a causal Hugging Face model answers: from its entry's keys, the flags, and what the model stores."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from onmt_postens.decoder.conversation import Conversation
from onmt_postens.decoder.settings import DecodeSettings, Hypotheses
from onmt_postens.errors import InputError
from onmt_postens.members.entry import Entry
from onmt_postens.members.hugging_face.prompt import (
    USUAL_CONTEXT,
    Prompter,
    chat_tokens,
    end_of_turn,
    require_system_message,
)
from onmt_postens.members.language_model_keys import (
    KEY_TYPES,
    Api,
    CutOff,
    identical_samples,
    refuse_source_in_system,
)

CAUSAL_KEYS = {"system": str, "api": Api, "samples": Hypotheses, **KEY_TYPES, "cut_off": CutOff}
#: Keys that say the same as one of the host's settings.
_HOST_NAMES = {
    "temperature": "random_sampling_temp",
    "top_p": "random_sampling_topp",
    "max_tokens": "max_length",
}
#: The command line's values are meant for translation, so these are off unless the entry itself has them.
_OFF = {"beam_size": 1, "max_length_ratio": 0.0}
_LEAST_TEMPERATURE = 1e-3
_ONE_MESSAGE = Conversation("")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CausalOptions:
    """All that decides the text, beside the model, the prompt and the `DecodeSettings`."""

    uses_template: bool
    system: str | None
    #: The tokens, and the texts, at which an answer ends.
    ends: tuple[int, ...]
    stops: tuple[str, ...]
    keeps_cut_off: bool
    repetition_penalty: float
    #: The most tokens of a prompt and its answer together.
    context: int

    def prompter(
        self, prompt: str, settings: DecodeSettings, tokenizer: Any, conversation: Conversation = _ONE_MESSAGE
    ) -> Prompter:
        encode = functools.partial(tokenizer.encode, verbose=False)
        if self.uses_template:
            encode = functools.partial(chat_tokens, tokenizer, self.system, conversation)
        # A generous `max_tokens` must not cost a source that would have fitted.
        answer_room = min(settings.max_length, self.context // 4)
        return Prompter(settings, prompt, tokenizer, encode, self.context - answer_room)


def take_causal_keys(entry: Entry) -> dict[str, Any]:
    """Those that it has. Whether the model is causal is known only once its config is read."""
    for ours, hosts in _HOST_NAMES.items():
        if ours in entry and hosts in entry:
            raise InputError(f"{ours} and {hosts} are one setting; give only one.")
    keys = {key: entry.take(key, kind) for key, kind in CAUSAL_KEYS.items()}
    refuse_source_in_system(keys["system"])
    given = {key: value for key, value in keys.items() if value is not None}
    return given | {name: True for name in _OFF if name in entry}


def refuse_causal_keys(keys: Mapping[str, Any], model: str) -> None:
    for key in CAUSAL_KEYS:
        if key in keys:
            cure = f"give `{_HOST_NAMES[key]}:`" if key in _HOST_NAMES else "see docs/language-models.md"
            raise InputError(f"{key}: is for causal models, and {model} is sequence-to-sequence; {cure}.")


def causal_settings(keys: Mapping[str, Any], settings: DecodeSettings, stored: Any) -> DecodeSettings:
    """With the keys in the host's terms, from which the run learns how many outputs to expect."""
    given = settings.changed()
    for name, off in _OFF.items():
        if name not in keys:
            # --pool_size sets the beam of a member that samples.
            if given.get(name, off) != off and not (name == "beam_size" and settings.samples):
                log.warning("a causal model does not follow -%s; give `%s:` in its entry.", name, name)
            settings = settings.updated({name: off})
    sampling = _sampling(keys, settings, stored.to_diff_dict())
    count = keys.get("samples", settings.n_best)
    if not sampling and count > 1 and ("samples" in keys or settings.beam_size == 1):
        raise identical_samples(count)
    if sampling and "beam_size" in keys and settings.beam_size not in (1, count):
        raise InputError("beam_size: a causal model either searches or samples; leave it out to sample.")
    others = {name: value for name, value in settings.host_options.items() if "_sampling_" not in name}
    return dataclasses.replace(
        settings,
        n_best=count,
        beam_size=count if sampling else settings.beam_size,
        max_length=keys.get("max_tokens", settings.max_length),
        epsilon_cutoff=settings.epsilon_cutoff if sampling else 0.0,
        host_options=others | sampling,
    )


def causal_options(keys: Mapping[str, Any], config: Any, stored: Any, tokenizer: Any) -> CausalOptions:
    uses_template = keys.get("api", "chat" if tokenizer.chat_template else "completions") == "chat"
    if uses_template and not tokenizer.chat_template:
        raise InputError("api: the model has no chat template; leave it out.")
    if "system" in keys:
        if not uses_template:
            raise InputError("system: needs a chat template, and none is in use; put its text in `prompt:`.")
        require_system_message(tokenizer, keys["system"])
    stored_ends = stored.eos_token_id if isinstance(stored.eos_token_id, list) else [stored.eos_token_id]
    ends = {*stored_ends, tokenizer.eos_token_id, *(end_of_turn(tokenizer) if uses_template else ())}
    # A base model would go on to invent the next example.
    stops = keys.get("stop", () if uses_template else "\n")
    positions = getattr(config.get_text_config(), "max_position_embeddings", None)
    return CausalOptions(
        uses_template=uses_template,
        system=keys.get("system"),
        ends=tuple(sorted(ends - {None})),
        stops=(stops,) if isinstance(stops, str) else tuple(stops),
        keeps_cut_off=keys.get("cut_off") != "drop",
        repetition_penalty=float(stored.repetition_penalty or 1),
        context=positions or min(tokenizer.model_max_length, USUAL_CONTEXT),
    )


def _sampling(keys: Mapping[str, Any], settings: DecodeSettings, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The host's three options, or none where the model takes its likeliest tokens."""
    flags = settings.host_options
    temperature = keys.get("temperature", flags.get("random_sampling_temp"))
    top_p = keys.get("top_p", flags.get("random_sampling_topp"))
    top_k = flags.get("random_sampling_topk")
    wants_several = keys.get("samples", 1 if settings.beam_size > 1 else settings.n_best) > 1
    if temperature == 0 or not (temperature or top_p or top_k or settings.epsilon_cutoff or wants_several):
        return {}
    return {
        "random_sampling_temp": max(float(temperature or stored.get("temperature") or 1), _LEAST_TEMPERATURE),
        "random_sampling_topp": float(top_p or stored.get("top_p") or 1),
        "random_sampling_topk": top_k or stored.get("top_k") or -1,
    }
