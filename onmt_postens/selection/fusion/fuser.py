"""A new output from the candidates' pieces: the winner, improved by one splice at a time.

A splice swaps what lies between two of the text's words for what another candidate has between the same two
words; the start and the end count as words. So every pair of neighbours in the result is one that a member
wrote. The search climbs the expected ROUGE, with the candidates in the place of the reference.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from onmt_postens.candidates import Selection
from onmt_postens.selection.batch import Batch, Line, Sources
from onmt_postens.selection.fusion.guards import allowed
from onmt_postens.selection.fusion.splices import ExpectedRouge, Words, splices
from onmt_postens.selection.post_ensemble import PostEnsemble
from onmt_postens.selection.selector import Selector

MOST_SPLICES = 4
#: These two bound a line's time. Longer texts are left out, and so are the texts with the least votes.
MOST_WORDS, MOST_DONORS = 400, 64
#: A splice that gains less is rounding, or a change for its own sake.
_LEAST_GAIN = 1e-6

#: A text, and the positions of the candidates that it comes from; one if it is a member's own.
Fusion = tuple[str, tuple[int, ...]]

log = logging.getLogger(__name__)


class Fuser(Selector):
    """`inner` picks the winner, and splices improve it. Where none does, the text is a member's own."""

    def __init__(self, inner: PostEnsemble, beta: float) -> None:
        super().__init__(inner.name)
        self.inner, self._beta = inner, beta
        self.needs_names = inner.needs_names
        self.is_unscaled = inner.is_unscaled

    def check_members(self, names: Sequence[str]) -> None:
        self.inner.check_members(names)

    def score(self, batch: Batch) -> np.ndarray:
        return self.inner.score(batch)

    def best_texts(self, lines: Sequence[Line], sources: Sources = None) -> list[str]:
        return [selection.text for selection in self.select_many(lines, sources)]

    def selections(self, batch: Batch) -> list[Selection]:
        scores = self.score(batch)
        shares = self.inner.votes.shares(batch)
        votes = (batch.equal_votes() if shares is None else shares).tolist()
        spans = list(batch.spans())
        results = [
            self._fused(batch.texts[start:stop], votes[start:stop], winner - start)
            for winner, (start, stop) in zip(self.winners(batch, scores).tolist(), spans, strict=True)
        ]
        if self.inner.kernel.judges_fusion:
            results = self._judged(batch, votes, self.winners(batch, scores).tolist(), results)
        best = batch.bounds[:-1] + [pieces[0] for _, pieces in results]
        agreements = self.inner.agreements(batch, scores, best)
        selections = []
        for (text, pieces), (start, stop), agreement in zip(results, spans, agreements, strict=True):
            own_scores = tuple(scores[start:stop].tolist())
            is_new = len(pieces) > 1
            selections.append(Selection(text, pieces[0], own_scores, agreement, pieces if is_new else ()))
        return selections

    def _judged(
        self, batch: Batch, votes: list[float], winners: list[int], results: list[Fusion]
    ) -> list[Fusion]:
        """With the winner's own text wherever the kernel finds the new one worse."""
        spans = list(batch.spans())
        # Each new text joins its line as a last candidate, without a vote.
        lines = [
            [*batch.texts[start:stop], text] for (start, stop), (text, _) in zip(spans, results, strict=True)
        ]
        shares = np.array([vote for start, stop in spans for vote in (*votes[start:stop], 0.0)])
        extended = Batch(lines, batch.first, batch.sources)
        scores = np.split(self.inner.similarities(extended, shares), extended.bounds[1:-1])
        judged = []
        for result, own_scores, winner, (start, _) in zip(results, scores, winners, spans, strict=True):
            is_worse = own_scores[-1] < own_scores[winner - start]
            judged.append((batch.texts[winner], (winner - start,)) if is_worse else result)
        return judged

    def _fused(self, texts: list[str], votes: list[float], winner: int) -> Fusion:
        words = [tuple(text.split()) for text in texts]
        current = words[winner]
        places = {current: winner}
        totals: dict[Words, float] = defaultdict(float)
        for place, (text, vote) in enumerate(zip(words, votes, strict=True)):
            if 0 < len(text) <= MOST_WORDS and vote:
                places.setdefault(text, place)
                totals[text] += vote
        if len(current) > MOST_WORDS:
            log.warning("--fuse leaves texts of over %d words as they are", MOST_WORDS)
        if len(totals) < 2 or current not in totals:
            return texts[winner], (winner,)
        donors = [text for text in totals if text != current]
        donors = [current, *sorted(donors, key=lambda text: -totals[text])][:MOST_DONORS]
        utility = ExpectedRouge(donors, [totals[text] for text in donors], self._beta)
        pieces = [winner]
        for _ in range(MOST_SPLICES):
            if not (step := _best_splice(current, donors, utility)):
                break
            current, donor = step
            pieces = [places[current]] if current in places else [*pieces, places[donor]]
        if current in places:
            return texts[pieces[0]], (pieces[0],)
        return " ".join(current), tuple(dict.fromkeys(pieces))


def _best_splice(
    current: Words, donors: Sequence[Words], utility: ExpectedRouge
) -> tuple[Words, Words] | None:
    """The best new text that the guards allow, and its donor; None if none beats `current`."""
    unchanged = donors[0], (0, 0, 0, 0)
    options = [unchanged, *((donor, cut) for donor in donors for cut in splices(current, donor))]
    values = utility.of_splices(current, options).round(10)
    for option in np.argsort(-values, kind="stable").tolist():
        if values[option] <= values[0] + _LEAST_GAIN:
            break
        donor, (a, b, c, d) = options[option]
        new = current[:a] + donor[c:d] + current[b:]
        if new in donors or allowed(new, current, donor):
            return new, donor
    return None
