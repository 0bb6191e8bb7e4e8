"""Kernels that count what two texts share: ROUGE's words and word pairs, and chrF's characters."""

import functools
import itertools
from collections.abc import Iterable

import numpy as np

from onmt_postens.metrics.ngrams import ORDERS, Texts, pairwise_hits
from onmt_postens.metrics.settings import RougeSettings
from onmt_postens.metrics.tokens import clean, rouge_tokens
from onmt_postens.selection.kernels.base import TextKernel

# They agree on ASCII, where the first needs no regular expression.
_ASCII = RougeSettings()
_UNICODE = RougeSettings(tokens="unicode")


@functools.lru_cache(maxsize=1 << 16)
def word_terms(word: str) -> tuple[str, ...]:
    """What ROUGE counts in one word, in any script: no stem for punctuation, several for "u.s."."""
    return tuple(rouge_tokens(word, _ASCII if word.isascii() else _UNICODE))


def terms(words: Iterable[str]) -> list[str]:
    """What ROUGE counts in a text that was split at white space."""
    return list(itertools.chain.from_iterable(map(word_terms, words)))


def f_scores(hits: np.ndarray, totals: np.ndarray, reference_totals: np.ndarray, beta: float) -> np.ndarray:
    """ROUGE-N F from [texts, references] matches and each side's number of n-grams."""
    recall_weight = beta**2 / (1 + beta**2)
    mean_totals = (1 - recall_weight) * totals[:, None] + recall_weight * reference_totals
    return hits / np.maximum(mean_totals, 1e-300)


class RougeKernel(TextKernel):
    """The mean of ROUGE-1 and ROUGE-2 F, with stemming. A `beta` above 1 favours recall, and so length."""

    def __init__(self, beta: float) -> None:
        self._beta = beta

    def between(self, texts: list[str], line: int) -> np.ndarray:
        stems = Texts.numbered([terms(text.split()) for text in texts])
        scores = []
        for order, hits in zip(ORDERS, pairwise_hits(stems), strict=True):
            totals = stems.ngram_totals(order)
            scores.append(f_scores(hits, totals, totals, self._beta))
        rouge1, rouge2 = scores
        return (rouge1 + rouge2) / 2


class ChrfKernel(TextKernel):
    """Sentence-level chrF (Popović 2015) from 0 to 1, with sacrebleu's settings."""

    def __init__(self, beta: float) -> None:
        self._beta = beta

    def between(self, texts: list[str], line: int) -> np.ndarray:
        from fastchrf import pairwise_chrf

        cleaned = [clean(text).encode(errors="replace").decode() for text in texts]
        return np.array(pairwise_chrf([cleaned], [cleaned], beta=self._beta)[0]) / 100
