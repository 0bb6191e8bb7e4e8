"""Selects with a model from `learn`, and says why each winner won."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from onmt_postens.candidates import Selection
from onmt_postens.errors import InputError, mismatches
from onmt_postens.selection.batch import Batch, Line
from onmt_postens.selection.fusible import FusibleSelector, LikelyReference
from onmt_postens.selection.learned.evidence import Evidence
from onmt_postens.selection.learned.model import Judgement
from onmt_postens.selection.learned.observer import Observer
from onmt_postens.selection.learned.selector_file import SelectorFile

LEARNED = "Learned"
_MOST_REASONS = 6
_LINES_FOR_A_SPREAD, _MOST_RESCALING = 20, 10

#: None for a line without any text.
Judged = tuple[Evidence, Judgement] | None

log = logging.getLogger(__name__)


class LearnedSelector(FusibleSelector):
    """A member may miss some lines, as under --min_members. The others then decide."""

    needs_names = True
    tells_two_apart = True
    is_unscaled = True  # Scores are in the labels' own units.

    def __init__(self, learned: SelectorFile, observer: Observer) -> None:
        super().__init__(LEARNED)
        self.learned = learned
        self._observer = observer
        #: Scores, reasons and fusion all come from one look at a batch.
        self._judged: WeakKeyDictionary[Batch, list[Judged]] = WeakKeyDictionary()
        self._has_checked = False

    def check_members(self, names: Sequence[str]) -> None:
        members, weights = self.learned.setting.members, self.learned.model.weights()
        unknown = [name for name in names if name not in (*members, *self.learned.setting.dropped)]
        absent = [name for name, weight in zip(members, weights, strict=True) if weight and name not in names]
        if problems := mismatches(("does not know {}", unknown), ("needs {}, not among the members", absent)):
            remedy = "Give the members that it was learned on, or learn again."
            if unknown and absent:
                remedy = 'If they are the same, name their files alike, or edit its "members".'
            raise InputError(f"{self.learned.name} {problems}.\n{remedy}")

    def check_lines(self, lines: Sequence[Line]) -> None:
        names = {
            getattr(each, "member", "") or str(place) for line in lines for place, each in enumerate(line, 1)
        }
        # An unknown one is refused later, with its line.
        if known := names.intersection(self.learned.setting.members):
            self.check_members(sorted(names if all(map(_is_named, lines)) else known))

    def member_weights(self) -> Mapping[str, float]:
        return dict(zip(self.learned.setting.members, self.learned.model.weights().tolist(), strict=True))

    def judged(self, batch: Batch) -> list[Judged]:
        if batch not in self._judged:
            lines = list(self._observer.lines(batch))
            self._check_first(list(filter(None, lines)))
            try:
                self._judged[batch] = [
                    (line, self.learned.model.judge(line)) if line else None for line in lines
                ]
            except InputError as error:
                raise InputError(f"{self.learned.name}: {error}") from None
        return self._judged[batch]

    def score(self, batch: Batch) -> np.ndarray:
        scores = np.full(len(batch.texts), -np.inf)
        for start, judged in zip(batch.bounds, self.judged(batch), strict=False):
            if judged:
                line, judgement = judged
                scores[start + line.places] = judgement.scores
        return scores

    def shares(self, batch: Batch) -> np.ndarray:
        shares, weights = np.zeros(len(batch.texts)), self.learned.model.weights()
        for start, judged in zip(batch.bounds, self.judged(batch), strict=False):
            if judged:
                line, _ = judged
                shares[start + line.places] = line.votes(weights if weights[line.owners].any() else None)
        return shares

    def likely_references(self, batch: Batch) -> list[LikelyReference | None]:
        return [_likely_reference(*judged) if judged else None for judged in self.judged(batch)]

    def selections_of(self, batch: Batch, scores: np.ndarray, best: np.ndarray) -> list[Selection]:
        selections = super().selections_of(batch, scores, best)
        # Under fusion, `best` may be other texts than the winners: those that it built on.
        winners = (self.winners(batch, scores) - batch.bounds[:-1]).tolist()
        return [
            _explained(selection, winner, *judged) if judged else selection
            for selection, winner, judged in zip(selections, winners, self.judged(batch), strict=True)
        ]

    def _check_first(self, lines: Sequence[Evidence]) -> None:
        """Warns if the first lines are unlike those that it was learned on."""
        if lines and not self._has_checked:
            self._has_checked = True
            self._warn_of_another_pool(lines)
            if len(lines) >= _LINES_FOR_A_SPREAD:
                self._warn_of_another_scale(lines)

    def _warn_of_another_scale(self, lines: Sequence[Evidence]) -> None:
        for name in lines[0].scores:
            usual = self.learned.model.usual_spread(name)
            found = np.sqrt(np.mean([line.scores[name].var() for line in lines]))
            if usual and not 1 / _MOST_RESCALING < found / usual < _MOST_RESCALING:
                log.warning(
                    "%s varies by %.3g within these lines, but by %.3g in those of %s; check its scale",
                    *(name, found, usual, self.learned.name),
                )

    def _warn_of_another_pool(self, lines: Sequence[Evidence]) -> None:
        found, learned = pool_size(lines), self.learned.setting.pool_size
        if not learned / 2 < found <= 1.5 * learned:
            log.warning(
                "%s was learned on up to %d candidates a member, and these lines have %d; "
                "it works best on what it was learned on, so decode alike or learn again",
                *(self.learned.name, learned, found),
            )


def pool_size(lines: Sequence[Evidence]) -> int:
    """The most candidates that one member has on a line."""
    return max(max(Counter(line.owners.tolist()).values()) for line in lines)


def _is_named(line: Line) -> bool:
    return all(getattr(each, "member", "") for each in line)


def _likely_reference(line: Evidence, judgement: Judgement) -> LikelyReference | None:
    if judgement.forecast is None:
        return None
    ngrams = zip(line.words.spellings, line.words.repeats.tolist(), strict=True)
    chances = dict(zip(ngrams, judgement.forecast.chances.tolist(), strict=True))
    return LikelyReference(chances, judgement.forecast.length)


def _explained(selection: Selection, place: int, line: Evidence, judgement: Judgement) -> Selection:
    winner = int(np.searchsorted(line.places, place))
    others = np.flatnonzero(line.rows != line.rows[winner])
    if not len(others):
        return selection
    runner_up = int(others[judgement.scores[others].argmax()])
    causes = [
        (cause, float(amount)) for cause, amount in judgement.causes(winner, runner_up).items() if amount
    ]
    causes.sort(key=lambda reason: -abs(reason[1]))
    reasons, rest = causes[:_MOST_REASONS], causes[_MOST_REASONS:]
    if rest:
        reasons.append(("all else", sum(amount for _, amount in rest)))
    return dataclasses.replace(
        selection,
        runner_up=int(line.places[runner_up]),
        reasons=tuple(reasons or [("a tie", 0.0)]),
    )
