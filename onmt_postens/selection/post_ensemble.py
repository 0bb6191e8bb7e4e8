"""Post-ensemble: Algorithm 1 of Kobayashi (2018).

    lines 1-4   S = each model's output for the input      one line of a `Batch`
    lines 5-8   for each s in S:
                    c(s) = 1/|S| * sum of K(s, s') over S  `mean_similarities`
    line 9      y = the s with the highest c(s)            `Selector.winners`

S is a list, so equal outputs each count. The paper's mean gives each s' the share 1 / |S|; member weights and
n-best lists only change those shares.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from onmt_postens.selection.agreement import from_cosine_sums, mean_cosines
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.fusible import FusibleSelector
from onmt_postens.selection.kernels.base import Kernel
from onmt_postens.selection.tokens import Tokenizer
from onmt_postens.selection.votes import Votes


def mean_similarities(kernel: Kernel, batch: Batch, shares: np.ndarray) -> np.ndarray:
    """c(s) for every candidate of every line."""
    scores = []
    for similarities, (start, stop) in zip(kernel.matrices(batch), batch.spans(), strict=True):
        scores.append(similarities @ shares[start:stop])  # [s, s'] @ [s'] = [s]
    return np.concatenate(scores)


class PostEnsemble(FusibleSelector):
    """Algorithm 1 with any kernel and any votes. A candidate with no vote wins only if no other can."""

    def __init__(self, name: str, kernel: Kernel, votes: Votes, tokenizer: Tokenizer) -> None:
        super().__init__(name)
        self.kernel = kernel
        self.votes = votes
        self.needs_names = votes.needs_names or kernel.needs_candidates
        self.is_unscaled = kernel.is_unscaled
        self.tells_two_apart = votes.are_unequal or kernel.tells_two_apart
        self.breaks_ties = kernel.breaks_ties
        self._tokenizer = tokenizer

    def check_members(self, names: Sequence[str]) -> None:
        self.votes.check_members(names)

    def member_weights(self) -> Mapping[str, float]:
        return self.votes.by_name or {}

    def shares(self, batch: Batch) -> np.ndarray | None:
        return batch.once(self.votes, self.votes.shares)

    def score(self, batch: Batch) -> np.ndarray:
        shares = self.shares(batch)
        scores = self.similarities(batch, shares)
        return scores if shares is None else np.where(shares > 0, scores, -np.inf)

    def similarities(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray:
        """c(s), or the kernel's own shortcut to the same ranking. None stands for equal shares."""
        scores = self.kernel.shortcut(batch, shares)
        if scores is None:
            scores = mean_similarities(self.kernel, batch, batch.equal_votes() if shares is None else shares)
        return scores

    def agreements(self, batch: Batch, scores: np.ndarray, best: np.ndarray) -> list[float | None]:
        shares = self.shares(batch)
        if shares is None and self.kernel.is_word_cosine:
            return from_cosine_sums(batch, scores[best] * batch.sizes)  # The scores hold it already.
        return mean_cosines(batch, best, shares, self._tokenizer)
