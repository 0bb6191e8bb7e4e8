"""The one n-gram counter: the unigrams and bigrams of many texts at once, over word numbers."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

#: The n of the n-grams that are counted.
ORDERS = (1, 2)
# Above this many cells, a table of which text holds which n-gram is kept sparse.
_DENSE_CELLS = 1 << 21


@dataclass(frozen=True)
class Texts:
    """Many texts end to end, so that numpy can count over them all at once."""

    words: np.ndarray  # [sum of lengths], numbers from 0
    lengths: np.ndarray  # [texts]

    @classmethod
    def numbered(cls, texts: Sequence[Sequence[Hashable]]) -> "Texts":
        """Texts from lists of words, which are numbered as they are met."""
        numbers: dict[Hashable, int] = {}
        words = [numbers.setdefault(word, len(numbers)) for text in texts for word in text]
        return cls(np.array(words, np.int64), np.array([len(text) for text in texts], np.int64))

    @property
    def vocabulary_size(self) -> int:
        """A number above every word's."""
        return int(self.words.max(initial=0)) + 1

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def take(self, rows: np.ndarray) -> "Texts":
        """The texts at `rows`, which may repeat."""
        lengths = self.lengths[rows]
        return Texts(self.words[joined_ranges(self._starts[rows], lengths)], lengths)

    def lists(self) -> list[list[int]]:
        words = self.words.tolist()
        bounds = [*self._starts.tolist(), len(words)]
        return [words[start:stop] for start, stop in itertools.pairwise(bounds)]

    def ngram_totals(self, order: int) -> np.ndarray:
        """How many n-grams of that order each text has: [texts]."""
        return np.maximum(self.lengths - (order - 1), 0)


class Ngrams:
    """Every occurrence of a unigram or a bigram in some texts. All the arrays are [occurrences].

    The second "the" of a text has another id than the first, so the clipped matches of two texts are just
    the ids that both hold. Ids from two calls can be compared if `vocabulary_size` was the same.
    """

    def __init__(self, texts: Texts, vocabulary_size: int) -> None:
        self._texts = texts
        self._vocabulary_size = vocabulary_size
        self._span = (vocabulary_size + 1) * vocabulary_size  # How many n-grams there can be.
        self._keys = self._sorted_keys(texts)
        #: The text that each occurrence is in.
        self.rows = self._keys // self._span
        self._ngrams = self._keys - self.rows * self._span
        self.is_bigram = self._ngrams >= vocabulary_size

        # Sorting has put equal keys side by side. Each looks back to the first of them.
        places = np.arange(len(self._keys))
        firsts = places.copy()
        firsts[1:][self._keys[1:] == self._keys[:-1]] = 0
        #: How often the same n-gram came before in the same text.
        self.repeats = places - np.maximum.accumulate(firsts)

    @property
    def ids(self) -> np.ndarray:
        """One number for each pair of an n-gram and its `repeats`, whatever the text."""
        return self.repeats * self._span + self._ngrams

    @property
    def first_words(self) -> np.ndarray:
        return np.where(self.is_bigram, self._ngrams // self._vocabulary_size - 1, self._ngrams)

    @property
    def last_words(self) -> np.ndarray:
        """In a unigram, the same as `first_words`."""
        return self._ngrams % self._vocabulary_size

    @property
    def starts(self) -> np.ndarray:
        """How many words of its text come before each occurrence."""
        lengths = self._texts.lengths
        places = joined_ranges(np.zeros_like(lengths), lengths)
        unsorted = np.concatenate([places, places[places > 0] - 1])
        return unsorted[np.argsort(self._unsorted_keys(self._texts), kind="stable")]

    def matched_in(self, others: Texts) -> np.ndarray:
        """Whether the text in the same row of `others` holds each occurrence too."""
        other_keys = self._sorted_keys(others)
        places = other_keys.searchsorted(self._keys) + self.repeats
        with_end_mark = np.append(other_keys, -1)
        return with_end_mark.take(places, mode="clip") == self._keys

    def _sorted_keys(self, texts: Texts) -> np.ndarray:
        keys = self._unsorted_keys(texts)
        keys.sort()
        return keys

    def _unsorted_keys(self, texts: Texts) -> np.ndarray:
        """A key has three digits: the text, the word before plus 1 (0 in a unigram), and the word."""
        if len(texts.lengths) * self._span >= 2**63:
            raise OverflowError("too many texts and distinct words to count n-grams in 64 bits")
        rows = np.arange(len(texts.lengths)).repeat(texts.lengths)
        unigrams = rows * self._span + texts.words
        bigrams = unigrams[1:] + (texts.words[:-1] + 1) * self._vocabulary_size
        within_a_text = rows[1:] == rows[:-1]
        return np.concatenate([unigrams, bigrams[within_a_text]])


def paired_hits(outputs: Texts, references: Texts) -> np.ndarray:
    """The clipped matches of each output with the reference beside it: [texts, ORDERS]."""
    vocabulary_size = max(outputs.vocabulary_size, references.vocabulary_size)
    ngrams = Ngrams(outputs, vocabulary_size)
    matched = ngrams.matched_in(references)
    cells = 2 * ngrams.rows + ngrams.is_bigram
    return np.bincount(cells[matched], minlength=2 * len(outputs.lengths)).reshape(-1, 2)


def pairwise_hits(texts: Texts) -> list[np.ndarray]:
    """The clipped matches of every text with every text: [texts, texts] for each of `ORDERS`."""
    ngrams = Ngrams(texts, texts.vocabulary_size)
    ids = ngrams.ids
    distinct = np.unique(ids)
    columns = distinct.searchsorted(ids)
    is_bigram = np.empty(len(distinct), dtype=bool)
    is_bigram[columns] = ngrams.is_bigram

    shape = (len(texts.lengths), len(distinct))  # Which text holds which id.
    if shape[0] * shape[1] <= _DENSE_CELLS:
        holds = np.zeros(shape)
        holds[ngrams.rows, columns] = 1
        return [part @ part.T for part in (holds[:, ~is_bigram], holds[:, is_bigram])]

    from scipy.sparse import csc_matrix  # Slow to import, and few lines are this large.

    sparse = csc_matrix((np.ones(len(ids)), (ngrams.rows, columns)), shape)
    return [(part @ part.T).toarray() for part in (sparse[:, ~is_bigram], sparse[:, is_bigram])]


def joined_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Ranges end to end: the starts [7, 2] and the sizes [2, 3] give [7, 8, 2, 3, 4]."""
    starts_in_result = np.cumsum(sizes) - sizes
    return np.arange(sizes.sum()) + np.repeat(starts - starts_in_result, sizes)
