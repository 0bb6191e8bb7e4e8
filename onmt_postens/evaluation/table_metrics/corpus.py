"""A scorer's corpus score, with sacrebleu's intervals and tests."""

from collections.abc import Mapping, Sequence

import numpy as np

from onmt_postens.candidates import Candidate
from onmt_postens.errors import line_count
from onmt_postens.evaluation.rows import Row
from onmt_postens.evaluation.table_metrics.base import Figures, Resampling, TableMetric
from onmt_postens.scorers.metric import Metric
from onmt_postens.scorers.paired_tests import (
    PAIRED_TESTS,
    bootstrap_p,
    bootstrap_scores,
    central_interval,
    randomisation_p,
    sacrebleu_seed,
)

_RESAMPLES = PAIRED_TESTS["bs"][1]


class CorpusMetric(TableMetric):
    line_remark = "is that of this line alone, and uses the reference"
    has_paired_tests = True
    interval_title = "μ ± 95%"
    interval_figures = ("_mean", "_ci", "_low", "_high")
    # sacrebleu's tests count only the samples above the real difference, so one line can give p = 0.001.
    fewest_differing_lines = 10

    def __init__(self, metric: Metric) -> None:
        super().__init__(metric.line_count, metric.markup)
        scorer = metric.scorer
        self._metric, self._scorer, self.sign = metric, scorer, metric.sign
        self.name = self.short_name = self.unit = scorer.title
        self.line_name = scorer.line_title()
        self.learning_command = f"onmt_postens learn --metric {metric.spec}"
        self.titles = {scorer.name: scorer.title}
        self.signature_key = f"{scorer.name}_signature"

    def statistics(self, answers: Sequence[Candidate], lines: Sequence[int]) -> np.ndarray:
        return self._metric.statistics([each.text for each in answers], lines)

    def line_scores(self, statistics: np.ndarray) -> np.ndarray:
        return self._scorer.line_scores(statistics)

    def totals(self, statistics: np.ndarray) -> np.ndarray:
        return self._scorer.corpus_scores(statistics.sum(axis=0, keepdims=True))

    def change_intervals(self, runs: Sequence[np.ndarray], before: np.ndarray) -> np.ndarray:
        statistics = np.stack([*runs, before], axis=1)
        resampled = bootstrap_scores(statistics, self._scorer.corpus_scores, _RESAMPLES, seed=0)
        return np.stack(central_interval(resampled[:, :-1] - resampled[:, -1:]), axis=1)

    def figures(self, rows: Sequence[Row], baseline: Row, resampling: Resampling) -> Figures:
        test, samples, seed = _settled(resampling)
        score, every = self._scorer.corpus_scores, [*rows, baseline]
        # A corpus score is no mean over lines, so an average of rows goes by its parts' scores.
        systems = list(dict.fromkeys(part for row in every for part in row.parts or [row]))
        groups = [[systems.index(part) for part in row.parts or [row]] for row in every]
        statistics = np.stack([system.scores for system in systems], axis=1)
        drawn = bootstrap_scores(statistics, score, samples if test == "bs" else _RESAMPLES, seed)
        both = np.vstack([score(statistics.sum(axis=0)), drawn])
        both = np.stack([both[:, group].mean(axis=1) for group in groups], axis=1)
        real, resampled = both[0], both[1:]
        # Adding 0 turns a negated zero into a plain one.
        gains = self.sign * (real - real[-1]) + 0.0
        resampled_gains = self.sign * (resampled - resampled[:, -1:]) + 0.0

        # sacrebleu would give its least p to a row that is the baseline's equal on every line.
        tested = [
            place
            for place, row in enumerate(rows)
            if row.kind != "measurement" and not np.array_equal(row.scores, baseline.scores)
        ]
        p = np.full(len(every), np.nan)
        if test == "bs":
            p[tested] = bootstrap_p(resampled_gains[:, tested], gains[tested])
        elif tested:
            own = np.stack([rows[place].scores for place in tested], axis=1)
            p[tested] = randomisation_p(own, baseline.scores, score, samples, seed)

        low, high = central_interval(resampled)
        gain_low, gain_high = central_interval(resampled_gains)
        figures = {
            "": real,
            "_mean": resampled.mean(axis=0),
            "_ci": (high - low) / 2,
            "_low": low,
            "_high": high,
        }
        figures |= {"_gain": gains, "_gain_low": gain_low, "_gain_high": gain_high, "_p": p}
        return {suffix: values[:-1, None] for suffix, values in figures.items()}

    def interval_label(self, figures: Mapping[str, float]) -> str:
        return f"{figures['_mean']:.2f} ± {figures['_ci']:.2f}"

    def notes(self, lines: int, baseline: str | None, resampling: Resampling) -> list[str]:
        test, samples, seed = _settled(resampling)
        notes = [
            f"Corpus scores, {line_count(lines)}; μ ± 95% is the mean and the interval of "
            f"{samples if test == 'bs' else _RESAMPLES:,} resamples, seed {str(seed).lower()}."
        ]
        if baseline is not None:
            notes.append(
                f"p: sacrebleu's {PAIRED_TESTS[test][0]} test that the row differs from {baseline}, "
                "for better or worse."
            )
        return notes

    def direction_notes(self) -> list[str]:
        return [f"For {self.name}, lower is better."] if self.sign < 0 else []

    def signature(self, resampling: Resampling | None = None) -> str:
        if resampling is None:
            return self._metric.signature()
        test, samples, seed = _settled(resampling)
        return self._metric.signature({test: samples, "seed": str(seed).lower()})

    def warn_if_misread(self, row: Row) -> None:
        if row.texts is not None:
            self._metric.warn_if_misread(row.texts, row.name)


def _settled(resampling: Resampling) -> tuple[str, int, int | None]:
    test = resampling.test or "bs"
    seed = sacrebleu_seed() if resampling.seed is None else resampling.seed
    return test, resampling.resamples or PAIRED_TESTS[test][1], seed
