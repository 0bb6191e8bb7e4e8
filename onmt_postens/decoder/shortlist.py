"""The words that `--speed fast` lets a line use. Imports no torch."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

import numpy as np

#: Every line may use the commonest words: this many, or this share of the vocabulary if that is more.
COMMON_WORDS, COMMON_SHARE = 2000, 0.08
#: A source word brings this many rare words that start with its first letters: approved, approves.
RELATED_FORMS, STEM_LETTERS = 3, 5


class Shortlist:
    """`words` are the target vocabulary, which the host orders from the commonest down."""

    def __init__(
        self,
        words: Sequence[str],
        source_words: Container[str],
        always: Iterable[int],
        *,
        whole: bool = False,
    ) -> None:
        count = min(len(words), max(COMMON_WORDS, int(COMMON_SHARE * len(words))))
        if whole or 2 * sum(word in source_words for word in words[:count]) < count:
            count = len(words)  # another language, so the source does not show which rare words are needed
        #: The ids that every line may use, in order.
        self.common = np.union1d(np.arange(count), list(always))
        rare = np.setdiff1d(np.arange(len(words)), self.common)
        self._rare = {words[index]: index for index in rare.tolist()}
        self.is_whole = not self._rare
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
