"""The kernel that makes a post-ensemble a majority vote."""

import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np

from onmt_postens.selection.batch import Batch
from onmt_postens.selection.kernels.base import Kernel


class SameText(Kernel):
    """1 between equal texts, white space and Unicode normal form aside, and 0 between others."""

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        numbers = np.array(_spelling_numbers(batch))
        for start, stop in batch.spans():
            line = numbers[start:stop]
            yield np.equal.outer(line, line).astype(float)

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray | None:
        """With equal votes, the score is the number of equal texts."""
        if shares is not None:
            return None
        numbers = _spelling_numbers(batch)
        votes: list[int] = []
        for start, stop in batch.spans():
            counts = Counter(numbers[start:stop])
            votes += [counts[number] for number in numbers[start:stop]]
        return np.array(votes, dtype=float)


def _spelling_numbers(batch: Batch) -> list[int]:
    """A number for each candidate, the same for equal texts."""
    by_spelling: dict[str, int] = {}
    by_text = {}
    for text in set(batch.texts):
        spelling = " ".join(unicodedata.normalize("NFC", text).split())
        by_text[text] = by_spelling.setdefault(spelling, len(by_spelling))
    return [by_text[text] for text in batch.texts]
