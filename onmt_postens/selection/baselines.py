"""The paper's selectors that compare no words: MajVote, MaxLik and LMRank."""

import unicodedata
from collections import Counter

import numpy as np

from onmt_postens.selection.base import Batch, Selector


class MajorityVote(Selector):
    """The score is how many candidates have the same text, white space and Unicode normal form aside."""

    def score(self, batch: Batch) -> np.ndarray:
        spelling = {text: " ".join(unicodedata.normalize("NFC", text).split()) for text in set(batch.texts)}
        texts = [spelling[text] for text in batch.texts]
        votes: list[int] = []
        for start, stop in batch.spans():
            votes += map(Counter(texts[start:stop]).__getitem__, texts[start:stop])
        return np.array(votes, dtype=float)


class HighestField(Selector):
    """The score is a number that comes with each candidate. Only an empty candidate may lack it."""

    def __init__(self, name: str, field: str) -> None:
        super().__init__(name)
        self._field = field

    def score(self, batch: Batch) -> np.ndarray:
        values = [getattr(candidate, self._field, None) for candidate in batch.candidates]
        for position, value in enumerate(values):
            if value is None and batch.filled[position]:
                raise batch.error(position, f'has no "{self._field}", which {self.name} ranks by')
        return np.array(values, dtype=float)
