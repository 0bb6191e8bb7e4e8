"""Unigrams and bigrams with ids that hold across calls."""

import numpy as np

from onmt_postens.scorers.texts import Texts, joined_ranges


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
