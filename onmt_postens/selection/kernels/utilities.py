"""All that `--utility` names: a scorer, a score that the candidates carry, or the user's function."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from onmt_postens.candidates import SCORE_FIELDS, Candidate
from onmt_postens.errors import InputError
from onmt_postens.files.records.fields import field_value
from onmt_postens.scorers.registry import canonical_spec, find_scorer, spellings
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.kernels.base import Kernel
from onmt_postens.selection.kernels.custom import UtilityKernel, loaded_function
from onmt_postens.selection.kernels.named import NamedUtility
from onmt_postens.spelling import by_front, spelled
from onmt_postens.user_code.loading import UserFunction

GIVEN = "given"


class GivenScore(Kernel):
    """A reranker by an outside score, or by a number in the candidate's record."""

    is_unscaled = tells_two_apart = needs_candidates = True

    def __init__(self, score: str) -> None:
        self.score, self.label = score, f"{GIVEN}={score}"

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        raise InputError(
            f"{spelled('utility', self.label)} is a reranker, whose scores no weights can change"
        )

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray:
        by_record = defaultdict(list)
        records = zip(batch.line_of.tolist(), batch.values("member"), batch.values("fields"), strict=True)
        for position, (line, member, fields) in enumerate(records):
            by_record[line, member, id(fields)].append(position)
        scores = np.empty(len(batch.candidates))
        for positions in by_record.values():
            for place, position in enumerate(positions):
                value = self._of(batch.candidates[position])
                # A record with a list of texts has a list of scores.
                if isinstance(value, list) and not batch.is_empty[position]:
                    if len(value) != len(positions):
                        found = f'{len(value)} of "{self.score}" for {len(positions)} of its texts'
                        raise batch.error(position, f"has {found}; give one for each text that is not null")
                    value = value[place]
                scores[position] = _number(value)
        for position in np.flatnonzero(np.isnan(scores) & ~batch.is_empty).tolist():
            holder = by_front("--outside_scores and a folder of that name", python="`outside_scores`")
            raise batch.error(position, f'has no number "{self.score}"; give it as a field, or with {holder}')
        return scores

    def _of(self, candidate: Candidate | str) -> Any:
        if isinstance(candidate, str):
            return None
        value = (candidate.outside_scores or {}).get(self.score)
        if value is None and self.score in SCORE_FIELDS:
            value = getattr(candidate, self.score)
        return field_value(dict(candidate.fields or {}), self.score) if value is None else value


def _number(value: Any) -> float:
    """A table's are text."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


Utility = UtilityKernel | GivenScore


class MeanRank(Kernel):
    """Ranks need no common scale. They run from 0 to 1, and an unrated text goes by its other ranks."""

    tells_two_apart = judges_fusion = True

    def __init__(self, utilities: Sequence[Utility]) -> None:
        self._utilities = utilities
        self.needs_candidates = any(each.needs_candidates for each in utilities)

    def matrices(self, batch: Batch) -> Iterator[np.ndarray]:
        raise InputError(f"weights are fitted for one {spelled('utility')}; for several, use `learn`")

    def shortcut(self, batch: Batch, shares: np.ndarray | None) -> np.ndarray:
        by_utility = [
            np.where(batch.filled, each.shortcut(batch, shares), np.nan) for each in self._utilities
        ]
        ranks = np.array(
            [np.concatenate([_ranks(own[slice(*span)]) for span in batch.spans()]) for own in by_utility]
        )
        return np.nansum(ranks, axis=0) / np.maximum((~np.isnan(ranks)).sum(axis=0), 1)


def _ranks(scores: np.ndarray) -> np.ndarray:
    """Scores that differ only by rounding share a rank."""
    rated = np.sort(scores[~np.isnan(scores)])
    slack = 1e-9 * np.minimum(np.abs(scores), 1e300)
    below, up_to = np.searchsorted(rated, scores - slack), np.searchsorted(rated, scores + slack, "right")
    return np.where(np.isnan(scores), np.nan, (below + up_to) / 2 / max(len(rated), 1))


def as_several(utility: Any) -> list[Any]:
    """The option's value, which may be one alone."""
    return [] if utility is None else list(utility) if isinstance(utility, list | tuple) else [utility]


def load_utilities(utility: Any, options: Mapping[str, Any]) -> list[Utility]:
    """`options` are the device and the speed. Those that are loaded already stay as they are."""
    return [_loaded(each, options) for each in dict.fromkeys(as_several(utility))]


def given_scores(utility: Any) -> list[str]:
    """The names of the scores that it reads from the candidates."""
    labels = [each.label if isinstance(each, GivenScore) else each for each in as_several(utility)]
    parts = [label.partition("=") for label in labels if isinstance(label, str)]
    return [score for name, _, score in parts if name.lower() == GIVEN and score]


def _loaded(utility: Any, options: Mapping[str, Any]) -> Utility:
    if isinstance(utility, Utility):
        return utility
    if scores := given_scores(utility):
        return GivenScore(scores[0])
    if find_scorer(utility):
        return UtilityKernel(
            UserFunction(NamedUtility(utility, options), canonical_spec(utility)), is_named=True
        )
    if isinstance(utility, str) and ":" not in utility and not utility.endswith(".py"):
        raise InputError(
            f"{spelled('utility')}: expected FILE.py:NAME, MODULE:NAME, {spellings()} or {GIVEN}=SCORE; "
            f"found {utility!r}"
        )
    return UtilityKernel(loaded_function(spelled("utility"), utility, "lines, sources"))
