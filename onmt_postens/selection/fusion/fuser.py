"""A new output from the candidates' pieces: the winner, improved by one splice at a time.

A splice swaps what lies between two of the text's words for what another candidate has between the same two
words; the start and the end count as words. So every pair of neighbours in the result is one that a member
wrote. The search climbs the expected ROUGE, with the candidates in the place of the reference.
"""

import dataclasses
import functools
import logging
import re
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from onmt_postens.candidates import Selection
from onmt_postens.selection.batch import Batch, Line, Sources
from onmt_postens.selection.fusion.guards import allowed
from onmt_postens.selection.fusion.splices import ExpectedRouge, Splice, Words, splices
from onmt_postens.selection.post_ensemble import PostEnsemble
from onmt_postens.selection.selector import Selector

MOST_SPLICES = 4
#: These two bound a line's time. Longer texts are left out, and so are the texts with the least votes.
MOST_WORDS, MOST_DONORS = 400, 64
#: A splice that gains less is rounding, or a change for its own sake.
_LEAST_GAIN = 1e-6

log = logging.getLogger(__name__)


class _Fusion(NamedTuple):
    """A text that no member wrote."""

    text: str
    #: The positions of the candidates that it comes from; first the one that it was built on.
    pieces: tuple[int, ...]


class Fuser(Selector):
    """`inner` picks the winner, and splices improve it. Where they give no new text, its choice stands."""

    def __init__(self, inner: PostEnsemble, beta: float) -> None:
        super().__init__(inner.name)
        self.inner = inner
        self.needs_names = inner.needs_names
        self.is_unscaled = inner.is_unscaled
        self._beta = beta

    def check_members(self, names: Sequence[str]) -> None:
        self.inner.check_members(names)

    def score(self, batch: Batch) -> np.ndarray:
        return self.inner.score(batch)

    def winners(self, batch: Batch, scores: np.ndarray) -> np.ndarray:
        return self.inner.winners(batch, scores)

    def best_texts(self, lines: Sequence[Line], sources: Sources = None) -> list[str]:
        return [selection.text for selection in self.select_many(lines, sources)]

    def selections(self, batch: Batch) -> list[Selection]:
        scores = self.score(batch)
        shares = self.inner.votes.shares(batch)
        votes = (batch.equal_votes() if shares is None else shares).tolist()
        spans = list(batch.spans())
        winners = (self.winners(batch, scores) - batch.bounds[:-1]).tolist()
        fusions = [
            self._fused(batch.texts[start:stop], votes[start:stop], winner)
            for winner, (start, stop) in zip(winners, spans, strict=True)
        ]
        if self.inner.kernel.judges_fusion:
            fusions = self._judged(batch, votes, winners, fusions)
        bases = [
            fusion.pieces[0] if fusion else winner for fusion, winner in zip(fusions, winners, strict=True)
        ]
        selections = self.inner.selections_of(batch, scores, batch.bounds[:-1] + bases)
        return [
            dataclasses.replace(selection, text=fusion.text, pieces=fusion.pieces) if fusion else selection
            for selection, fusion in zip(selections, fusions, strict=True)
        ]

    def undone(self, line: Line, fused: Selection) -> Selection:
        """What the method alone chooses from the line, with the fused text marked as vetoed."""
        batch = Batch([line])
        scores = np.array(fused.scores)
        (selection,) = self.inner.selections_of(batch, scores, self.winners(batch, scores))
        return dataclasses.replace(selection, vetoed=fused.text)

    def _judged(
        self, batch: Batch, votes: list[float], winners: list[int], fusions: list[_Fusion | None]
    ) -> list[_Fusion | None]:
        """Without those that the kernel finds worse than their line's winner."""
        if not any(fusions):
            return fusions
        # Each new text joins its line as a last candidate, without a vote. An empty line is not scored.
        lines, shares = [], []
        for fusion, (start, stop) in zip(fusions, batch.spans(), strict=True):
            lines.append([*batch.texts[start:stop], fusion.text] if fusion else [""])
            shares += [*votes[start:stop], 0.0] if fusion else [1.0]
        extended = Batch(lines, batch.first, batch.sources)
        by_line = np.split(self.inner.similarities(extended, np.array(shares)), extended.bounds[1:-1])
        return [
            fusion if fusion and scores[-1] >= scores[winner] else None
            for fusion, scores, winner in zip(fusions, by_line, winners, strict=True)
        ]

    def _fused(self, texts: list[str], votes: list[float], winner: int) -> _Fusion | None:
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
            return None
        donors = [text for text in totals if text != current]
        donors = [current, *sorted(donors, key=lambda text: -totals[text])][:MOST_DONORS]
        utility = ExpectedRouge(donors, [totals[text] for text in donors], self._beta)
        # A climb may pass through another member's text, but the choice among those is the method's. So
        # one that ends on such a text is tried again without them.
        climb = functools.partial(_climb, texts, places, donors, utility)
        return climb(barred=()) or climb(barred=places)


def _climb(
    texts: list[str],
    places: dict[Words, int],
    donors: Sequence[Words],
    utility: ExpectedRouge,
    barred: Container[Words],
) -> _Fusion | None:
    """Splices into the first donor while that gains; None if it ends on one of the members' `places`."""
    current = donors[0]
    pieces = [places[current]]
    gaps = _gaps(texts[places[current]])
    for _ in range(MOST_SPLICES):
        if not (step := _best_splice(current, donors, utility, barred)):
            break
        current, donor, (start, stop, donor_start, donor_stop) = step
        if current in places:
            pieces = [places[current]]
            gaps = _gaps(texts[places[current]])
        else:
            pieces.append(places[donor])
            gaps[start : stop + 1] = _gaps(texts[places[donor]])[donor_start : donor_stop + 1]
    if current in places:
        return None
    text = "".join(gap + word for gap, word in zip(gaps, (*current, ""), strict=True))
    return _Fusion(text, tuple(dict.fromkeys(pieces)))


def _gaps(text: str) -> list[str]:
    """The white space before each word, and then that after the last."""
    return re.split(r"\S+", text)


def _best_splice(
    current: Words, donors: Sequence[Words], utility: ExpectedRouge, barred: Container[Words]
) -> tuple[Words, Words, Splice] | None:
    """The best new text that the guards allow, its donor and its splice; None if none beats `current`."""
    unchanged = donors[0], (0, 0, 0, 0)
    options = [unchanged, *((donor, cut) for donor in donors for cut in splices(current, donor))]
    values = utility.of_splices(current, options).round(10)
    for option in np.argsort(-values, kind="stable").tolist():
        if values[option] <= values[0] + _LEAST_GAIN:
            break
        donor, cut = options[option]
        start, stop, donor_start, donor_stop = cut
        new = current[:start] + donor[donor_start:donor_stop] + current[stop:]
        if new not in barred and (new in donors or allowed(new, current, donor)):
            return new, donor, cut
    return None
