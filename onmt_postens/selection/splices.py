"""The ways to put a piece of one text into another, and the expected ROUGE of each."""

import itertools
from collections.abc import Sequence

import numpy as np

from onmt_postens.selection.overlap import word_terms

Words = tuple[str, ...]
#: (a, b, c, d): `current[a:b]` gives way to `donor[c:d]`.
Splice = tuple[int, int, int, int]

# Of two texts' shared runs of words only the longest are used, which bounds the time on repetitive text.
_MOST_RUNS = 16
#: ROUGE-2's weight beside ROUGE-1's. On development data 1 gave the same ROUGE-2, and less ROUGE-1.
_BIGRAM_WEIGHT = 0.5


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
    """ROUGE-1 and -2 F against a reference drawn from `texts` by `votes`, as expected hits over length."""

    def __init__(self, texts: Sequence[Words], votes: Sequence[float], beta: float) -> None:
        self._recall = beta**2 / (1 + beta**2)
        self._numbers = {text: number for number, text in enumerate(texts)}
        numbers: dict[str, int] = {}
        self._terms = {
            word: [numbers.setdefault(term, len(numbers)) for term in word_terms(word)]
            for word in dict.fromkeys(itertools.chain.from_iterable(texts))
        }
        self._base = len(numbers) + 1
        self._stream, self._offsets = self._laid_out(texts)
        self._firsts = np.cumsum([0, *map(len, texts)])
        lengths = np.diff(self._offsets[self._firsts])
        shares = np.array(votes) / sum(votes)
        self._length = float(lengths @ shares)
        owners, grams, counts = self._counted(self._stream, lengths)
        self._grams, rows = np.unique(grams, return_inverse=True)
        # support[g, k]: the share of the vote whose text has n-gram g at least k times.
        exactly = np.zeros((len(self._grams) + 1, counts.max(initial=0) + 1))
        np.add.at(exactly, (rows, counts), shares[owners])
        support = np.cumsum(exactly[:, ::-1], axis=1)[:, ::-1]
        support[:, 0] = 0
        self._hits = np.cumsum(support, axis=1)

    def of_splices(self, current: Words, options: Sequence[tuple[Words, Splice]]) -> np.ndarray:
        """The value of each (donor, splice), without building its text."""
        donors, cuts = zip(*options, strict=True)
        own, offsets = self._laid_out([current])
        a, b, c, d = np.array(cuts).T
        first = self._firsts[[self._numbers[donor] for donor in donors]]
        shift = len(self._stream)
        starts = np.stack([np.full(len(a), shift), self._offsets[first + c], shift + offsets[b]], 1)
        stops = np.stack([shift + offsets[a], self._offsets[first + d], np.full(len(a), shift + len(own))], 1)
        sizes = (stops - starts).ravel()
        picks = np.arange(sizes.sum()) + np.repeat(stops.ravel() - np.cumsum(sizes), sizes)
        lengths = (stops - starts).sum(axis=1)
        owners, grams, counts = self._counted(np.concatenate([self._stream, own])[picks], lengths)
        rows = np.searchsorted(self._grams, grams)
        rows[self._grams.take(rows, mode="clip") != grams] = len(self._grams)
        hits = self._hits[rows, np.minimum(counts, self._hits.shape[1] - 1)]
        ones, twos = np.bincount(2 * owners + (grams >= self._base), hits, 2 * len(a)).reshape(-1, 2).T
        size = (1 - self._recall) * lengths + self._recall * self._length
        return ones / np.maximum(size, 1e-9) + _BIGRAM_WEIGHT * twos / np.maximum(size - 1, 1)

    def _laid_out(self, texts: Sequence[Words]) -> tuple[np.ndarray, np.ndarray]:
        """The texts' terms end to end, and where each word's terms start."""
        words = [self._terms[word] for text in texts for word in text]
        stream = np.fromiter(itertools.chain.from_iterable(words), np.int64)
        return stream, np.fromiter(itertools.accumulate(map(len, words), initial=0), np.int64)

    def _counted(self, stream: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(text, n-gram, count) for texts laid end to end. Bigrams' numbers start at `_base`."""
        owners = np.repeat(np.arange(len(lengths)), lengths)
        keys = owners * self._base**2 + stream
        bigrams = (keys[1:] + (stream[:-1] + 1) * self._base)[owners[1:] == owners[:-1]]
        found, counts = np.unique(np.concatenate([keys, bigrams]), return_counts=True)
        return *np.divmod(found, self._base**2), counts
