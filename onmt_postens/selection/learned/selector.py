"""Selects with a model from `learn`, and says why each winner won."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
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

Judged = tuple[Evidence, Judgement]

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
        """In parts, which leave out the lines without any text."""
        if batch not in self._judged:
            seen = self._observer.evidence(batch)
            self._check_first(seen)
            parts = list(seen.in_parts(seen.lines.sizes > 0))
            try:
                self._judged[batch] = [(part, self.learned.model.judge(part)) for part in parts]
            except InputError as error:
                raise InputError(f"{self.learned.name}: {error}") from None
        return self._judged[batch]

    def score(self, batch: Batch) -> np.ndarray:
        scores = np.full(len(batch.texts), -np.inf)
        for seen, judgement in self.judged(batch):
            scores[seen.positions] = judgement.scores
        return scores

    def shares(self, batch: Batch) -> np.ndarray:
        shares, weights = np.zeros(len(batch.texts)), self.learned.model.weights()
        for seen, _ in self.judged(batch):
            own = weights[seen.owners]
            has_a_vote = seen.lines.highest(own)[seen.lines.of] > 0
            shares[seen.positions] = seen.lines.shares(seen.shares * np.where(has_a_vote, own, 1))
        return shares

    def likely_references(self, batch: Batch) -> list[LikelyReference | None]:
        by_line = dict(pair for judged in self.judged(batch) for pair in _likely_references(*judged))
        return list(map(by_line.get, range(len(batch.sizes))))

    def selections_of(self, batch: Batch, scores: np.ndarray, best: np.ndarray) -> list[Selection]:
        selections = super().selections_of(batch, scores, best)
        # Under fusion, `best` may be other texts than the winners: those that it built on.
        all_winners = self.winners(batch, scores)
        for seen, judgement in self.judged(batch):
            lines = seen.lines
            winners = np.searchsorted(seen.positions, all_winners[lines.numbers])
            winners = np.minimum(winners, lines.starts + lines.sizes - 1)  # A dropped member's may win.
            is_other = seen.rows != seen.rows[winners][lines.of]
            runners_up = np.lexsort((-judgement.scores, ~is_other, lines.of))[lines.starts]
            for line, winner, other in np.column_stack([lines.numbers, winners, runners_up]).tolist():
                if is_other[other]:
                    selections[line] = dataclasses.replace(
                        selections[line],
                        runner_up=int(seen.positions[other] - batch.bounds[line]),
                        reasons=_reasons(judgement.causes(winner, other)),
                    )
        return selections

    def _check_first(self, seen: Evidence) -> None:
        """Warns if the first lines are unlike those that it was learned on."""
        if seen.candidates and not self._has_checked:
            self._has_checked = True
            self._warn_of_another_pool(seen)
            if len(seen.lines.sizes) >= _LINES_FOR_A_SPREAD:
                self._warn_of_another_scale(seen)

    def _warn_of_another_scale(self, seen: Evidence) -> None:
        for name, values in seen.scores.items():
            usual = self.learned.model.usual_spread(name)
            found = np.sqrt(seen.lines.means(seen.lines.centred(values) ** 2).mean())
            if usual and not 1 / _MOST_RESCALING < found / usual < _MOST_RESCALING:
                log.warning(
                    "%s varies by %.3g within these lines, but by %.3g in those of %s; check its scale",
                    *(name, found, usual, self.learned.name),
                )

    def _warn_of_another_pool(self, seen: Evidence) -> None:
        found, learned = pool_size(seen), self.learned.setting.pool_size
        if not learned / 2 < found <= 1.5 * learned:
            log.warning(
                "%s was learned on up to %d candidates a member, and these lines have %d; "
                "it works best on what it was learned on, so decode alike or learn again",
                *(self.learned.name, learned, found),
            )


def pool_size(seen: Evidence) -> int:
    """The most candidates that one member has on a line."""
    return int(np.bincount(seen.lines.of * seen.member_count + seen.owners).max())


def _is_named(line: Line) -> bool:
    return all(getattr(each, "member", "") for each in line)


def _likely_references(seen: Evidence, judgement: Judgement) -> Iterator[tuple[int, LikelyReference]]:
    """With their lines' numbers."""
    if forecast := judgement.forecast:
        by_line: list[dict[tuple[str, int], float]] = [{} for _ in forecast.lengths]
        for words, chances in zip(seen.words, forecast.chances, strict=True):
            ngrams = zip(words.spellings(), words.repeats.tolist(), strict=True)
            for line, ngram, chance in zip(words.lines.tolist(), ngrams, chances.tolist(), strict=True):
                by_line[line][ngram] = chance
        likely = map(LikelyReference, by_line, forecast.lengths.tolist())
        yield from zip(seen.lines.numbers.tolist(), likely, strict=True)


def _reasons(causes: Mapping[str, float]) -> tuple[tuple[str, float], ...]:
    largest = sorted(
        ((cause, float(own)) for cause, own in causes.items() if own), key=lambda own: -abs(own[1])
    )
    reasons, rest = largest[:_MOST_REASONS], largest[_MOST_REASONS:]
    if rest:
        reasons.append(("all else", sum(amount for _, amount in rest)))
    return tuple(reasons or [("a tie", 0.0)])
