"""Member weights from a small labelled set, and what to expect of them."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from onmt_postens.candidates import member_order
from onmt_postens.errors import InputError, UsageError
from onmt_postens.evaluation.corpus_tuning import corpus_notes, corpus_report
from onmt_postens.evaluation.labels import line_scores_title
from onmt_postens.evaluation.line_scores import LineScorer
from onmt_postens.evaluation.member_choice import ScoredPool, choose_members, kept_members, members_notes
from onmt_postens.evaluation.references import LabelledPool, MetricSettings
from onmt_postens.evaluation.seen_lines import line_digests
from onmt_postens.evaluation.table_metrics.base import Resampling
from onmt_postens.files.tables import Column, Table
from onmt_postens.files.weights import WeightsFile
from onmt_postens.scorers.registry import ROUGE, scorer_class
from onmt_postens.selection.building import RECORDED_OPTIONS, build_selector
from onmt_postens.selection.learned.weights import FOLDS, LabelledLines
from onmt_postens.selection.methods import METHODS
from onmt_postens.selection.post_ensemble import PostEnsemble
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.spelling import spelled

LEAST_LINES, MOST_MEMBERS = 2 * FOLDS, 256
TUNABLE = [name for name, method in METHODS.items() if "weights" in method.options]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuning:
    fitted: WeightsFile
    #: The figures that the file keeps for people to read.
    report: dict[str, Any]

    def table(self) -> Table:
        weights, report = self.fitted.weights, self.report
        scorer = scorer_class(report["metric"])
        rows = [
            {"name": name, "alone": alone, "weight": weights[name]} for name, alone in report["alone"].items()
        ]
        to_drop = (
            "Kept members that got no weight, and need not run" if self.fitted.dropped else "Members to drop"
        )
        notes = [
            f"Scores are {line_scores_title(scorer)}, on {report['lines']:,} lines.",
            f"{self.fitted.method} with equal weights: {report['equal_weights']:.2f}. "
            f"Expected gain on new lines: {report['expected_gain']:+.2f} "
            f"(standard error {report['standard_error']:.2f}, on held-out lines).",
            f"{to_drop}: {', '.join(report['drop']) or 'none'}.",
        ]
        if "signature" in report:
            notes.append(report["signature"])
        columns = [
            Column("name", "Member"),
            Column("alone", "Alone", ".2f"),
            Column("weight", "Weight", ".2f"),
        ]
        if corpus := report.get("corpus"):
            title = f"Corpus {scorer.title}"
            columns.append(Column("corpus", title, ".2f"))
            rows = [row | {"corpus": corpus["alone"].get(row["name"])} for row in rows]
            notes += corpus_notes(corpus, title)
        return Table(columns, rows, [*notes, *members_notes(report)])


def tune(
    pool: LabelledPool,
    selection: SelectionSettings,
    metrics: MetricSettings,
    resampling: Resampling | None = None,
    keep: int | None = None,
) -> Tuning:
    """`selection` names a method that takes weights."""
    target, resampling = metrics.only_one(), resampling or Resampling()
    resampling.check(target)
    if target == ROUGE and resampling != Resampling():
        raise UsageError(
            f"tune does not resample ROUGE; add {spelled('metric')}, "
            f"or drop {spelled('resamples')} and {spelled('seed')}"
        )
    members = member_order(pool.lines)
    if not 2 <= len(members) <= MOST_MEMBERS:
        raise InputError(f"tune needs from 2 to {MOST_MEMBERS} members, and found {len(members):,}")
    scorer = LineScorer(pool, metrics)
    numbers, sign = scorer.judge.lines, scorer.metric.sign
    for remark in scorer.judge.remarks():
        log.info("%s", remark)
    pool = pool.only(numbers)
    texts = [[each.text for each in line] for line in pool.lines]
    whole = scored = ScoredPool(pool, scorer.merits(texts, numbers))
    if keep is not None:
        scored = whole.of_members(kept_members(whole, keep))
        members = member_order(scored.pool.lines)
    labelled = _labelled_lines(scored, selection, sign)
    if (count := len(labelled.lines.sizes)) < LEAST_LINES:
        raise InputError(
            f"tune needs {LEAST_LINES} lines or more, and found {count}; 200 lines are a good start"
        )
    equal, held_out = labelled.chosen(np.ones(len(members))), labelled.chosen_when_held_out()
    weights = dict(zip(members, labelled.weights().tolist(), strict=True))
    recorded = selection.storable(RECORDED_OPTIONS)
    report = _report(target, sign, weights, labelled, equal, held_out)
    report["line_digests"] = line_digests(scored.pool)
    if scorer.signature:
        report["signature"] = scorer.signature
    if target != ROUGE:
        report["corpus"] = corpus_report(scored.pool.lines, numbers, labelled, scorer.metric, resampling)
    if keep is None:
        return Tuning(WeightsFile(weights, selection.method, recorded), report)
    folds = np.arange(len(texts)) % FOLDS
    choice = choose_members(
        whole,
        keep,
        folds,
        f"{selection.method} with weights",
        functools.partial(_held_out_scores, selection, sign, folds),
    )
    report["members"] = choice.report(sign)
    return Tuning(
        WeightsFile(weights | dict.fromkeys(choice.dropped, 0.0), selection.method, recorded, choice.dropped),
        report,
    )


def _labelled_lines(scored: ScoredPool, selection: SelectionSettings, sign: int) -> LabelledLines:
    members = member_order(scored.pool.lines)
    equal = dataclasses.replace(selection, weights=dict.fromkeys(members, 1.0))
    selector = cast(PostEnsemble, build_selector(equal))
    # A line that none of these members answered has an empty output, which scores 0 or errs by 100.
    scores = [np.nan_to_num(each, nan=0 if sign > 0 else -100) for each in scored.scores]
    return LabelledLines(selector, members, scored.pool.lines, scores, scored.pool.sources)


def _held_out_scores(
    selection: SelectionSettings, sign: int, folds: np.ndarray, scored: ScoredPool, wanted: Sequence[int]
) -> np.ndarray:
    labelled = _labelled_lines(scored, selection, sign)
    numbers, scores = labelled.lines.numbers, np.full(len(folds), np.nan)
    for fold in wanted:
        is_held_out = folds[numbers] == fold
        scores[numbers[is_held_out]] = labelled.scores[
            labelled.chosen(labelled.weights(~is_held_out))[is_held_out]
        ]
    return scores


def _report(
    metric: str,
    sign: int,
    weights: dict[str, float],
    labelled: LabelledLines,
    equal: np.ndarray,
    held_out: np.ndarray,
) -> dict[str, Any]:
    """`equal` and `held_out` are each line's winner under those weights."""
    _, firsts = np.unique(labelled.lines.of * len(weights) + labelled.owners, return_index=True)
    owners, scores = labelled.owners[firsts], labelled.scores
    alone = np.bincount(owners, scores[firsts], len(weights)) / np.bincount(owners, None, len(weights)).clip(
        1
    )
    gains = scores[held_out] - scores[equal]
    return {
        "metric": metric,
        "lines": len(gains),
        "alone": dict(zip(weights, (sign * alone).tolist(), strict=True)),
        "equal_weights": sign * float(scores[equal].mean()),
        "expected_gain": float(gains.mean()),
        "standard_error": float(gains.std(ddof=1) / np.sqrt(len(gains))),
        "drop": [name for name, weight in weights.items() if not weight],
    }
