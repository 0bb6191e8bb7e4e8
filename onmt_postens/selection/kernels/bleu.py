"""Sentence BLEU between candidates, as sacrebleu's `sentence_bleu` gives it."""

import numpy as np

from onmt_postens.scorers.ngrams import Texts, pairwise_hits
from onmt_postens.selection.kernels.base import TextKernel
from onmt_postens.selection.tokens import Tokenizer

_ORDERS = np.arange(1, 5)


class BleuKernel(TextKernel):
    """From 0 to 1, with exponential smoothing, and over only those orders that a short text has."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def between(self, texts: list[str], line: int) -> np.ndarray:
        tokens = list(map(self._tokenizer, texts))
        words = Texts.numbered(tokens)
        # The counter stops at pairs, but a pair of neighbouring trigrams is a 4-gram.
        trigrams = Texts.numbered([list(zip(own, own[1:], own[2:], strict=False)) for own in tokens])
        hits = np.array([*pairwise_hits(words), *pairwise_hits(trigrams)])
        return _bleu(hits, words.lengths)


def _bleu(hits: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`hits` is [orders, texts, references], and the texts are also the references."""
    totals = (lengths - _ORDERS[:, None] + 1)[:, :, None]  # [orders, texts, 1]
    misses = hits == 0
    # The first order without a match counts half a match, the next a quarter, and so on.
    smoothed = np.where(misses, 0.5 ** misses.cumsum(axis=0), hits)
    log_precisions = np.where(totals > 0, np.log(smoothed / np.maximum(totals, 1)), 0)
    own_lengths = np.maximum(lengths, 1)[:, None]
    mean = log_precisions.sum(axis=0) / np.minimum(own_lengths, len(_ORDERS))
    log_brevity_penalty = np.minimum(1 - lengths / own_lengths, 0)
    return np.where(misses[0], 0, np.exp(mean + log_brevity_penalty))
