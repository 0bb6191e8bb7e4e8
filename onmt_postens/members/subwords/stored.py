"""What a model's stored options say about the text that it expects.

They come from a file that anyone may have written, so no value is passed on before its type is checked.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from onmt_postens.decoder.settings import SUBWORD_TRANSFORMS
from onmt_postens.decoder.tokenizer_arguments import plain_arguments
from onmt_postens.errors import InputError

#: These add text that a source may have already, so they are never applied unasked.
TAG_TRANSFORMS = ("prefix", "suffix")
SIDES = ("src", "tgt")
#: Below this share of the training lines, `uppercase` is noise and the model expects ordinary text.
_MOSTLY_UPPERCASE = 0.5
_NOISE_ARGUMENTS = ("bpe_dropout", "sp_nbest_size", "sp_alpha")
_MODEL_ARGUMENTS = {"bpe_model_path": "bpe", "sp_model_path": "sentencepiece"}


@dataclass(frozen=True)
class StoredTransforms:
    """Without those that only filter the training data or add noise to it."""

    #: The host's options that cut text as in training, `transforms` among them. Empty without subwords.
    subwords: dict[str, Any]
    #: The other transforms that change a source, each with its options.
    others: dict[str, dict[str, Any]]
    #: The names of both, in their order.
    names: list[str]
    #: The corpora's prefixes and suffixes, if each has one.
    tags: tuple[str, ...]


def stored_transforms(stored: Mapping[str, Any]) -> StoredTransforms:
    """`stored` has 3.5.1's option names. Raises InputError for a value that training cannot have stored."""
    corpora = _corpora(stored)
    # A corpus that was cut beforehand has no subword transform, so it says least about raw text.
    corpus = next((each for each in corpora if _subword_names(each)), corpora[0])
    subwords = _subword_options(corpus) if _subword_names(corpus) else {}
    others = {
        name: options
        for name in corpus["transforms"]
        if (options := _other_options(name, corpus)) is not None
    }
    names = [
        name for name in corpus["transforms"] if name in others or name in subwords.get("transforms", ())
    ]
    tags = list(map(_tags, corpora))
    required = tuple(dict.fromkeys(itertools.chain(*tags))) if all(tags) else ()
    return StoredTransforms(subwords, others, names, required)


def _tags(corpus: Mapping[str, Any]) -> list[str]:
    texts = (_typed(corpus, f"src_{name}", str) for name in TAG_TRANSFORMS if name in corpus["transforms"])
    return [text.strip() for text in texts if text.strip()]


def _corpora(stored: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For each corpus, the top-level options with its own laid over them. The validation set comes last."""
    data = stored.get("data")
    if isinstance(data, str):
        try:
            data = yaml.safe_load(data)  # Before 2.0 it is a path, which stays a string.
        except (yaml.YAMLError, RecursionError, ValueError):
            data = None
    named = sorted(data.items(), key=lambda item: item[0] == "valid") if isinstance(data, dict) else []
    corpora = []
    for own in [corpus for _, corpus in named if isinstance(corpus, dict)] or [{}]:
        corpus = {**stored, **{name: value for name, value in own.items() if value is not None}}
        names = corpus.get("transforms")
        names = names if isinstance(names, list | tuple) else [names]
        corpora.append(corpus | {"transforms": [name for name in names if isinstance(name, str)]})
    return corpora


def _subword_names(corpus: Mapping[str, Any]) -> list[str]:
    return [name for name in corpus["transforms"] if name in SUBWORD_TRANSFORMS]


def _subword_options(corpus: Mapping[str, Any]) -> dict[str, Any]:
    names = _subword_names(corpus)
    source, target = (_side_options(corpus, side, names) for side in SIDES)
    same_restriction = all(source.get(key) == target.get(key) for key in ("subword_vocab", "vocab_threshold"))
    if corpus.get("share_vocab") and same_restriction:
        target = source  # Training then cuts both sides with the source's tokeniser.
    options: dict[str, Any] = {"transforms": names}
    for side, values in zip(SIDES, (source, target), strict=True):
        options |= {f"{side}_{name}": value for name, value in values.items()}
    if "onmt_tokenize" in names and corpus.get("gpt2_pretok"):
        options["gpt2_pretok"] = True
    if "inferfeats" in corpus["transforms"]:  # It gives each piece its word's features.
        options["transforms"] = [*names, "inferfeats"]
        if corpus.get("reversible_tokenization") == "spacer":
            options["reversible_tokenization"] = "spacer"
    return options


def _side_options(corpus: Mapping[str, Any], side: str, names: list[str]) -> dict[str, Any]:
    """By their names without `src_` or `tgt_`. A model that is needed is there even if its path is empty."""
    model, vocabulary, kind = (
        _typed(corpus, f"{side}_subword_{name}", str) for name in ("model", "vocab", "type")
    )
    threshold = _typed(corpus, f"{side}_vocab_threshold", int)
    options: dict[str, Any] = {}
    if "onmt_tokenize" in names:
        arguments = _tokenizer_arguments(corpus, f"{side}_onmttok_kwargs")
        # Files that are named here must be looked for, and fingerprinted, like the others.
        for argument, its_kind in _MODEL_ARGUMENTS.items():
            if path := arguments.pop(argument, None):
                model, kind = str(path), its_kind
        if path := arguments.pop("vocabulary_path", None):
            vocabulary, threshold = str(path), max(1, _typed(arguments, "vocabulary_threshold", int))
            arguments.pop("vocabulary_threshold", None)
        if arguments:
            options["onmttok_kwargs"] = repr(arguments)
        if kind in _MODEL_ARGUMENTS.values():
            options["subword_type"] = kind
    if "subword_type" in options or names != ["onmt_tokenize"]:
        options["subword_model"] = model
        if vocabulary and threshold > 0:
            options |= {"subword_vocab": vocabulary, "vocab_threshold": threshold}
    return options


def _tokenizer_arguments(corpus: Mapping[str, Any], option: str) -> dict[str, Any]:
    arguments = plain_arguments(corpus.get(option) or {})
    if arguments is None:
        raise InputError(f"its {option} is not a dictionary of plain values")
    return {name: value for name, value in arguments.items() if name not in _NOISE_ARGUMENTS}


def _other_options(name: str, corpus: Mapping[str, Any]) -> dict[str, Any] | None:
    """None unless the transform changes the text that the model expects."""
    if name in TAG_TRANSFORMS:
        text = _typed(corpus, f"src_{name}", str)
        return {f"src_{name}": text} if text.strip() else None
    if name == "normalize":
        language = _typed(corpus, "src_lang", str)
        return {"src_lang": language} if language else {}
    ratio = corpus.get("upper_corpus_ratio")
    if name == "uppercase" and isinstance(ratio, int | float) and ratio >= _MOSTLY_UPPERCASE:
        return {"upper_corpus_ratio": 1}
    return None


def _typed(options: Mapping[str, Any], name: str, kind: type) -> Any:
    value = options.get(name) or kind()
    if type(value) is not kind:
        raise InputError(f"its {name} is not {'text' if kind is str else 'a whole number'}")
    return value
