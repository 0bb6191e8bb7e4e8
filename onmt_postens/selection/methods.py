"""The table of selection methods."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from onmt_postens.errors import InputError
from onmt_postens.files.lines import read_lines
from onmt_postens.files.streams import FilePath
from onmt_postens.files.vectors import VectorFile
from onmt_postens.files.words import WordVectors
from onmt_postens.scorers.answers.finders import ANSWER_OPTIONS
from onmt_postens.scorers.bleu import Bleu
from onmt_postens.scorers.chrf import Chrf
from onmt_postens.scorers.rouge import RougeMean
from onmt_postens.scorers.scorer import Cost
from onmt_postens.selection.baselines import HighestField
from onmt_postens.selection.constraints import CONSTRAINT_OPTIONS
from onmt_postens.selection.features import BagOfWords, MeanEmbedding
from onmt_postens.selection.kernels.base import Kernel
from onmt_postens.selection.kernels.cosine import Cosine
from onmt_postens.selection.kernels.custom import SimilarityKernel
from onmt_postens.selection.kernels.overlap import BleuKernel, ChrfKernel, RougeKernel
from onmt_postens.selection.kernels.same_text import SameAnswer, SameText
from onmt_postens.selection.kernels.sentence import SentenceKernel
from onmt_postens.selection.kernels.utilities import MeanRank
from onmt_postens.selection.kernels.vmf import VonMisesFisher, parse_kappa
from onmt_postens.selection.learned.selector import LEARNED
from onmt_postens.selection.learned_method import learned_selector
from onmt_postens.selection.lexrank import LexRank
from onmt_postens.selection.post_ensemble import PostEnsemble
from onmt_postens.selection.selector import Selector
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.selection.tokens import bleu_tokenizer, build_tokenizer
from onmt_postens.selection.votes import Votes, positive_number
from onmt_postens.spelling import by_front, spelled

#: They say which part of a text votes.
_PART_OPTIONS = ("skip_reasoning", *ANSWER_OPTIONS)


@dataclass(frozen=True)
class Need:
    """Something that a method cannot run without."""

    #: Any one of these options meets it.
    options: tuple[str, ...]
    #: What follows the first one's name in the remedy; and in Python's, if that differs.
    advice: str
    python_advice: str | None = None


@dataclass(frozen=True)
class Method:
    #: Takes settings whose `method` is this one's name.
    build: Callable[[SelectionSettings], Selector]
    #: The settings that it can use, beside those that all can.
    own_options: tuple[str, ...] = ()
    need: Need | None = None
    #: The field of `Candidate` that it ranks by, if it compares no texts.
    field: str | None = None
    cost: Cost = Cost.PAIRS

    @property
    def options(self) -> tuple[str, ...]:
        return (*self.own_options, *CONSTRAINT_OPTIONS)

    def remedy(self, settings: SelectionSettings) -> str | None:
        """What the user must add before it can run, if anything."""
        if self.need is None or any(getattr(settings, option) is not None for option in self.need.options):
            return None
        advice = by_front(self.need.advice, python=self.need.python_advice or self.need.advice)
        return f"add {spelled(self.need.options[0])}{advice}"


def _post(
    kernel: Callable[[SelectionSettings], Kernel],
    *options: str,
    need: Need | None = None,
    cost: Cost = Cost.PAIRS,
) -> Method:
    """Algorithm 1 with this kernel, which takes `options` and those that meet its need."""
    own = (*options, *(need.options if need else ()))
    return Method(
        lambda settings: _ensemble(settings, kernel),
        (*own, "weights", "pool_temperature", "fuse", *_PART_OPTIONS),
        need,
        cost=cost,
    )


def _ensemble(settings: SelectionSettings, kernel: Callable[[SelectionSettings], Kernel]) -> PostEnsemble:
    tokenizer = build_tokenizer(settings.tokenizer)
    votes = Votes(settings.weights, settings.pool_temperature, settings.weights_source)
    return PostEnsemble(str(settings.method), kernel(settings), votes, tokenizer)


def _same(settings: SelectionSettings) -> Kernel:
    return SameAnswer() if settings.answer_option else SameText()


def _highest(field: str) -> Method:
    return Method(lambda settings: HighestField(str(settings.method), field), field=field, cost=Cost.TEXTS)


def _counts(settings: SelectionSettings) -> BagOfWords:
    return BagOfWords(build_tokenizer(settings.tokenizer))


def _vectors(settings: SelectionSettings) -> MeanEmbedding:
    vectors = settings.embeddings
    if isinstance(vectors, str | os.PathLike):
        vectors = VectorFile(vectors, settings.encoding)
    if not isinstance(vectors, WordVectors):
        raise InputError(
            f"{spelled('embeddings')}: expected a file of word vectors, not a {type(vectors).__name__}"
        )
    return MeanEmbedding(build_tokenizer(settings.tokenizer), vectors)


def _vmf(features: Callable[[SelectionSettings], BagOfWords | MeanEmbedding]) -> Callable[..., Kernel]:
    return lambda settings: VonMisesFisher(parse_kappa(settings.kappa), features(settings))


def f_beta(settings: SelectionSettings, default: float) -> float:
    return positive_number("f_beta", settings.f_beta, default)


def _custom(settings: SelectionSettings) -> Kernel:
    if settings.utility is not None and settings.similarity is not None:
        raise InputError(f"give {spelled('utility')} or {spelled('similarity')}, not both")
    if settings.similarity is not None:
        return SimilarityKernel(settings.similarity)
    utilities = settings.utilities()
    return utilities[0] if len(utilities) == 1 else MeanRank(utilities)


def _lexrank(settings: SelectionSettings) -> LexRank:
    def texts(source: FilePath | Iterable[str] | None) -> Iterable[str] | None:
        return read_lines(source, settings.encoding) if isinstance(source, str | os.PathLike) else source

    tokenizer = build_tokenizer(settings.tokenizer)
    return LexRank(str(settings.method), tokenizer, texts(settings.idf_corpus), texts(settings.stop_words))


_VECTORS = Need(("embeddings",), " with a file of word vectors")
_MODEL = Need(("sentence_model",), " with a model's name or folder")
_FUNCTION = Need(
    ("utility", "similarity"), " FILE.py:NAME, your own kernel or reranker", ", your own kernel or reranker"
)

METHODS = {
    "PostCosB": _post(lambda settings: Cosine(_counts(settings)), "tokenizer", cost=Cost.TEXTS),
    "PostVmfB": _post(_vmf(_counts), "tokenizer", "kappa"),
    "PostCosE": _post(lambda settings: Cosine(_vectors(settings)), "tokenizer", need=_VECTORS),
    "PostVmfE": _post(_vmf(_vectors), "tokenizer", "kappa", need=_VECTORS),
    "MajVote": Method(
        lambda settings: _ensemble(settings, _same),
        ("weights", "pool_temperature", *_PART_OPTIONS),
        cost=Cost.TEXTS,
    ),
    "MaxLik": _highest("log_prob"),
    "LexRank": Method(_lexrank, ("tokenizer", "idf_corpus", "stop_words", *_PART_OPTIONS)),
    "LMRank": _highest("lm_score"),
    "PostRouge": _post(lambda settings: RougeKernel(f_beta(settings, 1.0)), "f_beta", cost=RougeMean.cost),
    "PostChrf": _post(lambda settings: ChrfKernel(f_beta(settings, 2.0)), "f_beta", cost=Chrf.cost),
    "PostBleu": _post(
        lambda settings: BleuKernel(bleu_tokenizer(settings.tokenizer)), "tokenizer", cost=Bleu.cost
    ),
    "PostSent": _post(
        lambda settings: SentenceKernel(str(settings.sentence_model), settings.device),
        need=_MODEL,
        cost=Cost.MODEL,
    ),
    "PostCustom": _post(_custom, need=_FUNCTION, cost=Cost.MODEL),
    LEARNED: Method(
        learned_selector,
        ("selector", "utility", "sentence_model", "fuse", "skip_reasoning"),
        Need(("selector",), " with a file from `onmt_postens learn`", " with what `learn` returns"),
        cost=Cost.WORD_PAIRS,
    ),
}
DEFAULT_METHOD = "PostCosB"
DEFAULT_FOR_ANSWERS = "MajVote"
