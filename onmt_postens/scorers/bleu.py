"""BLEU, with the tokenizer that the references' script needs."""

import functools
import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from onmt_postens.errors import InputError
from onmt_postens.options import Option
from onmt_postens.scorers.ngrams import hits_against, pairwise
from onmt_postens.scorers.texts import Texts
from onmt_postens.scorers.translation import NgramScorer
from onmt_postens.spelling import spelled

_ORDERS = 4
#: sacrebleu's tokenizers that need no download.
_TOKENIZERS = ("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab")
_SCRIPTS = {
    "zh": r"\p{Han}",
    "ja-mecab": r"[\p{Hiragana}\p{Katakana}]",
    "ko-mecab": r"\p{Hangul}",
    "char": r"[\p{Line_Break=Complex_Context}\p{Tibetan}\p{Javanese}\p{Balinese}\p{Yi}]",  # Thai, Khmer, ...
}
_SPACED_STOP = re.compile(r" [.,](?!\S)")
# Two letters, since tokenizers leave "u.s." whole.
_ATTACHED_STOP = re.compile(r"\w\w[.,](?!\S)")

log = logging.getLogger(__name__)


class Bleu(NgramScorer):
    name, title = "bleu", "BLEU"
    options = {"bleu_tokenizer": Option("default: by the references' script", _TOKENIZERS)}
    has_switch = True
    characters_at_once = 150_000

    _tokenizer: str | None = None
    _expects_raw_text = False

    def adapt(self, references: Sequence[str]) -> None:
        self._expects_raw_text = _is_raw(references)
        asked = self.given.get("bleu_tokenizer")
        tokenizer = asked or _tokenizer_for(" ".join(references))
        if tokenizer != self._tokenizer:
            self._tokenizer, self.metric = tokenizer, _bleu(tokenizer, is_asked=bool(asked))

    def build(self) -> Any:
        return _bleu(_TOKENIZERS[0], is_asked=False)

    def counted(self, texts: list[str], groups: np.ndarray, references: np.ndarray) -> np.ndarray:
        """The text's length, the closest reference's, each order's matches, and each order's n-grams."""
        words = self._cut(texts)
        is_reference = np.arange(len(texts)) >= references.min()
        theirs = np.sort(words.lengths[references], axis=0)[:, groups]
        closest = theirs[np.abs(theirs - words.lengths).argmin(axis=0), np.arange(len(texts))]
        (hits,) = hits_against(words, groups, is_reference[None], _ORDERS)
        return np.column_stack(
            [words.lengths, closest, hits, *map(words.ngram_totals, range(1, _ORDERS + 1))]
        )

    def corpus_scores(self, sums: np.ndarray) -> np.ndarray:
        return np.where(sums[..., -1] > 0, self.line_scores(sums), 0.0)

    def line_scores(self, statistics: np.ndarray) -> np.ndarray:
        # In double precision, exp's last digit differs between numpy 1 and 2, and so would stored figures.
        _, reference_length, *columns = np.moveaxis(statistics.astype(np.longdouble), -1, 0)
        counts = zip(columns[:_ORDERS], columns[_ORDERS:], itertools.repeat(reference_length))
        return np.asarray(100 * _score(counts), float)

    def pairs(self, texts: Sequence[str], source: str | None) -> np.ndarray:
        return 100 * next(pairwise_bleu([texts], self._cut))

    def _cut(self, texts: list[str]) -> Texts:
        if self._tokenizer in (None, "13a"):
            return cut_by_13a(texts)
        return Texts.numbered([self.metric.tokenizer(text.rstrip()).split() for text in texts])

    def warn_if_misread(self, texts: Sequence[str], name: str) -> None:
        if self._expects_raw_text and _is_tokenized(texts):
            self._expects_raw_text = False  # One warning is enough.
            log.warning(
                "%s has tokenized periods or commas (' .') and the references do not, which may hurt "
                "BLEU; it looks like you forgot to detokenize it",
                name,
            )


