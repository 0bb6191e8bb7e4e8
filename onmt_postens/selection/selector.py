"""What every selector shares: its contract, and the rules for ties and empty candidates."""

import abc
from collections.abc import Sequence

import numpy as np

from onmt_postens.candidates import Selection
from onmt_postens.selection.agreement import mean_cosines
from onmt_postens.selection.batch import Batch, Line, Sources, batches

#: Scores this close to the best are equal, and the earliest of them wins.
TIE = 1e-9


class Selector(abc.ABC):
    """Picks one candidate a line. A line's result never depends on the lines that come with it."""

    #: Whether candidates must come with their members' names.
    needs_names = False
    #: Whether scores may be of any size, so that tiny ones must not all tie.
    is_unscaled = False

    def __init__(self, name: str) -> None:
        self.name = name

    def check_members(self, names: Sequence[str]) -> None:  # noqa: B027
        """Raise InputError if the selector was set up for other members than these."""

    @abc.abstractmethod
    def score(self, batch: Batch) -> np.ndarray:
        """One score a candidate; higher is better."""

    def select(self, candidates: Line, source: str | None = None) -> Selection:
        """The best of one line's candidates."""
        return self.select_many([candidates], None if source is None else [source])[0]

    def select_many(self, lines: Sequence[Line], sources: Sources = None) -> list[Selection]:
        """`select` for each line, and much faster than calling it for each."""
        return [selection for batch in batches(lines, sources) for selection in self.selections(batch)]

    def best_texts(self, lines: Sequence[Line], sources: Sources = None) -> list[str]:
        """Only the winners' texts, which is faster again."""
        return [
            batch.texts[winner]
            for batch in batches(lines, sources)
            for winner in self.winners(batch, self.score(batch)).tolist()
        ]

    def selections(self, batch: Batch) -> list[Selection]:
        """Each line's selection."""
        scores = self.score(batch)
        best = self.winners(batch, scores)
        values = scores.tolist()
        lines = zip(best.tolist(), batch.spans(), self.agreements(batch, scores, best), strict=True)
        return [
            Selection(batch.texts[winner], winner - start, tuple(values[start:stop]), agreement)
            for winner, (start, stop), agreement in lines
        ]

    def agreements(self, batch: Batch, scores: np.ndarray, best: np.ndarray) -> list[float | None]:
        """`Selection.agreement` for the winners at the positions `best`."""
        return mean_cosines(batch, best)

    def winners(self, batch: Batch, scores: np.ndarray) -> np.ndarray:
        """Each line's winner, as a position in the batch: the first with the highest score."""
        starts = batch.bounds[:-1]
        line_has_text = np.logical_or.reduceat(batch.filled, starts)
        # An empty candidate wins only if its whole line is empty.
        eligible = batch.filled | ~line_has_text[batch.line_of]
        scores = np.where(eligible, _comparable(scores), -np.inf)
        highest = np.maximum.reduceat(scores, starts)
        tied = np.flatnonzero(eligible & (scores >= self._least_tie(highest)[batch.line_of]))
        return tied[np.searchsorted(tied, starts)]

    def ranking(self, candidates: Line, selection: Selection) -> list[int]:
        """All positions, best first: the winner, then the winner among the rest, and so on."""
        batch = Batch([candidates])
        scores = _comparable(np.array(selection.scores))
        order = [selection.index]
        for group in (batch.filled, ~batch.filled):
            left = np.flatnonzero(group & (np.arange(len(scores)) != selection.index))
            while len(left):
                best = int(np.argmax(scores[left] >= self._least_tie(scores[left].max())))
                order.append(int(left[best]))
                left = np.delete(left, best)
        return order

    def _least_tie(self, highest: np.ndarray) -> np.ndarray:
        """The lowest score that ties with `highest`."""
        return highest - (TIE * np.minimum(np.abs(highest), 1) if self.is_unscaled else TIE)


def _comparable(scores: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(scores), -np.inf, scores)
