"""The ways to put a piece of one text into another, and the expected ROUGE of each."""

import itertools
from collections.abc import Sequence

import numpy as np

from onmt_postens.scorers.bigrams import Ngrams
from onmt_postens.scorers.rouge import f_scores
from onmt_postens.scorers.texts import Texts, joined_ranges
from onmt_postens.scorers.tokens import word_terms
from onmt_postens.selection.fusible import LikelyReference

Words = tuple[str, ...]
#: (a, b, c, d): `current[a:b]` gives way to `donor[c:d]`.
Splice = tuple[int, int, int, int]
#: Words that two texts share: where they start in `current` and in `donor`, and how many they are.
_Run = tuple[int, int, int]

# Of two texts' shared runs of words only the longest are used, which bounds the time on repetitive text.
_MOST_RUNS = 16
#: ROUGE-2's weight beside ROUGE-1's. On development data 1 gave the same ROUGE-2, and less ROUGE-1.
BIGRAM_WEIGHT = 0.5
#: With learned chances, 2 was no worse on validation lines, and it keeps more of the members' phrases whole.
LEARNED_BIGRAM_WEIGHT = 2.0


def splices(current: Words, donor: Words) -> list[Splice]:
    """Every swap of what lies between two runs of words that the texts share. Both ends count as shared."""
    runs = _shared_runs(current, donor)
    if len(runs) > _MOST_RUNS:

        def ends_first_then_longest(run: _Run) -> tuple[bool, int]:
            start, _, size = run
            is_inside = start >= 0 and start + size <= len(current)
            return is_inside, -size

        runs = sorted(runs, key=ends_first_then_longest)[:_MOST_RUNS]
    return [
        (start + size, next_start, donor_start + size, next_donor_start)
        for start, donor_start, size in runs
        for next_start, next_donor_start, _ in runs
        if start + size <= next_start and donor_start + size <= next_donor_start
    ]


def _shared_runs(current: Words, donor: Words) -> list[_Run]:
    """The runs that cannot be made longer. A mark before each text and one after it count as words."""
    # The marks hold a space, as no word does. The outer ones differ, which ends a run.
    ours = ("", "^ ", *current, " $", "")
    theirs = (" ", "^ ", *donor, " $", " ")
    places: dict[str, list[int]] = {}
    for place, word in enumerate(theirs):
        places.setdefault(word, []).append(place)
    runs = []
    for i, word in enumerate(ours):
        for j in places.get(word, ()):
            if ours[i - 1] == theirs[j - 1]:
                continue
            size = 1
            while ours[i + size] == theirs[j + size]:
                size += 1
            # A lone "the" among several says nothing of where the texts correspond.
            if " " in word or size > 1 or len(places[word]) == ours.count(word) == 1:
                runs.append((i - 2, j - 2, size))  # Two marks come before the first word.
    return runs


def _spelled(ngrams: Ngrams, stems: Sequence[str]) -> list[tuple[str, int]]:
    """Each occurrence as a key of `LikelyReference.chances`."""
    columns = (ngrams.first_words, ngrams.last_words, ngrams.is_bigram, ngrams.repeats)
    return [
        (f"{stems[first]} {stems[last]}" if is_bigram else stems[first], repeats)
        for first, last, is_bigram, repeats in zip(*(column.tolist() for column in columns), strict=True)
    ]


