"""The kernels that make a post-ensemble a majority vote."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator

import numpy as np

from onmt_postens.scorers.answers.equality import answer_key, text_key
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.kernels.base import Kernel


class SameText(Kernel):
    """1 between equal texts, white space and Unicode normal form aside, and 0 between others."""

    breaks_ties = False

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        numbers = np.array(_spelling_numbers(batch, self._spelling))
        for start, stop in batch.spans():
            line = numbers[start:stop]
            yield np.equal.outer(line, line).astype(float)

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray | None:
        """With equal votes, the score is the number of equal texts."""
        if shares is not None:
            return None
        numbers = _spelling_numbers(batch, self._spelling)
        votes: list[int] = []
        for start, stop in batch.spans():
            counts = Counter(numbers[start:stop])
            votes += [counts[number] for number in numbers[start:stop]]
        return np.array(votes, dtype=float)

    def _spelling(self, text: str) -> Hashable:
        return text_key(text)


class SameAnswer(SameText):
    """1 between two spellings of one answer. Candidates without an answer agree with none."""

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        for same, (start, stop) in zip(super().matrices(batch), batch.spans(), strict=True):
            yield same * batch.filled[start:stop]

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray | None:
        votes = super().shortcut(batch, shares)
        return None if votes is None else votes * batch.filled

    def _spelling(self, text: str) -> Hashable:
        return answer_key(text)


def _spelling_numbers(batch: Batch, spelling: Callable[[str], Hashable]) -> list[int]:
    """A number for each candidate, the same for equal texts."""
    by_spelling: dict[Hashable, int] = {}
    by_text = {text: by_spelling.setdefault(spelling(text), len(by_spelling)) for text in set(batch.texts)}
    return [by_text[text] for text in batch.texts]
