"""A new output from the candidates' pieces: the winner, improved by one splice at a time.

A splice swaps what lies between two of the text's words for what another candidate has between the same two
words; the start and the end count as words. So every pair of neighbours in the result is one that a member
wrote. The search climbs the expected ROUGE, with the candidates in the place of the reference.
"""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from onmt_postens.candidates import Selection
from onmt_postens.selection.base import Batch, Line, Selector
from onmt_postens.selection.consensus import PostEnsemble
from onmt_postens.selection.guards import allowed
from onmt_postens.selection.splices import ExpectedRouge, splices

Words = tuple[str, ...]

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class FusionSettings:
    beta: float = 1.0
    power: float = 1.0
    bigrams: float = 1.0
    least_gain: float = 1e-6
    most_splices: int = 4


class Fuser(Selector):
    """`inner` picks the winner, and splices improve it. Where none does, the text is a member's own."""

    def __init__(self, inner: PostEnsemble, settings: FusionSettings | None = None) -> None:
        super().__init__(inner.name)
        self._inner, self._settings = inner, settings or FusionSettings()
        self.needs_names = inner.needs_names

    def check_members(self, names: Sequence[str]) -> None:
        self._inner.check_members(names)

    def score(self, batch: Batch) -> np.ndarray:
        return self._inner.score(batch)

    def best_texts(self, lines: Sequence[Line]) -> list[str]:
        return [selection.text for selection in self.select_many(lines)]

    def selections(self, batch: Batch) -> list[Selection]:
        shares = self._inner.votes.shares(batch)
        votes = (1 / batch.sizes[batch.line_of] if shares is None else shares).tolist()
        lines = zip(self._inner.selections(batch), batch.spans(), strict=True)
        return [self._fused(selection, batch.texts[a:b], votes[a:b]) for selection, (a, b) in lines]

    def _fused(self, selection: Selection, texts: list[str], votes: list[float]) -> Selection:
        words = [tuple(text.split()) for text in texts]
        current = words[selection.index]
        places: dict[Words, int] = {}
        totals: dict[Words, float] = {}
        for place, (text, vote) in enumerate(zip(words, votes, strict=True)):
            if text and vote:
                places.setdefault(text, place)
                totals[text] = totals.get(text, 0.0) + vote
        if len(places) < 2:
            return selection
        donors = list(places)
        utility = ExpectedRouge(donors, list(totals.values()), self._settings)
        pieces = [selection.index]
        for _ in range(self._settings.most_splices):
            options = [(0, (0, 0, 0, 0))]
            options += [
                (number, cut) for number, donor in enumerate(donors) for cut in splices(current, donor)
            ]
            values = utility.of_splices(current, *zip(*options))
            for option in np.argsort(-values.round(10), kind="stable").tolist():
                if values[option] <= values[0] + self._settings.least_gain:
                    new = None
                    break
                number, (a, b, c, d) = options[option]
                donor = donors[number]
                new = current[:a] + donor[c:d] + current[b:]
                if new in places or allowed(new, current, donor):
                    break
            if new is None:
                break
            current = new
            pieces = [places[current]] if current in places else [*pieces, places[donor]]
        if current in places:
            return dataclasses.replace(selection, text=texts[pieces[0]], index=pieces[0])
        return dataclasses.replace(
            selection, text=" ".join(current), index=pieces[0], pieces=tuple(dict.fromkeys(pieces))
        )