class ExpectedRouge:
    """The weighted mean of ROUGE-1 and ROUGE-2 F against a reference drawn from `texts` by their `votes`.

    With `aim`, it is against that one uncertain reference instead.
    """

    def __init__(
        self, texts: Sequence[Words], votes: Sequence[float], beta: float, aim: LikelyReference | None = None
    ) -> None:
        self._beta = beta
        self._bigram_weight = LEARNED_BIGRAM_WEIGHT if aim else BIGRAM_WEIGHT
        numbers: dict[str, int] = {}
        self._terms = {
            word: [numbers.setdefault(term, len(numbers)) for term in word_terms(word)]
            for word in dict.fromkeys(itertools.chain.from_iterable(texts))
        }
        self._vocabulary_size = len(numbers) + 1
        stream, self._offsets = self._laid_out(texts)
        word_bounds = list(itertools.accumulate(map(len, texts), initial=0))
        self._first_words = dict(zip(texts, word_bounds, strict=False))
        self._donors = Texts(stream, np.diff(self._offsets[word_bounds]))

        ngrams = Ngrams(self._donors, self._vocabulary_size)
        self._ids, id_rows = np.unique(ngrams.ids, return_inverse=True)
        # [ids + 1, references]: which holds which n-gram. The last row is for those that none holds.
        self._holds = np.zeros((len(self._ids) + 1, 1 if aim else len(texts)))
        if aim:
            self._holds[id_rows, 0] = [aim.chances.get(each, 0.0) for each in _spelled(ngrams, list(numbers))]
            self._probabilities, self._lengths = np.ones(1), np.array([max(aim.length, 2)])
        else:
            self._holds[id_rows, ngrams.rows] = 1
            self._probabilities, self._lengths = np.array(votes) / sum(votes), self._donors.lengths

    def of_splices(self, current: Words, options: Sequence[tuple[Words, Splice]]) -> np.ndarray:
        """The value of each (donor, splice), without building its text."""
        spliced = self._spliced(current, options)
        hits = self._hits(spliced)
        rouge1 = f_scores(hits[:, 0], spliced.ngram_totals(1)[:, None], self._lengths, self._beta)
        rouge2 = f_scores(
            hits[:, 1], spliced.ngram_totals(2)[:, None], np.maximum(self._lengths - 1, 0), self._beta
        )
        return (rouge1 + self._bigram_weight * rouge2) @ self._probabilities / (1 + self._bigram_weight)

    def _spliced(self, current: Words, options: Sequence[tuple[Words, Splice]]) -> Texts:
        """The terms of `current[:a] + donor[c:d] + current[b:]` for each option."""
        donors, cuts = zip(*options, strict=True)
        a, b, c, d = np.array(cuts).T
        first_words = np.array([self._first_words[donor] for donor in donors])
        # All three pieces are cut from one stream: the donors' terms, and then those of `current`.
        own_terms, own_offsets = self._laid_out([current])
        stream = np.concatenate([self._donors.words, own_terms])
        own_offsets += len(self._donors.words)

        starts = np.empty((len(options), 3), np.int64)  # [options, pieces]
        stops = np.empty_like(starts)
        starts[:, 0], stops[:, 0] = own_offsets[0], own_offsets[a]
        starts[:, 1], stops[:, 1] = self._offsets[first_words + c], self._offsets[first_words + d]
        starts[:, 2], stops[:, 2] = own_offsets[b], own_offsets[-1]
        sizes = stops - starts
        return Texts(stream[joined_ranges(starts.ravel(), sizes.ravel())], sizes.sum(axis=1))

    def _hits(self, texts: Texts) -> np.ndarray:
        """The clipped matches: [texts, unigrams and bigrams, references]."""
        from scipy.sparse import coo_matrix  # Slow to import, and most runs do not fuse.

        ngrams = Ngrams(texts, self._vocabulary_size)
        ids = ngrams.ids
        id_rows = np.searchsorted(self._ids, ids)
        is_unknown = np.append(self._ids, -1)[id_rows] != ids
        id_rows[is_unknown] = len(self._ids)
        # [2 * texts, ids + 1]: a row for each text's unigrams, and one for its bigrams.
        shape = (2 * len(texts.lengths), len(self._holds))
        held = coo_matrix((np.ones(len(ids)), (2 * ngrams.rows + ngrams.is_bigram, id_rows)), shape)
        return (held @ self._holds).reshape(len(texts.lengths), 2, -1)

    def _laid_out(self, texts: Sequence[Words]) -> tuple[np.ndarray, np.ndarray]:
        """The texts' terms end to end, and where each word's terms start: [terms] and [words + 1]."""
        words = [self._terms[word] for text in texts for word in text]
        stream = np.fromiter(itertools.chain.from_iterable(words), np.int64)
        offsets = np.fromiter(itertools.accumulate(map(len, words), initial=0), np.int64)
        return stream, offsets
