"""The selection methods by name."""

import difflib
import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from onmt_postens.errors import InputError
from onmt_postens.files.lines import read_lines
from onmt_postens.files.streams import FilePath, display_name
from onmt_postens.files.weights import WeightsFile, read_weights
from onmt_postens.files.words import WordVectors
from onmt_postens.selection.base import Selector
from onmt_postens.selection.baselines import HighestField, MajorityVote
from onmt_postens.selection.kernels.features import BagOfWords, Features, MeanEmbedding
from onmt_postens.selection.lexrank import LexRank
from onmt_postens.selection.post_ensemble import (
    Cosine,
    Kernel,
    PostEnsemble,
    SameText,
    VonMisesFisher,
    parse_kappa,
)
from onmt_postens.selection.tokens import Tokenizer, build_tokenizer
from onmt_postens.selection.votes import Votes, Weights, positive_number


@dataclass(frozen=True)
class Method:
    """What a method is, and what it must and may be given."""

    kind: Literal["cosine", "vmf", "vote", "field", "lexrank", "rouge", "chrf", "sentence", "custom"]
    #: The options of `build_selector` that it can use.
    options: tuple[str, ...] = ()
    #: What it cannot do without: one of `NEEDED_OPTIONS`, or a field of every `Candidate`.
    needs: Literal["embeddings", "sentence_model", "similarity", "log_prob", "lm_score"] | None = None


_POST = ("weights", "pool_temperature", "fuse")

METHODS = {
    "PostCosB": Method("cosine", ("tokenizer", *_POST)),
    "PostVmfB": Method("vmf", ("tokenizer", "kappa", *_POST)),
    "PostCosE": Method("cosine", ("tokenizer", "embeddings", *_POST), needs="embeddings"),
    "PostVmfE": Method("vmf", ("tokenizer", "embeddings", "kappa", *_POST), needs="embeddings"),
    "MajVote": Method("vote", ("weights",)),
    "MaxLik": Method("field", needs="log_prob"),
    "LexRank": Method("lexrank", ("tokenizer", "idf_corpus", "stop_words")),
    "LMRank": Method("field", needs="lm_score"),
    "PostRouge": Method("rouge", ("f_beta", *_POST)),
    "PostChrf": Method("chrf", ("f_beta", *_POST)),
    "PostSent": Method("sentence", ("sentence_model", *_POST), needs="sentence_model"),
    "PostCustom": Method("custom", ("similarity", *_POST), needs="similarity"),
}
#: What to tell a user who left out an option that a method needs.
NEEDED_OPTIONS = {
    "embeddings": "add --embeddings with a file of word vectors",
    "sentence_model": "add --sentence_model with a model's name or folder",
    "similarity": "add --similarity FILE.py:FUNCTION, a function of two texts",
}
#: The options that a weights file records. None of them names a file or code.
RECORDED_OPTIONS = ("tokenizer", "kappa", "f_beta", "pool_temperature")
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


def chosen_method(method: str | None, weights: Any = None, encoding: str | None = None) -> str:
    """The method that was asked for; else the one that `weights` were fitted for; else the default."""
    if method is None and isinstance(weights, str | os.PathLike):
        return _read_fitted(weights, encoding).method or DEFAULT_METHOD
    return canonical_method(DEFAULT_METHOD if method is None else method)


