"""What a selector should prefer: a number for each candidate, from references or from a folder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onmt_postens.errors import InputError, UsageError
from onmt_postens.evaluation.line_scores import LineScorer
from onmt_postens.evaluation.references import LabelledPool, MetricSettings
from onmt_postens.scorers.aggregate import paired_t_test
from onmt_postens.scorers.scorer import Scorer
from onmt_postens.spelling import spelled

_LARGEST_SCORE = 1e15
#: With so many different references, outputs that match them no better than by chance are not for them.
_ENOUGH_TO_TELL = 100

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labels:
    #: By line and candidate. Higher is better, and NaN is unrated.
    scores: Sequence[np.ndarray]
    #: What they are, in words.
    title: str
    #: -1 where the scores were negated, since lower is better.
    sign: int = 1
    #: By line, those that are not blank; empty if the scores were given.
    references: Sequence[Sequence[str]] = ()
    belong_to_the_lines: bool = True
    signature: str | None = None


def given_labels(scores: Sequence[np.ndarray], folder: str, lower_is_better: bool) -> Labels:
    if (largest := np.nanmax(np.abs(np.concatenate([[0], *scores])))) > _LARGEST_SCORE:
        raise InputError(
            f"{folder} holds a score of size {largest:g}; scale them to {_LARGEST_SCORE:g} or less"
        )
    sign, better = (-1, "lower") if lower_is_better else (1, "higher")
    return Labels([sign * each for each in scores], f"those in {folder}, where {better} is better", sign)


def reference_labels(pool: LabelledPool, metrics: MetricSettings) -> Labels:
    """A line whose references are all blank is unrated."""
    scorer = LineScorer(pool, metrics)
    texts = [[each.text for each in line] for line in pool.lines]
    references = scorer.judge.references
    scores = scorer.merits(texts, range(len(texts)))
    scores = [
        own if given else np.full(len(own), np.nan) for own, given in zip(scores, references, strict=True)
    ]
    belong = not scorer.metric.scorer.needs_references or _belong_to_the_lines(scorer, texts, scores)
    if not belong:
        finding = "the outputs match other lines' references as well as their own"
        remedy = f"check that {pool.references[0][0]} is for these lines, in this order"
        if len(set(map(tuple, references))) >= _ENOUGH_TO_TELL:
            raise InputError(f"{finding}, so there is nothing to learn; {remedy}")
        log.warning("%s, so only the best member is chosen; %s, or give more lines", finding, remedy)
    title = line_scores_title(type(scorer.metric.scorer))
    return Labels(scores, title, scorer.metric.sign, references, belong, scorer.signature)


def line_scores_title(scorer: type[Scorer]) -> str:
    return f"{scorer.line_title()} in percent{' (lower is better)' if scorer.lower_is_better else ''}"


def _belong_to_the_lines(
    scorer: LineScorer, texts: Sequence[Sequence[str]], scores: Sequence[np.ndarray]
) -> bool:
    """From unrelated references a model would learn to like common words, and seem to gain by it."""
    rated = np.flatnonzero([not np.isnan(own).all() for own in scores])
    if len(rated) < 2:
        return True
    some = [np.linspace(0, len(texts[line]) - 1, 4).astype(int) for line in rated]
    order = np.random.default_rng(0).permutation(len(rated))
    others = np.empty_like(rated)
    others[order] = rated[np.roll(order, 1)]
    sampled = [[texts[line][place] for place in places] for line, places in zip(rated, some, strict=True)]
    elsewhere = np.mean(scorer.merits(sampled, others.tolist()), axis=1)
    at_home = np.array([scores[line][places].mean() for line, places in zip(rated, some, strict=True)])
    return bool(paired_t_test(at_home, elsewhere) < 0.01)


def refuse_idle_lower_is_better(lower_is_better: bool, *, has_scores: bool) -> None:
    if lower_is_better and not has_scores:
        raise UsageError(f"{spelled('lower_is_better', True)} is for {spelled('scores')}; leave it out")
