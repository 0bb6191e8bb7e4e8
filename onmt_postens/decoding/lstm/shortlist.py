"""The words that `--speed fast` lets a line use. Imports no torch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

#: The host's vocabularies list words from the commonest down.
COMMON_WORDS = 2000
#: Stand-ins for the words left out, which keep the listed words from sharing out their probability.
TAIL_SAMPLES = 256
#: A source word brings this many rare words that start with its first letters: approved, approves.
RELATED_FORMS, STEM_LETTERS = 3, 5


class Shortlist:
    def __init__(self, words: Sequence[str], always: Iterable[int]) -> None:
        #: The ids that every line may use, in order.
        self.common = np.union1d(np.arange(min(COMMON_WORDS, len(words))), list(always))
        rare = np.setdiff1d(np.arange(len(words)), self.common)
        # Rarer words hold less of the mass, so each sample stands for a wider band than the one before.
        offset = len(self.common)
        edges = (
            np.unique(np.geomspace(offset, offset + len(rare), TAIL_SAMPLES + 1).round().astype(int)) - offset
        )
        #: One word from each band of rare words, and the band's size.
        self.samples, self.sample_weights = rare[(edges[:-1] + edges[1:]) // 2], np.diff(edges)
        self._rare = {words[index]: index for index in rare.tolist()}
        self._forms: dict[str, list[int]] = defaultdict(list)
        for word, index in self._rare.items():
            self._forms[_stem(word)].append(index)

    def own_words(self, source: Iterable[str]) -> list[int]:
        """The ids beyond the common ones that a line may use."""
        return sorted({index for word in source for index in self._brought_by(word)})

    def _brought_by(self, word: str) -> list[int]:
        forms = self._forms.get(_stem(word), [])[:RELATED_FORMS]
        return [*forms, self._rare[word]] if word in self._rare else forms


def _stem(word: str) -> str:
    return word[:STEM_LETTERS].lower()
