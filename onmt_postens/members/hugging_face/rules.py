"""The options of `generate` that a member runs under, and whether our own search can follow them."""

from collections.abc import Mapping
from typing import Any

from onmt_postens.decoder.rules import Rules
from onmt_postens.decoder.settings import DecodeSettings

#: NLLB's type is M2M100's.
_FAMILIES = ("t5", "bart", "mbart", "marian", "m2m_100")
_ACTIVATIONS = ("relu", "gelu", "gelu_new", "silu", "swish")
#: Those that our search follows, that the flags always replace, or that do not touch the text.
_UNDERSTOOD = frozenset(
    """bos_token_id decoder_start_token_id eos_token_id pad_token_id forced_bos_token_id forced_eos_token_id
    bad_words_ids suppress_tokens no_repeat_ngram_size min_new_tokens early_stopping renormalize_logits
    max_length max_new_tokens min_length num_beams num_return_sequences length_penalty do_sample temperature
    top_k top_p use_cache return_dict_in_generate transformers_version _from_model_config""".split()
)
_IDLE_AT_ONE = ("repetition_penalty", "encoder_repetition_penalty", "typical_p", "num_beam_groups")


def length_power(settings: DecodeSettings) -> float:
    return settings.alpha if settings.length_penalty == "avg" else 0.0


def obstacle(config: Any, stored: Mapping[str, Any], settings: DecodeSettings) -> str | None:
    """What keeps a sequence-to-sequence model with `generate`, if anything does."""
    if settings.engine == "host":
        return "--engine host"
    if config.model_type not in _FAMILIES:
        return f"our decoder has no {config.model_type} layout"
    if (
        activation := getattr(config, "dense_act_fn", None) or config.activation_function
    ) not in _ACTIVATIONS:
        return f"our decoder has no {activation} activation"
    if getattr(config, "decoder_attention_heads", config.num_attention_heads) != config.num_attention_heads:
        return "its encoder and decoder differ in their heads"
    if not settings.samples and settings.beam_size + 2 > config.vocab_size:
        return f"-beam_size {settings.beam_size}"
    unfollowed = [
        name
        for name, value in stored.items()
        if value and name not in _UNDERSTOOD and not (name in _IDLE_AT_ONE and value == 1)
    ]
    unfollowed += [
        name for name in ("eos_token_id", "forced_eos_token_id") if len(_ids(stored.get(name))) > 1
    ]
    if not _ids(stored.get("eos_token_id")):
        unfollowed.append("eos_token_id")
    if any(len(words) > 1 for words in stored.get("bad_words_ids") or ()):
        unfollowed.append("bad_words_ids")
    return f"our search cannot follow its stored {unfollowed[0]}" if unfollowed else None


def search_rules(options: Mapping[str, Any], settings: DecodeSettings) -> Rules:
    """`options` are the stored ones, in which `obstacle` finds nothing, with the flags' in their place."""
    (end,), start = _ids(options["eos_token_id"]), options.get("decoder_start_token_id")
    bad_words = [word for (word,) in options.get("bad_words_ids") or () if word != end]
    return Rules(
        start=options["bos_token_id"] if start is None else start,
        end=end,
        banned=(*bad_words, *_ids(options.get("suppress_tokens"))),
        min_length=options.get("min_new_tokens") or settings.min_length,
        length_divisor=lambda tokens: tokens ** length_power(settings),
        early_stopping=options.get("early_stopping") or False,
        forced_first=options.get("forced_bos_token_id"),
        forced_last=next(iter(_ids(options.get("forced_eos_token_id"))), None),
        blocked_ngram=options.get("no_repeat_ngram_size") or 0,
        renormalises=bool(options.get("renormalize_logits"))
        and settings.beam_size > 1
        and not settings.samples,
    )


def _ids(value: int | list[int] | None) -> list[int]:
    return [value] if isinstance(value, int) else value or []
