"""Scores from outside, which belong to the members' candidates: equal texts may have different ones."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.evaluation.labels import Labels
from onmt_postens.evaluation.table_metrics.base import Resampling
from onmt_postens.evaluation.table_metrics.line_means import LineMeans
from onmt_postens.scorers.settings import RougeSettings


class GivenMetric(LineMeans):
    """`labels` go with the candidates of `lines`."""

    name, line_name = "the outside score", "outside score"
    short_name, unit = "outside score", "points"
    line_remark = "is the one that you gave"
    learning_command = "onmt_postens learn --scores"
    truth = "the outside scores"
    judges_new_text = False
    signature_key = "score_signature"

    def __init__(self, lines: Sequence[Sequence[Candidate]], labels: Labels, markup: RougeSettings) -> None:
        # files2rouge's estimate of the mean is for ROUGE alone.
        super().__init__(len(lines), replace(markup, protocol="plain"))
        self.titles = {"score": "Score"}
        self.description = f"Scores are the means of {labels.title}"
        self.sign = labels.sign
        # Of a member's equal candidates the first counts, as it does in a tie.
        self._scores = [
            dict(zip(line[::-1], (labels.sign * own[::-1] + 0.0).tolist(), strict=True))
            for line, own in zip(lines, labels.scores, strict=True)
        ]
        # They may be on any scale. Those that vary as much as ROUGE in percent get its two decimals.
        spread = float(np.nanstd(np.concatenate(labels.scores)))
        self.digits = min(max(3 - math.floor(math.log10(spread)), 1), 12) if spread > 1e-12 else 2

    @property
    def subject(self) -> str:
        return "The outside score"

    def identity(self, answer: Candidate) -> Hashable:
        return answer

    def statistics(self, answers: Sequence[Candidate], lines: Sequence[int]) -> np.ndarray:
        return np.array([[self._scores[line][each]] for each, line in zip(answers, lines, strict=True)])

    def by_line(self, statistics: np.ndarray) -> np.ndarray:
        return statistics

    def interval_label(self, figures: Mapping[str, float]) -> str:
        return f"{self.shown(figures['_low'])} to {self.shown(figures['_high'])}"

    def signature(self, resampling: Resampling | None = None) -> None:
        return None
