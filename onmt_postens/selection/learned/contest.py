"""Who would win a line under other scores, so that a forecast chooses just as selecting will."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onmt_postens.selection.batch import Batch
from onmt_postens.selection.eligibility import flaws
from onmt_postens.selection.selector import TIE
from onmt_postens.selection.ties import tie_winner


@dataclass(frozen=True)
class Contest:
    batch: Batch
    #: Of those who take part, in the batch.
    positions: np.ndarray
    flaws: np.ndarray

    def among(self, kept: np.ndarray) -> "Contest":
        return Contest(self.batch, self.positions[kept], self.flaws[kept])

    def winner(self, scores: np.ndarray, votes: np.ndarray) -> int:
        """Its place among those who take part. Each has a score, and a vote for ties."""
        may_win = self.flaws == self.flaws.min()
        highest = scores[may_win].max()
        tied = self.positions[may_win & (scores >= highest - TIE * min(abs(highest), 1))].tolist()
        by_position = np.zeros(len(self.batch.texts))
        by_position[self.positions] = votes
        return int(np.searchsorted(self.positions, tie_winner(self.batch, tied, by_position.data)))


def contests(batch: Batch) -> Iterator[Contest]:
    """One a line, with all its candidates."""
    found = flaws(batch)
    return (Contest(batch, np.arange(start, stop), found[start:stop]) for start, stop in batch.spans())
