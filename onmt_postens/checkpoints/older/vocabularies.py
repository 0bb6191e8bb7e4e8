"""The vocabularies of each older layout, as the word lists that 3.5.1 stores."""

from typing import Any, NamedTuple

from onmt_postens.checkpoints.words import SourceRules, repeated_word

_UNKNOWN = "<unk>"


class OlderVocabularies(NamedTuple):
    #: The host's form, less the task.
    vocab: dict[str, Any]
    source_rules: SourceRules
    target_features: int


def from_dicts(dicts: dict[str, Any]) -> OlderVocabularies:
    """Until July 2017: an `onmt.Dict.Dict` for each side."""

    def words(side: str) -> list[str]:
        labels = dicts[side].idxToLabel
        return [labels[index] for index in range(len(labels))]

    rules = SourceRules(splits_any_space=True, lowercase=bool(getattr(dicts["src"], "lower", False)))
    return OlderVocabularies({"src": words("src"), "tgt": words("tgt")}, rules, 0)


def from_named_vocabs(pairs: list[tuple[str, Any]]) -> OlderVocabularies:
    """0.x: pairs of a name, such as `src` or `src_feat_0`, and torchtext's `Vocab`."""
    vocabs = dict(pairs)

    def with_features(side: str) -> list[Any]:
        count = sum(name.startswith(f"{side}_feat_") for name in vocabs)
        return [vocabs[side], *(vocabs[f"{side}_feat_{number}"] for number in range(count))]

    return _from_torchtext(with_features("src"), with_features("tgt"), max_tokens=None)


def from_fields(fields: dict[str, Any]) -> OlderVocabularies:
    """From 0.7.1 to 2.x: torchtext's fields, each of which holds its `Vocab` and its tokeniser."""
    source, target = _side_fields(fields["src"]), _side_fields(fields["tgt"])
    return _from_torchtext(
        [field.vocab for field in source], [field.vocab for field in target], _truncation(source[0])
    )


def _side_fields(side: Any) -> list[Any]:
    """The words' field and then the features', out of the named pairs and multi-fields that hold them."""
    if isinstance(side, list):
        return [field for _, entry in side for field in _side_fields(entry)]
    return _side_fields(side.fields) if hasattr(side, "fields") else [side]


def _truncation(field: Any) -> int | None:
    """`-src_seq_length_trunc` is an argument of the stored tokeniser, so it held in decoding too."""
    tokeniser = field.tokenizer_args[0] if hasattr(field, "tokenizer_args") else field.tokenize
    state = getattr(tokeniser, "state", None)  # a functools.partial's: function, arguments, keywords, dict
    return (state[2].get("truncate") or None) if state else None


def _from_torchtext(source: list[Any], target: list[Any], max_tokens: int | None) -> OlderVocabularies:
    words = _distinct_words(source[0])
    literal_unknown = words[source[0].stoi.get(_UNKNOWN, 0)]
    rules = SourceRules(
        splits_any_space=True,
        max_tokens=max_tokens,
        entries={} if literal_unknown == _UNKNOWN else {_UNKNOWN: literal_unknown},
    )
    vocab: dict[str, Any] = {"src": words, "tgt": _distinct_words(target[0])}
    if source[1:]:
        vocab["src_feats"] = [_distinct_words(feature) for feature in source[1:]]
    return OlderVocabularies(vocab, rules, len(target) - 1)


def _distinct_words(vocab: Any) -> list[str]:
    """Early torchtext listed the special words twice. The id that the model used keeps the name."""
    # Whatever `stoi` says of <unk>, a word outside the vocabulary got its first id.
    used = {**vocab.stoi, _UNKNOWN: vocab.itos.index(_UNKNOWN)}
    return [
        word if used.get(word, index) == index else repeated_word(word, index)
        for index, word in enumerate(vocab.itos)
    ]
