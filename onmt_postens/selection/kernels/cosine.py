"""The paper's cosine kernel."""

from collections.abc import Iterator

import numpy as np

from onmt_postens.selection.batch import Batch
from onmt_postens.selection.features import BagOfWords, Features
from onmt_postens.selection.kernels.base import Kernel


class Cosine(Kernel):
    def __init__(self, features: Features) -> None:
        self._features = features
        self.is_word_cosine = isinstance(features, BagOfWords)

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        return (cosines for cosines, _ in self._features.cosines(batch))

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray:
        """Time is linear: one dot product with the sum of the unit vectors."""
        if shares is None:
            return self._features.cosine_sums(batch) / batch.sizes[batch.line_of]
        return self._features.cosine_sums(batch, shares)
