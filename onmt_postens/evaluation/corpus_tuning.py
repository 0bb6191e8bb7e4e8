"""Tuned weights by a corpus's score, which is what gets published. The fit aims at lines' scores."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onmt_postens.evaluation.rows import Row
from onmt_postens.evaluation.scoreboard import Pool, Scoreboard
from onmt_postens.evaluation.table_metrics.base import Resampling
from onmt_postens.evaluation.table_metrics.corpus import CorpusMetric
from onmt_postens.scorers.metric import Metric
from onmt_postens.selection.learned.weights import FOLDS, LabelledLines


def corpus_report(
    pool: Pool,
    numbers: Sequence[int],
    labelled: LabelledLines,
    metric: Metric,
    resampling: Resampling,
) -> dict[str, Any]:
    """`numbers` are those of the pool's lines. `labelled` stands for those whose candidates have members."""
    places = labelled.lines.numbers.tolist()
    pool = [pool[place] for place in places]
    board = Scoreboard(CorpusMetric(metric), [numbers[place] for place in places])
    folds = np.arange(len(pool)) % FOLDS
    held_out = np.array([labelled.weights(folds != fold) for fold in range(FOLDS)])
    weighted, equal = (
        board.row_of("", [labelled.candidates[place] for place in labelled.chosen(weights)])
        for weights in (held_out[folds], np.ones_like(held_out[0]))
    )
    members = board.member_rows(pool)
    for row in members:
        board.metric.warn_if_misread(row)
    rivals = {"equal weights": equal}
    if members:
        best = max(members, key=board.merit)
        rivals[f"the best member ({best.name})"] = best
    return {
        "alone": {row.name: board.total(row) for row in members},
        "equal_weights": board.total(equal),
        "held_out": board.total(weighted),
        "gains": [{"over": name} | _gain(board, weighted, row, resampling) for name, row in rivals.items()],
        "signature": board.metric.signature(resampling),
    }


def corpus_notes(report: Mapping[str, Any], title: str) -> list[str]:
    notes = [
        f"{title}: {report['equal_weights']:.2f} with equal weights, "
        f"and {report['held_out']:.2f} with weights that were fitted without each line."
    ]
    for each in report["gains"]:
        (low, high), p = each["interval"], each["p"]
        test = "too few lines differ to test" if p is None else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
        notes.append(
            f"Gain over {each['over']}: {each['gain']:+.2f} (95% interval {low:+.2f} to {high:+.2f}; {test})."
        )
    return [*notes, report["signature"]]


def _gain(board: Scoreboard, row: Row, rival: Row, resampling: Resampling) -> dict[str, Any]:
    figures = {key: each.item() for key, each in board.metric.figures([row], rival, resampling).items()}
    is_untested = math.isnan(figures["_p"]) or board.differs_too_little(row, rival)
    return {
        "gain": figures["_gain"],
        "interval": [figures["_gain_low"], figures["_gain_high"]],
        "p": None if is_untested else figures["_p"],
    }
