"""Who would win each line under other scores, so that a forecast chooses just as selecting will."""

import numpy as np

from onmt_postens.selection.batch import Batch
from onmt_postens.selection.learned.lines import Lines
from onmt_postens.selection.selector import TIE
from onmt_postens.selection.ties import tie_winner


class Contest:
    """Among the batch's candidates at `positions`. `flaws` are for the whole batch."""

    def __init__(self, batch: Batch, flaws: np.ndarray, positions: np.ndarray) -> None:
        self._batch, self._positions = batch, positions
        self.lines = lines = Lines(batch.line_of[positions])
        self._may_win = -flaws[positions] == lines.highest(-flaws[positions])[lines.of]
        self._texts = np.array(batch.written, object)[positions]

    def winners(self, scores: np.ndarray, votes: np.ndarray) -> np.ndarray:
        """By line, a place among those who take part. Each has a score, and a vote for ties."""
        highest = self.lines.highest(np.where(self._may_win, scores, -np.inf))[self.lines.of]
        tied = np.flatnonzero(self._may_win & (scores >= highest - TIE * np.minimum(abs(highest), 1)))
        ties = Lines(self.lines.of[tied])
        best = tied[ties.starts]
        by_position = np.zeros(len(self._batch.texts))
        by_position[self._positions] = votes
        # Most ties are between copies of one text, and need no rule.
        for line in np.unique(ties.of[self._texts[tied] != self._texts[best][ties.of]]):
            rivals = self._positions[tied[ties.of == line]].tolist()
            best[line] = np.searchsorted(self._positions, tie_winner(self._batch, rivals, by_position.data))
        return best
