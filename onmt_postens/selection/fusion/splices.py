"""The ways to put a piece of one text into another, and the expected ROUGE of each."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from onmt_postens.scorers.ngrams import Ngrams
from onmt_postens.scorers.rouge import f_scores
from onmt_postens.scorers.texts import Texts
from onmt_postens.scorers.tokens import word_terms
from onmt_postens.selection.fusible import LikelyReference
from onmt_postens.selection.fusion.guards import Words

#: (a, b, c, d): `current[a:b]` gives way to `donor[c:d]`.
Splice = tuple[int, int, int, int]
#: Words that two texts share: where they start in `current` and in `donor`, and how many they are.
_Run = tuple[int, int, int]

# Of two texts' shared runs of words only the longest are used, which bounds the time on repetitive text.
_MOST_RUNS = 16
#: Donors share a table of counts up to about so many words, since it grows with their square.
_WORDS_AT_ONCE = 512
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
    own_places, places = _places(ours), _places(theirs)
    runs = []
    for i, word in enumerate(ours):
        for j in places.get(word, ()):
            if ours[i - 1] == theirs[j - 1]:
                continue
            size = 1
            while ours[i + size] == theirs[j + size]:
                size += 1
            # A lone "the" among several says nothing of where the texts correspond.
            if " " in word or size > 1 or len(places[word]) == len(own_places[word]) == 1:
                runs.append((i - 2, j - 2, size))  # Two marks come before the first word.
    return runs


@functools.lru_cache(maxsize=256)
def _places(text: Words) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, word in enumerate(text):
        places.setdefault(word, []).append(place)
    return places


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
        self._stream, self._offsets = self._laid_out(texts)
        self._first_words = np.cumsum([0, *map(len, texts)])
        lengths = np.diff(self._offsets[self._first_words])

        # Each pair counts as one more word of its text.
        codes = np.stack([self._stream, self._stream], axis=1)
        codes[1:, 1] = self._code(self._stream[:-1], self._stream[1:])
        codes[self._offsets[self._first_words[:-1]][lengths > 0], 1] = -1
        codes = codes[codes >= 0]
        ngrams = Ngrams(Texts(codes, lengths + np.maximum(lengths - 1, 0)), np.zeros(len(texts), int))
        holds = np.zeros((len(codes), len(texts)), np.float32)
        holds[ngrams.ids, ngrams.rows] = 1
        ids = np.flatnonzero(np.bincount(ngrams.ids))
        self._codes = codes[ngrams.ends[ids]]  # In rising order.
        self._repeats = (ids - ngrams.firsts[ids]).astype(np.int16)
        if aim:
            stems, starts = list(numbers), ["", *(f"{stem} " for stem in numbers)]
            columns = (*np.divmod(self._codes, self._vocabulary_size), self._repeats)
            chances = [
                aim.chances.get((starts[first] + stems[last], repeat), 0.0)
                for first, last, repeat in np.column_stack(columns).tolist()
            ]
            self._holds = np.array(chances)[:, None]
            self._probabilities, self._lengths = np.ones(1), np.array([max(aim.length, 2)])
        else:
            self._holds = holds[ids]  # [ids, references]
            self._probabilities, self._lengths = np.array(votes) / sum(votes), lengths

    def of_splices(self, current: Words, donors: np.ndarray, cuts: Sequence[Splice]) -> np.ndarray:
        """The value of each splice, without building its text. `donors` are places among the texts."""
        own, own_offsets = self._laid_out([current])
        bounds, first_words = (
            np.fromiter(itertools.chain(*cuts), int).reshape(-1, 4).T,
            self._first_words[donors],
        )
        bounds[:2], bounds[2:] = own_offsets[bounds[:2]], self._offsets[first_words + bounds[2:]]
        groups = first_words // _WORDS_AT_ONCE
        hits = np.empty((2, len(cuts), len(self._lengths)))
        for group in set(groups.tolist()):
            hits[:, groups == group] = self._hits(own, bounds[:, groups == group])
        sizes = (len(own) + [1, -1, -1, 1] @ bounds)[:, None]
        rouge1 = f_scores(hits[0], sizes, self._lengths, self._beta)
        rouge2 = f_scores(hits[1], np.maximum(sizes - 1, 0), np.maximum(self._lengths - 1, 0), self._beta)
        return (rouge1 + self._bigram_weight * rouge2) @ self._probabilities / (1 + self._bigram_weight)

    def _hits(self, own: np.ndarray, bounds: np.ndarray) -> list[np.ndarray]:
        """The clipped matches of `own[:a] + stream[c:d] + own[b:]` in words and pairs: [splices, references].

        A piece's counts are the difference of two running counts, so no splice's words are gone through.
        """
        # `edge` is in no n-gram. In `terms`, a cut is after the term at its place.
        edge, first, end = [self._vocabulary_size - 1], bounds[2].min(), len(own) + 1
        terms = np.concatenate([edge, own, edge, self._stream[first : bounds[3].max()], edge])
        bounds[2:] += end - first
        a, b, c, d = bounds
        # The pairs across the cuts at c and b give way to those that join the pieces.
        lefts, rights = np.array([[c, b], [a, np.where(d > c, d, a)]]), np.array([c, b]) + 1
        codes = [
            terms[1:],
            self._code(terms[:-1], terms[1:]),
            self._code(terms[lefts], terms[rights]).ravel(),
        ]
        distinct, kinds = np.unique(np.concatenate(codes), return_inverse=True)

        is_cut = np.bincount(np.append(bounds, end), minlength=len(terms)) > 0
        cuts = is_cut.cumsum()
        cells = cuts[:-1] * len(distinct) + kinds[: -lefts.size].reshape(2, -1)
        table = np.bincount(cells.ravel(), minlength=(cuts[-1] + 1) * len(distinct))
        table = table.reshape(-1, len(distinct)).cumsum(axis=0, dtype=np.int16)
        counts = table[cuts[end] - 1] + table[cuts[a] - 1]
        counts -= table[cuts[b] - 1]
        counts -= table[cuts[c] - 1]
        counts += table[cuts[d] - 1]
        rows = np.arange(len(a))
        for kind, change in zip(
            kinds[-lefts.size :].reshape(4, -1), (-1 * (d > c), -1, d > c, 1), strict=True
        ):
            counts[rows, kind] += change

        places = distinct.searchsorted(self._codes)
        ids = np.flatnonzero(distinct.take(places, mode="clip") == self._codes)
        held = counts.take(places[ids], axis=1) > self._repeats[ids]
        words = self._codes[ids].searchsorted(self._vocabulary_size)
        return [held[:, order].astype("f") @ self._holds[ids[order]] for order in np.s_[:words, words:]]

    def _code(self, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
        """A pair's. A word's is its number, which is lower."""
        return (firsts + 1) * self._vocabulary_size + lasts

    def _laid_out(self, texts: Sequence[Words]) -> tuple[np.ndarray, np.ndarray]:
        """The texts' terms end to end, and where each word's terms start: [terms] and [words + 1]."""
        words = [self._terms[word] for text in texts for word in text]
        stream = np.fromiter(itertools.chain.from_iterable(words), np.int64)
        offsets = np.fromiter(itertools.accumulate(map(len, words), initial=0), np.int64)
        return stream, offsets
