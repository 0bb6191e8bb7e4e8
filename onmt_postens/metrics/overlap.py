"""Counting what two texts share: clipped n-grams and longest common subsequences, over word numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rapidfuzz.distance import LCSseq


@dataclass(frozen=True)
class Texts:
    """Many texts end to end, so that numpy can count over them all at once."""

    words: np.ndarray  # [sum of lengths]
    lengths: np.ndarray  # [texts]

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.cumsum(self.lengths)

    def take(self, rows: np.ndarray) -> "Texts":
        """The texts at `rows`, which may repeat."""
        lengths = self.lengths[rows]
        shifts = self._ends[rows] - np.cumsum(lengths)
        return Texts(self.words[np.arange(lengths.sum()) + np.repeat(shifts, lengths)], lengths)

    def lists(self) -> list[list[int]]:
        words, ends = self.words.tolist(), self._ends.tolist()
        return [words[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def ngram_hits(outputs: Texts, references: Texts) -> np.ndarray:
    """The clipped unigram and bigram matches of each output with the reference beside it: [texts, 2]."""
    count = len(outputs.lengths)
    words = np.concatenate([outputs.words, references.words])
    if not len(words):
        return np.zeros((count, 2))
    # Outputs are texts 0 to count - 1 and references follow, so text % count is the pair.
    texts = np.repeat(np.arange(2 * count), np.concatenate([outputs.lengths, references.lengths]))
    pairs, sides = texts % count, texts // count
    base = int(words.max()) + 1
    # Renumbering the (pair, word) keys densely keeps the bigram keys far inside 64 bits.
    unigram_hits, unigrams = _clipped(pairs * base + words, pairs, sides, count)
    inside = np.flatnonzero(texts[:-1] == texts[1:])
    bigram_hits, _ = _clipped(
        unigrams[inside] * base + words[inside + 1], pairs[inside], sides[inside], count
    )
    return np.stack([unigram_hits, bigram_hits], axis=1)


def _clipped(
    keys: np.ndarray, pairs: np.ndarray, sides: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's sum over keys of the smaller side's count, and the keys renumbered from 0."""
    _, first, dense = np.unique(keys, return_index=True, return_inverse=True)
    by_side = np.bincount(2 * dense + sides, minlength=2 * len(first))
    return np.bincount(pairs[first], np.minimum(by_side[::2], by_side[1::2]), minlength=count), dense


def lcs_lengths(outputs: Texts, references: Texts) -> np.ndarray:
    """The length of each output's longest common subsequence with the reference beside it: [texts]."""
    return np.fromiter(map(LCSseq.similarity, outputs.lists(), references.lists()), float)


def union_lcs_hits(
    output: Sequence[Sequence[int]], reference: Sequence[Sequence[int]], allowed: Counter[int]
) -> int:
    """Summary-level hits (Lin 2004, section 3.2), each word counting no more often than `allowed` says."""
    hits: Counter[int] = Counter()
    for sentence in reference:
        masks: dict[int, int] = {}
        for position, word in enumerate(sentence):
            masks[word] = masks.get(word, 0) | 1 << position
        matched = {position for other in output for position in _lcs_positions(sentence, masks, other)}
        hits.update(sentence[position] for position in matched)
    return (hits & allowed).total()


def _lcs_positions(reference: Sequence[int], masks: dict[int, int], output: Sequence[int]) -> list[int]:
    """Where in `reference` one longest common subsequence lies. Which one matters to the union."""
    # Bit i of column j is set when reference[i] adds nothing to the subsequence shared with output[:j].
    ones = (1 << len(reference)) - 1
    columns = [ones]
    for word in output:
        column = columns[-1]
        matches = column & masks.get(word, 0)
        columns.append(((column + matches) | (column - matches)) & ones)
    positions = []
    i, j = len(reference) - 1, len(output) - 1
    while i >= 0 and j >= 0:
        if reference[i] == output[j]:
            positions.append(i)
            i, j = i - 1, j - 1
        elif columns[j + 1] >> i & 1:
            i -= 1
        else:
            j -= 1
    return positions
