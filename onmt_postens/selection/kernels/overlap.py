"""Kernels that count what two texts share: ROUGE's words and word pairs, and chrF's characters."""

import functools
import itertools
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from onmt_postens.scorers.ngrams import ORDERS, Texts, pairwise_hits
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.scorers.tokens import rouge_tokens
from onmt_postens.scorers.translation import encodable, pairwise_chrf
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.kernels.base import TextKernel

# They agree on ASCII, where the first needs no regular expression.
_ASCII = RougeSettings()
_UNICODE = RougeSettings(tokens="unicode")
#: chrF between all pairs of so many distinct headlines takes some 20 seconds.
MOST_PAIRWISE_TEXTS = 1024

log = logging.getLogger(__name__)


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
        stems = Texts.numbered(list(map(_stems, texts)))
        scores = []
        for order, hits in zip(ORDERS, pairwise_hits(stems), strict=True):
            totals = stems.ngram_totals(order)
            scores.append(f_scores(hits, totals, totals, self._beta))
        rouge1, rouge2 = scores
        return (rouge1 + rouge2) / 2

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray:
        """ROUGE gives "yes" half marks against itself and ">" none, so a lone longer text would beat them.

        Where such an answer leads with half of the votes or more, its copies match each other in full.
        """
        shares = batch.equal_votes() if shares is None else shares
        scores = []
        for matrix, (start, stop) in zip(self.matrices(batch), batch.spans(), strict=True):
            texts, own_shares = batch.texts[start:stop], shares[start:stop]
            copies = _leading_copies(texts, own_shares.tolist())
            if copies and texts[copies[0]].strip() and len(_stems(texts[copies[0]])) < 2:
                matrix[np.ix_(copies, copies)] = 1
            scores.append(matrix @ own_shares)
        return np.concatenate(scores)


class ChrfKernel(TextKernel):
    """Sentence-level chrF (Popović 2015) from 0 to 1, with sacrebleu's settings."""

    def __init__(self, beta: float) -> None:
        self._beta = beta

    def between(self, texts: list[str], line: int) -> np.ndarray:
        return pairwise_chrf(texts, texts, self._beta) / 100

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray | None:
        """A line of very many texts takes linear time: each is scored against the mean of their n-grams."""
        lines = [batch.texts[start:stop] for start, stop in batch.spans()]
        if all(len(set(texts)) <= MOST_PAIRWISE_TEXTS for texts in lines):
            return None
        log.warning("PostChrf approximates on lines of over %d distinct texts", MOST_PAIRWISE_TEXTS)
        shares = batch.equal_votes() if shares is None else shares
        scores = []
        for texts, own_shares in zip(lines, np.split(shares, batch.bounds[1:-1]), strict=True):
            if len(set(texts)) <= MOST_PAIRWISE_TEXTS:
                scores.append(next(self.matrices(Batch([texts]))) @ own_shares)
            else:
                scores.append(self._against_the_mean(texts, own_shares))
        return np.concatenate(scores)

    def _against_the_mean(self, texts: list[str], shares: np.ndarray) -> np.ndarray:
        """Reference aggregation (Vamvas and Sennrich 2024)."""
        from fastchrf import aggregate_chrf

        cleaned = encodable(texts)
        # The library takes no weights, so each text is a reference as often as its share says.
        evenly_spaced = (np.arange(len(texts)) + 0.5) / len(texts)
        references = [cleaned[place] for place in np.searchsorted(np.cumsum(shares), evenly_spaced)]
        return np.array(aggregate_chrf([cleaned], [references], beta=self._beta)[0]) / 100


def _leading_copies(texts: Sequence[str], votes: Sequence[float]) -> list[int]:
    """The positions of the text that has half of the votes or more; none if another has as many."""
    spellings = [" ".join(text.split()) for text in texts]
    totals: dict[str, float] = defaultdict(float)
    for spelling, vote in zip(spellings, votes, strict=True):
        totals[spelling] += vote
    leaders = [spelling for spelling, total in totals.items() if total >= sum(votes) / 2 - 1e-12]
    return [place for place, spelling in enumerate(spellings) if [spelling] == leaders]


def _stems(text: str) -> tuple[str, ...]:
    return tuple(terms(text.split()))
