"""Which text holds which of its line's n-grams, so that agreement takes time linear in the texts."""

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from onmt_postens.scorers.ngrams import Ngrams
from onmt_postens.scorers.texts import Texts
from onmt_postens.scorers.tokens import terms

_CHARACTER_ORDER = 4


class Holdings:
    """One order's n-grams of the texts on these `lines`. After those texts comes each line's source.

    A second "the" is another n-gram than the first, so a text holds each n-gram once or not at all.
    """

    def __init__(self, ngrams: Ngrams, texts: Texts, lines: np.ndarray) -> None:
        self.order = ngrams.order
        self.lengths, self.source_lengths = np.split(texts.lengths, [len(lines)])
        #: Each text's and each source's number of n-grams, but at least 1, to divide by.
        self.totals, self.source_totals = np.split(texts.ngram_totals(self.order).clip(1), [len(lines)])
        own, numbers = ngrams.rows < len(lines), _numbers(ngrams, len(lines))
        #: The text and the n-gram of each occurrence.
        self.rows, self.columns = ngrams.rows[own].astype(np.int32), numbers[ngrams.ids[own]]
        self.in_source = np.bincount(ngrams.ids[~own], minlength=len(numbers))[numbers >= 0] > 0  # [ngrams]

    def over_holders(self, by_text: np.ndarray) -> np.ndarray:
        """For each n-gram, the sum over the texts that hold it."""
        return np.bincount(self.columns, by_text.take(self.rows), len(self.in_source))

    def over_held(self, by_ngram: np.ndarray) -> np.ndarray:
        """For each text, the sum over the n-grams that it holds."""
        return np.bincount(self.rows, by_ngram.take(self.columns), len(self.lengths))

    def precision(self, votes: np.ndarray) -> np.ndarray:
        """Each text's mean n-gram precision against its line's texts, which count by their `votes`."""
        return self.share_of(self.over_holders(votes))

    def recall(self, votes: np.ndarray) -> np.ndarray:
        """The same for recall."""
        return self.over_held(self.over_holders(votes / self.totals))

    def share_of(self, by_ngram: np.ndarray) -> np.ndarray:
        """For each text, the mean over its n-grams."""
        return self.over_held(by_ngram) / self.totals


class WordHoldings(Holdings):
    """Of stems, or of pairs of them. `stems` spells the unigrams, and `unigram_at` has each word's, or -1."""

    def __init__(
        self, ngrams: Ngrams, texts: Texts, lines: np.ndarray, stems: Sequence[str], unigram_at: np.ndarray
    ) -> None:
        super().__init__(ngrams, texts, lines)
        self.stems = stems
        own, held = ngrams.rows < len(lines), np.flatnonzero(_numbers(ngrams, len(lines)) >= 0)
        begins = ngrams.ends - (self.order - 1)
        starts = begins - texts.starts[ngrams.rows]
        #: How many words come before each occurrence.
        self.starts = starts[own].astype(np.int32)
        self.lines = lines[ngrams.rows[held]].astype(np.int32)  # [ngrams]
        self.repeats = (held - ngrams.firsts[held]).astype(np.int32)
        #: The unigrams of an n-gram's first and last word.
        self.firsts, self.lasts = unigram_at[begins[held]], unigram_at[ngrams.ends[held]]

        def in_the_source(by_occurrence: np.ndarray, otherwise: int) -> np.ndarray:
            by_id = np.full(len(own), otherwise, np.int32)
            by_id[ngrams.ids[~own]] = by_occurrence[~own]
            return by_id[held]

        #: Where the source has each n-gram, or 0; and the unigrams on either side of it there, or -1.
        self.source_starts = in_the_source(starts, 0)
        is_last = starts + self.order == texts.lengths[ngrams.rows]
        self.before = in_the_source(np.where(starts == 0, -1, unigram_at[begins - 1]), -1)
        self.after = in_the_source(np.where(is_last, -1, unigram_at.take(ngrams.ends + 1, mode="clip")), -1)

    def spellings(self) -> Sequence[str]:
        """Each n-gram's stem, or two stems with a space between."""
        if self.order == 1:
            return self.stems
        pairs = zip(self.firsts.tolist(), self.lasts.tolist(), strict=True)
        return [f"{self.stems[first]} {self.stems[last]}" for first, last in pairs]

    @cached_property
    def held(self) -> list[list[int]]:
        """By text, its n-grams."""
        sizes = np.bincount(self.rows, minlength=len(self.lengths))
        return Texts(self.columns[self.rows.argsort(kind="stable")], sizes).lists()


def word_holdings(texts: Sequence[str], lines: np.ndarray, sources: Sequence[str]) -> list[WordHoldings]:
    """Of the stems that ROUGE counts, and of their pairs. The sources do not change an n-gram's number."""
    cut = [terms(text.split()) for text in (*texts, *sources)]
    words = list(itertools.chain.from_iterable(cut))
    # Numbered by spelling, so that other lines do not change the order of a sum, and so its rounding.
    numbered = Texts.numbered([sorted(set(words)), *cut]).take(np.arange(len(cut)) + 1)
    ngrams = Ngrams(numbered, np.append(lines, np.arange(len(sources))))
    numbers = _numbers(ngrams, len(texts))
    stems = [words[place] for place in ngrams.ends[numbers >= 0].tolist()]
    unigram_at = np.empty_like(numbers)
    unigram_at[ngrams.ends] = numbers[ngrams.firsts]
    unigrams = WordHoldings(ngrams, numbered, lines, stems, unigram_at)
    ngrams.lengthen()
    return [unigrams, WordHoldings(ngrams, numbered, lines, stems, unigram_at)]


def character_holdings(texts: Sequence[str], lines: np.ndarray, sources: Sequence[str]) -> Holdings:
    padded = Texts.of_characters([f" {text} " for text in (*texts, *sources)])
    ngrams = Ngrams(padded, np.append(lines, np.arange(len(sources))))
    while ngrams.order < _CHARACTER_ORDER:
        ngrams.lengthen(ngrams.rows.take(ngrams.firsts) < len(texts))  # Not what only a source has.
    return Holdings(ngrams, padded, lines)


def _numbers(ngrams: Ngrams, texts: int) -> np.ndarray:
    """By id: its number among those that the first `texts` hold, or -1."""
    is_held = np.bincount(ngrams.ids[ngrams.rows < texts], minlength=len(ngrams.ids)) > 0
    return np.where(is_held, np.cumsum(is_held, dtype=np.int32) - 1, -1)
