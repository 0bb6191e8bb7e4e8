"""An Eole model's vocabularies and stored transforms, in OpenNMT-py 3.5.1's form."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onmt_postens.checkpoints.eole_config import Unsupported

#: Eole lets a model name its special words, and the host does not.
_SPECIALS = {"unk_token": "<unk>", "pad_token": "<blank>", "bos_token": "<s>", "eos_token": "</s>"}

_TOKENISERS = ("sentencepiece", "bpe", "onmt_tokenize")
_HOST_TRANSFORMS = frozenset(
    """bart clean docify filtertoolong fuzzymatch inlinetags insert_mask_before_placeholder normalize prefix
    suffix switchout terminology tokendrop tokenmask uppercase""".split()
) | frozenset(_TOKENISERS)
#: The host lacks these, but they only act in training.
_TRAINING_TRANSFORMS = frozenset({"filtertooshort"})
_SIDE_OPTIONS = (
    "subword_model subword_type subword_vocab vocab_threshold onmttok_kwargs prefix suffix lang".split()
)
_TEXT_OPTIONS = frozenset(
    [
        "gpt2_pretok",
        "upper_corpus_ratio",
        *(f"{side}_{name}" for side in ("src", "tgt") for name in _SIDE_OPTIONS),
    ]
)


def host_vocab(saved: Mapping[str, Any]) -> dict[str, Any]:
    """From vocab.json. A special word that has another name swaps names with the host's."""
    specials = _SPECIALS | saved.get("specials", {})
    new_names: dict[str, str] = {}
    for role, host_name in _SPECIALS.items():
        name = specials[role]
        if name in new_names or name not in saved["tgt"]:
            if role == "bos_token":  # Only `decoder_start_token` decides how a search begins.
                continue
            raise Unsupported(role, name, "(no word of its own in the vocabulary)")
        new_names[name] = host_name
    freed = [name for name in new_names if name not in new_names.values()]
    taken = [name for name in new_names.values() if name not in new_names]
    new_names |= dict(zip(taken, freed, strict=True))
    start = saved.get("decoder_start_token", "<s>")
    return {
        **{side: [new_names.get(word, word) for word in saved[side]] for side in ("src", "tgt")},
        "data_task": "seq2seq",
        "decoder_start_token": new_names.get(start, start),
    }


def host_transforms(config: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The options that say how text becomes words. Eole files them by transform, under the host's names."""
    if ends := (config.get("inference") or {}).get("optional_eos"):
        raise Unsupported("optional_eos", ends)
    transforms = _transform_names(config)
    # `eole predict` goes by the config's own list. The corpora's lists only matter if that cuts no text.
    corpora = {} if set(transforms) & set(_TOKENISERS) else config.get("data") or {}
    data = {
        name: {**corpus, "transforms": _transform_names(corpus) or transforms}
        for name, corpus in corpora.items()
    }
    options = {"transforms": transforms, "data": data, "share_vocab": config.get("share_vocab", False)}
    for transform in [*transforms, *(name for corpus in data.values() for name in corpus["transforms"])]:
        for name, value in ((config.get("transforms_configs") or {}).get(transform) or {}).items():
            if name == "mapped_tokens" and value:
                raise Unsupported(name, value)
            if name in _TEXT_OPTIONS:
                is_text = isinstance(value, str)
                options[name] = value.replace("${MODEL_PATH}", str(folder.absolute())) if is_text else value
    return options


def _transform_names(section: Mapping[str, Any]) -> list[str]:
    names = [name for name in section.get("transforms") or () if name not in _TRAINING_TRANSFORMS]
    for name in names:
        if name not in _HOST_TRANSFORMS:
            raise Unsupported("transforms", name)
    return names
