"""Metrics whose corpus score is a mean over lines, and so have the paper's t-test."""

import abc
from collections.abc import Sequence

import numpy as np

from onmt_postens.errors import line_count
from onmt_postens.evaluation.rows import Row
from onmt_postens.evaluation.table_metrics.base import Figures, Resampling, TableMetric
from onmt_postens.scorers.aggregate import bootstrap_means, corpus_score, interval, paired_t_test


class LineMeans(TableMetric):
    #: What the notes call the figures.
    description: str

    @abc.abstractmethod
    def by_line(self, statistics: np.ndarray) -> np.ndarray:
        """[lines, titles]"""

    def line_scores(self, statistics: np.ndarray) -> np.ndarray:
        return self.by_line(statistics)[:, 0]

    def totals(self, statistics: np.ndarray) -> np.ndarray:
        return corpus_score(self.by_line(statistics), self.markup.protocol)

    def change_intervals(self, runs: Sequence[np.ndarray], before: np.ndarray) -> np.ndarray:
        return interval(bootstrap_means(np.stack([self.line_scores(run - before) for run in runs], axis=1)))

    def figures(self, rows: Sequence[Row], baseline: Row, resampling: Resampling) -> Figures:
        per_line = np.stack([self.by_line(row.scores) for row in (*rows, baseline)], axis=1)
        means = corpus_score(per_line, self.markup.protocol)  # [rows + the baseline, titles]
        resampled = bootstrap_means(per_line, *_draws(resampling))
        bounds = interval(resampled[:, :-1])
        gain_bounds = interval(self.sign * (resampled[:, :-1] - resampled[:, -1:]))
        merits = self.sign * per_line
        # Adding 0 turns a negated zero into a plain one.
        return {
            "": means[:-1],
            "_low": bounds[..., 0],
            "_high": bounds[..., 1],
            "_gain": self.sign * (means[:-1] - means[-1]) + 0.0,
            "_gain_low": gain_bounds[..., 0] + 0.0,
            "_gain_high": gain_bounds[..., 1] + 0.0,
            "_p": np.array([paired_t_test(merits[:, row], merits[:, -1]) for row in range(len(rows))]),
        }

    def notes(self, lines: int, baseline: str | None, resampling: Resampling) -> list[str]:
        resamples, seed = _draws(resampling)
        notes = [
            f"{self.description}, {line_count(lines)}; 95% intervals of {resamples:,} resamples, seed {seed}."
        ]
        if baseline is not None:
            notes.append(f"p: one-tailed paired t-test that the row beats {baseline}.")
        return notes


def _draws(resampling: Resampling) -> tuple[int, int]:
    return resampling.resamples or 1000, resampling.seed or 0
