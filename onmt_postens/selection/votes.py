"""Each candidate's share of its line's vote: its member's weight, split over that member's n-best list."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError, first_few, mismatches
from onmt_postens.files.validation import validated
from onmt_postens.files.weights import WeightsFile, checked_weights
from onmt_postens.selection.batch import Batch, LineError
from onmt_postens.spelling import spelled

DEFAULT_TEMPERATURE = 1.0

#: By member's name, or by position on the line.
Weights = Mapping[str, float] | Sequence[float]


class Votes:
    """A member has one vote unless `weights` or its candidates say otherwise. `source` is for messages.

    An n-best list shares its member's vote by softmax(log_prob / length / temperature), or equally if it
    lacks log-probabilities or was sampled.
    Candidates of one member that all have rank 0 have a vote each.
    """

    def __init__(
        self, weights: object = None, temperature: float | str | None = None, source: str = "weights"
    ) -> None:
        self._temperature = positive_number("pool_temperature", temperature, DEFAULT_TEMPERATURE)
        self._source = source
        self.by_name: dict[str, float] | None = None
        self._by_place: list[float] | None = None
        if isinstance(weights, WeightsFile):
            weights = weights.weights
        if isinstance(weights, Mapping):
            self.by_name = checked_weights(weights, source)
        elif isinstance(weights, Sequence | np.ndarray):
            places = {f"candidate {place}": weight for place, weight in enumerate(weights, 1)}
            self._by_place = list(checked_weights(places, source).values())
        elif weights is not None:
            raise InputError(f"{source}: found {weights!r}; expected a file, a dict by member, or a list")
        self.needs_names = self.by_name is not None
        self._are_given = weights is not None
        self.are_unequal = len(set(self._by_place or (self.by_name or {}).values())) > 1

    def check_members(self, names: Sequence[str]) -> None:
        """Every member needs a weight, and every weight above 0 needs its member."""
        if self.by_name is None:
            return
        unknown = [name for name in names if name not in self.by_name]
        absent = [name for name, weight in self.by_name.items() if weight and name not in names]
        if problems := mismatches(
            ("has no weight for {}", unknown), ("weighs {}, not among the members", absent)
        ):
            raise InputError(f"{self._source} {problems}; give the members it was made for, or tune again")

    def shares(self, batch: Batch) -> np.ndarray | None:
        """One share a candidate, summing to 1 on each line. None stands for equal shares on every line."""
        ranked = any(batch.values("rank"))
        if not ranked and not self._are_given and set(batch.values("weight")) == {None}:
            return None
        votes = self._weights(batch)
        if ranked:
            for start, stop in batch.spans():
                votes[start:stop] *= self.within_members(batch.candidates[start:stop])
        totals = np.add.reduceat(votes, batch.bounds[:-1])[batch.line_of]
        # Where only members of weight 0 answered, they are still better than nothing.
        return np.divide(votes, totals, out=batch.equal_votes(), where=totals > 0)

    def within_members(self, line: Sequence[Candidate | str]) -> np.ndarray:
        """Each candidate's share of its own member's vote."""
        lists: dict[str, dict[int, Candidate]] = {}
        for place, candidate in enumerate(line):
            if isinstance(candidate, Candidate) and candidate.member:
                lists.setdefault(candidate.member, {})[place] = candidate
        shares = np.ones(len(line))
        for own in lists.values():
            if any(candidate.rank for candidate in own.values()):
                shares[list(own)] = self._tempered(list(own.values()))
        return shares

    def _tempered(self, own: Sequence[Candidate]) -> list[float]:
        means = [_mean_log_prob(candidate) for candidate in own]
        best = max(means)
        if not math.isfinite(best) or any(map(math.isnan, means)) or any(each.sampled for each in own):
            return [1 / len(own)] * len(own)
        # The floor keeps an unlikely candidate eligible, which one with no vote is not.
        odds = [math.exp(max((mean - best) / self._temperature, -500)) for mean in means]
        total = sum(odds)
        return [each / total for each in odds]

    def _weights(self, batch: Batch) -> np.ndarray:
        if self._by_place is not None:
            for line, size in enumerate(batch.sizes.tolist(), batch.first):
                if size != len(self._by_place):
                    raise LineError(line, f"found {size} candidates for {len(self._by_place)} weights")
            return np.tile(self._by_place, len(batch.sizes))
        if self.by_name is None:
            return np.array([1 if weight is None else weight for weight in batch.values("weight")], float)
        votes = np.ones(len(batch.texts))
        for position, member in enumerate(batch.values("member")):
            if member in self.by_name:
                votes[position] = self.by_name[member]
            elif member or batch.filled[position]:
                known = first_few(list(self.by_name))
                raise batch.error(position, f"is from none of the members of {self._source}: {known}")
        return votes


def positive_number(flag: str, value: Any, default: float) -> float:
    """The value of `--flag`, which may come as text."""
    return default if value is None else number_between(flag, value, 1e-6, 1e6)


def number_between(flag: str, value: Any, least: float, most: float) -> float:
    from annotated_types import Interval

    kind = Annotated[float, Interval(ge=least, le=most)]
    return validated(kind, value, spelled(flag), strict=isinstance(value, bool))


def _mean_log_prob(candidate: Candidate) -> float:
    if candidate.log_prob is None:
        return math.nan if candidate.text.strip() else -math.inf
    return candidate.log_prob / (candidate.length or len(candidate.text.split()) + 1)
