"""Kernels that count the n-grams that two texts share: ROUGE, chrF and BLEU."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from onmt_postens.scorers.bleu import pairwise_bleu
from onmt_postens.scorers.chrf import pairwise_chrf
from onmt_postens.scorers.rouge import pairwise_rouge
from onmt_postens.scorers.texts import Texts
from onmt_postens.scorers.tokens import clean, terms
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.kernels.base import TextKernel


class RougeKernel(TextKernel):
    def __init__(self, beta: float) -> None:
        self._beta = beta

    def between(self, lines: list[list[str]], first: int) -> Iterator[np.ndarray]:
        return pairwise_rouge(lines, self._beta)

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray:
        """ROUGE gives "yes" half marks against itself and ">" none, so a lone longer text would beat them.

        Where such an answer leads with half of the votes or more, its copies match each other in full.
        """
        shares = batch.equal_votes() if shares is None else shares
        scores = []
        for matrix, (start, stop) in zip(self.matrices(batch), batch.spans(), strict=True):
            texts, own_shares = batch.texts[start:stop], shares[start:stop]
            # Only a text without a pair of words falls short of 1 against itself.
            copies = (
                _leading_copies(texts, own_shares.tolist()) if matrix.trace() < len(matrix) - 0.25 else []
            )
            if copies and texts[copies[0]].strip() and len(terms(texts[copies[0]].split())) < 2:
                matrix = matrix.copy()
                matrix[np.ix_(copies, copies)] = 1
            scores.append(matrix @ own_shares)
        return np.concatenate(scores)


class ChrfKernel(TextKernel):
    def __init__(self, beta: float) -> None:
        self._beta = beta

    def between(self, lines: list[list[str]], first: int) -> Iterator[np.ndarray]:
        return pairwise_chrf([list(map(clean, line)) for line in lines], self._beta)


class BleuKernel(TextKernel):
    def __init__(self, cut: Callable[[list[str]], Texts]) -> None:
        self._cut = cut

    def between(self, lines: list[list[str]], first: int) -> Iterator[np.ndarray]:
        return pairwise_bleu(lines, self._cut)


def _leading_copies(texts: Sequence[str], votes: Sequence[float]) -> list[int]:
    """The positions of the text that has half of the votes or more; none if another has as many."""
    spellings = [" ".join(text.split()) for text in texts]
    totals: dict[str, float] = defaultdict(float)
    for spelling, vote in zip(spellings, votes, strict=True):
        totals[spelling] += vote
    leaders = [spelling for spelling, total in totals.items() if total >= sum(votes) / 2 - 1e-12]
    return [place for place, spelling in enumerate(spellings) if [spelling] == leaders]
