"""Kernels that count what two texts share: ROUGE's words and word pairs, and chrF's characters."""

import functools
import itertools
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from onmt_postens.metrics.settings import RougeSettings
from onmt_postens.metrics.tokens import clean, rouge_tokens
from onmt_postens.selection.kernels.base import TextKernel

# They agree on ASCII, where the first needs no regular expression.
_ASCII, _UNICODE = RougeSettings(), RougeSettings(tokens="unicode")
# Above this many cells a line's table of n-grams is kept sparse.
_DENSE_CELLS = 1 << 20


@functools.lru_cache(maxsize=1 << 16)
def word_terms(word: str) -> tuple[str, ...]:
    """What ROUGE counts in one word, in any script: no stem for punctuation, several for "u.s."."""
    return tuple(rouge_tokens(word, _ASCII if word.isascii() else _UNICODE))


def terms(words: Iterable[str]) -> list[str]:
    """What ROUGE counts in a text that was split at white space."""
    return list(itertools.chain.from_iterable(map(word_terms, words)))


def occurrences(grams: Iterable[Hashable]) -> list[tuple[Hashable, int]]:
    """Each n-gram with the number of its equals before it. Clipped matching is then plain intersection."""
    seen: dict[Hashable, int] = {}
    numbered = []
    for gram in grams:
        count = seen.get(gram, 0)
        seen[gram] = count + 1
        numbered.append((gram, count))
    return numbered


class RougeKernel(TextKernel):
    """The mean of ROUGE-1 and ROUGE-2 F, with stemming. A `beta` above 1 favours recall, and so length."""

    def __init__(self, beta: float) -> None:
        self._recall = beta**2 / (1 + beta**2)

    def between(self, texts: list[str], line: int) -> np.ndarray:
        unigrams = [terms(text.split()) for text in texts]
        bigrams = [list(itertools.pairwise(words)) for words in unigrams]
        return (self._f_scores(unigrams) + self._f_scores(bigrams)) / 2

    def _f_scores(self, texts: Sequence[Sequence[Hashable]]) -> np.ndarray:
        numbers: dict[Hashable, int] = {}
        columns = [numbers.setdefault(key, len(numbers)) for grams in texts for key in occurrences(grams)]
        lengths = np.array([len(grams) for grams in texts])
        rows, shape = np.repeat(np.arange(len(texts)), lengths), (len(texts), len(numbers))
        if shape[0] * shape[1] <= _DENSE_CELLS:
            holds = np.zeros(shape)
            holds[rows, columns] = 1
            hits = holds @ holds.T
        else:
            from scipy.sparse import csr_matrix

            sparse = csr_matrix((np.ones(len(rows)), (rows, columns)), shape)
            hits = (sparse @ sparse.T).toarray()
        return hits / np.maximum((1 - self._recall) * lengths[:, None] + self._recall * lengths, 1e-300)


class ChrfKernel(TextKernel):
    """Sentence-level chrF (Popović 2015) from 0 to 1, with sacrebleu's settings."""

    def __init__(self, beta: float) -> None:
        self._beta = beta

    def between(self, texts: list[str], line: int) -> np.ndarray:
        from fastchrf import pairwise_chrf

        cleaned = [clean(text).encode(errors="replace").decode() for text in texts]
        return np.array(pairwise_chrf([cleaned], [cleaned], beta=self._beta)[0]) / 100
