"""Member weights from a small labelled set, and what to expect of them."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from onmt_postens.candidates import member_order
from onmt_postens.errors import InputError
from onmt_postens.evaluation.references import LabelledPool, MetricSettings, build_rouge
from onmt_postens.files.tables import Column, Table
from onmt_postens.files.weights import WeightsFile
from onmt_postens.metrics.markup import running_text
from onmt_postens.metrics.rouge import F, Rouge
from onmt_postens.metrics.settings import RougeSettings
from onmt_postens.selection.building import RECORDED_OPTIONS, build_selector
from onmt_postens.selection.kernels.overlap import ChrfKernel
from onmt_postens.selection.learned.weights import FOLDS, Fit, LabelledLine, fit_weights, label_lines
from onmt_postens.selection.post_ensemble import PostEnsemble
from onmt_postens.selection.settings import SelectionSettings

LEAST_LINES, MOST_MEMBERS = 2 * FOLDS, 256
#: What the weights can aim at.
TARGETS = {"rouge": "the mean of ROUGE-1 and ROUGE-2 F", "chrf": "sentence chrF"}


@dataclass(frozen=True)
class Tuning:
    fitted: WeightsFile
    #: The figures that the file keeps for people to read.
    report: dict[str, Any]

    def table(self) -> Table:
        weights, report = self.fitted.weights, self.report
        rows = [{"name": name, "alone": report["alone"][name], "weight": weights[name]} for name in weights]
        notes = [
            f"Scores are {TARGETS[report['metric']]} in percent, on {report['lines']:,} lines.",
            f"{self.fitted.method} with equal weights: {report['equal_weights']:.2f}. "
            f"Expected gain on new lines: {report['expected_gain']:+.2f} "
            f"(standard error {report['standard_error']:.2f}, on held-out lines).",
            f"Members to drop: {', '.join(report['drop']) or 'none'}.",
        ]
        if "signature" in report:
            notes.append(report["signature"])
        columns = [
            Column("name", "Member"),
            Column("alone", "Alone", ".2f"),
            Column("weight", "Weight", ".2f"),
        ]
        return Table(columns, rows, notes)


def tune(pool: LabelledPool, selection: SelectionSettings, target: str, metrics: MetricSettings) -> Tuning:
    """`selection` names a method that takes weights, and `target` is one of `TARGETS`."""
    members = member_order(pool.lines)
    if not 2 <= len(members) <= MOST_MEMBERS:
        raise InputError(f"tune needs from 2 to {MOST_MEMBERS} members, and found {len(members):,}")
    equal = dataclasses.replace(selection, weights=dict.fromkeys(members, 1.0))
    selector = cast(PostEnsemble, build_selector(equal))
    settings = metrics.rouge_for(pool) if target == "rouge" else metrics.rouge
    rouge = build_rouge(pool.references, settings)  # It also finds blank references.
    pool.warn_if_misleading(settings)
    scores = _rouge_scores(pool, rouge) if target == "rouge" else _chrf_scores(pool, settings)
    labelled = label_lines(selector, members, pool.lines, scores, pool.sources)
    if len(labelled) < LEAST_LINES:
        raise InputError(f"tune needs {LEAST_LINES} lines or more, and found {len(labelled)}; try 200")
    fit = fit_weights(labelled)
    weights = dict(zip(members, fit.weights.tolist(), strict=True))
    given = selection.given()
    recorded = {name: given[name] for name in RECORDED_OPTIONS if name in given}
    report = _report(target, weights, labelled, fit)
    if target == "rouge":
        report["signature"] = rouge.signature
    return Tuning(WeightsFile(weights, selection.method, recorded), report)


def _chrf_scores(pool: LabelledPool, markup: RougeSettings) -> list[np.ndarray]:
    """Each line's candidates against the best of its references, in percent."""
    chrf = ChrfKernel(beta=2.0)
    texts = iter(running_text([each.text for line in pool.lines for each in line], markup))
    columns = [running_text(lines, markup) for _, lines in pool.references]
    scores = []
    for line, *given in zip(pool.lines, *columns, strict=True):
        references = list(filter(str.strip, given))
        count = len(references)
        matrix = chrf.between([*references, *itertools.islice(texts, len(line))], 0)
        scores.append(100 * matrix[count:, :count].max(axis=1, initial=0))  # [candidates, references]
    return scores


def _rouge_scores(pool: LabelledPool, rouge: Rouge) -> list[np.ndarray]:
    """Each line's candidates against its references, in percent."""
    texts = [each.text for line in pool.lines for each in line]
    numbers = [number for number, line in enumerate(pool.lines) for _ in line]
    means = 100 * rouge.score(texts, numbers)[:, :2, F].mean(axis=1)
    return np.split(means, np.cumsum([len(line) for line in pool.lines])[:-1])


def _report(
    metric: str, weights: dict[str, float], lines: Sequence[LabelledLine], fit: Fit
) -> dict[str, Any]:
    alone: dict[int, list[float]] = {}
    for line in lines:
        for member, first in zip(*np.unique(line.owners, return_index=True), strict=True):
            alone.setdefault(int(member), []).append(line.scores[first])
    gains = fit.held_out_scores - fit.equal_scores
    return {
        "metric": metric,
        "lines": len(lines),
        "alone": {name: float(np.mean(alone.get(number, [0]))) for number, name in enumerate(weights)},
        "equal_weights": float(fit.equal_scores.mean()),
        "expected_gain": float(gains.mean()),
        "standard_error": float(gains.std(ddof=1) / np.sqrt(len(gains))),
        "drop": [name for name, weight in weights.items() if not weight],
    }
