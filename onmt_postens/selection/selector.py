"""What every selector shares: its contract, and how scores become a winner."""

import abc
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import cast

import numpy as np

from onmt_postens.candidates import Candidate, Selection
from onmt_postens.scorers.answers.equality import answer_key, text_key
from onmt_postens.scorers.answers.finders import AnswerFinder
from onmt_postens.selection.agreement import answer_shares, mean_cosines
from onmt_postens.selection.batch import Batch, Line, Sources, batches
from onmt_postens.selection.constraints import Constraints
from onmt_postens.selection.eligibility import eligible, flaws
from onmt_postens.selection.tally import Tally
from onmt_postens.selection.ties import tie_winner

#: Scores this close to the best are equal.
TIE = 1e-9


class Selector(abc.ABC):
    """Picks one candidate a line. A line's result never depends on the lines that come with it."""

    #: Whether candidates must come with their members' names.
    needs_names = False
    #: Whether scores may be of any size, so that tiny ones must not all tie.
    is_unscaled = False
    #: Whether it has more than a majority to go by.
    tells_two_apart = False
    #: The paper's baselines give a tie to the earliest, since our rule would lend them a post-ensemble.
    breaks_ties = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.constraints: Constraints | None = None
        self._find: AnswerFinder | None = None
        self._tally = Tally()

    def vote_on_answers(self, find: AnswerFinder, flag: str) -> None:
        """From now on it compares only what `find` finds in each text. `flag` is for a warning."""
        self._find, self._tally.flag = find, flag

    @property
    def votes_on_answers(self) -> bool:
        return self._find is not None

    def member_weights(self) -> Mapping[str, float]:
        """By name, where it was given any."""
        return {}

    def one_run(self) -> AbstractContextManager[None]:
        """Around the calls for one input's blocks of lines, so that a warning counts over all of them."""
        return self._tally.counting()

    def check_members(self, names: Sequence[str]) -> None:  # noqa: B027
        """Raise InputError if the selector was set up for other members than these."""

    def check_lines(self, lines: Sequence[Line]) -> None:  # noqa: B027
        """Raise InputError if all of a caller's lines together lack a member that it cannot spare."""

    def shares(self, batch: Batch) -> np.ndarray | None:
        """Each candidate's share of its line's vote. None stands for equal shares."""
        return None

    @abc.abstractmethod
    def score(self, batch: Batch) -> np.ndarray:
        """One score a candidate; higher is better."""

    def select(self, candidates: Line, source: str | None = None) -> Selection:
        """The best of one line's candidates."""
        return self.select_many([candidates], None if source is None else [source])[0]

    def select_many(self, lines: Sequence[Line], sources: Sources = None) -> list[Selection]:
        """`select` for each line, and much faster than calling it for each."""
        return [selection for batch in self.batches(lines, sources) for selection in self.selections(batch)]

    def best_texts(self, lines: Sequence[Line], sources: Sources = None) -> list[str]:
        """Only the winners' texts, which is faster again."""
        return [
            batch.written[winner]
            for batch in self.batches(lines, sources)
            for winner in self.winners(batch, self.score(batch)).tolist()
        ]

    def best_candidates(
        self, lines: Sequence[Sequence[Candidate]], sources: Sources = None
    ) -> list[Candidate]:
        return [
            cast(Candidate, batch.candidates[winner])
            for batch in self.batches(lines, sources)
            for winner in self.winners(batch, self.score(batch)).tolist()
        ]

    def batches(self, lines: Sequence[Line], sources: Sources = None) -> Iterator[Batch]:
        """The lines as this selector sees them."""
        with self.one_run():
            for batch in batches(lines, sources, self._find, self.constraints):
                self._tally.watch(batch)
                yield batch

    def ballots(self, lines: Sequence[Line]) -> list[list[Hashable]]:
        """What each candidate votes for: its answer, or else its text. None if it is cut off or has none."""
        ballots: list[list[Hashable]] = []
        for batch in batches(lines, find=self._find):
            spelling = answer_key if batch.answers else text_key
            own = [
                spelling(text) if text.strip() and not is_cut_off else None
                for text, is_cut_off in zip(batch.answers or batch.replies, batch.is_cut_off, strict=True)
            ]
            ballots += [own[start:stop] for start, stop in batch.spans()]
        return ballots

    def selections(self, batch: Batch) -> list[Selection]:
        """Each line's selection."""
        scores = self.score(batch)
        return self.selections_of(batch, scores, self.winners(batch, scores))

    def selections_of(self, batch: Batch, scores: np.ndarray, best: np.ndarray) -> list[Selection]:
        """With the winners at the positions `best`."""
        values = scores.tolist()
        if batch.answers:
            agreements = answer_shares(batch, best, self.shares(batch))
            answers = tuple(answer or None for answer in batch.answers)
        else:
            agreements, answers = self.agreements(batch, scores, best), ()
        return [
            Selection(
                batch.written[winner],
                winner - start,
                tuple(values[start:stop]),
                agreement,
                answers=answers[start:stop],
            )
            for winner, (start, stop), agreement in zip(best.tolist(), batch.spans(), agreements, strict=True)
        ]

    def agreements(self, batch: Batch, scores: np.ndarray, best: np.ndarray) -> list[float | None]:
        """`Selection.agreement` for the winners at the positions `best`."""
        return mean_cosines(batch, best)

    def winners(self, batch: Batch, scores: np.ndarray) -> np.ndarray:
        """Each line's winner, as a position in the batch."""
        return self._best_among(eligible(batch), batch, scores)

    def ranking(self, candidates: Line, selection: Selection, count: int, source: str | None) -> list[int]:
        """The best `count` positions: the winner, then the winner among the rest, and so on."""
        batch = Batch([candidates], 0, None if source is None else [source], self._find, self.constraints)
        scores, left = np.array(selection.scores), flaws(batch).astype(float)
        order = [selection.index]
        while len(order) < min(count, len(scores)):
            left[order[-1]] = np.inf
            order.append(int(self._best_among(left == left.min(), batch, scores)[0]))
        return order

    def _best_among(self, may_win: np.ndarray, batch: Batch, scores: np.ndarray) -> np.ndarray:
        starts = batch.bounds[:-1]
        scores = np.where(may_win & ~np.isnan(scores), scores, -np.inf)
        highest = np.maximum.reduceat(scores, starts)
        tied = np.flatnonzero(may_win & (scores >= self._least_tie(highest)[batch.line_of]))
        bounds = np.searchsorted(tied, batch.bounds)
        best = tied[bounds[:-1]]
        if self.breaks_ties and len(tied) > len(best):
            # Most ties are between copies of one text, and need no rule.
            texts, lines = np.array(batch.written, dtype=object), batch.line_of[tied]
            if contested := set(lines[texts[tied] != texts[best[lines]]].tolist()):
                shares = self.shares(batch)
                votes = (batch.equal_votes() if shares is None else shares).tolist()
                if shares is None and not any(batch.values("log_prob")):  # The rule cannot part a lone pair.
                    contested = {line for line in contested if batch.sizes[line] > 2}
                for line in contested:
                    best[line] = tie_winner(batch, tied[bounds[line] : bounds[line + 1]].tolist(), votes)
        return best

    def _least_tie(self, highest: np.ndarray) -> np.ndarray:
        """The lowest score that ties with `highest`."""
        return highest - (TIE * np.minimum(np.abs(highest), 1) if self.is_unscaled else TIE)
