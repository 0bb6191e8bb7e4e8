"""A selector from lines that have references or scores."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onmt_postens.evaluation.labels import Labels
from onmt_postens.evaluation.learning_lines import (
    LEAST_LINES,
    document_numbers,
    labelled_examples,
    observed_examples,
    offered_setting,
    rated_texts,
)
from onmt_postens.evaluation.member_choice import MemberChoice, ScoredPool, choose_members, kept_members
from onmt_postens.evaluation.references import LabelledPool
from onmt_postens.evaluation.seen_lines import line_digests
from onmt_postens.selection.batch import batches
from onmt_postens.selection.learned.cross_validation import Choice, Trial, choose, folds_of
from onmt_postens.selection.learned.examples import Examples
from onmt_postens.selection.learned.families import (
    BEST_MEMBER,
    FAMILIES,
    POST_COS_B,
    TrainingSet,
    families_for,
)
from onmt_postens.selection.learned.selector import pool_size
from onmt_postens.selection.learned.selector_file import SelectorFile
from onmt_postens.selection.learned_method import learning_setting
from onmt_postens.selection.settings import SelectionSettings
from onmt_postens.spelling import spelled

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Learning:
    selector: SelectorFile
    choice: Choice
    #: Those that it was learned on.
    examples: Sequence[Examples]
    #: See `seen_lines`.
    line_digests: str
    #: Only where some were to be kept.
    members: MemberChoice | None = None


def learn(
    pool: LabelledPool, labels: Labels, selection: SelectionSettings, keep: int | None = None
) -> Learning:
    """Of `selection`, it uses what decides how a line is read: see `learning_setting`."""
    if keep is None:
        return _learn(pool, labels, selection)
    scored = ScoredPool(pool, labels.scores)
    kept = scored.of_members(kept_members(scored, keep, can_rerank=True))
    learning = _learn(kept.pool, dataclasses.replace(labels, scores=kept.scores), selection)
    trials = learning.choice.trials
    # Where the best member was kept, the question is still what more members would bring.
    leading = max(
        (name for name in trials if name != BEST_MEMBER),
        key=lambda name: trials[name].score,
        default=POST_COS_B,
    )
    family = leading if learning.choice.family == BEST_MEMBER else learning.choice.family
    folds = folds_of(document_numbers(pool))
    held_out = functools.partial(_held_out_scores, labels, selection, family, folds)
    members = choose_members(scored, keep, folds, family, held_out)
    setting = dataclasses.replace(learning.selector.setting, dropped=members.dropped)
    return dataclasses.replace(
        learning, selector=SelectorFile(setting, learning.selector.model), members=members
    )


def _held_out_scores(
    labels: Labels,
    selection: SelectionSettings,
    family: str,
    folds: np.ndarray,
    scored: ScoredPool,
    wanted: Sequence[int],
) -> np.ndarray:
    """One family's, for any members."""
    pool, labels = scored.pool, dataclasses.replace(labels, scores=scored.scores)
    _, observer = learning_setting(selection, offered_setting(pool))
    batched = list(batches(pool.lines, pool.sources, observer.find))
    rated = rated_texts(batched, labels)
    # One member's lone outputs leave nothing to learn, or to choose.
    scores = np.array([own[0] if len(own) else np.nan for own in rated])
    folds = np.where([len(own) >= 2 for own in rated], folds, -1)
    parts = list(observed_examples(batched, labels, observer, np.array(document_numbers(pool)), folds))
    for fold in wanted:
        training = [each for each in parts if each.fold != fold]
        is_enough = sum(len(each.numbers) for each in training) >= LEAST_LINES // 2
        model = FAMILIES[family](TrainingSet(training)) if is_enough else None
        for each in parts:
            if each.fold == fold:
                own = model.judge(each.seen).scores if model else np.zeros(len(each.labels))
                scores[each.numbers] = each.labels_of_best(own)
    return scores


def _learn(pool: LabelledPool, labels: Labels, selection: SelectionSettings) -> Learning:
    setting, observer = learning_setting(selection, offered_setting(pool))
    examples = labelled_examples(pool, labels, observer)
    families = families_for(has_answers=bool(observer.find), has_references=bool(labels.references))
    choice = choose(examples, families if labels.belong_to_the_lines else [BEST_MEMBER])
    if not labels.references:
        _warn_of_odd_scores(choice, choice.trials[families[1]], labels)
    setting = dataclasses.replace(
        setting,
        needs=choice.model.needs(setting.needs),
        pool_size=max(pool_size(each.seen) for each in examples),
    )
    return Learning(SelectorFile(setting, choice.model), choice, examples, line_digests(pool))


def _warn_of_odd_scores(choice: Choice, majority: Trial, labels: Labels) -> None:
    if majority.opposes_labels:
        advice = f"if they count errors, add {spelled('lower_is_better', True)}"
        log.warning(
            "by these scores, outputs are worse the more the members agree on them, which is rare; %s",
            advice if labels.sign > 0 else "is lower really better?",
        )
    elif not any(trial.follows_labels for name, trial in choice.trials.items() if name != BEST_MEMBER):
        log.warning("nothing but the member predicts these scores; check their order, or rate more lines")
