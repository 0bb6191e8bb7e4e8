"""Each candidate's score against its line's references, for `tune` and `learn` to aim at."""

from collections.abc import Sequence

import numpy as np

from onmt_postens.evaluation.references import LabelledPool, MetricSettings
from onmt_postens.scorers.registry import ROUGE


class LineScorer:
    def __init__(self, pool: LabelledPool, metrics: MetricSettings) -> None:
        spec = metrics.only_one()
        self.judge = pool.judge(metrics)
        self.metric = self.judge.metric(spec)
        self.signature = self.judge.rouge().signature if spec == ROUGE else None

    def merits(self, lines: Sequence[Sequence[str]], numbers: Sequence[int]) -> list[np.ndarray]:
        """Each line's texts against the references of the line with that number. Higher is better."""
        sizes = list(map(len, lines))
        texts = [text for line in lines for text in line]
        scores = self.metric.line_scores(texts, np.repeat(numbers, sizes).tolist())
        return np.split(self.metric.sign * scores, np.cumsum(sizes)[:-1])
