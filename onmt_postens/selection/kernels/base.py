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


class TextKernel(Kernel):
    """A kernel that needs only the texts, and so compares each distinct text once."""

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        for line, (start, stop) in enumerate(batch.spans(), batch.first):
            numbers: dict[str, int] = {}
            rows = [numbers.setdefault(text, len(numbers)) for text in batch.texts[start:stop]]
            yield self.between(list(numbers), line).take(rows, 0).take(rows, 1)

    @abc.abstractmethod
    def between(self, texts: list[str], line: int) -> np.ndarray:
        """The matrix of these texts, which are on line `line`, from 0."""
