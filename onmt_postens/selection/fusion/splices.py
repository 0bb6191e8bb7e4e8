"""The ways to put a piece of one text into another, and the expected ROUGE of each."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_matrix

from onmt_postens.selection.kernels.overlap import word_terms

Words = tuple[str, ...]
#: (a, b, c, d): `current[a:b]` gives way to `donor[c:d]`.
Splice = tuple[int, int, int, int]

# Of two texts' shared runs of words only the longest are used, which bounds the time on repetitive text.
_MOST_RUNS = 16
#: ROUGE-2's weight beside ROUGE-1's. On development data 1 gave the same ROUGE-2, and less ROUGE-1.
BIGRAM_WEIGHT = 0.5


def splices(current: Words, donor: Words) -> list[Splice]:
    """Every swap of what lies between two runs of words that the texts share. Both ends count as shared."""
    # The marks hold a space, as no word does. The outer ones differ, which ends a run.
    ours, theirs = ("", "^ ", *current, " $", ""), (" ", "^ ", *donor, " $", " ")
    places: dict[str, list[int]] = {}
    for place, word in enumerate(theirs):
        places.setdefault(word, []).append(place)
    runs = []
    for i, word in enumerate(ours):
        for j in places.get(word, ()):
            if ours[i - 1] != theirs[j - 1]:
                size = 1
                while ours[i + size] == theirs[j + size]:
                    size += 1
                # A lone "the" among several says nothing of where the texts correspond.
                if " " in word or size > 1 or len(places[word]) == ours.count(word) == 1:
                    runs.append((i - 2, j - 2, size))
    if len(runs) > _MOST_RUNS:
        runs = sorted(runs, key=lambda run: (run[0] >= 0 and run[0] + run[2] <= len(current), -run[2]))[
            :_MOST_RUNS
        ]
    return [
        (i + size, k, j + size, m)
        for i, j, size in runs
        for k, m, _ in runs
        if i + size <= k and j + size <= m
    ]


class ExpectedRouge:
    """The weighted mean of ROUGE-1 and ROUGE-2 F against a reference drawn from `texts` by their `votes`."""

    def __init__(self, texts: Sequence[Words], votes: Sequence[float], beta: float) -> None:
        self._recall = beta**2 / (1 + beta**2)
        self._shares = np.array(votes) / sum(votes)
        self._numbers = {text: number for number, text in enumerate(texts)}
        numbers: dict[str, int] = {}
        self._terms = {
            word: [numbers.setdefault(term, len(numbers)) for term in word_terms(word)]
            for word in dict.fromkeys(itertools.chain.from_iterable(texts))
        }
        self._base = len(numbers) + 1
        self._stream, self._offsets = self._laid_out(texts)
        self._firsts = np.cumsum([0, *map(len, texts)])
        self._lengths = np.diff(self._offsets[self._firsts])
        owners, grams = self._occurrences(self._stream, self._lengths)
        self._grams, rows = np.unique(grams, return_inverse=True)
        # Which text holds which n-gram. The last row is for those that none holds.
        self._holds = np.zeros((len(self._grams) + 1, len(texts)))
        self._holds[rows, owners] = 1

    def of_splices(self, current: Words, options: Sequence[tuple[Words, Splice]]) -> np.ndarray:
        """The value of each (donor, splice), without building its text."""
        donors, cuts = zip(*options, strict=True)
        own, offsets = self._laid_out([current])
        a, b, c, d = np.array(cuts).T
        first, shift = self._firsts[[self._numbers[donor] for donor in donors]], len(self._stream)
        # Each new text is three stretches of the texts' terms followed by `own`.
        starts = np.stack([np.full(len(a), shift), self._offsets[first + c], shift + offsets[b]], 1)
        stops = np.stack([shift + offsets[a], self._offsets[first + d], np.full(len(a), shift + len(own))], 1)
        sizes, lengths = (stops - starts).ravel(), (stops - starts).sum(axis=1)
        picks = np.arange(sizes.sum()) + np.repeat(stops.ravel() - np.cumsum(sizes), sizes)
        owners, grams = self._occurrences(np.concatenate([self._stream, own])[picks], lengths)
        rows = np.searchsorted(self._grams, grams)
        rows[np.append(self._grams, -1)[rows] != grams] = len(self._grams)
        orders = 2 * owners + (grams % self._base**2 >= self._base)
        held = coo_matrix((np.ones(len(rows)), (orders, rows)), (2 * len(a), len(self._holds)))
        hits = (held @ self._holds).reshape(len(a), 2, -1)  # [options, unigrams and bigrams, texts]
        ones = self._f_scores(hits[:, 0], lengths, self._lengths)
        twos = self._f_scores(hits[:, 1], lengths - 1, self._lengths - 1)
        return (ones + BIGRAM_WEIGHT * twos) @ self._shares / (1 + BIGRAM_WEIGHT)

    def _f_scores(self, hits: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return hits / np.maximum((1 - self._recall) * ours[:, None] + self._recall * theirs, 1e-9)

    def _laid_out(self, texts: Sequence[Words]) -> tuple[np.ndarray, np.ndarray]:
        """The texts' terms end to end, and where each word's terms start."""
        words = [self._terms[word] for text in texts for word in text]
        stream = np.fromiter(itertools.chain.from_iterable(words), np.int64)
        return stream, np.fromiter(itertools.accumulate(map(len, words), initial=0), np.int64)

    def _occurrences(self, stream: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(text, n-gram) for texts laid end to end. A repeat has a number of its own, which clips matches."""
        owners, span = np.repeat(np.arange(len(lengths)), lengths), self._base**2
        unigrams = owners * span + stream
        bigrams = (unigrams[1:] + (stream[:-1] + 1) * self._base)[owners[1:] == owners[:-1]]
        keys = np.sort(np.concatenate([unigrams, bigrams]))
        repeats = np.arange(len(keys)) - np.searchsorted(keys, keys)
        return keys // span, keys % span + repeats * span
