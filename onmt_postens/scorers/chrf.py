"""chrF (Popović 2015) and chrF++, as sacrebleu gives them."""

import functools
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from onmt_postens.scorers.ngrams import hits_against, pairwise
from onmt_postens.scorers.scorer import Cost
from onmt_postens.scorers.texts import Texts
from onmt_postens.scorers.translation import NgramScorer

_ORDERS, _BETA = 6, 2.0


class Chrf(NgramScorer):
    name, title = "chrf", "chrF"
    cost = Cost.CHARACTER_PAIRS
    has_switch = True
    characters_at_once = 30_000
    word_orders: ClassVar[int] = 0

    def build(self) -> Any:
        from sacrebleu.metrics import CHRF

        return CHRF(word_order=self.word_orders)

    def counted(self, texts: list[str], groups: np.ndarray, references: np.ndarray) -> np.ndarray:
        """For each order: the text's n-grams, the reference's, and the matches. The best reference counts."""
        kinds = _orders(self.word_orders).items()
        counts = np.concatenate(
            [_counts(cut(texts), groups, references, most) for cut, most in kinds], axis=-1
        )
        return counts[self.corpus_scores(counts).argmax(axis=0), np.arange(len(texts))]

    def corpus_scores(self, sums: np.ndarray) -> np.ndarray:
        columns = np.moveaxis(sums, -1, 0)
        return 100 * _f_score(zip(columns[2::3], columns[0::3], columns[1::3], strict=True), _BETA)

    def pairs_by_line(
        self, lines: Sequence[Sequence[str]], sources: Sequence[str | None]
    ) -> list[np.ndarray]:
        return [100 * each for each in pairwise_chrf(lines, word_orders=self.word_orders)]


class ChrfPlusPlus(Chrf):
    """chrF with words and pairs of words."""

    name, title = "chrf++", "chrF++"
    has_switch = False
    word_orders = 2


def pairwise_chrf(
    lines: Sequence[Sequence[str]], beta: float = _BETA, word_orders: int = 0
) -> Iterator[np.ndarray]:
    """From 0 to 1."""
    return pairwise(
        lines, _orders(word_orders), functools.partial(_f_score, beta=beta), Chrf.characters_at_once
    )


def _orders(word_orders: int) -> dict[Callable[[list[str]], Texts], int]:
    words = functools.partial(Texts.cut, tokens_of=_without_edge)
    return {_characters: _ORDERS, words: word_orders} if word_orders else {_characters: _ORDERS}


def _f_score(counts: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], beta: float) -> np.ndarray:
    """Precision and recall are means over the orders that both sides have."""
    precision: Any = 0.0
    recall: Any = 0.0
    orders: Any = 0
    for hits, totals, reference_totals in counts:
        precision = precision + hits / np.maximum(totals, 1)
        recall = recall + hits / np.maximum(reference_totals, 1)
        orders = orders + ((totals > 0) & (reference_totals > 0)).astype(np.int8)
    return (1 + beta**2) * precision * recall / np.maximum((beta**2 * precision + recall) * orders, 1e-300)


def _counts(texts: Texts, groups: np.ndarray, references: np.ndarray, orders: int) -> np.ndarray:
    """[references, texts, 3 * orders]"""
    sets = np.zeros((len(references), len(groups)), bool)
    np.put_along_axis(sets, references, True, axis=1)
    totals = np.column_stack([texts.ngram_totals(order + 1) for order in range(orders)])
    theirs = totals[references[:, groups]]
    counts = [totals * (theirs > 0), theirs, hits_against(texts, groups, sets, orders)]
    return np.stack(counts, axis=-1).reshape(*sets.shape, -1)


def _characters(texts: list[str]) -> Texts:
    return Texts.of_characters(["".join(text.split()) for text in texts])


def _without_edge(word: str) -> tuple[str, ...]:
    """One sign is cut off the word's end, or else off its start."""
    if len(word) > 1 and word[-1] in string.punctuation:
        return word[:-1], word[-1]
    return (word[0], word[1:]) if len(word) > 1 and word[0] in string.punctuation else (word,)
