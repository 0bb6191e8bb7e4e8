"""Scores that people or another tool gave to the members' own texts, for `compare` to judge by."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.errors import InputError
from onmt_postens.evaluation.labels import given_labels
from onmt_postens.evaluation.table_metrics.given import GivenMetric
from onmt_postens.files.pool import Ratings
from onmt_postens.scorers.settings import RougeSettings


@dataclass(frozen=True)
class GivenScores:
    ratings: Ratings
    lower_is_better: bool = False

    def metric(
        self, lines: Sequence[Sequence[Candidate]], markup: RougeSettings
    ) -> tuple[GivenMetric, list[int]]:
        """Also the lines on which all are rated, from 0: on others, the rows could not be compared fairly.

        Each extra output is one more member's, at the end of its line.
        """
        if not any(lines):
            raise InputError("the outputs have no lines, so there is nothing to score")
        scores = self.ratings.read(lines, None)
        rated = [number for number, own in enumerate(scores) if len(own) and not np.isnan(own).any()]
        if not rated:
            raise self._no_rated_line(lines, scores)
        return GivenMetric(
            lines, given_labels(scores, self.ratings.origin, self.lower_is_better), markup
        ), rated

    def _no_rated_line(
        self, lines: Sequence[Sequence[Candidate]], scores: Sequence[np.ndarray]
    ) -> InputError:
        gaps: Counter[str] = Counter()
        for line, own in zip(lines, scores, strict=True):
            gaps.update({line[place].member for place in np.flatnonzero(np.isnan(own))})
        origin = self.ratings.origin
        member, count = gaps.most_common(1)[0]
        if not member:
            return InputError(f'the scores in {origin} go by name; give each candidate a "member" name')
        return InputError(
            f"no line has a score in {origin} for every output: {member!r} lacks one on {count:,} of "
            f"{len(lines):,} lines; rate them, or leave that member out"
        )
