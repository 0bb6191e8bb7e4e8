"""ROUGE-1, -2 and -L, of which the first ranks."""

from collections.abc import Mapping, Sequence

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.evaluation.table_metrics.base import Resampling
from onmt_postens.evaluation.table_metrics.line_means import LineMeans
from onmt_postens.scorers.rouge import METRICS, TITLES, F, Rouge


class RougeMetric(LineMeans):
    name = line_name = unit = "ROUGE-1"
    short_name = "R-1"
    description = "F in percent"

    def __init__(self, rouge: Rouge) -> None:
        super().__init__(rouge.line_count, rouge.settings)
        self.titles = dict(zip(METRICS, TITLES, strict=True))
        self._rouge = rouge

    def statistics(self, answers: Sequence[Candidate], lines: Sequence[int]) -> np.ndarray:
        return self._rouge.score([each.text for each in answers], lines)

    def by_line(self, statistics: np.ndarray) -> np.ndarray:
        return 100 * statistics[:, :, F]

    def merits(self, statistics: np.ndarray) -> np.ndarray:
        return statistics[:, 0, F]

    def interval_label(self, figures: Mapping[str, float]) -> str:
        return f"{figures['_low']:.2f}-{figures['_high']:.2f}"

    def signature(self, resampling: Resampling | None = None) -> str:
        return self._rouge.signature
