"""What a kernel is. A new one is a subclass, and a line of `methods.METHODS`."""

import abc
from collections.abc import Iterator

import numpy as np

from onmt_postens.selection.batch import Batch


class Kernel(abc.ABC):
    """K(s, s'): a similarity between candidates. The lines' sources are in `batch.sources`."""

    #: Whether it is the cosine of word counts, which `Selection.agreement` is made of.
    is_word_cosine = False
    #: Whether its values may be of any size, such as the probabilities of whole sentences.
    is_unscaled = False
    #: Whether a fused text must score as well by it as the winner does.
    judges_fusion = False
    #: Whether bare texts will not do.
    needs_candidates = False
    #: As `Selector`'s.
    tells_two_apart = False
    breaks_ties = True

    @abc.abstractmethod
    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        """For each line, the similarity of candidate i to candidate j, which stands in for the reference."""

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray | None:
        """Scores that rank as Algorithm 1's do, if the kernel has a faster or more precise way to them.

        `shares` are the candidates' votes, or None where all are equal.
        """
        return None


def _narrowed(matrices: list[np.ndarray], whole: Batch, kept: np.ndarray) -> list[np.ndarray]:
    by_line = zip(matrices, np.split(kept, whole.bounds[1:-1]), strict=True)
    return [matrix[own][:, own] for matrix, own in by_line]


class TextKernel(Kernel):
    """A kernel that needs only the texts, and so compares each distinct text once."""

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        if batch.whole is batch:  # They are too large to keep for nothing.
            return self._matrices(batch)
        return iter(batch.once(self, lambda whole: list(self._matrices(whole)), _narrowed))

    def _matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        lines = [batch.texts[start:stop] for start, stop in batch.spans()]
        distinct = [list(dict.fromkeys(line)) for line in lines]
        for matrix, texts, line in zip(self.between(distinct, batch.first), distinct, lines, strict=True):
            if len(texts) < len(line):
                rows = list(map({text: row for row, text in enumerate(texts)}.__getitem__, line))
                yield matrix.take(rows, 0).take(rows, 1)
            else:
                yield matrix

    @abc.abstractmethod
    def between(self, lines: list[list[str]], first: int) -> Iterator[np.ndarray]:
        """The matrix of each line's distinct texts. `first` lines of the call came before."""
