"""Member weights from a small labelled set, and what to expect of them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from onmt_postens.candidates import member_order
from onmt_postens.errors import InputError
from onmt_postens.evaluation.line_scores import TARGETS, LineScorer
from onmt_postens.evaluation.references import LabelledPool, MetricSettings
from onmt_postens.files.tables import Column, Table
from onmt_postens.files.weights import WeightsFile
from onmt_postens.selection.building import RECORDED_OPTIONS, build_selector
from onmt_postens.selection.learned.weights import FOLDS, Fit, LabelledLine, fit_weights, label_lines
from onmt_postens.selection.post_ensemble import PostEnsemble
from onmt_postens.selection.settings import SelectionSettings

LEAST_LINES, MOST_MEMBERS = 2 * FOLDS, 256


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
    scorer = LineScorer(pool, target, metrics)
    scores = scorer.scores([[each.text for each in line] for line in pool.lines], range(len(pool.lines)))
    labelled = label_lines(selector, members, pool.lines, scores, pool.sources)
    if len(labelled) < LEAST_LINES:
        raise InputError(f"tune needs {LEAST_LINES} lines or more, and found {len(labelled)}; try 200")
    fit = fit_weights(labelled)
    weights = dict(zip(members, fit.weights.tolist(), strict=True))
    given = selection.given()
    recorded = {name: given[name] for name in RECORDED_OPTIONS if name in given}
    report = _report(target, weights, labelled, fit)
    if scorer.signature:
        report["signature"] = scorer.signature
    return Tuning(WeightsFile(weights, selection.method, recorded), report)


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
