"""The selection methods by name."""

import difflib
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from onmt_postens.errors import InputError
from onmt_postens.files.lines import read_lines
from onmt_postens.files.streams import FilePath
from onmt_postens.files.words import WordVectors
from onmt_postens.selection.base import Selector
from onmt_postens.selection.baselines import HighestField, MajorityVote
from onmt_postens.selection.consensus import Cosine, PostEnsemble, VonMisesFisher, parse_kappa
from onmt_postens.selection.features import BagOfWords, Features, MeanEmbedding
from onmt_postens.selection.lexrank import LexRank
from onmt_postens.selection.tokens import Tokenizer, build_tokenizer


@dataclass(frozen=True)
class Method:
    """What a method is, and what it must and may be given."""

    kind: Literal["cosine", "vmf", "vote", "field", "lexrank"]
    #: The options of `build_selector` that it can use.
    options: tuple[str, ...] = ()
    #: What it cannot do without: the option "embeddings", or a field of every `Candidate`.
    needs: Literal["embeddings", "log_prob", "lm_score"] | None = None


METHODS = {
    "PostCosB": Method("cosine", ("tokenizer",)),
    "PostVmfB": Method("vmf", ("tokenizer", "kappa")),
    "PostCosE": Method("cosine", ("tokenizer", "embeddings"), needs="embeddings"),
    "PostVmfE": Method("vmf", ("tokenizer", "embeddings", "kappa"), needs="embeddings"),
    "MajVote": Method("vote"),
    "MaxLik": Method("field", needs="log_prob"),
    "LexRank": Method("lexrank", ("tokenizer", "idf_corpus", "stop_words")),
    "LMRank": Method("field", needs="lm_score"),
}
DEFAULT_METHOD = "PostCosB"

log = logging.getLogger(__name__)


def canonical_method(name: str) -> str:
    """The paper's spelling of a method's name, which may come in any letter case."""
    spellings = {method.lower(): method for method in METHODS}
    key = str(name).strip().lower()
    if key in spellings:
        return spellings[key]
    if key in ("enssum", "ensmul"):
        raise InputError(f"{name} works during decoding and selects nothing: use --runtime_ensemble {name}")
    close = difflib.get_close_matches(key, spellings, n=1)
    hint = f" (did you mean {spellings[close[0]]}?)" if close else ""
    raise InputError(f"unknown method {name!r}{hint}; the methods are {', '.join(METHODS)}")


def refuse_unused(method: str, options: dict[str, Any]) -> None:
    """Raise InputError for an option that is given (not None) although `method` cannot use it."""
    name = canonical_method(method)
    for option, value in options.items():
        users = [other for other, entry in METHODS.items() if option in entry.options]
        if value is not None and users and name not in users:
            raise InputError(f"--{option} has no effect on {name}; leave it out, or use {' or '.join(users)}")


def build_selector(
    method: str = DEFAULT_METHOD,
    *,
    kappa: float | str | None = None,
    embeddings: FilePath | WordVectors | None = None,
    tokenizer: str | None = None,
    idf_corpus: FilePath | Iterable[str] | None = None,
    stop_words: FilePath | Iterable[str] | None = None,
    encoding: str | None = None,
) -> Selector:
    """A selector for any number of calls. An option that the method cannot use is an InputError.

    `kappa` is a number, "paper" or "banerjee". `encoding` is that of the named files that are not UTF-8.
    """
    name = canonical_method(method)
    entry = METHODS[name]
    given = {"kappa": kappa, "embeddings": embeddings, "tokenizer": tokenizer}
    refuse_unused(name, {**given, "idf_corpus": idf_corpus, "stop_words": stop_words})
    if entry.kind == "vote":
        return MajorityVote(name)
    if entry.kind == "field":
        return HighestField(name, str(entry.needs))
    tokens = build_tokenizer(tokenizer)
    if entry.kind == "lexrank":
        if idf_corpus is None:
            log.warning("LexRank has no --idf_corpus, so all words but stop words weigh the same")
        return LexRank(name, tokens, _texts(idf_corpus, encoding), _texts(stop_words, encoding))
    kappa = parse_kappa(kappa)  # Before the vectors, which may take a while.
    features = _features(name, tokens, embeddings, encoding)
    return PostEnsemble(name, Cosine(features) if entry.kind == "cosine" else VonMisesFisher(features, kappa))


def warn_if_too_few(method: str, candidates: int) -> None:
    """Warn if this many candidates a line leave `method` nothing to decide. Call it once a run."""
    name = canonical_method(method)
    if candidates == 1:
        log.warning("with one candidate a line there is nothing to select from; give three or more")
    elif candidates == 2 and METHODS[name].kind != "field":
        log.warning(
            "two members always tie under %s, so the first wins unless its output is empty; give three or more",
            name,
        )


def _features(
    name: str, tokens: Tokenizer, embeddings: FilePath | WordVectors | None, encoding: str | None
) -> Features:
    if METHODS[name].needs != "embeddings":
        return BagOfWords(tokens)
    if isinstance(embeddings, str | os.PathLike):
        from onmt_postens.files.vectors import VectorFile

        return MeanEmbedding(tokens, VectorFile(embeddings, encoding))
    if not isinstance(embeddings, WordVectors):
        found = "" if embeddings is None else f", not a {type(embeddings).__name__}"
        raise InputError(
            f"{name} needs --embeddings: a word2vec, GloVe or fastText file{found}. {name[:-1]}B needs none"
        )
    return MeanEmbedding(tokens, embeddings)


def _texts(source: FilePath | Iterable[str] | None, encoding: str | None) -> Iterable[str] | None:
    return read_lines(source, encoding) if isinstance(source, str | os.PathLike) else source