def build_selector(
    method: str | None = None,
    *,
    kappa: float | str | None = None,
    embeddings: FilePath | WordVectors | None = None,
    tokenizer: str | None = None,
    idf_corpus: FilePath | Iterable[str] | None = None,
    stop_words: FilePath | Iterable[str] | None = None,
    weights: FilePath | Weights | None = None,
    pool_temperature: float | str | None = None,
    fuse: bool | None = None,
    f_beta: float | str | None = None,
    sentence_model: FilePath | None = None,
    similarity: Callable[[str, str], float] | str | None = None,
    encoding: str | None = None,
) -> Selector:
    """A selector for any number of calls. An option that the method cannot use is an InputError.

    `kappa` is a number, "paper" or "banerjee". `encoding` is that of the named files that are not UTF-8.
    `weights` is a file from `tune`, a dict by member's name, or a list by position.
    """
    options: dict[str, Any] = {
        "kappa": kappa,
        "embeddings": embeddings,
        "tokenizer": tokenizer,
        "f_beta": f_beta,
    }
    options |= {"idf_corpus": idf_corpus, "stop_words": stop_words, "pool_temperature": pool_temperature}
    options |= {"sentence_model": sentence_model, "similarity": similarity}
    source, name = "weights", chosen_method(method)
    if isinstance(weights, str | os.PathLike):
        source, fitted = display_name(weights), _read_fitted(weights, encoding)
        weights, name = fitted.weights, chosen_method(method or fitted.method)
        if fitted.method == name:
            options |= {key: value for key, value in fitted.options.items() if options[key] is None}
        elif fitted.method:
            log.warning("%s was fitted for %s; it may suit other methods less well", source, fitted.method)
    entry = METHODS[name]
    # Fusion has a beta of its own, whichever method it starts from.
    shared = {"f_beta": None} if fuse else {}
    refuse_unused(name, {**options, "weights": weights, "fuse": fuse or None, **shared})
    if entry.kind == "vote" and weights is None:
        return MajorityVote(name)
    if entry.kind == "field":
        return HighestField(name, str(entry.needs))
    tokens = build_tokenizer(options["tokenizer"])
    if entry.kind == "lexrank":
        if idf_corpus is None:
            log.warning("LexRank has no --idf_corpus, so all words but stop words weigh the same")
        return LexRank(name, tokens, _texts(idf_corpus, encoding), _texts(stop_words, encoding))
    votes = Votes(weights, options["pool_temperature"], source)
    selector = PostEnsemble(name, _kernel(name, options, tokens, encoding), votes, tokens)
    if not fuse:
        return selector
    from onmt_postens.selection.fusion.fuser import Fuser

    return Fuser(selector, positive_number("f_beta", options["f_beta"], 1.0))


def warn_if_too_few(method: str, candidates: int) -> None:
    """Warn if this many candidates a line leave `method` nothing to decide. Call it once a run."""
    name = canonical_method(method)
    if candidates == 1:
        log.warning("with one candidate a line there is nothing to select from; give three or more")
    elif candidates == 2 and METHODS[name].kind != "field":
        log.warning(
            "two members always tie under %s, so the first wins unless it is empty; give three or more",
            name,
        )


def _read_fitted(path: FilePath, encoding: str | None) -> WeightsFile:
    fitted = read_weights(path, encoding)
    try:
        if unknown := [option for option in fitted.options if option not in RECORDED_OPTIONS]:
            raise InputError(f'"options" holds {unknown[0]!r}; it may hold {", ".join(RECORDED_OPTIONS)}')
        return replace(fitted, method=fitted.method and canonical_method(fitted.method))
    except InputError as error:
        raise InputError(f"{display_name(path)}: {error}") from None


def _kernel(name: str, options: dict[str, Any], tokens: Tokenizer, encoding: str | None) -> Kernel:
    kind, needs = METHODS[name].kind, METHODS[name].needs
    if kind in ("cosine", "vmf"):
        kappa = parse_kappa(options["kappa"])  # Before the vectors, which may take a while.
        features = _features(name, tokens, options["embeddings"], encoding)
        return Cosine(features) if kind == "cosine" else VonMisesFisher(features, kappa)
    if kind == "vote":
        return SameText()
    if needs and options[needs] is None:
        raise InputError(f"{name} cannot run yet: {NEEDED_OPTIONS[needs]}")
    # The paper's methods start sooner without these imports.
    from onmt_postens.selection.kernels import custom, overlap, sentence

    if kind == "rouge":
        return overlap.RougeKernel(positive_number("f_beta", options["f_beta"], 1.0))
    if kind == "chrf":
        return overlap.ChrfKernel(positive_number("f_beta", options["f_beta"], 2.0))
    if kind == "sentence":
        return sentence.SentenceKernel(options["sentence_model"])
    return custom.CustomKernel(options["similarity"])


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
