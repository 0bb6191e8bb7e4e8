"""One line's fusion: the winner, improved by one splice at a time.

A splice swaps what lies between two of the text's words for what another candidate has between the same two
words; the start and the end count as words. So every pair of neighbours in the result is one that a member
wrote. The search climbs the expected ROUGE, with the candidates in the place of the reference, or against
the reference that a learned selector finds likely.
"""

import copy
import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onmt_postens.selection.fusible import LikelyReference
from onmt_postens.selection.fusion.guards import Words, allowed, has_unknown_word
from onmt_postens.selection.fusion.splices import ExpectedRouge, Splice, splices
from onmt_postens.spelling import spelled

MOST_SPLICES = 4
#: These two bound a line's time. Longer texts are left out, and so are the texts with the least votes.
MOST_WORDS, MOST_DONORS = 400, 64
#: In points. A splice that gains less is rounding, or a change for its own sake.
_ROUNDING = 1e-4
#: With learned chances, on validation lines this left a third fewer lines fused, and nearly all of the gain.
_LEAST_LEARNED_GAIN = 0.5

#: A new text, its donor and its splice.
_Step = tuple[Words, Words, Splice]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FusionSettings:
    """None stands for the default, which depends on what the search aims at."""

    beta: float | None = None
    #: In points of expected ROUGE, for each splice.
    least_gain: float | None = None


class Fusion(NamedTuple):
    """A text that no member wrote."""

    text: str
    #: The positions of the candidates that it comes from; first the one that it was built on.
    pieces: tuple[int, ...]


def fuse(
    texts: Sequence[str],
    votes: Sequence[float],
    winner: int,
    aim: LikelyReference | None,
    settings: FusionSettings,
) -> Fusion | None:
    """None where no new text beats the winner."""
    words = [tuple(text.split()) for text in texts]
    current = words[winner]
    places = {current: winner}
    totals: dict[Words, float] = defaultdict(float)
    for place, (text, vote) in enumerate(zip(words, votes, strict=True)):
        if 0 < len(text) <= MOST_WORDS and vote:
            places.setdefault(text, place)
            totals[text] += vote
    if len(current) > MOST_WORDS:
        log.warning(f"{spelled('fuse', True)} leaves texts of over %d words as they are", MOST_WORDS)
    if len(totals) < 2 or current not in totals:
        return None
    donors = [text for text in totals if text != current]
    donors = [current, *sorted(donors, key=lambda text: -totals[text])][:MOST_DONORS]
    search = _Search(donors, [totals[text] for text in donors], aim, settings)
    # A climb may pass through another member's text, but the choice among those is the method's. So
    # one that ends on such a text is tried again without them.
    return search.climb(texts, places, barred=()) or search.climb(texts, places, barred=places)


class _Search:
    """It starts from the first donor."""

    def __init__(
        self,
        donors: Sequence[Words],
        votes: Sequence[float],
        aim: LikelyReference | None,
        settings: FusionSettings,
    ) -> None:
        self._donors = donors
        self._utility = ExpectedRouge(donors, votes, settings.beta or 1.0, aim)
        # Gigaword's references hold UNK, so learned chances would ask for it.
        self._refuses_unknown_words = bool(aim)
        by_default = _LEAST_LEARNED_GAIN if aim else 0.0
        least_gain = by_default if settings.least_gain is None else settings.least_gain
        self._least_gain = max(least_gain, _ROUNDING) / 100
        self._found: dict[Words, Iterator[_Step]] = {}

    def climb(
        self, texts: Sequence[str], places: dict[Words, int], barred: Container[Words]
    ) -> Fusion | None:
        """Splices while that gains; None if it ends on one of the members' `places`."""
        current = self._donors[0]
        pieces = [places[current]]
        gaps = _gaps(texts[places[current]])
        for _ in range(MOST_SPLICES):
            if not (step := self._best_splice(current, barred)):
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
        return Fusion(text, tuple(dict.fromkeys(pieces)))

    def _best_splice(self, current: Words, barred: Container[Words]) -> _Step | None:
        if current not in self._found:  # A second climb goes on from what the first has found.
            (self._found[current],) = itertools.tee(self._steps(current), 1)
        return next((step for step in copy.copy(self._found[current]) if step[0] not in barred), None)

    def _steps(self, current: Words) -> Iterator[_Step]:
        """Those that beat `current` and that the guards allow, the best first."""
        by_donor = [splices(current, donor) for donor in self._donors]
        cuts = [(0, 0, 0, 0), *itertools.chain.from_iterable(by_donor)]  # The first changes nothing.
        donors = np.repeat([0, *range(len(by_donor))], [1, *map(len, by_donor)])
        values = self._utility.of_splices(current, donors, cuts).round(10)
        best_first = np.argsort(-values, kind="stable")
        for option in best_first[values[best_first] > values[0] + self._least_gain].tolist():
            donor = self._donors[donors[option]]
            start, stop, donor_start, donor_stop = cuts[option]
            added = donor[donor_start:donor_stop]
            new = current[:start] + added + current[stop:]
            if self._refuses_unknown_words and has_unknown_word(added):
                continue
            if new in self._donors or allowed(new, current, donor):
                yield new, donor, cuts[option]


def _gaps(text: str) -> list[str]:
    """The white space before each word, and then that after the last."""
    return re.split(r"\S+", text)
