"""When two spellings are one word, and the contract of anything that gives words' vectors."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from onmt_postens.errors import InputError


def fold(text: str) -> str:
    """The NFC-normalised, case-folded form in which words are compared."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFC", text).casefold())


@runtime_checkable
class WordVectors(Protocol):
    """Vectors on demand, for a batch of words at a time."""

    def lookup(self, words: Sequence[str]) -> Mapping[str, np.ndarray]:
        """The vectors, all of one length, of those `words` that are known. The words come folded."""
        ...


class VectorTable:
    """`WordVectors` in memory: row N of `matrix` belongs to `words[N]`.

    A word gets the row spelled exactly so, or else the first row that folds to it.
    """

    def __init__(self, words: Sequence[str], matrix: np.ndarray) -> None:
        self._matrix = np.asarray(matrix)
        if self._matrix.ndim != 2 or len(self._matrix) != len(words):
            raise InputError(f"{len(words)} words need a matrix of as many rows, not {self._matrix.shape}")
        # Backwards, so that the first of equal words is the one that stays.
        backwards = list(enumerate(words))[::-1]
        self._rows = {fold(word): row for row, word in backwards}
        self._rows.update((unicodedata.normalize("NFC", word), row) for row, word in backwards)

    def lookup(self, words: Sequence[str]) -> Mapping[str, np.ndarray]:
        return {word: self._matrix[self._rows[word]] for word in words if word in self._rows}