def pairwise_bleu(lines: Sequence[Sequence[str]], cut: Callable[[list[str]], Texts]) -> Iterator[np.ndarray]:
    """Sentence BLEU, from 0 to 1."""
    return pairwise(lines, {cut: _ORDERS}, _score, Bleu.characters_at_once)


def cut_by_13a(texts: list[str]) -> Texts:
    """Only its first two rules reach past a word."""
    return Texts.cut(
        [text.rstrip().replace("<skipped>", "").replace("-\n", "") for text in texts], _tokens_by_13a
    )


@functools.lru_cache(maxsize=1 << 17)
def _tokens_by_13a(word: str) -> Sequence[str]:
    if word[:-1].isalnum() and word[-1] in ".,?!:;":  # These two are most words, and need no pattern.
        return word[:-1], word[-1]
    return (word,) if word.isalnum() else _tokenizer_13a()(word).split()


@functools.cache
def _tokenizer_13a() -> Callable[[str], str]:
    return _bleu("13a", is_asked=False).tokenizer


def _score(counts: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> np.ndarray:
    """With exponential smoothing, and over only those orders that a short text has."""
    (hits, length, reference_length), *longer = counts
    product, smoothed = hits / np.maximum(length, 1), np.ones(np.shape(hits))
    orders: Any = 1
    for hits, totals, _ in longer:
        # The first order without a match counts half a match, the next a quarter, and so on.
        smoothed = np.where(hits == 0, smoothed / 2, smoothed)
        product = product * np.where(
            totals > 0, np.where(hits == 0, smoothed, hits) / np.maximum(totals, 1), 1
        )
        orders = orders + (totals > 0)
    return product ** (1 / orders) * np.exp(np.minimum(1 - reference_length / np.maximum(length, 1), 0))


def _bleu(tokenizer: str, *, is_asked: bool) -> Any:
    from sacrebleu.metrics import BLEU

    try:
        # sacrebleu's own warning, which `force` turns off, is also given when both sides are tokenized.
        return BLEU(tokenize=tokenizer, force=True)
    except RuntimeError as error:  # A tokenizer's missing extra; the message has its install command.
        if is_asked:
            raise InputError(
                f"{spelled('bleu_tokenizer')} {tokenizer}: {' '.join(str(error).split())}"
            ) from error
    log.warning(
        "the references' script needs the tokenizer %s, which is not installed, so BLEU counts characters; "
        f"run `pip install 'sacrebleu[%s]'`, or choose with {spelled('bleu_tokenizer')}",
        *(tokenizer, tokenizer[:2]),
    )
    return BLEU(tokenize="char", force=True)


def _tokenizer_for(text: str) -> str:
    """sacrebleu's choice for the language that the script shows, or `char` for other unspaced scripts."""
    if text.isascii():
        return "13a"
    import regex  # The standard library knows no scripts.

    counts = {tokenizer: len(regex.findall(script, text)) for tokenizer, script in _SCRIPTS.items()}
    # Names in Latin letters are long beside these characters, so a fifth is most of the words.
    if sum(counts.values()) <= 0.2 * sum(map(str.isalpha, text)):
        return "13a"
    if counts["ja-mecab"] > 0.1 * counts["zh"]:  # Japanese writes Han too.
        counts["ja-mecab"] += counts.pop("zh")
    return max(counts, key=counts.__getitem__)


def _is_tokenized(lines: Sequence[str]) -> bool:
    """sacrebleu asks for 100 such lines, which a short file cannot have."""
    return sum(map(bool, map(_SPACED_STOP.search, lines))) >= min(100, len(lines) / 4)


def _is_raw(lines: Sequence[str]) -> bool:
    attached, spaced = (sum(map(bool, map(stop.search, lines))) for stop in (_ATTACHED_STOP, _SPACED_STOP))
    return attached > max(spaced, len(lines) / 10)
