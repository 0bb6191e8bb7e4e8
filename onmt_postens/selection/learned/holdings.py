"""Which of a line's texts holds which n-gram, so that agreement takes time linear in the texts."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from onmt_postens.scorers.bigrams import Ngrams
from onmt_postens.scorers.texts import Texts, joined_ranges
from onmt_postens.scorers.tokens import terms

_CODE_POINT_BITS = 21


class Holdings:
    """The unigrams and bigrams of all texts but the last, which is their source.

    A second "the" is another n-gram than the first, so a text holds each n-gram once or not at all.
    """

    def __init__(self, texts: Texts) -> None:
        self.lengths = texts.lengths[:-1]  # [texts]
        self.source_length = int(texts.lengths[-1])
        ngrams = Ngrams(texts, texts.vocabulary_size)
        own = ngrams.rows < len(self.lengths)
        ids, examples, columns = np.unique(ngrams.ids[own], return_index=True, return_inverse=True)
        #: The text and the n-gram of each occurrence.
        self.rows, self.columns = ngrams.rows[own].astype(np.int32), columns.astype(np.int32)
        self.is_bigram = ngrams.is_bigram[examples]  # [ngrams]
        self.is_repeat = ngrams.repeats[examples] > 0
        self.in_source = np.isin(ids, ngrams.ids[~own], assume_unique=True)
        self._describe(ngrams, ids, examples)

    def _describe(self, ngrams: Ngrams, ids: np.ndarray, examples: np.ndarray) -> None:
        """Lets a subclass keep more of them. `examples` has one occurrence of each of `ids`."""

    def over_holders(self, by_text: np.ndarray) -> np.ndarray:
        """For each n-gram, the sum over the texts that hold it."""
        return np.bincount(self.columns, by_text[self.rows], len(self.is_bigram))

    def over_held(self, by_ngram: np.ndarray) -> np.ndarray:
        """For each text, the sum over the n-grams that it holds."""
        return np.bincount(self.rows, by_ngram[self.columns], len(self.lengths))

    def held_by(self, text: int) -> np.ndarray:
        """Whether this text holds each n-gram."""
        return np.bincount(self.columns[self.rows == text], minlength=len(self.is_bigram)) > 0

    def totals(self, bigrams: bool) -> np.ndarray:
        """Each text's number of unigrams or bigrams, but at least 1, to divide by."""
        return np.maximum(self.lengths - bigrams, 1)

    def precision(self, votes: np.ndarray, bigrams: bool) -> np.ndarray:
        """Each text's mean n-gram precision against all the texts, which count by their `votes`."""
        return self.share_of(self.over_holders(votes), bigrams)

    def recall(self, votes: np.ndarray, bigrams: bool) -> np.ndarray:
        """The same for recall."""
        return self.over_held(self.over_holders(votes / self.totals(bigrams)) * (self.is_bigram == bigrams))

    def share_of(self, by_ngram: np.ndarray, bigrams: bool) -> np.ndarray:
        """For each text, the mean over its unigrams or bigrams."""
        return self.over_held(by_ngram * (self.is_bigram == bigrams)) / self.totals(bigrams)


class WordHoldings(Holdings):
    """Over the stems that ROUGE counts."""

    def __init__(self, texts: Sequence[str], source: str) -> None:
        stems = [terms(text.split()) for text in (*texts, source)]
        self._vocabulary = list(dict.fromkeys(stem for text in stems for stem in text))
        self.source_stems = stems[-1]
        numbered = Texts.numbered(stems)
        self._source_words = numbered.words[len(numbered.words) - len(self.source_stems) :]
        super().__init__(numbered)

    def _describe(self, ngrams: Ngrams, ids: np.ndarray, examples: np.ndarray) -> None:
        own, starts = ngrams.rows < len(self.lengths), ngrams.starts
        #: How many words come before each occurrence.
        self.starts = starts[own].astype(np.int32)
        self.repeats = ngrams.repeats[examples]  # [ngrams]
        #: An n-gram's two words, as the numbers of their unigrams. Those come first, in the words' order.
        self.firsts, self.lasts = ngrams.first_words[examples], ngrams.last_words[examples]
        #: Where the source has each n-gram, or 0.
        self.source_starts = np.zeros(len(ids), np.int64)
        _, ours, theirs = np.intersect1d(ids, ngrams.ids[~own], assume_unique=True, return_indices=True)
        self.source_starts[ours] = starts[~own][theirs]

    @cached_property
    def spellings(self) -> list[str]:
        """Each n-gram's stem, or two stems with a space between."""
        words = self._vocabulary
        return [
            f"{words[first]} {words[last]}" if is_bigram else words[first]
            for first, last, is_bigram in zip(
                self.firsts.tolist(), self.lasts.tolist(), self.is_bigram.tolist(), strict=True
            )
        ]

    def along_source(self, by_ngram: np.ndarray) -> np.ndarray:
        """For each word of the source, the value of its unigram, or 0 if no text holds it."""
        by_word = np.zeros(len(self._vocabulary))
        words = np.count_nonzero(~self.is_bigram & ~self.is_repeat)
        by_word[:words] = by_ngram[:words]
        return by_word[self._source_words]


def character_holdings(texts: Sequence[str], source: str) -> Holdings:
    """Its unigrams are runs of three characters, and so its bigrams runs of four."""
    padded = [f" {' '.join(text.split())} " for text in (*texts, source)]
    sizes = np.array(list(map(len, padded)))
    points = np.frombuffer("".join(padded).encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.int64)
    starts = joined_ranges(np.cumsum(sizes) - sizes, sizes - 2)
    runs = (points[starts] << _CODE_POINT_BITS | points[starts + 1]) << _CODE_POINT_BITS | points[starts + 2]
    return Holdings(Texts(np.unique(runs, return_inverse=True)[1], sizes - 2))


def spelled_ngrams(stems: Sequence[str]) -> list[str]:
    """A text's unigrams and bigrams as `WordHoldings.spellings` has them."""
    return [*stems, *map(" ".join, zip(stems, stems[1:], strict=False))]
