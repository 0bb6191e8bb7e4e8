"""`learn`: a selector from outputs that have references or scores."""

from typing import Any

from onmt_postens.errors import UsageError
from onmt_postens.evaluation.commands import shared
from onmt_postens.evaluation.labels import given_labels, reference_labels, refuse_idle_lower_is_better
from onmt_postens.evaluation.learning import Learning, learn
from onmt_postens.evaluation.learning_lines import SizeLimit
from onmt_postens.evaluation.learning_report import learning_report
from onmt_postens.evaluation.references import read_labelled
from onmt_postens.files.pool import Pool
from onmt_postens.options import ENCODING, Given, OptionGroups
from onmt_postens.scorers.settings import RougeSettings
from onmt_postens.selection.learned_method import LEARNING_OPTIONS
from onmt_postens.selection.settings import OPTIONS, selection_options, selection_settings
from onmt_postens.spelling import spelled


class Learn:
    @staticmethod
    def options() -> OptionGroups:
        return {
            "": {"keep": shared.KEEP},
            "labels": {
                "encoding": ENCODING,
                **shared.metric_options("what --ref aims at (default: rouge)"),
                "lower_is_better": shared.LOWER_IS_BETTER,
                "lines": shared.LINES,
            },
            "features": selection_options(without=OPTIONS.keys() - LEARNING_OPTIONS),
            **shared.ROUGE_GROUPS,
        }

    def __init__(self, given: Given, *, has_scores: bool) -> None:
        self._metrics = shared.metric_settings(given, has_scores=has_scores)
        self._selection = selection_settings(shared.with_answers_implied(given))
        self._first, self._keep = given.get("lines"), given.get("keep")
        self._lower_is_better = bool(given.get("lower_is_better"))
        refuse_idle_lower_is_better(self._lower_is_better, has_scores=has_scores)
        if has_scores and (self._metrics.named or self._metrics.rouge != RougeSettings()):
            raise UsageError(
                f"{spelled('scores')} are learned as they are, "
                f"so {spelled('metric')} and its settings have no effect"
            )

    def run(self, pool: Pool) -> tuple[Learning, dict[str, Any]]:
        """With the report that the selector's file keeps."""
        labelled = read_labelled(pool, self._first, SizeLimit().watch)
        if pool.ratings:
            scores = pool.ratings.read(labelled.lines, self._first)
            labels = given_labels(scores, pool.ratings.origin, self._lower_is_better)
        else:
            labels = reference_labels(labelled, self._metrics)
        learning = learn(labelled, labels, self._selection, self._keep)
        return learning, learning_report(learning, labels)
